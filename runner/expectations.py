"""Which scheduler profiles a run tests, and what it expects of each."""

from dataclasses import dataclass
from typing import Self

from kubeplace.clusters.settings import Settings
from kubeplace.helpers.errors import BadInput
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.scheduler.configuration import profiles_of, read_configuration
from kubeplace.helpers.scheduler.profile import CONFIG_KIND, DEFAULT_SCHEDULER, Profile


@dataclass(frozen=True)
class Expectations:
    profiles: list[Profile]
    """The first is the one whose cases have plain ids."""
    config: Manifest
    """The configuration that states them."""

    @classmethod
    def of(cls, settings: Settings) -> Self:
        running_file, stated_file = settings.scheduler_config, settings.expect_config
        config = read_configuration(running_file) if running_file else dict(CONFIG_KIND)
        # The scheduler has checked its own file, and may know fields that kubeplace does not.
        stated = running = profiles_of(config, running_file, "ignore")
        if stated_file == "default":
            stated_file, config = None, dict(CONFIG_KIND)
            stated = {name: Profile(name) for name in running}
        elif stated_file:
            stated = profiles_of(config := read_configuration(stated_file), stated_file)
        is_served_here = settings.target == "local" and not settings.replaces_scheduler
        names = [*({**running, **stated} if is_served_here else stated)]
        names = [settings.scheduler_name] if settings.scheduler_name else names
        for name in names:
            if is_served_here and name not in running:
                remedy = "pass --scheduler-config or --scheduler-command" if running_file is None else ""
                raise BadInput(_no_profile("the local scheduler", name, running, remedy))
            if stated_file and name not in stated:
                raise BadInput(_no_profile(f"--expect-config {stated_file}", name, stated, ""))
        names.sort(key=lambda name: name != DEFAULT_SCHEDULER)
        return cls([stated.get(name, Profile(name)) for name in names], config)

    def config_with(self, entries: list[Manifest]) -> Manifest:
        """The configuration, with these in place of the profiles of the same names."""
        stated = [{"schedulerName": DEFAULT_SCHEDULER} | entry for entry in self.config.get("profiles") or []]
        tested = [profile.as_manifest() for profile in self.profiles]
        by_name = {entry["schedulerName"]: entry for entry in (*tested, *stated, *entries)}
        kept: Manifest = {
            key: self.config[key] for key in ("percentageOfNodesToScore", "extenders") if key in self.config
        }
        return {**CONFIG_KIND, **kept, "profiles": list(by_name.values())}


def _no_profile(owner: str, name: str, profiles: dict[str, Profile], remedy: str) -> str:
    return f"{owner} has no profile {name}, only {', '.join(profiles)}; {remedy or 'see --scheduler-name'}"

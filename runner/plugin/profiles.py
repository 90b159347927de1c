"""Running the scheduler's cases once for each profile, or against another scheduler."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import pytest

from kubeplace.helpers.cluster import Cluster, Need
from kubeplace.helpers.errors import BadInput, ClusterDown, EnvironmentFault
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.helpers.sandbox.pods import UNPLACEABLE
from kubeplace.helpers.scheduler.messages import is_kube_schedulers
from kubeplace.helpers.scheduler.profile import DEFAULT_SCHEDULER, Profile
from kubeplace.runner.expectations import Expectations
from kubeplace.runner.plugin.items import needs_of
from kubeplace.runner.plugin.lifecycle import LIFECYCLE
from kubeplace.suites.markers import OF_THE_SCHEDULER


class Traits(NamedTuple):
    """What one probe pod shows of the scheduler that has a name."""

    is_kube_scheduler: bool
    is_logged: bool


_EXPECTATIONS = pytest.StashKey[Expectations]()
_TRAITS = pytest.StashKey[dict[str, Traits]]()


def expectations_of(config: pytest.Config) -> Expectations:
    if _EXPECTATIONS not in config.stash:
        try:
            config.stash[_EXPECTATIONS] = Expectations.of(config.stash[LIFECYCLE].target.settings)
        except BadInput as error:
            raise pytest.UsageError(str(error)) from None
    return config.stash[_EXPECTATIONS]


def is_of_the_scheduler(node: pytest.Item) -> bool:
    return any(node.get_closest_marker(subject) for subject in OF_THE_SCHEDULER)


@pytest.hookimpl(trylast=True)
def pytest_configure(config: pytest.Config) -> None:
    # Before anything starts, unless the scheduler is to have the first word on its own file.
    if not config.option.help and not config.option.scheduler_config:
        expectations_of(config)


def pytest_sessionstart(session: pytest.Session) -> None:
    expectations_of(session.config)


@pytest.hookimpl(trylast=True)  # so that the profile comes last in an id
def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    first, *others = expectations_of(metafunc.config).profiles
    needs = needs_of(metafunc.definition)
    if not others or "expected_profile" not in metafunc.fixturenames or Need.OWN_SCHEDULER in needs:
        return
    if is_of_the_scheduler(metafunc.definition):
        ids = [pytest.HIDDEN_PARAM, *(f"profile={profile.name}" for profile in others)]
        metafunc.parametrize("expected_profile", [first, *others], ids=ids)


@pytest.fixture
def expected_profile(request: pytest.FixtureRequest) -> Profile:
    """The scheduler profile that the case's pods ask for, as it is expected to be."""
    return expectations_of(request.config).profiles[0]


@contextmanager
def aimed_at(profile: Profile, cluster: Cluster, config: pytest.Config, *, portable: bool) -> Iterator[None]:
    """Meanwhile the cluster sends pods to that profile, and offers only what its scheduler does."""
    is_named = config.stash[LIFECYCLE].target.settings.scheduler_name is not None
    with cluster.using(profile=profile):
        known = config.stash.setdefault(_TRAITS, {} if is_named else {DEFAULT_SCHEDULER: Traits(True, True)})
        traits = known[profile.name] = known.get(profile.name) or _probe(cluster)
        changes: dict[str, object] = {
            "by_placements": (portable and is_named) or not traits.is_kube_scheduler
        }
        lacks = {}
        if not traits.is_logged:
            changes |= {"score_log": None, "known_nodes": None}
            lacks[Need.SCHEDULER_LOG] = f"kubeplace reads none that shows {profile.name}"
        if not traits.is_kube_scheduler:
            lacks[Need.KUBE_SCHEDULER] = f"{profile.name} is another; -m portable selects the cases for any"
        with cluster.using(**changes, lacks=lacks | cluster.lacks if lacks else cluster.lacks):
            yield


def _probe(cluster: Cluster) -> Traits:
    with Sandbox(cluster) as sandbox:
        try:
            answer = sandbox.pods.answer(sandbox.pods.create(UNPLACEABLE, "probe", exact=False))
        except EnvironmentFault as fault:
            raise ClusterDown(f"no scheduler called {cluster.scheduler_name} answers: {fault}") from None
        log = cluster.score_log
        return Traits(
            is_kube_schedulers(answer.message), bool(log and log.soon_shows(sandbox.name, answer.name))
        )

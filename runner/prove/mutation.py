"""The ways in which a mutation can break a real component."""

import json
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kubeplace.helpers.cluster import Cluster
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.scheduler.profile import CONFIG_KIND
from kubeplace.runner.prove.webhook import Edit, Webhook

type Tamper = Callable[[Any, ExitStack], None]
"""Is given a fixture's value once, and a stack that closes when the run ends."""


@dataclass(frozen=True)
class Method:
    options: tuple[str, ...] = ()
    files: Mapping[str, Manifest] = field(default_factory=dict)
    """Options that take a file, each with the file's content."""
    apiserver_flags: tuple[str, ...] = ()
    tamper: Mapping[str, Tamper] = field(default_factory=dict)
    """By the name of the fixture."""

    def arguments(self, directory: Path) -> list[str]:
        paths = {option: directory / f"{option.lstrip('-')}.json" for option in self.files}
        for option, path in paths.items():
            path.write_text(json.dumps(self.files[option]))
        return [*self.options, *(f"{option}={path}" for option, path in paths.items())]


@dataclass(frozen=True)
class Mutation:
    name: str
    summary: str
    cases: str
    """A `-k` expression for the cases that are run against it."""
    method: Method
    quick: bool = False
    target: str = "local"


def profile(**fields: object) -> Method:
    """kube-scheduler with these fields in its one profile, where upstream's defaults are expected."""
    return Method(("--expect-config=default",), {"--scheduler-config": {**CONFIG_KIND, "profiles": [fields]}})


def unconfigured(cluster: Cluster, _: ExitStack) -> None:
    """Each scheduler that a case starts gets nothing of its configuration but the name."""
    start = cluster.start_scheduler
    assert start is not None
    cluster.start_scheduler = lambda config: start(
        {"profiles": [{"schedulerName": given["schedulerName"]} for given in config["profiles"]]}
    )


def switched_off(plugin: str, point: str) -> Method:
    return profile(plugins={point: {"disabled": [{"name": plugin}]}})


def weighted(plugin: str, weight: int) -> Method:
    return profile(plugins={"multiPoint": {"enabled": [{"name": plugin, "weight": weight}]}})


def configured(plugin: str, **arguments: object) -> Method:
    return profile(pluginConfig=[{"name": plugin, "args": arguments}])


def admission(resources: str, *edits: Edit, fixture: str = "cluster") -> Method:
    """A webhook that edits these resources as they are written, in the API server of that fixture."""

    def install(owner: Any, cleanup: ExitStack) -> None:
        cleanup.enter_context(Webhook(edits)).register(owner.api, resources.split())

    return Method(tamper={fixture: install})


def policy(*edits: Edit) -> Method:
    """The descheduler, given another policy than the one that the case wrote."""

    def install(binary: Any, _: ExitStack) -> None:
        run = binary.cycle

        def cycle(kubeconfig: Path, written: Manifest) -> Any:
            altered = deepcopy(written)
            for edit in edits:
                edit(altered)
            return run(kubeconfig, altered)

        binary.cycle = cycle

    return Method(tamper={"descheduler_binary": install})


def change(path: str, to: Callable[[Any], object]) -> Edit:
    """Replace the value at a dotted path, in each item of any list on the way. None removes it."""
    key, _, rest = path.partition(".")

    def edit(holder: Manifest) -> None:
        if key not in holder:
            return
        if rest:
            for inner in holder[key] if isinstance(holder[key], list) else [holder[key]]:
                change(rest, to)(inner)
        elif (value := to(holder[key])) is None:
            del holder[key]
        else:
            holder[key] = value

    return edit


def drop(path: str) -> Edit:
    return change(path, lambda _: None)

"""Bringing the target up when the first case needs it, and down whatever happens."""

import signal
import sys
import threading
from collections.abc import Generator
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from kubeplace.clusters.binaries.attempts import Run
from kubeplace.clusters.target import target_for
from kubeplace.helpers.cluster import Cluster
from kubeplace.helpers.errors import BadInput, ClusterDown, EnvironmentFault
from kubeplace.helpers.util.deadlines import Deadline
from kubeplace.runner.options import settings_from
from kubeplace.runner.plugin.internals import (
    is_worker,
    send_to_worker,
    sent_to_worker,
    uncaptured,
    write_line,
)
from kubeplace.suites import SUITES

STANDALONE = "kubeplace.runner.plugin.standalone"
"""The plugin that only `kubeplace run` loads."""


class Lifecycle:
    """The run's target, as this process uses it."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self.target = target_for(settings_from(config.option))
        self.header: str | None = None
        self._cluster: Cluster | None = None
        self._fault: ClusterDown | None = None
        if handed := sent_to_worker(config, "target"):
            self.header, self.target.handover = handed["header"], handed["handover"]

    def prepare(self) -> None:
        if self.header is None:
            self.header = self.target.prepare()
            write_line(self._config, f"kubeplace: {self.header}")

    def cluster(self) -> Cluster:
        """The running cluster. If it would not come up, there is no second attempt."""
        if self._cluster is None and self._fault is None:
            try:
                with uncaptured(self._config):
                    self.prepare()
                self._cluster = self.target.connect()
            except (BadInput, EnvironmentFault) as fault:
                self._fault = ClusterDown(str(fault))
        if self._cluster is None:
            raise self._fault or ClusterDown()
        return self._cluster


LIFECYCLE = pytest.StashKey[Lifecycle]()


def suites_directory(config: pytest.Config) -> Path:
    """The clone's suites when pytest runs in one, however kubeplace was installed; else our own."""
    root = config.rootpath.resolve()
    return (
        root / SUITES.name
        if (root / SUITES.name / "markers.py").is_file() and (root / "runner/plugin/__init__.py").is_file()
        else SUITES
    )


def is_dry(config: pytest.Config) -> bool:
    """Whether pytest was only asked to list or plan."""
    listing = (
        "collectonly",
        "setupplan",
        "showfixtures",
        "show_fixtures_per_test",
        "cacheshow",
        "help",
        "markers",
    )
    return any(config.getoption(option, None) for option in listing)


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main() -> Generator[None, int, int]:
    try:
        return (yield)
    except pytest.UsageError as error:
        # The only kind of error that pytest lets out of its start-up with no traceback.
        if not isinstance(error.__cause__, EnvironmentFault):
            raise
        print(f"ERROR: {error}", file=sys.stderr)
        return pytest.ExitCode.INTERNAL_ERROR


def pytest_configure(config: pytest.Config) -> None:
    Deadline.scale = config.option.timeout_scale
    Run.id = sent_to_worker(config, "run") or Run.id
    if config.option.help:
        return
    try:
        config.stash[LIFECYCLE] = Lifecycle(config)
    except BadInput as error:
        raise pytest.UsageError(str(error)) from None
    for number in (signal.SIGTERM, signal.SIGHUP):
        # One that is ignored, as under nohup, stays ignored.
        if (
            threading.current_thread() is threading.main_thread()
            and signal.getsignal(number) is signal.SIG_DFL
        ):
            signal.signal(number, signal.default_int_handler)
            config.add_cleanup(partial(_restore, number))
    if is_worker(config) and threading.current_thread() is threading.main_thread():
        # This is how xdist stops a worker, and a shell's background job starts with it ignored.
        signal.signal(signal.SIGINT, signal.default_int_handler)
    config.add_cleanup(config.stash[LIFECYCLE].target.close)


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    config = session.config
    wanted = _wants_target(config)
    # A bad configuration is refused as bad input now, not met later as a cluster that won't start.
    if is_dry(config) or not (wanted or config.option.scheduler_config or config.option.feature_gates):
        return
    lifecycle = config.stash[LIFECYCLE]
    try:
        lifecycle.prepare()
    except (BadInput, EnvironmentFault) as fault:
        if not is_worker(config):  # a worker's first case reports it
            raise pytest.UsageError(str(fault)) from fault


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    lifecycle = node.config.stash[LIFECYCLE]
    send_to_worker(node, "run", Run.id)
    if lifecycle.header is not None:
        send_to_worker(node, "target", {"header": lifecycle.header, "handover": lifecycle.target.handover})


def _wants_target(config: pytest.Config) -> bool:
    """Whether the target is sure enough to be used. If not, the first case that needs it brings it up."""
    paths = [
        (config.invocation_params.dir / argument.partition("::")[0]).resolve() for argument in config.args
    ]
    suites = suites_directory(config)
    ours = any(path.is_relative_to(suites) or path == suites.parent for path in paths)
    if ours or config.option.target == "local":
        return ours
    # Workers share any other target, so it cannot wait for a case to ask. Scenario files never use it.
    return any(path.suffix == ".py" or any(path.rglob("*.py")) or not path.exists() for path in paths)


def _restore(number: signal.Signals) -> None:
    signal.signal(number, signal.SIG_DFL)

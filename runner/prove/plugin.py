"""The pytest plugin of one of `kubeplace prove`'s runs: it applies a mutation, and notes each verdict."""

import json
from collections.abc import Generator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

from kubeplace.clusters.local.target import LocalTarget
from kubeplace.helpers.cluster import Need
from kubeplace.helpers.util.deadlines import NEW_OBJECT, PROPAGATION, RETRY, Deadline
from kubeplace.runner.plugin.internals import is_worker, selections
from kubeplace.runner.plugin.items import needs_of
from kubeplace.runner.plugin.lifecycle import LIFECYCLE
from kubeplace.runner.prove.catalogue import MUTATIONS
from kubeplace.runner.prove.mutation import Method

_MEETS = "kubeplace mutation"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--mutation", choices=list(MUTATIONS), help="what to break; with none, this is the baseline"
    )
    parser.addoption("--verdicts", type=Path, required=True, help="gets a line of JSON for each case")


@pytest.hookimpl(trylast=True)
def pytest_configure(config: pytest.Config) -> None:
    method = MUTATIONS[config.option.mutation].method if config.option.mutation else Method()
    if config.option.mutation and config.option.target == "local":
        # Many mutations show only when one of these runs out.
        Deadline.shortened = {NEW_OBJECT: 2, RETRY: 6, PROPAGATION: 4}
    if method.apiserver_flags:
        target = config.stash[LIFECYCLE].target
        assert isinstance(target, LocalTarget)
        target.apiserver_flags = method.apiserver_flags
    config.pluginmanager.register(Mutator(config, method))
    if not is_worker(config):  # the main process hears of every worker's cases
        config.pluginmanager.register(VerdictFile(config))


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """On kind, keep to the cases that the local target cannot prove."""
    if config.option.target == "kind":
        real = {Need.KUBELETS, Need.REAL_NODES}
        items[:] = [item for item in items if real.intersection(needs_of(item))]


def pytest_collection_finish(session: pytest.Session) -> None:
    if not session.config.option.mutation:
        keywords = {name: mutation.cases for name, mutation in MUTATIONS.items()}
        for item, name in selections(keywords, session.items):
            item.user_properties.append((_MEETS, name))


class Mutator:
    def __init__(self, config: pytest.Config, method: Method) -> None:
        self._pending = dict(method.tamper)
        self._cleanup = ExitStack()
        config.add_cleanup(self._cleanup.close)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> Generator[None, object, object]:
        value = yield
        if tamper := self._pending.pop(fixturedef.argname, None):
            tamper(value, self._cleanup)
        return value


class VerdictFile:
    def __init__(self, config: pytest.Config) -> None:
        self._file = config.option.verdicts.open("w", buffering=1)
        config.add_cleanup(self._file.close)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if told := getattr(report, "kubeplace", None):
            outcome = [told["case"][key] for key in ("id", "verdict", "message")]
            meets = [name for key, name in report.user_properties if key == _MEETS]
            print(json.dumps([*outcome, meets]), file=self._file)

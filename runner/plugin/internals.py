"""Every use of a part of pytest or xdist that is private, or documented only by their source."""

import re
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import pytest
from _pytest.mark import KeywordMatcher
from _pytest.mark.expression import Expression

_GROUP_SUFFIX = re.compile(r"@[\w-]+$")
_GROUPING = "grouping"


def is_worker(config: pytest.Config) -> bool:
    return hasattr(config, "workerinput")


def worker_count(config: pytest.Config) -> int:
    """As a worker knows it; 0 in the main process."""
    return int(getattr(config, "workerinput", {}).get("workercount", 0))


def send_to_worker(worker: Any, key: str, value: object) -> None:
    """In `pytest_configure_node`."""
    worker.workerinput[f"kubeplace_{key}"] = value


def sent_to_worker(config: pytest.Config, key: str) -> Any:
    """None in the main process."""
    return getattr(config, "workerinput", {}).get(f"kubeplace_{key}")


def send_to_main(config: pytest.Config, key: str, value: object) -> None:
    """It arrives in `pytest_testnodedown`."""
    getattr(config, "workeroutput", {})[f"kubeplace_{key}"] = value


def sent_to_main(worker: object, key: str) -> Any:
    """`worker` is what `pytest_testnodedown` is given, or a worker's own config."""
    return getattr(worker, "workeroutput", {}).get(f"kubeplace_{key}")


def is_a_workers_stop(stop: KeyboardInterrupt) -> bool:
    """xdist stops for -x, or at a worker's request, as if the user had interrupted the run."""
    return type(stop) is not KeyboardInterrupt and str(stop).startswith("stopping")


def keep_groups_together(config: pytest.Config) -> None:
    """Make -n imply `--dist=loadgroup`, which is `load` except for that."""
    if getattr(config.option, "dist", None) == "load":
        config.option.dist = "loadgroup"
        config.option.loadscopereorder = False  # or the largest group would go first
    if sent_to_worker(config, _GROUPING):
        config.option.loadgroup = True


def tell_worker_of_groups(worker: Any) -> None:
    """A worker reads the command line afresh, and would not see that change."""
    send_to_worker(worker, _GROUPING, worker.config.option.dist == "loadgroup")


def case_id(node_id: str) -> str:
    """The id without the suffix that xdist gives to grouped cases."""
    return _GROUP_SUFFIX.sub("", node_id)


def selections(
    keywords: Mapping[str, str], items: Iterable[pytest.Item]
) -> Iterator[tuple[pytest.Item, str]]:
    """Each item, with the name of each `-k` expression that selects it."""
    expressions = {name: Expression.compile(text) for name, text in keywords.items()}
    for item in items:
        matcher = KeywordMatcher.from_item(item)
        yield from ((item, name) for name, expression in expressions.items() if expression.evaluate(matcher))


def is_a_lost_worker(report: pytest.TestReport) -> bool:
    return report.when not in ("setup", "call", "teardown")


def expected_failure(report: pytest.TestReport) -> str | None:
    """The reason of the xfail marker that applied, if one did."""
    return getattr(report, "wasxfail", None)


def withdraw_expected_failure(report: pytest.TestReport) -> None:
    vars(report).pop("wasxfail", None)


def config_of(pluginmanager: pytest.PytestPluginManager) -> pytest.Config | None:
    """For `pytest_addoption`, which is given none."""
    config: pytest.Config | None = pluginmanager.get_plugin("pytestconfig")
    return config


def write_line(config: pytest.Config, line: str) -> None:
    if terminal := config.pluginmanager.get_plugin("terminalreporter"):
        terminal.write_line(line)


def show_ids_as_they_are(config: pytest.Config) -> None:
    """pytest would prefix each with the way from the current directory to its root."""
    config.cwd_relative_nodeid = lambda nodeid: nodeid  # type: ignore[method-assign]
    if terminal := config.pluginmanager.get_plugin("terminalreporter"):
        terminal.startpath = config.rootpath


@contextmanager
def uncaptured(config: pytest.Config) -> Iterator[None]:
    """Let progress bars through to the terminal."""
    capture = config.pluginmanager.get_plugin("capturemanager")
    if capture is None:
        yield
        return
    with capture.global_and_fixture_disabled():
        yield


def options_of(parser: pytest.Parser, group: str) -> Iterator[tuple[str, str]]:
    """How each is written, and its help."""
    for option in parser.getgroup(group).options:
        about = option.attrs()
        value = about.get("metavar") or "|".join(about.get("choices") or ())
        yield f"{option.names()[0]} {value}".strip(), about["help"]


@contextmanager
def unlisted(terminal: pytest.TerminalReporter, case_ids: Container[str]) -> Iterator[None]:
    """pytest says nothing of these failures meanwhile, and still counts them afterwards."""
    failed = terminal.stats.get("failed", [])
    every = list(failed)
    failed[:] = [report for report in every if case_id(report.nodeid) not in case_ids]
    try:
        yield
    finally:
        failed[:] = every

"""Collecting scenario files as cases. They run on a private control plane, whatever the target."""

import json
import re
import warnings
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from itertools import chain, count
from pathlib import Path
from typing import override

import pytest

from kubeplace.clusters.stage import Stage
from kubeplace.helpers.errors import BadInput, ClusterDown
from kubeplace.helpers.explaining.judging import judge, world_for
from kubeplace.helpers.explaining.scenario import Written, read_scenarios
from kubeplace.helpers.record import CaseRecord, Evidence
from kubeplace.runner.ids import id_of
from kubeplace.runner.lifecycle import LIFECYCLE, is_worker, uncaptured

_SUFFIXES = (".yaml", ".yml", ".json")
_BYTES_SEARCHED = 4 << 20
_KIND = re.compile(r"""(?im)(?:^|[{,])[ \t]*["']?kind["']?: *["']?KubeplaceScenario""")
_SECTION = re.compile(r"(?m)^(nodes|pods|expect):")


class ScenarioNote(UserWarning):
    """Something that could make the user's cluster answer differently."""


def pytest_configure(config: pytest.Config) -> None:
    if not is_worker(config):
        config.pluginmanager.register(_Mistakes(), "kubeplace-scenario-mistakes")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.suffix.lower() not in _SUFFIXES:
        return None
    # A file that a shell's wildcard named needs a collector, even if it holds no case.
    if not parent.session.isinitpath(file_path) and not is_scenario(file_path):
        return None
    collector: ScenarioFile = ScenarioFile.from_parent(
        parent, path=file_path, nodeid=id_of(file_path, parent.config)
    )
    return collector


def is_scenario(path: Path) -> bool:
    """Judged by its text, so that one with a syntax error or a misspelt kind is an error, not passed over."""
    with path.open("rb") as stream:
        start = stream.read(_BYTES_SEARCHED)
    text = start.decode(json.detect_encoding(start), errors="replace")
    sections = set(_SECTION.findall(text))
    return bool(_KIND.search(text)) or ("expect" in sections and len(sections) > 1)


class ScenarioFile(pytest.File):
    @override
    def collect(self) -> Iterator[pytest.Item]:
        try:
            found = read_scenarios(self.path) if is_scenario(self.path) else []
        except BadInput as mistake:
            # As a case of its own it reaches the reports, and the other files still run.
            yield ScenarioCase.of(self, _in_id(self.path.stem), _refusal(mistake), 1)
            return
        taken: set[str] = set()
        for written in found:
            # Names may differ only in what an id cannot hold, and xdist runs one case for each id.
            stem = _in_id(written.name)
            name = next(
                each for each in chain([stem], (f"{stem}.{n}" for n in count(2))) if each not in taken
            )
            taken.add(name)
            yield ScenarioCase.of(self, name, _performance(written), written.document.line())


class ScenarioCase(pytest.Function):
    line = 1

    @classmethod
    def of(cls, file: ScenarioFile, name: str, body: Callable[..., None], line: int) -> ScenarioCase:
        case = cls.from_parent(file, name=name, callobj=body)
        case.line = line
        case.add_marker("scenario")
        return case

    @override
    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self.line - 1, self.name


@pytest.fixture(scope="session")
def scenario_stage(pytestconfig: pytest.Config) -> Iterator[Stage]:
    """The control plane that this process's scenarios take turns on."""
    with closing(Stage(pytestconfig.stash[LIFECYCLE].target.settings)) as stage:
        with uncaptured(pytestconfig):
            stage.prepare()
        stage.start()
        yield stage


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if isinstance(item, ScenarioCase) and call.excinfo:
        report.scenario_mistake = call.excinfo.errisinstance(BadInput)  # type: ignore[attr-defined]
        if report.failed and call.excinfo.errisinstance((AssertionError, ClusterDown)):
            report.longrepr = str(call.excinfo.value)  # no Python of the user's is involved
    return report


class _Mistakes:
    """A mistake in a scenario is bad input, so the run ends with status 4."""

    def __init__(self) -> None:
        self._seen = False

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._seen |= getattr(report, "scenario_mistake", False)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._seen and session.exitstatus == pytest.ExitCode.TESTS_FAILED:
            session.exitstatus = pytest.ExitCode.USAGE_ERROR


def _in_id(name: str) -> str:
    """pytest and xdist give other characters a meaning."""
    return re.sub(r"[^\w.-]+", "-", name)


def _refusal(mistake: BadInput) -> Callable[..., None]:
    def refuse(case_record: CaseRecord) -> None:
        """The file is a valid scenario."""
        raise mistake

    return refuse


def _performance(written: Written) -> Callable[..., None]:
    def perform(case_record: CaseRecord, scenario_stage: Stage) -> None:
        world, own = world_for(written), written.scenario.scheduler_config
        case_record.diagnostics.append(scenario_stage.logs)
        placements = scenario_stage.play(world, written.beside(own) if own else None, repeatable=True)
        case_record.versions |= scenario_stage.versions
        case_record.decisions += [each.decision for each in placements]
        scored = any(each.scores for each in written.scenario.expect)
        case_record.evidence = Evidence.LOGGED if scored else Evidence.PLACEMENT
        case_record.figures["could land on"] = {
            each.arrival.pod.full_name: each.winners for each in placements
        }
        case_record.figures["notes"] = world.notes.lines()
        for note in world.notes.lines():
            warnings.warn_explicit(note, ScenarioNote, str(written.path), written.document.line())
        judge(written, placements)

    perform.__doc__ = written.scenario.description or f"The pods of {written.name} land as expected."
    return perform

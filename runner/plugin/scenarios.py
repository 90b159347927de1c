"""Collecting scenario files as cases. They run on a private control plane, whatever the target."""

import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from itertools import chain, count
from pathlib import Path
from typing import override

import pytest

from kubeplace.explain.scenarios.expectations import decisions_of, judge
from kubeplace.explain.scenarios.format import ScenarioSource, is_scenario, read_scenarios
from kubeplace.explain.scenarios.question import nodes_named_by, question_of
from kubeplace.explain.scenarios.tie_search import TieSearch
from kubeplace.explain.simulation.simulator import Simulator
from kubeplace.helpers.errors import BadInput, ClusterDown
from kubeplace.helpers.record import CaseRecord, Evidence
from kubeplace.runner.plugin.case_ids import id_of
from kubeplace.runner.plugin.internals import uncaptured
from kubeplace.runner.plugin.lifecycle import LIFECYCLE

_SUFFIXES = (".yaml", ".yml", ".json")


class ScenarioNote(UserWarning):
    """Something that could make the user's cluster answer differently."""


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
        for source in found:
            # Names may differ only in what an id cannot hold, and xdist runs one case for each id.
            stem = _in_id(source.name)
            name = next(
                candidate
                for candidate in chain([stem], (f"{stem}.{n}" for n in count(2)))
                if candidate not in taken
            )
            taken.add(name)
            yield ScenarioCase.of(self, name, _case_body(source), source.document.line())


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
def scenario_simulator(pytestconfig: pytest.Config) -> Iterator[Simulator]:
    """The control plane that this process's scenarios take turns on."""
    with closing(Simulator(pytestconfig.stash[LIFECYCLE].target.settings)) as simulator:
        with uncaptured(pytestconfig):
            simulator.prepare()
        yield simulator


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    error = call.excinfo.value if call.excinfo else None
    if isinstance(item, ScenarioCase) and report.failed and isinstance(error, AssertionError | ClusterDown):
        report.longrepr = str(error)  # no Python of the user's is involved
    return report


def _in_id(name: str) -> str:
    """pytest and xdist give other characters a meaning."""
    return re.sub(r"[^\w.-]+", "-", name)


def _refusal(mistake: BadInput) -> Callable[..., None]:
    def refuse(case_record: CaseRecord) -> None:
        """The file is a valid scenario."""
        raise mistake

    return refuse


def _case_body(source: ScenarioSource) -> Callable[..., None]:
    def check(case_record: CaseRecord, scenario_simulator: Simulator) -> None:
        scenario, question = source.scenario, question_of(source)
        snapshot = question.snapshot
        case_record.diagnostics.append(scenario_simulator.logs)
        scored = any(expected.scores for expected in scenario.expect)
        case_record.evidence = Evidence.LOGGED if scored else Evidence.PLACEMENT
        named = {*question.what_if.leaving}
        named |= {*names for expected in scenario.expect for names in nodes_named_by(expected).values()}
        search = TieSearch(scenario_simulator.load(question), snapshot, named, scenario.max_outcomes)
        could_land_on = defaultdict[str, set[str]](set)
        try:
            for answer, ties in search:
                case_record.versions |= scenario_simulator.versions
                case_record.decisions[:] = decisions_of(source, answer)
                for result in answer.pods:
                    could_land_on[result.full_name].update(result.winners)
                judge(source, snapshot, answer, ties)
        finally:
            if search.reached_bound:
                bound = f"the bound on ties was reached: it holds for the {search.outcomes} explored"
                snapshot.notes.add(f"{bound}, and there are other outcomes (see maxOutcomes)")
            case_record.figures["could land on"] = {
                pod: sorted(nodes) for pod, nodes in could_land_on.items()
            }
            case_record.figures["outcomes explored"] = search.outcomes
            case_record.figures["notes"] = snapshot.notes.lines()
            for note in snapshot.notes.lines():
                warnings.warn_explicit(note, ScenarioNote, str(source.path), source.document.line())

    check.__doc__ = source.scenario.description or f"The pods of {source.name} land as expected."
    return check

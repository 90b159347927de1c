"""Gathering each case's result, from xdist workers too, into the run's report."""

import time
from collections.abc import Generator, Sequence
from datetime import UTC, datetime
from importlib.metadata import version

import pytest
import yaml
from pydantic import TypeAdapter

from kubeplace.clusters.binaries.releases import NEWEST_MINOR, is_newer_than_listed
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.kube.version import Release
from kubeplace.helpers.record import CaseRecord
from kubeplace.runner.plugin import describing
from kubeplace.runner.plugin.causes import FINDINGS
from kubeplace.runner.plugin.internals import case_id, is_a_lost_worker
from kubeplace.runner.plugin.items import is_case
from kubeplace.runner.plugin.lifecycle import LIFECYCLE
from kubeplace.runner.plugin.profiles import expectations_of
from kubeplace.runner.plugin.verdicts import RECORD
from kubeplace.runner.reports.directory import ReportDirectory
from kubeplace.runner.reports.model import FORMAT, Case, Report, Verdict

_CASE = TypeAdapter(Case)
NOTES = pytest.StashKey[list[str]]()
"""What other plugins have to say at the end of the run."""


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if is_case(item) and (call.when == "call" or not report.passed):
        record = item.stash.get(RECORD, CaseRecord())
        error = call.excinfo.value if call.excinfo else None
        told: dict[str, object] = {
            "case": describing.describe(item, report, error, record),
            "versions": record.versions,
            "built_in": describing.is_ours(item),
        }
        told["note"] = describing.fixed_defect(item, report)
        if report.failed and item.config.option.report_dir:
            told["files"] = describing.diagnostics(record, item.config.stash[LIFECYCLE].target.logs())
        report.kubeplace = told  # type: ignore[attr-defined]
    return report


class Reporter:
    """Lives in the main process."""

    def __init__(self, config: pytest.Config, directory: ReportDirectory | None) -> None:
        self._config, self._directory = config, directory
        self._started = datetime.now(UTC), time.monotonic()
        self._cases: dict[str, Case] = {}
        self._seconds: dict[str, float] = {}
        self._versions: dict[str, str] = {}
        self._notes: list[str] = []
        self.problems: list[str] = []
        self.built_in: set[str] = set()
        """The ids of the cases that are from kubeplace's own suites."""
        self.failed_to_collect = False
        self.has_cases = False
        """Whether any test is a kubeplace case."""

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.failed_to_collect = True
            self.problems.append(
                describing.redacted(f"cannot collect {report.nodeid}\n{report.longreprtext}")
            )

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.has_cases = any(map(is_case, session.items))
        self._expect([item.nodeid for item in session.items])

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        self._expect(ids)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        identity = case_id(report.nodeid)
        self._seconds[identity] = self._seconds.get(identity, 0) + report.duration
        if told := getattr(report, "kubeplace", None):
            self.has_cases = True
            self._versions |= told["versions"]
            if told["built_in"]:
                self.built_in.add(identity)
            self._notes += filter(None, [told["note"]])
            self._add(_CASE.validate_python(told["case"]), told.get("files", {}))
        elif is_a_lost_worker(report):
            self._cases[identity] = Case(identity, Verdict.ERROR, message=report.longreprtext)
        elif not hasattr(report, "verdict") and (report.when == "call" or not report.passed):
            self._add(describing.of_plain_test(report), None)

    def _expect(self, node_ids: Sequence[str]) -> None:
        for identity in map(case_id, node_ids):
            self._cases.setdefault(identity, Case(identity, Verdict.NOT_RUN))

    def _add(self, case: Case, files: dict[str, str] | None) -> None:
        earlier = self._cases.get(case.id)
        if earlier and earlier.verdict.is_bad:
            earlier.details += f"\n\nThen, in the clean-up: {case.message}"
            return
        self._cases[case.id] = case
        if self._directory and case.verdict.is_bad and files is not None:
            try:
                self._directory.save_diagnostics(case, files)
            except OSError as error:
                self.problems.append(f"cannot save the diagnostics of {case.id}: {error.strerror}")

    def report(self) -> Report:
        """Yet to be judged."""
        lifecycle = self._config.stash.get(LIFECYCLE, None)
        for case in self._cases.values():
            case.seconds = round(self._seconds.get(case.id, 0), 3)
        findings = self._config.stash.get(FINDINGS, [])
        for finding in findings:
            for case in filter(None, map(self._cases.get, finding["cases"])):
                case.cause = finding["cause"] if case.verdict is Verdict.FAILED else None
        entries = [finding["profile"] for finding in findings if "profile" in finding]
        return Report(
            FORMAT,
            verdict="",
            cases=list(self._cases.values()),
            target=(lifecycle and lifecycle.header) or getattr(self._config.option, "target", ""),
            started=self._started[0].isoformat(timespec="seconds"),
            seconds=round(time.monotonic() - self._started[1], 3),
            versions={"kubeplace": version("kubeplace"), **dict(sorted(self._versions.items()))},
            problems=list(map(describing.redacted, self.problems)),
            notes=[*_release_notes(self._versions), *self._notes, *self._config.stash.get(NOTES, [])],
            expect_config=_as_yaml(expectations_of(self._config).config_with(entries)) if entries else None,
        )


def _as_yaml(config: Manifest) -> str:
    return yaml.safe_dump(config, sort_keys=False, default_flow_style=None, width=100)


def _release_notes(versions: dict[str, str]) -> list[str]:
    tested = versions.get("kube-scheduler") or versions.get("kube-apiserver")
    if tested is None or not is_newer_than_listed(Release.parse(tested)):
        return []
    return [f"Kubernetes {tested} is newer than kubeplace knows; it was held to {NEWEST_MINOR}'s behaviour"]

"""Gathering each case's result, from xdist workers too, into the run's report."""

import time
from collections.abc import Generator, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import pytest

from kubeplace.clusters.binaries.releases import NEWEST_MINOR, is_newer_than_listed
from kubeplace.helpers.errors import BadInput
from kubeplace.helpers.record import CaseRecord
from kubeplace.helpers.release import Release
from kubeplace.runner.items import is_case
from kubeplace.runner.lifecycle import LIFECYCLE, is_dry, is_worker
from kubeplace.runner.reports import cases, terminal
from kubeplace.runner.reports.folder import ReportFolder
from kubeplace.runner.reports.model import FORMAT, Case, Placement, Report, Verdict
from kubeplace.runner.verdicts import RECORD

NOTES = pytest.StashKey[list[str]]()
"""What other plugins have to say at the end of the run."""


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("kubeplace").addoption(
        "--report-dir", metavar="DIR", help="write report.json, report.html, junit.xml and diagnostics here"
    )


def pytest_configure(config: pytest.Config) -> None:
    if not is_worker(config) and not is_dry(config):
        config.pluginmanager.register(Reporter(config), "kubeplace-reporter")


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if is_case(item) and (call.when == "call" or not report.passed):
        record = item.stash.get(RECORD, CaseRecord())
        error = call.excinfo.value if call.excinfo else None
        told = {"case": cases.describe(item, report, error, record), "versions": record.versions}
        if report.failed and item.config.option.report_dir:
            told["files"] = cases.diagnostics(record, item.config.stash[LIFECYCLE].target.logs())
        report.kubeplace = told  # type: ignore[attr-defined]
    return report


class Reporter:
    """Lives in the main process."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._started = datetime.now(UTC), time.monotonic()
        self._cases: dict[str, Case] = {}
        self._seconds: dict[str, float] = {}
        self._versions: dict[str, str] = {}
        self._problems: list[str] = []
        self._interrupted = False
        self._folder = None
        try:
            if given := config.option.report_dir:
                self._folder = ReportFolder(config.invocation_params.dir / Path(given).expanduser())
        except BadInput as error:
            raise pytest.UsageError(str(error)) from None

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._problems.append(cases.redacted(f"cannot collect {report.nodeid}\n{report.longreprtext}"))

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._expect([item.nodeid for item in session.items if is_case(item)])

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        self._expect(ids)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        identity = cases.case_id(report.nodeid)
        self._seconds[identity] = self._seconds.get(identity, 0) + report.duration
        if told := getattr(report, "kubeplace", None):
            self._versions |= told["versions"]
            decisions = [Placement(**each) for each in told["case"]["decisions"]]
            verdict = Verdict(told["case"]["verdict"])
            self._add(
                Case(**told["case"] | {"verdict": verdict, "decisions": decisions}), told.get("files", {})
            )
        elif report.when not in ("setup", "call", "teardown"):  # xdist lost the worker
            self._cases[identity] = Case(identity, Verdict.ERROR, message=report.longreprtext)
        elif not hasattr(report, "verdict"):  # another project's own test
            self._cases.pop(identity, None)

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self._interrupted = not self._problems and not isinstance(excinfo.value, pytest.exit.Exception)

    def pytest_sessionfinish(self, exitstatus: int) -> None:
        if exitstatus == pytest.ExitCode.USAGE_ERROR:
            self._cases.clear()
            self._problems.append("the run's options were refused")

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> Generator[None]:
        yield
        if self._cases:
            terminal.show(terminalreporter, self._report())
            if self._folder:
                terminalreporter.line(f"report: {self._folder.path / 'report.html'}")

    def pytest_unconfigure(self) -> None:
        # The one hook that also runs when the target would not come up.
        if self._folder:
            self._folder.save(self._report())

    def _expect(self, node_ids: Sequence[str]) -> None:
        for identity in map(cases.case_id, node_ids):
            self._cases.setdefault(identity, Case(identity, Verdict.NOT_RUN))

    def _add(self, case: Case, files: dict[str, str]) -> None:
        earlier = self._cases.get(case.id)
        if earlier and earlier.verdict.is_bad:
            earlier.details += f"\n\nThen, in the clean-up: {case.message}"
            return
        self._cases[case.id] = case
        if self._folder and case.verdict.is_bad:
            self._folder.save_diagnostics(case, files)

    def _report(self) -> Report:
        lifecycle = self._config.stash.get(LIFECYCLE, None)
        for case in self._cases.values():
            case.seconds = round(self._seconds.get(case.id, 0), 3)
        report = Report(
            FORMAT,
            verdict="",
            cases=list(self._cases.values()),
            target=(lifecycle and lifecycle.header) or self._config.option.target,
            started=self._started[0].isoformat(timespec="seconds"),
            seconds=round(time.monotonic() - self._started[1], 3),
            interrupted=self._interrupted,
            versions={"kubeplace": version("kubeplace"), **dict(sorted(self._versions.items()))},
            problems=[*map(cases.redacted, lifecycle.problems if lifecycle else []), *self._problems],
            notes=[*_release_notes(self._versions), *self._config.stash.get(NOTES, [])],
        )
        report.judge()
        return report


def _release_notes(versions: dict[str, str]) -> list[str]:
    tested = versions.get("kube-scheduler") or versions.get("kube-apiserver")
    if tested is None or not is_newer_than_listed(Release.parse(tested)):
        return []
    return [f"Kubernetes {tested} is newer than kubeplace knows; it was held to {NEWEST_MINOR}'s behaviour"]

"""One judgement of the run, from which its verdict, its report files and its exit status all follow."""

import sys
from collections.abc import Generator, Iterable
from functools import partial
from pathlib import Path

import pytest

from kubeplace.helpers.errors import BadInput, EnvironmentFault
from kubeplace.runner.output import Output
from kubeplace.runner.plugin.describing import redacted
from kubeplace.runner.plugin.internals import config_of, is_a_workers_stop, is_worker, sent_to_main, unlisted
from kubeplace.runner.plugin.lifecycle import LIFECYCLE, is_dry
from kubeplace.runner.plugin.reporting import Reporter
from kubeplace.runner.plugin.verdicts import REFUSAL
from kubeplace.runner.reports import failures, terminal
from kubeplace.runner.reports.directory import ReportDirectory
from kubeplace.runner.reports.model import Case, Report, Verdict
from kubeplace.runner.reports.refusal import report_directory_in, save_refusal
from kubeplace.runner.status import Status

_JUDGED = pytest.StashKey[bool]()


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    parser.getgroup("kubeplace").addoption(
        "--report-dir",
        metavar="DIR",
        help="write report.json, report.html, junit.xml, summary.md and diagnostics here",
    )
    # No later hook is called when the command line is refused.
    if config := config_of(pluginmanager):
        config.add_cleanup(partial(_report_a_refusal, config))


def pytest_configure(config: pytest.Config) -> None:
    if is_worker(config) or is_dry(config):
        return
    try:
        given = config.option.report_dir
        directory = (
            ReportDirectory(config.invocation_params.dir / Path(given).expanduser()) if given else None
        )
    except BadInput as error:
        raise pytest.UsageError(str(error)) from None
    reporter = Reporter(config, directory)
    config.pluginmanager.register(reporter, "kubeplace-reporter")
    config.pluginmanager.register(Judge(config, reporter, directory), "kubeplace-judge")


class Judge:
    """Lives in the main process."""

    def __init__(self, config: pytest.Config, reporter: Reporter, directory: ReportDirectory | None) -> None:
        self._config, self._reporter, self._directory = config, reporter, directory
        self._refusal: str | None = None
        self._interrupted = False
        self._report: Report | None = None

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: object) -> None:
        self._refusal = sent_to_main(node, REFUSAL) or self._refusal

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        try:
            return (yield)
        except KeyboardInterrupt as stop:
            if is_a_workers_stop(stop):
                session.shouldfail = str(stop)
                raise session.Failed(str(stop)) from None
            raise
        finally:
            if self._refusal:
                raise pytest.UsageError(self._refusal)

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self._interrupted = not self._reporter.failed_to_collect and not isinstance(
            excinfo.value, pytest.exit.Exception
        )

    @pytest.hookimpl(wrapper=True, trylast=True)  # inside the wrapper that prints the summary
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None]:
        ended_by = sys.exception()
        yield  # fixtures of an interrupted case are torn down in here
        problems = self._reporter.problems
        try:
            self._config.stash[LIFECYCLE].target.close()
        except EnvironmentFault as fault:
            problems.append(str(fault))
        self._config.stash[_JUDGED] = True
        # Another project's session that has no case, and asks for no report, is none of our business.
        if not (self._directory or self._reporter.has_cases or problems):
            return
        report = self._report = self._reporter.report()
        report.interrupted = self._interrupted
        if isinstance(ended_by, pytest.UsageError):
            report.cases.clear()
            report.problems.append(redacted(str(ended_by)))
        # For a file that cannot be collected, pytest gives this status only without xdist.
        status = Status.INTERRUPTED if self._reporter.failed_to_collect else int(session.exitstatus)
        if complaint := Output.complaint():  # the run was stopped for that, not by the user
            report.problems.append(complaint)
            report.interrupted, status = False, Status.OK
        report.judge(status)
        if self._directory:
            self._directory.save(report)
        assert report.exit_status is not None
        session.exitstatus = report.exit_status

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> Generator[None]:
        brief = self._briefly_told()
        with unlisted(terminalreporter, {case.id for case in brief}):
            yield
        if brief:
            terminalreporter.section("wrong behaviour")
            _show(terminalreporter, failures.lines(brief))
        if self._report and (self._report.cases or self._report.problems):
            terminalreporter.section("kubeplace")
            _show(terminalreporter, terminal.lines(self._report))
            if self._directory and (page := self._directory.path / "report.html").exists():
                terminalreporter.line(f"report: {page}")

    def _briefly_told(self) -> list[Case]:
        """Our own Python would tell a user nothing, unless they ask for it with --tb."""
        cases = self._report.cases if self._report and self._config.option.tbstyle == "auto" else []
        return [
            case for case in cases if case.verdict is Verdict.FAILED and case.id in self._reporter.built_in
        ]


def _show(reporter: pytest.TerminalReporter, lines: Iterable[tuple[str, str | None]]) -> None:
    for line, colour in lines:
        reporter.line(line, **{colour: True} if colour else {})


def _report_a_refusal(config: pytest.Config) -> None:
    """A run that never began must not leave an earlier one's report standing."""
    error = sys.exception()
    if error is None or config.stash.get(_JUDGED, False) or is_worker(config):
        return
    if directory := report_directory_in(
        [*config.getini("addopts"), *map(str, config.invocation_params.args)]
    ):
        refused = isinstance(error, pytest.UsageError) and not isinstance(error.__cause__, EnvironmentFault)
        status = Status.BAD_INPUT if refused else Status.ENVIRONMENT_FAILED
        if isinstance(error, KeyboardInterrupt):
            error, status = KeyboardInterrupt("interrupted"), Status.INTERRUPTED
        save_refusal(config.invocation_params.dir / directory, redacted(str(error)), status)

"""Telling wrong behaviour from a broken environment, for each case."""

from collections.abc import Generator

import pytest

from kubeplace.helpers.errors import BadInput, ClusterDown, EnvironmentFault, NewerThanRelease, Unavailable
from kubeplace.helpers.record import CaseRecord
from kubeplace.helpers.waiting import guarded
from kubeplace.runner.plugin.internals import (
    expected_failure,
    is_worker,
    send_to_main,
    sent_to_main,
    withdraw_expected_failure,
)
from kubeplace.runner.plugin.items import is_case
from kubeplace.runner.reports.model import Verdict

RECORD = pytest.StashKey[CaseRecord]()
REFUSAL = "refusal"
"""The key under which a worker hands the main process a complaint about the options."""
WRONG_BEHAVIOUR = (AssertionError, pytest.fail.Exception)


def required_markers(config: pytest.Config) -> list[str]:
    return [name.strip() for given in config.option.require for name in given.split(",")]


def pytest_collection_finish(session: pytest.Session) -> None:
    for name in required_markers(session.config):
        if not any(item.get_closest_marker(name) for item in session.items):
            complaint = f"--require {name}: no selected case has that marker"
            if not is_worker(session.config):
                raise pytest.UsageError(complaint)
            send_to_main(session.config, REFUSAL, complaint)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    try:
        return (yield)
    finally:
        # pytest keeps every item to the end, and a record holds on to all that its case used.
        if RECORD in item.stash:
            del item.stash[RECORD]


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    if refusal := sent_to_main(item.config, REFUSAL):
        raise ClusterDown(refusal)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None]:
    __tracebackhide__ = True
    record = item.stash.get(RECORD, None) or CaseRecord()
    try:
        with guarded(*record.guards):
            yield
    except (Exception, pytest.fail.Exception) as error:
        record.check_environment(error)
        raise
    record.check_environment()


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    error = call.excinfo.value if call.excinfo else None
    if not is_case(item) and not isinstance(error, ClusterDown):
        return report
    if isinstance(error, Unavailable):
        path, line, _ = item.reportinfo()
        report.outcome, report.longrepr = "skipped", (str(path), (line or 0) + 1, f"Skipped: {error}")
        withdraw_expected_failure(report)
    elif (
        isinstance(error, Exception)
        and not isinstance(error, AssertionError)
        and expected_failure(report) is not None
    ):
        # A bare xfail would swallow a dead cluster.
        report.outcome = "failed"
        withdraw_expected_failure(report)
    if isinstance(error, (EnvironmentFault, BadInput)):
        report.longrepr = str(error)
    verdict = _verdict(report, error)
    if verdict is Verdict.SKIPPED and not isinstance(error, NewerThanRelease):
        verdict = _apply_require(item, report)
    report.verdict = verdict.value  # type: ignore[attr-defined]
    if isinstance(error, ClusterDown):
        item.session.shouldfail = f"stopping: {error}".splitlines()[0]
    return report


def _verdict(report: pytest.TestReport, error: BaseException | None) -> Verdict:
    if report.skipped:
        return Verdict.EXPECTED_FAILURE if expected_failure(report) is not None else Verdict.SKIPPED
    if report.passed:
        return Verdict.PASSED
    # With no exception, this is a strict expected failure that passed.
    wrong = error is None or isinstance(error, WRONG_BEHAVIOUR)
    return Verdict.FAILED if wrong else Verdict.ERROR


def _apply_require(item: pytest.Item, report: pytest.TestReport) -> Verdict:
    required = [name for name in required_markers(item.config) if item.get_closest_marker(name)]
    if not required:
        return Verdict.SKIPPED
    reason = report.longrepr[2].removeprefix("Skipped: ") if isinstance(report.longrepr, tuple) else ""
    report.outcome, report.longrepr = "failed", f"--require {required[0]} allows no skip: {reason}"
    return Verdict.FAILED


@pytest.hookimpl(tryfirst=True)
def pytest_report_teststatus(report: pytest.TestReport) -> tuple[str, str, str] | None:
    verdict = getattr(report, "verdict", None)
    if verdict == Verdict.ERROR:
        return "error", "E", "ERROR"
    return ("failed", "F", "FAILED") if verdict == Verdict.FAILED else None

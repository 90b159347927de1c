"""Describing a case in the process that ran it. The result is plain JSON, so it crosses xdist."""

import inspect
import json
import re
import shlex
from dataclasses import asdict
from itertools import pairwise
from typing import Any

import pytest

from kubeplace.helpers.errors import BadInput, EnvironmentFault, KnownDefect
from kubeplace.helpers.kube.client import ApiError
from kubeplace.helpers.record import CaseRecord
from kubeplace.helpers.scheduler.decision import Decision
from kubeplace.runner.plugin.internals import case_id, expected_failure
from kubeplace.runner.plugin.lifecycle import STANDALONE, suites_directory
from kubeplace.runner.reports.model import Case, ReportedDecision, Verdict
from kubeplace.suites.markers import OTHERS, SUBJECTS

MOST_DECISIONS, MOST_NODES = 12, 20
_NO_EVIDENCE = (Verdict.SKIPPED, Verdict.ERROR)
_NOT_FOR_RERUN = ("--require", "--report-dir", "--junitxml", "--junit-xml", "--numprocesses", "-n")
_SANDBOX_PREFIX = re.compile(r"^kubeplace-[0-9a-f]{8}-\d+-")
_SECRET = re.compile(
    r"(?<=Bearer )[\w.~+/=-]{8,}"
    r"|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----[\w\s+/=\\]*(?:-----END [A-Z ]*PRIVATE KEY-----)?"
    r"|(?<=://)[^/\s:@]+:[^/\s@]+(?=@)"
)


def of_plain_test(report: pytest.TestReport) -> Case:
    """Another project's own test, which counts as pytest counts it."""
    skipped = Verdict.EXPECTED_FAILURE if expected_failure(report) is not None else Verdict.SKIPPED
    verdict = Verdict.FAILED if report.failed else skipped if report.skipped else Verdict.PASSED
    case = Case(case_id(report.nodeid), verdict, message=redacted(_message(report, None)))
    if report.failed:
        case.details, case.message = case.message, case.message.strip().rpartition("\n")[2]
    return case


def fixed_defect(item: pytest.Item, report: pytest.TestReport) -> str | None:
    """A note, if the case has passed where a known defect was expected."""
    for marker in item.iter_markers("xfail") if report.passed else ():
        if marker.kwargs.get("raises") is KnownDefect and report.when == "call":
            return f"a known defect is gone: {marker.kwargs.get('reason')} ({case_id(item.nodeid)})"
    return None


def statement_of(item: pytest.Item) -> str:
    documented = inspect.getdoc(getattr(item, "function", None)) if hasattr(item, "function") else None
    return " ".join((documented or "").partition("\n\n")[0].split())


def subject_of(item: pytest.Item) -> str:
    return next((subject for subject in SUBJECTS if item.get_closest_marker(subject)), "other")


def upstream_of(item: pytest.Item) -> str | None:
    marker = item.get_closest_marker("upstream")
    return marker.args[0] if marker else None


def redacted(text: str) -> str:
    """Nothing of ours prints a secret, but a server's message or a binary's log might."""
    return _SECRET.sub("[redacted]", text)


def describe(
    item: pytest.Item, report: pytest.TestReport, error: BaseException | None, record: CaseRecord
) -> dict[str, Any]:
    """The fields of a `Case`, for one phase of a test."""
    verdict = Verdict(report.verdict)
    case = Case(
        case_id(item.nodeid),
        verdict,
        subject_of(item),
        statement_of(item),
        upstream_of(item),
        sorted({marker.name for marker in item.iter_markers()} & {*SUBJECTS, *OTHERS}),
        message=redacted(_message(report, error)),
        evidence=record.evidence if report.when == "call" and verdict not in _NO_EVIDENCE else None,
        figures=record.figures,
        decisions=[_reported(decision) for decision in record.decisions[-MOST_DECISIONS:]],
        series=record.series,
        profile=record.profile,
    )
    if verdict.is_bad:
        case.details, case.rerun = redacted(report.longreprtext), rerun_command(item)
    if verdict is Verdict.ERROR and _is_a_mistake(item, error):
        case.mistake = True
    fields: dict[str, Any] = json.loads(json.dumps(asdict(case), default=str))
    return fields


def diagnostics(record: CaseRecord, component_logs: dict[str, str]) -> dict[str, str]:
    """Text by file name. The cluster may be the reason for the failure, so whatever can be had is kept."""
    files = dict(component_logs)
    for gather in record.diagnostics:
        try:
            files |= gather()
        except (EnvironmentFault, OSError) as fault:
            files["incomplete.txt"] = f"{files.get('incomplete.txt', '')}{fault}\n"
    return {name: redacted(text) for name, text in files.items() if text}


def rerun_command(item: pytest.Item) -> str:
    """The run's own options, with this case in place of whatever was selected."""
    given = list(map(str, item.config.invocation_params.args))
    standalone = STANDALONE in given
    given = given[given.index(STANDALONE) + 1 :] if standalone else given
    kept = [
        argument
        for before, argument in pairwise(["", *given])
        if before not in _NOT_FOR_RERUN
        and not argument.startswith(_NOT_FOR_RERUN)
        and argument not in item.config.option.file_or_dir
    ]
    identity = case_id(item.nodeid)
    selected = identity if is_ours(item) else f"{item.path}::{identity.partition('::')[2]}"
    return shlex.join([*(["kubeplace", "run"] if standalone else ["pytest"]), selected, *kept])


def _is_a_mistake(item: pytest.Item, error: BaseException | None) -> bool:
    """Bad input, or what only a slip in a user's own Python explains."""
    invalid = isinstance(error, ApiError) and error.status in (400, 422)
    slip = invalid or not isinstance(error, EnvironmentFault | OSError)
    return isinstance(error, BadInput) or (slip and item.path.suffix == ".py" and not is_ours(item))


def is_ours(item: pytest.Item) -> bool:
    return item.path.resolve().is_relative_to(suites_directory(item.config))


def _message(report: pytest.TestReport, error: BaseException | None) -> str:
    if (reason := expected_failure(report)) is not None:
        return reason if report.skipped else ""
    if isinstance(report.longrepr, tuple):
        return report.longrepr[2].removeprefix("Skipped: ")
    if error is None or isinstance(report.longrepr, str):
        return report.longreprtext
    return str(error) if isinstance(error, AssertionError) else f"{type(error).__name__}: {error}"


def _reported(decision: Decision) -> ReportedDecision:
    observed = decision.weighted or {}
    expected: dict[str, dict[str, int]] = {}
    for plugin, scores in decision.expected.items():
        for node, score in scores.items():
            expected.setdefault(node, {})[plugin] = score * decision.weights[plugin]
    nodes = sorted({*observed, *expected}, key=lambda node: (-sum(observed.get(node, {}).values()), node))
    shown = sorted(nodes[:MOST_NODES])
    return ReportedDecision(
        decision.name,
        decision.node and _short(decision.node),
        decision.message,
        {_short(node): observed[node] for node in shown if node in observed},
        {_short(node): expected[node] for node in shown if node in expected},
        len(nodes) - len(shown),
    )


def _short(node: str) -> str:
    """Without the part that is new in each run, so that reports compare."""
    return _SANDBOX_PREFIX.sub("", node)

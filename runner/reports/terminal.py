"""The end of a run's terminal output: a table by subject, and the verdict."""

from collections import Counter

import pytest

from kubeplace.helpers.util.text import aligned
from kubeplace.runner.reports.model import Report, Verdict

_COLOURS = frozendict(success="green", partial="yellow", failure="red")


def show(terminal: pytest.TerminalReporter, report: Report) -> None:
    terminal.section("kubeplace")
    columns = report.verdicts_seen()
    rows = [
        [subject, *(str(counts[verdict] or "") for verdict in columns)]
        for subject, counts in report.by_subject().items()
    ]
    terminal.line(aligned([["subject", *columns], *rows]))
    evidence = Counter(case.evidence for case in report.cases if case.evidence)
    if evidence:
        terminal.line(f"evidence: {', '.join(f'{count} {kind}' for kind, count in evidence.most_common())}")
    for reason, count in report.skip_reasons().items():
        terminal.line(f"{count} skipped: {reason}")
    for note in report.notes:
        terminal.line(note, yellow=True)
    terminal.line(
        f"verdict: {report.verdict}{_because(report)}", bold=True, **{_COLOURS[report.verdict]: True}
    )


def _because(report: Report) -> str:
    counts = Counter("mistake" if case.mistake else case.verdict for case in report.cases)
    phrases = {
        Verdict.FAILED: "failed",
        "mistake": "had no verdict because of a mistake in the case",
        Verdict.ERROR: "had no verdict because the environment failed",
        Verdict.NOT_RUN: "did not run",
        Verdict.SKIPPED: "skipped",
    }
    reasons = [f"{counts[kind]} {phrase}" for kind, phrase in phrases.items() if counts[kind]]
    reasons += [fault.partition("\n")[0] for fault in report.faults()]
    return f" ({'; '.join(reasons)})" if reasons else ""

"""The end of a run's terminal output: a table by subject, and the verdict."""

from collections import Counter
from collections.abc import Iterator
from textwrap import indent

from kubeplace.helpers.util.text import aligned
from kubeplace.runner.reports.model import Report, Verdict

_COLOURS = frozendict(success="green", partial="yellow", failure="red")


def lines(report: Report) -> Iterator[tuple[str, str | None]]:
    """Each with its colour, if it has one."""
    yield from ((cause, "red") for cause in report.causes())
    if report.expect_config:
        yield "if that is intended, save this and pass it to --expect-config:\n", None
        yield indent(report.expect_config, "  "), None
    columns = report.verdicts_seen()
    for heading, groups in (("subject", report.by_subject()), ("profile", report.by_profile())):
        rows = [
            [name, *(str(counts[verdict] or "") for verdict in columns)] for name, counts in groups.items()
        ]
        if rows or heading == "subject":
            yield aligned([[heading, *columns], *rows]), None
    if evidence := Counter(case.evidence for case in report.cases if case.evidence):
        yield f"evidence: {', '.join(f'{count} {kind}' for kind, count in evidence.most_common())}", None
    yield from ((f"{count} skipped: {reason}", None) for reason, count in report.skip_reasons().items())
    yield from ((note, "yellow") for note in report.notes)
    yield f"verdict: {report.verdict}{_because(report)}", _COLOURS[report.verdict]


def _because(report: Report) -> str:
    counts = Counter("mistake" if case.mistake else case.verdict for case in report.cases)
    phrases = {
        Verdict.FAILED: "failed",
        "mistake": "had no verdict because of a mistake in the case or its options",
        Verdict.ERROR: "had no verdict because the environment failed",
        Verdict.NOT_RUN: "did not run",
        Verdict.SKIPPED: "skipped",
    }
    reasons = [f"{counts[kind]} {phrase}" for kind, phrase in phrases.items() if counts[kind]]
    reasons += [fault.partition("\n")[0] for fault in report.faults()]
    return f" ({'; '.join(reasons)})" if reasons else ""

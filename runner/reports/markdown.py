"""A report as a short Markdown summary, for a CI job's page."""

import re
from collections.abc import Iterator

from kubeplace.runner.reports.model import Report

_MOST_CASES, _MOST_LINES = 25, 20


def render(report: Report) -> str:
    return "\n\n".join(_blocks(report)) + "\n"


def _blocks(report: Report) -> Iterator[str]:
    yield f"## kubeplace: {report.verdict}"
    yield _plain(f"{report.target}, {report.seconds:.0f} s".removeprefix(", "))
    yield from map(_fenced, report.faults())
    yield from (f"**{_plain(cause)}**" for cause in report.causes())
    columns = report.verdicts_seen()
    rows = [["subject", *columns], ["---", *("---:" for _ in columns)]]
    rows += [
        [_plain(subject), *(str(counts[verdict] or "") for verdict in columns)]
        for subject, counts in report.by_subject().items()
    ]
    yield "\n".join(f"| {' | '.join(row)} |" for row in rows)
    bad = [case for case in report.cases if case.verdict.is_bad]
    for case in bad[:_MOST_CASES]:
        yield f"**{case.verdict}:** {_plain(case.statement or case.id)}"
        seen = case.message.splitlines()[:_MOST_LINES]
        yield _fenced("\n".join([*seen, f"$ {case.rerun}" if case.rerun else case.id]))
    if rest := bad[_MOST_CASES:]:
        yield f"And {len(rest)} more, in report.html."
    skips = (f"{count} skipped: {reason}" for reason, count in report.skip_reasons().items())
    if remarks := [*skips, *report.notes]:
        yield "\n".join(f"- {_plain(remark)}" for remark in remarks)


def _plain(text: str) -> str:
    """Any punctuation may be escaped, and then has no meaning."""
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", " ".join(text.split()))


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}"

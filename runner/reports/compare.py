"""What changed between two reports."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from kubeplace.runner.reports.model import Case, Report, Verdict

# A case's standing: it is a regression to go down.
_STANDING = frozendict(
    {
        Verdict.PASSED: 3,
        Verdict.EXPECTED_FAILURE: 2,
        Verdict.SKIPPED: 1,
        Verdict.NOT_RUN: 1,
        Verdict.ERROR: 0,
        Verdict.FAILED: -1,
    }
)


@dataclass
class Changes:
    """Each is a list of lines."""

    versions: list[str] = field(default_factory=list)
    regressions: list[str] = field(default_factory=list)
    verdicts: list[str] = field(default_factory=list)
    drift: list[str] = field(default_factory=list)


def compare(old: Report, new: Report, tolerance: float) -> Changes:
    """`tolerance` is the fraction by which a measured, fractional figure may move unremarked."""
    changes = Changes(versions=list(_differences(old.versions, new.versions, 0)))
    changes.regressions += [
        f"the run: {problem.partition(chr(10))[0]}" for problem in new.problems if problem not in old.problems
    ]
    before, after = ({case.id: case for case in report.cases} for report in (old, new))
    if before and not after and not new.problems:
        changes.regressions.append("the run: no case ran")
    for identity, case in after.items():
        was = before.get(identity)
        if was is None or was.verdict != case.verdict:
            worse = _STANDING[case.verdict] < _STANDING[was.verdict if was else Verdict.SKIPPED]
            why = f" ({case.message.splitlines()[0]})" if case.message else ""
            line = f"{identity}: {was.verdict if was else 'absent'} -> {case.verdict}{why}"
            (changes.regressions if worse else changes.verdicts).append(line)
        elif case.verdict in (Verdict.PASSED, Verdict.EXPECTED_FAILURE):
            # Scores are absent, not changed, where the evidence is of another kind.
            alike = was.evidence == case.evidence
            moved = _differences(_figures(was, alike), _figures(case, alike), tolerance)
            changes.drift += [f"{identity}: {change}" for change in moved]
    changes.verdicts += [
        f"{key}: {case.verdict} -> absent" for key, case in before.items() if key not in after
    ]
    return changes


def _figures(case: Case, with_scores: bool) -> dict[str, Any]:
    scores = {f"decision {number}": decision.scores for number, decision in enumerate(case.decisions, 1)}
    return {"evidence": case.evidence, **case.figures, **(scores if with_scores else {})}


def _differences(old: Any, new: Any, tolerance: float, path: tuple[str, ...] = ()) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _differences(old.get(key), new.get(key), tolerance, (*path, key))
    elif old != new and not _is_noise(old, new, tolerance):
        shown = ["none" if value is None else value for value in (old, new)]
        yield f"{', '.join(path)}: {shown[0]} -> {shown[1]}"


def _is_noise(old: object, new: object, tolerance: float) -> bool:
    return isinstance(old, float) and isinstance(new, float) and math.isclose(old, new, rel_tol=tolerance)

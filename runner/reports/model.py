"""The report of a run, which is also the shape of report.json."""

import json
from collections import Counter
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any, Self

lazy from pydantic import TypeAdapter, ValidationError

from kubeplace.helpers.errors import BadInput
from kubeplace.suites.markers import SUBJECTS

FORMAT = 1


class Verdict(StrEnum):
    """How a case ended, the gravest first. A case's pytest reports carry it as `report.verdict`."""

    FAILED = "failed"
    ERROR = "error"
    NOT_RUN = "not run"
    SKIPPED = "skipped"
    EXPECTED_FAILURE = "expected failure"
    PASSED = "passed"

    @property
    def gravity(self) -> int:
        return -list(Verdict).index(self)

    @property
    def is_bad(self) -> bool:
        return self in (Verdict.FAILED, Verdict.ERROR)


@dataclass
class Placement:
    """One decision of the scheduler. Scores are weighted, by node and then by plugin."""

    pod: str
    node: str | None
    message: str = ""
    scores: dict[str, dict[str, int]] = field(default_factory=dict)
    expected: dict[str, dict[str, int]] = field(default_factory=dict)
    nodes_left_out: int = 0


@dataclass
class Case:
    id: str
    verdict: Verdict
    subject: str = "other"
    statement: str = ""
    upstream: str | None = None
    markers: list[str] = field(default_factory=list)
    message: str = ""
    details: str = ""
    evidence: str | None = None
    seconds: float = 0
    figures: dict[str, Any] = field(default_factory=dict)
    decisions: list[Placement] = field(default_factory=list)
    series: dict[str, Any] = field(default_factory=dict)
    rerun: str | None = None
    diagnostics: list[str] = field(default_factory=list)


@dataclass
class Report:
    format: int
    verdict: str
    cases: list[Case]
    target: str = ""
    started: str = ""
    seconds: float = 0
    interrupted: bool = False
    versions: dict[str, str] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    """What went wrong outside any case."""
    notes: list[str] = field(default_factory=list)

    def judge(self) -> None:
        """Set the verdict. A skip never looks like a pass, and neither does a run in which nothing ran."""
        seen = {case.verdict for case in self.cases}
        absent = {Verdict.SKIPPED, Verdict.NOT_RUN}
        if self.problems or any(each.is_bad for each in seen) or seen <= absent:
            self.verdict = "failure"
        else:
            self.verdict = "partial" if seen & absent or self.interrupted else "success"

    def by_subject(self) -> dict[str, Counter[Verdict]]:
        counts: dict[str, Counter[Verdict]] = {subject: Counter() for subject in SUBJECTS}
        for case in self.cases:
            counts.setdefault(case.subject, Counter())[case.verdict] += 1
        return {subject: counted for subject, counted in counts.items() if counted}

    def verdicts_seen(self) -> list[Verdict]:
        """The columns of a table: passes, then whatever else occurred."""
        seen = {case.verdict for case in self.cases}
        return [Verdict.PASSED, *(each for each in Verdict if each in seen - {Verdict.PASSED})]

    def skip_reasons(self) -> Counter[str]:
        return Counter(case.message for case in self.cases if case.verdict is Verdict.SKIPPED)

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=1) + "\n"

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            # Given bytes, json deals with byte-order marks and UTF-16.
            content = json.loads(path.read_bytes())
        except OSError as error:
            raise BadInput(f"cannot read {path}: {error.strerror}") from None
        except ValueError as error:
            raise BadInput(f"{path} is not JSON: {error}") from None
        if not isinstance(content, dict) or not isinstance(content.get("format"), int):
            raise BadInput(f"{path} is not a kubeplace report: it has no format version")
        if content["format"] > FORMAT:
            raise BadInput(f"{path} has report format {content['format']}: it needs a newer kubeplace")
        try:
            return TypeAdapter(cls).validate_python(content)
        except ValidationError as error:
            first = error.errors()[0]
            raise BadInput(f"{path}: {'.'.join(map(str, first['loc']))}: {first['msg']}") from None

"""The report of a run, which is also the shape of report.json."""

import json
from collections import Counter
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any, Self

lazy from pydantic import TypeAdapter, ValidationError

from kubeplace.helpers.errors import BadInput
from kubeplace.helpers.scheduler.profile import DEFAULT_SCHEDULER
from kubeplace.runner.status import Status
from kubeplace.suites.markers import SUBJECTS

FORMAT = 1
_ONLY_IF_SET = ("mistake", "exit_status", "profile", "cause", "expect_config")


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
class ReportedDecision:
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
    decisions: list[ReportedDecision] = field(default_factory=list)
    series: dict[str, Any] = field(default_factory=dict)
    rerun: str | None = None
    diagnostics: list[str] = field(default_factory=list)
    mistake: bool | None = None
    """True for an error that lies in the user's own case or scenario."""
    profile: str | None = None
    """The scheduler, or its profile, that the case tested."""
    cause: str | None = None
    """For a failure, a setting of that profile with which it is consistent."""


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
    exit_status: int | None = None
    expect_config: str | None = None
    """As YAML, the scheduler configuration that has the cases' causes."""

    def judge(self, pytest_status: int = 0) -> None:
        """Set the exit status, and the verdict, which is "failure" exactly if that status is not 0."""
        seen = {case.verdict for case in self.cases}
        absent = {Verdict.SKIPPED, Verdict.NOT_RUN}
        grounds = [
            (Status.INTERRUPTED, self.interrupted or pytest_status == Status.INTERRUPTED),
            (Status.BAD_INPUT, pytest_status == Status.BAD_INPUT or any(case.mistake for case in self.cases)),
            (Status.WRONG_BEHAVIOUR, Verdict.FAILED in seen),
            (Status.ENVIRONMENT_FAILED, Verdict.ERROR in seen or self.problems),
            (pytest_status, pytest_status != Status.OK),
            (Status.NOTHING_RAN, seen <= absent),
        ]
        self.exit_status = int(next((status for status, holds in grounds if holds), Status.OK))
        self.verdict = "failure" if self.exit_status else "partial" if seen & absent else "success"

    def faults(self) -> list[str]:
        """Why the run is a failure, as far as no case shows it."""
        faults = [*(["interrupted"] if self.interrupted else []), *self.problems]
        if faults or not self.exit_status or any(case.verdict.is_bad for case in self.cases):
            return faults
        nothing_ran = self.exit_status == Status.NOTHING_RAN
        return [
            "no selected case could run" if nothing_ran else f"pytest ended with status {self.exit_status}"
        ]

    def by_subject(self) -> dict[str, Counter[Verdict]]:
        counts: dict[str, Counter[Verdict]] = {subject: Counter() for subject in SUBJECTS}
        for case in self.cases:
            counts.setdefault(case.subject, Counter())[case.verdict] += 1
        return {subject: counted for subject, counted in counts.items() if counted}

    def by_profile(self) -> dict[str, Counter[Verdict]]:
        """Empty if only the default scheduler was tested."""
        counts: dict[str, Counter[Verdict]] = {}
        for case in self.cases:
            if case.profile:
                counts.setdefault(case.profile, Counter())[case.verdict] += 1
        return {} if counts.keys() == {DEFAULT_SCHEDULER} else counts

    def causes(self) -> list[str]:
        """A sentence for each cause that failures share, the commonest first."""
        shared = Counter((case.cause, case.profile) for case in self.cases if case.cause)
        named, sentences = bool(self.by_profile()), []
        for (cause, profile), count in shared.most_common():
            whose = f" of {profile}" if named and profile else ""
            subject = f"these {count} failures{whose} are" if count > 1 else f"1 failure{whose} is"
            sentences.append(f"{subject} consistent with {cause}")
        return sentences

    def verdicts_seen(self) -> list[Verdict]:
        """The columns of a table: passes, then whatever else occurred."""
        seen = {case.verdict for case in self.cases}
        return [Verdict.PASSED, *(verdict for verdict in Verdict if verdict in seen - {Verdict.PASSED})]

    def skip_reasons(self) -> Counter[str]:
        return Counter(case.message for case in self.cases if case.verdict is Verdict.SKIPPED)

    def to_json(self) -> str:
        def fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
            return {key: value for key, value in pairs if value is not None or key not in _ONLY_IF_SET}

        return json.dumps(asdict(self, dict_factory=fields), indent=1) + "\n"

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

"""What one case observed, for its result and for reports."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from kubeplace.helpers.errors import BadInput, ClusterDown, KnownDefect, Unavailable
from kubeplace.helpers.scheduler.decision import Decision

__all__ = ["CaseRecord", "Evidence"]


class Evidence(StrEnum):
    """What a verdict rests on."""

    LOGGED = "logged"
    INFERRED = "weighed"  # as stored reports have it
    PLACEMENT = "placement only"
    OBSERVED = "observed"


@dataclass
class CaseRecord:
    evidence: Evidence = Evidence.OBSERVED
    profile: str | None = None
    """The scheduler profile under test, if the case is about the scheduler."""
    decisions: list[Decision] = field(default_factory=list)
    figures: dict[str, Any] = field(default_factory=dict)
    """Named observations, as JSON values. They hold no generated names, so that two runs compare."""
    series: dict[str, Any] = field(default_factory=dict)
    """Measurements over time, for plots."""
    versions: dict[str, str] = field(default_factory=dict)
    """The version of each component that took part."""
    guards: list[Callable[[], None]] = field(default_factory=list)
    """Checks that cost next to nothing, and so run during every wait of the case too."""
    checks: list[Callable[[], None]] = field(default_factory=list)
    """Run when the case ends, pass or fail. One that raises turns the verdict into an error."""
    diagnostics: list[Callable[[], dict[str, str]]] = field(default_factory=list)
    """Run after a failure, before clean-up. Each returns text by file name."""
    explanations: list[Callable[[], None]] = field(default_factory=list)
    """Checks that cost too much for a case that passes. They run only after a failure or an error."""

    def check_environment(self, error: BaseException | None = None) -> None:
        """A dead process or a lost node explains a wrong result, and voids a right one."""
        unexplained = error and not isinstance(error, Unavailable | BadInput | KnownDefect | ClusterDown)
        for check in (*self.guards, *self.checks, *(self.explanations if unexplained else ())):
            check()

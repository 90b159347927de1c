"""What a container's cumulative CPU counter proves about a limit of half a core.

A kubelet's timestamps have whole seconds, so every rate is known only between two bounds.
"""

from dataclasses import dataclass, field
from enum import Enum
from itertools import combinations
from typing import NamedTuple

LIMIT = 0.5
BOUND = 0.525
FLOOR = 0.35
"""A burner below this is not really trying, or not really running."""
REACH = 0.6
"""What a burner must have been able to get, for staying under the bound to mean anything."""
# Limits are enforced per period, so a short stretch may hold one burst more than its share.
_BURST_CPU_SECONDS = 0.5


class Sample(NamedTuple):
    second: int
    """By the kubelet's clock."""
    cpu_seconds: float


class Stretch(NamedTuple):
    """The CPU used between two samples."""

    seconds: int
    cpu_seconds: float

    @classmethod
    def between(cls, first: Sample, last: Sample) -> Stretch:
        return cls(last.second - first.second, last.cpu_seconds - first.cpu_seconds)

    @property
    def cores(self) -> float:
        return self.cpu_seconds / self.seconds if self.seconds else 0.0

    @property
    def at_least(self) -> float:
        return self.cpu_seconds / (self.seconds + 1)

    @property
    def at_most(self) -> float:
        return self.cpu_seconds / (self.seconds - 1) if self.seconds > 1 else float("inf")

    @property
    def breaks_limit(self) -> bool:
        return self.at_least >= BOUND and self.cpu_seconds >= LIMIT * (self.seconds + 1) + _BURST_CPU_SECONDS


@dataclass
class Usage:
    """One container's counter over time."""

    samples: list[Sample] = field(default_factory=list)

    def add(self, sample: Sample) -> None:
        """The kubelet repeats a sample until it has a new one."""
        if not self.samples or sample.second > self.samples[-1].second:
            self.samples.append(sample)

    @property
    def overall(self) -> Stretch:
        return Stretch.between(self.samples[0], self.samples[-1]) if self.samples else Stretch(0, 0.0)

    @property
    def violation(self) -> Stretch | None:
        """The longest stretch that is certainly over the bound. An idle spell must not average it away."""
        stretches = (Stretch.between(first, last) for first, last in combinations(self.samples, 2))
        return max((each for each in stretches if each.breaks_limit), default=None)

    @property
    def running_average(self) -> list[list[float]]:
        stretches = [Stretch.between(self.samples[0], each) for each in self.samples[1:]]
        return [[each.seconds, round(each.cores, 4)] for each in stretches]


class Finding(Enum):
    HELD = "the limit held"
    EXCEEDED = "the limit was exceeded"
    TOO_SOON = "the kubelet has not reported a whole window"
    STARVED = f"a burner below {FLOOR} cores proves nothing"
    NO_SPARE = "the node had no CPU to spare, so even with no limit it would have used no more"
    TOO_CLOSE = f"whole-second timestamps cannot tell that from {BOUND}"


def judge(burner: Usage, spare: Usage, window: int, burners: int = 1) -> Finding:
    """`spare` is CPU that was going begging on the node, which so many `burners` could have shared."""
    used, left = burner.overall, spare.overall
    if burner.violation:
        return Finding.EXCEEDED
    if used.seconds < window:
        return Finding.TOO_SOON
    if used.at_least < FLOOR:
        return Finding.STARVED
    if left.seconds < window / 2:
        return Finding.TOO_SOON
    if used.at_least + left.at_least / burners < REACH:
        return Finding.NO_SPARE
    return Finding.HELD if used.at_most < BOUND else Finding.TOO_CLOSE

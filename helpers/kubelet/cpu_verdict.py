"""What a container's cumulative CPU counter proves about a limit of half a core.

A kubelet's timestamps have whole seconds, so every rate is known only between two bounds.
"""

from dataclasses import dataclass, field
from enum import Enum
from itertools import combinations, pairwise, starmap
from typing import NamedTuple

LIMIT = 0.5
BOUND = 0.525
"""Upstream's, which is 5% over the limit."""
FLOOR = 0.35
"""A burner below this is not really trying, or not really running."""
# A burner must have been able to get this much more than the bound, for staying under it to mean anything.
_REACH = 0.075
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
    def is_idle(self) -> bool:
        """Whether that is certain. A stretch of one second has no upper bound, unless next to nothing ran."""
        return self.at_most < FLOOR or self.cpu_seconds < 0.01

    def breaks(self, bound: float) -> bool:
        return self.at_least >= bound and self.cpu_seconds >= LIMIT * (self.seconds + 1) + _BURST_CPU_SECONDS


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
    def burning(self) -> Usage:
        """From the first sample that was surely taken under load. A shell may be slow to start its jobs."""
        steps = enumerate(starmap(Stretch.between, pairwise(self.samples)), 1)
        last_idle = max((index for index, step in steps if step.is_idle), default=0)
        # The jobs may have begun anywhere in the step after that, which would then dilute the rate.
        return Usage(self.samples[last_idle + 1 :])

    def violation(self, bound: float) -> Stretch | None:
        """The longest stretch that is certainly over the bound. An idle spell must not average it away."""
        stretches = (Stretch.between(first, last) for first, last in combinations(self.samples, 2))
        return max((stretch for stretch in stretches if stretch.breaks(bound)), default=None)

    @property
    def running_average(self) -> list[list[float]]:
        stretches = [Stretch.between(self.samples[0], sample) for sample in self.samples[1:]]
        return [[stretch.seconds, round(stretch.cores, 4)] for stretch in stretches]


class Finding(Enum):
    HELD = "the limit held"
    EXCEEDED = "the limit was exceeded"
    TOO_SOON = "the kubelet has not reported a whole window"
    STARVED = f"a burner below {FLOOR} cores proves nothing"
    NO_SPARE = "the node had no CPU to spare, so even with no limit it would have used no more"
    TOO_CLOSE = "whole-second timestamps cannot tell that from the bound"


def judge(burner: Usage, spare: Usage, window: int, burners: int = 1, bound: float = BOUND) -> Finding:
    """`spare` is CPU that was going begging on the node, which so many `burners` could have shared."""
    used, left = burner.burning.overall, spare.overall
    if burner.violation(bound):
        return Finding.EXCEEDED
    if used.seconds < window:
        stalled = burner.overall.seconds >= window and burner.overall.at_least < FLOOR
        return Finding.STARVED if stalled else Finding.TOO_SOON
    if used.at_least < FLOOR:
        return Finding.STARVED
    if left.seconds < window / 2:
        return Finding.TOO_SOON
    if used.at_least + left.at_least / burners < bound + _REACH:
        return Finding.NO_SPARE
    return Finding.HELD if used.at_most < bound else Finding.TOO_CLOSE

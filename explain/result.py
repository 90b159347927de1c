"""Where a user's pods went and why, and what else was found on the way."""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum

from kubeplace.explain.inputs.manifests import Key
from kubeplace.explain.notes import Notes
from kubeplace.helpers.scheduler.score_log import WeightedScores


class Outcome(StrEnum):
    PLACED = "placed"
    PENDING = "pending"
    NOT_CREATED = "not created"
    REFUSED_BY_KUBELET = "refused by the kubelet"
    CANNOT_TELL = "cannot tell"


@dataclass
class PodResult:
    namespace: str
    name: str
    workload: Key
    """What makes it, or the pod itself."""
    outcome: Outcome = Outcome.PENDING
    node: str | None = None
    message: str = ""
    """Why it does not run."""
    feasible: list[str] = field(default_factory=list)
    """The nodes that passed every filter, before any preemption."""
    scores: WeightedScores = field(default_factory=dict)
    winners: list[str] = field(default_factory=list)
    """Every node that the scheduler could have chosen. Which of several it picks is not promised."""
    ruled_out: dict[str, list[str]] = field(default_factory=dict)
    preempted: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    """What to supply, if the outcome cannot be told."""

    @property
    def full_name(self) -> str:
        return f"{self.namespace}/{self.name}"

    def total(self, node: str) -> int:
        return sum(self.scores.get(node, {}).values())

    @property
    def ranking(self) -> list[str]:
        """The feasible nodes, best first."""
        return sorted(self.feasible, key=lambda name: (-self.total(name), name != self.node, name))

    @property
    def runner_up(self) -> str | None:
        winners = set(self.winners)
        return next((name for name in self.ranking if name not in winners), None)

    @property
    def leads(self) -> dict[str, int]:
        """Each plugin that told the chosen node from the runner-up, with the difference, greatest first."""
        if self.node not in self.scores or (runner_up := self.runner_up) is None:
            return {}
        chosen, other = self.scores[self.node], self.scores[runner_up]
        differences = {plugin: score - other[plugin] for plugin, score in sorted(chosen.items())}
        return dict(
            sorted(((plugin, by) for plugin, by in differences.items() if by), key=lambda lead: -lead[1])
        )


@dataclass
class Disruption:
    """What became of the pods on the nodes that were drained or lost, each by NAMESPACE/NAME."""

    drained: list[str]
    lost: list[str]
    workloads: dict[str, Key] = field(default_factory=dict)
    """Of each pod that had to move."""
    evicted: list[str] = field(default_factory=list)
    blocked: dict[str, str] = field(default_factory=dict)
    """With the API server's reason, which names the budget."""
    not_replaced: dict[str, str] = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)
    """What to supply, if some budget could not be counted."""


@dataclass
class Fit:
    workload: Key
    more: int
    """How many replicas fit beside those that it has."""
    next_one: PodResult | None
    """The first that does not, unless the search ended at its limit."""
    runs_out: Counter[str] = field(default_factory=Counter)
    """Why the nodes that took some take no more."""


@dataclass
class Answer:
    pods: list[PodResult]
    notes: Notes
    stuck: dict[Key, int] = field(default_factory=dict)
    """The rollouts that do not finish, with the number of old pods that stay."""
    disruption: Disruption | None = None
    fits: list[Fit] = field(default_factory=list)

    @property
    def missing(self) -> list[str]:
        results = [*self.pods, *(fit.next_one for fit in self.fits if fit.next_one)]
        wanted = [
            *(*result.missing for result in results),
            *(self.disruption.missing if self.disruption else ()),
        ]
        return list(dict.fromkeys(wanted))

    @property
    def is_clean(self) -> bool:
        """Whether every pod runs, and nothing is held up."""
        is_held_up = self.disruption and (self.disruption.blocked or self.disruption.not_replaced)
        all_run = all(result.outcome is Outcome.PLACED for result in self.pods)
        return all_run and not (self.stuck or is_held_up or self.missing)

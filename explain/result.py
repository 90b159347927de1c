"""Where one of a user's pods went, and why."""

from dataclasses import dataclass, field

from kubeplace.explain.inputs.snapshot import PodToPlace
from kubeplace.helpers.scheduler.decision import Decision
from kubeplace.helpers.scheduler.score_log import WeightedScores


@dataclass
class PodResult:
    to_place: PodToPlace
    decision: Decision
    feasible: list[str]
    """The nodes that passed every filter, before any preemption."""
    ruled_out: dict[str, list[str]]
    preempted: list[str] = field(default_factory=list)

    @property
    def node(self) -> str | None:
        return self.decision.node

    @property
    def scores(self) -> WeightedScores:
        return self.decision.weighted or {}

    def total(self, node: str) -> int:
        return sum(self.scores.get(node, {}).values())

    @property
    def ranking(self) -> list[str]:
        """The feasible nodes, best first."""
        return sorted(self.feasible, key=lambda name: (-self.total(name), name != self.node, name))

    @property
    def winners(self) -> list[str]:
        """Every node that the scheduler could have chosen. Which of several it picks is not promised."""
        if self.node is None:
            return []
        best = self.total(self.node)
        return sorted({self.node, *(name for name in self.feasible if self.total(name) == best)})

    @property
    def runner_up(self) -> str | None:
        winners = set(self.winners)
        return next((name for name in self.ranking if name not in winners), None)

    @property
    def leads(self) -> dict[str, int]:
        """Each plugin that told the chosen node from the runner-up, with the difference, greatest first."""
        if self.node is None or (runner_up := self.runner_up) is None:
            return {}
        chosen, other = self.scores[self.node], self.scores[runner_up]
        differences = {plugin: score - other[plugin] for plugin, score in sorted(chosen.items())}
        return dict(
            sorted(((plugin, by) for plugin, by in differences.items() if by), key=lambda lead: -lead[1])
        )

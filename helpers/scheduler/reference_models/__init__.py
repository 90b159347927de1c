"""Reference models of the scheduler's filters and scores. They only predict what a real one should do."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Self

from kubeplace.helpers.scheduler.profile import BALANCE, FIT, Profile
from kubeplace.helpers.scheduler.reference_models import images, nodes, pod_affinity, resources, spread
from kubeplace.helpers.scheduler.reference_models.scene import Scene, Scores

FILTERS: frozendict[str, Callable[[Scene, Profile], set[str]]] = frozendict(
    NodeUnschedulable=nodes.not_cordoned,
    TaintToleration=nodes.tolerated,
    NodeAffinity=nodes.selected,
    NodePorts=nodes.with_free_ports,
    NodeResourcesFit=resources.with_room,
    PodTopologySpread=spread.within_skew,
    InterPodAffinity=pod_affinity.allowed,
)
# Each is given the feasible nodes. It returns no score at all for a pod that the plugin passes over.
SCORERS: frozendict[str, Callable[[Scene, Profile, list[str]], Scores]] = frozendict(
    {
        "TaintToleration": nodes.taint_scores,
        "NodeAffinity": nodes.affinity_scores,
        "PodTopologySpread": spread.scores,
        "InterPodAffinity": pod_affinity.scores,
        FIT: resources.fit_scores,
        BALANCE: resources.balance_scores,
        "ImageLocality": images.scores,
    }
)


@dataclass(frozen=True)
class Ranking:
    """What a scheduler with a profile should make of a scene."""

    feasible: list[str]
    scores: dict[str, Scores]
    """By plugin, from 0 to 100, whatever the plugin's weight."""
    weights: Mapping[str, int]

    @classmethod
    def of(cls, scene: Scene, profile: Profile) -> Self:
        # Every filter applies, whatever the profile has disabled: filters are promises.
        passed = [passing(scene, profile) for passing in FILTERS.values()]
        feasible = [name for name in scene.nodes if all(name in names for names in passed)]
        scores = {plugin: scorer(scene, profile, feasible) for plugin, scorer in SCORERS.items() if feasible}
        return cls(feasible, scores, profile.weights)

    def total(self, node: str) -> int:
        return sum(self.weights[plugin] * scores.get(node, 0) for plugin, scores in self.scores.items())

    @property
    def best(self) -> list[str]:
        totals = {node: self.total(node) for node in self.feasible}
        highest = max(totals.values(), default=0)
        return [node for node, total in totals.items() if total == highest]

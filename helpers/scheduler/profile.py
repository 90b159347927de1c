"""A scheduler profile, as far as it decides where a pod lands. The defaults are upstream's."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from kubeplace.helpers.kube.manifests import Manifest

DEFAULT_SCHEDULER = "default-scheduler"
CONFIG_KIND = frozendict(apiVersion="kubescheduler.config.k8s.io/v1", kind="KubeSchedulerConfiguration")
FIT, BALANCE = "NodeResourcesFit", "NodeResourcesBalancedAllocation"
DEFAULT_WEIGHTS = frozendict(
    TaintToleration=3,
    NodeAffinity=2,
    PodTopologySpread=2,
    InterPodAffinity=2,
    NodeResourcesFit=1,
    NodeResourcesBalancedAllocation=1,
    ImageLocality=1,
)
# They score only pods with volumes or devices.
UNMODELLED_WEIGHTS = frozendict(VolumeBinding=1, DynamicResources=2)
SHAPED = "RequestedToCapacityRatio"
_FEWEST_TO_SCORE = 100


class ScoringStrategy(NamedTuple):
    type: str = "LeastAllocated"
    resources: Mapping[str, int] = frozendict(cpu=1, memory=1)
    """Each with its weight."""
    shape: tuple[tuple[int, int], ...] = ()
    """Points of utilization, from 0 to 100, and score, from 0 to 10."""


@dataclass(frozen=True)
class Profile:
    name: str = DEFAULT_SCHEDULER
    weights: Mapping[str, int] = DEFAULT_WEIGHTS
    """For each plugin in DEFAULT_WEIGHTS; 0 if it does not score."""
    strategy: ScoringStrategy = field(default_factory=ScoringStrategy)
    balanced: tuple[str, ...] = ("cpu", "memory")
    required_terms: tuple[Manifest, ...] = ()
    """Of `addedAffinity`, as are the `preferred_terms`."""
    preferred_terms: tuple[Manifest, ...] = ()
    hard_pod_affinity_weight: int = 1
    ignores_existing_preferences: bool = False
    default_constraints: tuple[Manifest, ...] | None = None
    """None for `defaultingType: System`."""
    percentage_to_score: int = 0
    preempts: bool = True
    unknown_plugins: tuple[str, ...] = ()
    """Those that may score, and that no reference model follows."""
    rescored: tuple[str, ...] = ()
    """Those of UNMODELLED_WEIGHTS that have another weight, or arguments."""
    extenders: tuple[Manifest, ...] = ()
    """Those that score."""

    def nodes_to_score(self, nodes: int) -> int:
        """How many feasible nodes the search stops at, in a cluster of this size."""
        percentage = self.percentage_to_score or max(5, 50 - nodes // 125)
        return min(nodes, max(_FEWEST_TO_SCORE, nodes * percentage // 100))

    def is_stock_for(self, plugin: str) -> bool:
        """Whether one of UNMODELLED_WEIGHTS scores as by default, with nothing unknown beside it."""
        return plugin not in self.rescored and not (self.unknown_plugins or self.extenders)

    def differences_from(self, other: Profile) -> list[str]:
        """In words, such as `NodeAffinity at weight 5`."""
        theirs = {*other._in_words()}
        return [phrase for phrase in self._in_words() if phrase not in theirs]

    def as_manifest(self) -> Manifest:
        """An entry of `profiles` that states only what is not upstream's default."""
        changed = {name: weight for name, weight in self.weights.items() if weight != DEFAULT_WEIGHTS[name]}
        enabled = [{"name": name, "weight": weight} for name, weight in changed.items() if weight]
        plugins = {
            "score": {
                "enabled": [*enabled, *({"name": name} for name in self.unknown_plugins)],
                "disabled": [{"name": name} for name, weight in changed.items() if not weight],
            },
            "postFilter": {"disabled": [] if self.preempts else [{"name": "DefaultPreemption"}]},
        }
        stock = Profile()._arguments()
        configured = [
            {"name": name, "args": arguments}
            for name, arguments in self._arguments().items()
            if arguments != stock[name]
        ]
        fields = {"percentageOfNodesToScore": self.percentage_to_score or None, "plugins": plugins}
        return _pruned({"schedulerName": self.name, **fields, "pluginConfig": configured})

    def _arguments(self) -> dict[str, Manifest]:
        strategy = {
            "type": self.strategy.type,
            "resources": [
                {"name": name, "weight": weight} for name, weight in self.strategy.resources.items()
            ],
            "requestedToCapacityRatio": {
                "shape": [{"utilization": used, "score": score} for used, score in self.strategy.shape]
            },
        }
        added = {
            "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [*self.required_terms]},
            "preferredDuringSchedulingIgnoredDuringExecution": [*self.preferred_terms],
        }
        return {
            FIT: {"scoringStrategy": strategy},
            BALANCE: {"resources": [{"name": name, "weight": 1} for name in self.balanced]},
            "NodeAffinity": {"addedAffinity": added},
            "InterPodAffinity": {
                "hardPodAffinityWeight": self.hard_pod_affinity_weight,
                "ignorePreferredTermsOfExistingPods": self.ignores_existing_preferences or None,
            },
            "PodTopologySpread": {
                "defaultingType": "System" if self.default_constraints is None else "List",
                "defaultConstraints": [*(self.default_constraints or ())],
            },
        }

    def _in_words(self) -> Iterator[str]:
        for plugin, weight in self.weights.items():
            yield f"{plugin} at weight {weight}" if weight else f"{plugin} not scoring"
        points = ", ".join(f"{score} at {used}%" for used, score in self.strategy.shape)
        yield f"{self.strategy.type} ({points})" if points else self.strategy.type
        weighed = (f"{name} {weight}" for name, weight in sorted(self.strategy.resources.items()))
        yield f"{FIT} weighing {', '.join(weighed)}"
        yield f"{BALANCE} over {', '.join(sorted(self.balanced))}"
        yield f"hardPodAffinityWeight {self.hard_pod_affinity_weight}"
        yield f"ignorePreferredTermsOfExistingPods {str(self.ignores_existing_preferences).lower()}"
        listed = (
            f"{rule['topologyKey']} (maxSkew {rule['maxSkew']})" for rule in self.default_constraints or ()
        )
        over = "as upstream has it" if self.default_constraints is None else " and ".join(listed)
        yield f"default spreading {'over ' * bool(self.default_constraints)}{over or 'off'}"


def _pruned(mapping: Mapping[str, Any]) -> Manifest:
    kept = {key: _pruned(value) if isinstance(value, dict) else value for key, value in mapping.items()}
    for key, value in kept.items():
        if isinstance(value, list):
            kept[key] = [_pruned(item) if isinstance(item, dict) else item for item in value]
    return {key: value for key, value in kept.items() if value not in (None, [], {})}

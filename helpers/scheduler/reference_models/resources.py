"""NodeResourcesFit and NodeResourcesBalancedAllocation."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

lazy from kubernetes.utils.quantity import parse_quantity

from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.kube.version import Release
from kubeplace.helpers.objects import MIB
from kubeplace.helpers.scheduler.profile import SHAPED, Profile, ScoringStrategy
from kubeplace.helpers.scheduler.reference_models.scene import Scene, Scores

type Amounts = Counter[str]
"""CPU in thousandths, and anything else in whole units."""

# What NodeResourcesFit's score, alone, counts for a container that leaves a request unset.
_IF_UNSET = frozendict(cpu=100, memory=200 * MIB)
_ALWAYS_COUNTED = ("cpu", "memory", "ephemeral-storage")


class Use(NamedTuple):
    """Of one resource on one node."""

    resource: str
    before: int
    after: int
    allocatable: int


def with_room(scene: Scene, _: Profile) -> set[str]:
    asked = requests_of(scene.pod)

    def has_room(node: str) -> bool:
        left = _amounts(scene.nodes[node]["status"].get("allocatable", {}))
        for resident in scene.pods_on(node):
            left.subtract(requests_of(resident) + Counter(pods=1))
        return left["pods"] >= 1 and all(amount <= left[name] for name, amount in asked.items() if amount)

    return set(filter(has_room, scene.nodes))


def fit_scores(scene: Scene, profile: Profile, feasible: list[str]) -> Scores:
    strategy = profile.strategy
    return {node: _fit(strategy, [*_uses(scene, node, strategy.resources, _IF_UNSET)]) for node in feasible}


def balance_scores(scene: Scene, profile: Profile, feasible: list[str]) -> Scores:
    asked = requests_of(scene.pod)
    if scene.release >= Release(1, 33) and not any(asked[name] for name in profile.balanced):
        return {}

    def score(node: str) -> int:
        uses = list(_uses(scene, node, profile.balanced, {}))
        after = _balance([use.after / use.allocatable for use in uses])
        before = _balance([use.before / use.allocatable for use in uses])
        return 50 + (50 + after - before) // 2 if scene.release >= Release(1, 36) else after

    return {node: score(node) for node in feasible}


def requests_of(pod: Manifest, if_unset: Mapping[str, int] = frozendict()) -> Amounts:
    """The most that the pod asks for at any one time."""

    def of(container: Manifest) -> Amounts:
        resources = container.get("resources", {})
        return Counter({**if_unset, **_amounts(resources.get("limits", {}) | resources.get("requests", {}))})

    spec = pod["spec"]
    running: Amounts = Counter()
    peak: Amounts = Counter()
    for init in spec.get("initContainers", []):
        peak |= running + of(init)
        if init.get("restartPolicy") == "Always":
            running += of(init)
    peak |= sum(map(of, spec["containers"]), running)
    whole = _amounts(spec.get("resources", {}).get("requests", {}))
    return Counter({**peak, **whole}) + _amounts(spec.get("overhead") or {})


def _uses(scene: Scene, node: str, resources: Iterable[str], if_unset: Mapping[str, int]) -> Iterator[Use]:
    """Leaving out what the node lacks, and any extended resource that the pod does not ask for."""
    offered = _amounts(scene.nodes[node]["status"].get("allocatable", {}))
    asked = requests_of(scene.pod, if_unset)
    held: Amounts = sum((requests_of(resident, if_unset) for resident in scene.pods_on(node)), Counter())
    for name in resources:
        if offered[name] and (asked[name] or name in _ALWAYS_COUNTED):
            before, after = (min(used, offered[name]) for used in (held[name], held[name] + asked[name]))
            yield Use(name, before, after, offered[name])


def _fit(strategy: ScoringStrategy, uses: list[Use]) -> int:
    def score(use: Use) -> int:
        if strategy.type == "LeastAllocated":
            return 100 * (use.allocatable - use.after) // use.allocatable
        utilization = 100 * use.after // use.allocatable
        return _along(strategy.shape, utilization) if strategy.type == SHAPED else utilization

    scored = [(score(use), strategy.resources[use.resource]) for use in uses]
    if strategy.type == SHAPED:  # here a resource that scores 0 does not lower the mean
        scored = [(points, weight) for points, weight in scored if points]
    total, weights = sum(points * weight for points, weight in scored), sum(weight for _, weight in scored)
    if not weights:
        return 0
    return (2 * total + weights) // (2 * weights) if strategy.type == SHAPED else total // weights


def _along(shape: tuple[tuple[int, int], ...], utilization: int) -> int:
    for (left, low), (right, high) in pairwise(shape):
        if left < utilization <= right:
            return 10 * low + math.trunc(10 * (high - low) * (utilization - left) / (right - left))
    return 10 * (shape[0] if utilization <= shape[0][0] else shape[-1])[1]


def _balance(shares: list[float]) -> int:
    """100 less the standard deviation. The order of operations shows in the last point, so `sum` won't do."""
    deviation = abs(shares[0] - shares[1]) / 2 if len(shares) == 2 else 0.0
    if len(shares) > 2:
        mean = _added_in_turn(shares) / len(shares)
        deviation = math.sqrt(
            _added_in_turn([(share - mean) * (share - mean) for share in shares]) / len(shares)
        )
    return int((1 - deviation) * 100)


def _added_in_turn(numbers: list[float]) -> float:
    total = 0.0
    for number in numbers:
        total += number
    return total


def _amounts(quantities: Mapping[str, str]) -> Amounts:
    return Counter({name: _amount(name, text) for name, text in quantities.items()})


@lru_cache(maxsize=4096)
def _amount(resource: str, text: str) -> int:
    amount: int = math.ceil(parse_quantity(text) * (1000 if resource == "cpu" else 1))
    return amount

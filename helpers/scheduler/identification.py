"""Finding the profile, closest to the expected one, that agrees with what a scheduler was seen to do."""

import math
from collections.abc import Iterator, Mapping, Sequence
from copy import replace
from dataclasses import dataclass, field
from itertools import combinations, product
from typing import Any

from kubeplace.helpers.objects import HOSTNAME, ZONE
from kubeplace.helpers.scheduler.profile import BALANCE, FIT, SHAPED, Profile, ScoringStrategy
from kubeplace.helpers.scheduler.reference_models import SCORERS, Ranking
from kubeplace.helpers.scheduler.reference_models.scene import Scene

RESOURCES = ("cpu", "memory", "ephemeral-storage")
_HIGHEST_WEIGHT = 100
_HIGHEST_RULER_WEIGHT = 20
# What a plugin that nothing explains counts for, in changed settings.
_UNEXPLAINED = 10

type Arguments = Mapping[str, Any]
"""Fields of a `Profile` that belong to one plugin."""


@dataclass
class Reading:
    """In this scene, the first node's total exceeded the second's by at least `low` and at most `high`."""

    scene: Scene
    feasible: list[str]
    low: float
    high: float
    _gaps: dict[tuple[str, str], int] = field(default_factory=dict)

    def agrees(self, profile: Profile) -> bool:
        ranking = Ranking.of(self.scene, profile)
        return self.low <= ranking.total(self.feasible[0]) - ranking.total(self.feasible[1]) <= self.high

    def gap(self, plugin: str, expected: Profile, arguments: Arguments) -> int:
        """That plugin's share of the difference, before its weight."""
        if (key := (plugin, repr(arguments))) not in self._gaps:
            scores = SCORERS[plugin](self.scene, replace(expected, **arguments), self.feasible)
            self._gaps[key] = scores.get(self.feasible[0], 0) - scores.get(self.feasible[1], 0)
        return self._gaps[key]


def identify(expected: Profile, readings: Mapping[str, Sequence[Reading]], ruler: str | None) -> Profile:
    """In a plugin's readings, only it, the plugins before it and the `ruler` may tell the two nodes apart.

    Placements show only ratios to the ruler's weight, which is taken to be whatever changes the least.
    """
    if ruler is None:
        return _solve(expected, readings, {}, math.inf)[1]
    best: tuple[float, Profile] = math.inf, expected
    for weight in dict.fromkeys([expected.weights[ruler] or 1, *range(1, _HIGHEST_RULER_WEIGHT + 1)]):
        best = min(best, _solve(expected, readings, {ruler: weight}, best[0]), key=lambda found: found[0])
    return best[1]


def _solve(
    expected: Profile, readings: Mapping[str, Sequence[Reading]], given: dict[str, int], to_beat: float
) -> tuple[float, Profile]:
    """The number of changes, and the profile."""
    weights, chosen = dict(expected.weights) | given, dict[str, Arguments]()
    changes = sum(weight != expected.weights[plugin] for plugin, weight in given.items())
    for plugin in (plugin for plugin in readings if plugin not in given):
        if changes >= to_beat:
            return math.inf, expected
        others = [other for other in weights if other != plugin]
        rests = [
            sum(weights[other] * reading.gap(other, expected, chosen.get(other, {})) for other in others)
            for reading in readings[plugin]
        ]
        for arguments in ({}, *_alternatives(plugin, expected)):
            if allowed := _weights_that_fit(plugin, expected, arguments, readings[plugin], rests):
                usual = expected.weights[plugin]
                weights[plugin], chosen[plugin] = usual if usual in allowed else allowed[0], arguments
                changes += (weights[plugin] != usual) + bool(arguments)
                break
        else:
            changes += _UNEXPLAINED
    fields = {**arguments for arguments in chosen.values()}
    return changes, replace(expected, weights=frozendict(weights), **fields)


def _weights_that_fit(
    plugin: str, expected: Profile, arguments: Arguments, readings: Sequence[Reading], rests: list[int]
) -> range:
    least, most = 0.0, float(_HIGHEST_WEIGHT)
    for reading, rest in zip(readings, rests, strict=True):
        low, high = reading.low - rest, reading.high - rest
        if gap := reading.gap(plugin, expected, arguments):
            low, high = sorted((low / gap, high / gap))
            least, most = max(least, low), min(most, high)
        if math.ceil(least) > most or (not gap and not low <= 0 <= high):
            return range(0)
    return range(math.ceil(least), math.floor(most) + 1)


def _alternatives(plugin: str, expected: Profile) -> Iterator[Arguments]:
    """The likeliest first."""
    if plugin == "InterPodAffinity":
        for ignores, weight in product((False, True), range(101)):
            yield {"ignores_existing_preferences": ignores, "hard_pod_affinity_weight": weight}
    elif plugin == "PodTopologySpread":
        yield from ({"default_constraints": listed} for listed in (None, ()))
        for keys in ([ZONE], [HOSTNAME], [HOSTNAME, ZONE]):
            for skews in product(range(1, 6), repeat=len(keys)):
                constraints = (
                    {"maxSkew": skew, "topologyKey": key, "whenUnsatisfiable": "ScheduleAnyway"}
                    for key, skew in zip(keys, skews, strict=True)
                )
                yield {"default_constraints": tuple(constraints)}
    elif plugin == BALANCE:
        yield from ({"balanced": names} for size in (2, 3) for names in combinations(RESOURCES, size))
    elif plugin == FIT:
        yield from ({"strategy": strategy} for strategy in _strategies(expected.strategy))


def _strategies(expected: ScoringStrategy) -> Iterator[ScoringStrategy]:
    unseen = {name: weight for name, weight in expected.resources.items() if name not in RESOURCES}
    mixes = sorted(product(range(6), range(6), range(3)), key=lambda mix: (mix != (1, 1, 0), sum(mix)))
    resources = [
        frozendict({name: weight for name, weight in zip(RESOURCES, mix, strict=True) if weight} | unseen)
        for mix in mixes
        if math.gcd(*mix) == 1
    ]
    straight = [(SHAPED, ((0, 0), (100, 10))), (SHAPED, ((0, 10), (100, 0)))]
    kinds = [(expected.type, expected.shape), ("LeastAllocated", ()), ("MostAllocated", ()), *straight]
    for weights, (kind, shape) in product([expected.resources, *resources], kinds):
        yield ScoringStrategy(kind, weights, shape)
    # Larger scores come first, so that a shape is not taken for a flatter one of more weight.
    for middle in ((), *(((used, score),) for used in range(10, 100, 10) for score in range(10, -1, -1))):
        for first, last in sorted(product(range(11), repeat=2), key=lambda ends: -abs(ends[0] - ends[1])):
            yield ScoringStrategy(SHAPED, expected.resources, ((0, first), *middle, (100, last)))

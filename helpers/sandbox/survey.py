"""Measuring how a scheduler is set up, by how far it ranks one node above another in set situations.

The log gives that lead exactly. With no log it is weighed against a ruler: a preference for either node,
which is turned up or down until the winner changes.
"""

import math
from collections.abc import Callable, Iterator, Sequence

from kubeplace.helpers.errors import Unavailable
from kubeplace.helpers.kube.labels import own_key
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.objects import (
    HOSTNAME,
    ZONE,
    having,
    merged,
    near,
    node,
    node_affinity,
    pod,
    pod_affinity,
    service,
    spread,
    taint,
)
from kubeplace.helpers.record import Evidence
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.helpers.sandbox.score_checks import skip_if_unmodelled
from kubeplace.helpers.sandbox.topology import two_domains
from kubeplace.helpers.scheduler.decision import Decision
from kubeplace.helpers.scheduler.identification import RESOURCES, Reading, identify
from kubeplace.helpers.scheduler.mismatch import WrongScores
from kubeplace.helpers.scheduler.profile import BALANCE, DEFAULT_WEIGHTS, FIT, Profile
from kubeplace.helpers.scheduler.reference_models import Ranking
from kubeplace.helpers.scheduler.reference_models.scene import Scene

type Ruler = Callable[[int], Manifest]
"""The part of a pod that gives the second node so many points more than the first, from -100 to 100."""
type Utilization = Sequence[float | None]
"""In percent, of each of RESOURCES, with the pod on the node. None where the node has none."""

# The third node is never the best. It sets the scale for plugins that rescale from the worst node.
_SIDES, _SIDE = ("first", "second", "third"), own_key("side")
_TAINTS = 50
_GAPS = (100, 10, 2)
_IMAGE_MIB = (1100, 125, 48)
_REQUESTS = frozendict(zip(RESOURCES, (200, 400 * 2**30, 400 * 2**30), strict=True))
# How many pods of each Service the three nodes hold.
_CROWDS = ((0, 0, 2), (0, 1, 1), (1, 2, 2), (5, 6, 6))
_AMONG = {"role": "newcomer"}
# Each pair is equally balanced, so that only NodeResourcesFit tells it apart. Halves keep clear of roundings.
_FOR_FIT: Sequence[tuple[Utilization, Utilization]] = (
    ([60.5], [10.5]),
    ([20.5], [10.5]),
    *(([used + 10.5], [used + 0.5]) for used in (0, *range(20, 90, 10))),
    ([99.5], [90.5]),
    ([12.5], [10.5]),
    *(([None] * skipped + [used], [None] * skipped + [0.5]) for skipped in (1, 2) for used in (10.5, 50.5)),
    ([60.5, 19.5], [19.5, 60.5]),
    ([95.5, 4.5], [4.5, 95.5]),
    ([60.5, None, 19.5], [19.5, None, 60.5]),
    ([21.5, 0.5], [31.5, 10.5]),
)
_FOR_BALANCE: Sequence[tuple[Utilization, Utilization]] = (
    ([40.5, 41.5], [10.5, 71.5]),
    ([40.5, 41.5], [35.5, 46.5]),
    ([40.5, None, 41.5], [10.5, None, 71.5]),
    ([None, 40.5, 41.5], [None, 10.5, 71.5]),
)


def survey(sandbox: Sandbox) -> Profile:
    """The profile that the sandbox's scheduler seems to have. What cannot be told stays as expected."""
    bench = _Bench(sandbox, thorough=True)
    if sandbox.cluster.score_log:
        return identify(sandbox.cluster.profile, bench.readings(None), None)
    ruler = next(filter(bench.has_effect, _RULERS), None)
    return (
        identify(sandbox.cluster.profile, bench.readings(ruler), ruler) if ruler else sandbox.cluster.profile
    )


def assert_weights(sandbox: Sandbox) -> None:
    """Fail unless each plugin gives a node the lead that it should, to within one step of the ruler."""
    expected, bench = sandbox.cluster.profile, _Bench(sandbox, thorough=False)
    ruler = None if sandbox.cluster.score_log else next(filter(expected.weights.get, _RULERS), None)
    if not (ruler or sandbox.cluster.score_log):
        raise Unavailable(f"needs the scheduler's log, or a profile in which {' or '.join(_RULERS)} scores")
    readings = bench.readings(ruler)
    for decision in sandbox.record.decisions:
        skip_if_unmodelled(decision, expected)
    sandbox.record.decisions.clear()
    sandbox.record.evidence = Evidence.INFERRED if ruler else Evidence.LOGGED

    def at_odds(profile: Profile) -> list[str]:
        return [plugin for plugin, own in readings.items() if not all(one.agrees(profile) for one in own)]

    if wrong := at_odds(expected):
        stated = ", ".join(
            f"{plugin} {expected.weights[plugin]}" for plugin in (*wrong, *filter(None, [ruler]))
        )
        complaint = f"the leads that {', '.join(wrong)} gave do not fit the expected weights: {stated}"
        raise WrongScores(complaint, expected, lambda profile: not at_odds(profile))


def _by_affinity(points: int) -> Manifest:
    weights = zip(_SIDES, (100 - max(points, 0), 100 + min(points, 0)), strict=False)
    preferred = [(weight, having({_SIDE: side})) for side, weight in weights if weight]
    return {"spec": {"affinity": node_affinity(preferred=preferred)}}


def _by_tolerations(points: int) -> Manifest:
    keys = [own_key(f"{_SIDES[points > 0]}-{index}") for index in range(abs(points) * _TAINTS // 100)]
    return {"spec": {"tolerations": [{"key": key, "operator": "Exists"} for key in keys]}}


_RULERS: frozendict[str, Ruler] = frozendict(NodeAffinity=_by_affinity, TaintToleration=_by_tolerations)


class _Bench:
    """Three nodes to compare. If `thorough`, the readings show plugins' arguments, and not only weights."""

    def __init__(self, sandbox: Sandbox, *, thorough: bool) -> None:
        self._sandbox, self._expected, self._thorough = sandbox, sandbox.cluster.profile, thorough
        self._crowds = [{"crowd": f"crowd-{number}"} for number in range(len(_CROWDS))]
        self._has_services = thorough and not sandbox.cluster.missing_permissions("workloads")
        # Long before they matter: nothing shows when the scheduler has heard of one.
        for crowd in self._crowds if self._has_services else ():
            sandbox.create(service(crowd["crowd"], crowd))
        one, other = two_domains(sandbox.cluster, [ZONE])
        self._images = {f"kubeplace.invalid/{sandbox.name}:{mib}": mib * len(_SIDES) for mib in _IMAGE_MIB}
        self._nodes = sandbox.nodes(
            *(
                node(
                    zone | {_SIDE: side},
                    holding=dict(self._images.items()) if side == "first" else {},
                    taints=[
                        taint(own_key(f"{side}-{index}"), "PreferNoSchedule") for index in range(_TAINTS)
                    ],
                )
                for side, zone in zip(_SIDES, (one, other, other), strict=True)
            )
        )

    def readings(self, ruler: str | None) -> dict[str, list[Reading]]:
        """By plugin. With no `ruler`, they come from the log."""
        situations = {
            **{plugin: [merged(pod(), ruler(-gap)) for gap in _GAPS] for plugin, ruler in _RULERS.items()},
            "ImageLocality": [pod(images=[image]) for image in self._images],
            "InterPodAffinity": self._pod_affinity(),
            "PodTopologySpread": self._spreading(),
            FIT: self._resources(_FOR_FIT if self._thorough else _FOR_FIT[:2]),
            BALANCE: self._resources(_FOR_BALANCE if self._thorough else _FOR_BALANCE[:2]),
        }
        return {
            plugin: [*self._read(manifest, ruler) for manifest in pods]
            for plugin, pods in situations.items()
            if plugin != ruler
        }

    def _pod_affinity(self) -> Iterator[Manifest]:
        """The first resident requires the newcomer's company, and the second prefers it."""
        first, second, _ = self._nodes
        self._sandbox.place(
            pod(_AMONG | {"on": "first"}, affinity=pod_affinity(required=[near(_AMONG)])), first
        )
        self._sandbox.place(
            pod({"on": "second"}, affinity=pod_affinity(preferred=[(100, near(_AMONG))])), second
        )
        for gap in _GAPS:
            terms = [(100, near({"on": "first"})), *[(100 - gap, near({"on": "second"}))] * (gap < 100)]
            yield pod(affinity=pod_affinity(preferred=terms))
        for weight in (0, 95, 80, 50, 20) if self._thorough else ():
            yield pod(
                _AMONG, affinity=pod_affinity(preferred=[(weight, near({"on": "first"}))] * (weight > 0))
            )

    def _spreading(self) -> Iterator[Manifest]:
        for side, name in zip(_SIDES[1:], self._nodes[1:], strict=True):
            self._sandbox.place(pod({"spread": "yes", "of": side}), name)
        for skew in (1, 19, 99):
            soft = spread({"spread": "yes"}, HOSTNAME, maxSkew=skew, whenUnsatisfiable="ScheduleAnyway")
            yield pod(topologySpreadConstraints=[soft])
        for crowd, counts in zip(self._crowds, _CROWDS, strict=True) if self._has_services else ():
            for name, count in zip(self._nodes, counts, strict=True):
                for _ in range(count):
                    self._sandbox.place(pod(crowd), name)
            yield pod(crowd)

    def _resources(self, pairs: Sequence[tuple[Utilization, Utilization]]) -> Iterator[Manifest]:
        for pair in pairs:
            for name, percents in zip(self._nodes, pair, strict=False):
                offers = dict.fromkeys(RESOURCES) | {
                    resource: str(round(_REQUESTS[resource] * 100 / percent))
                    for resource, percent in zip(RESOURCES, percents, strict=False)
                    if percent
                }
                self._sandbox.synthetic.update(name, {"status": {"capacity": offers, "allocatable": offers}})
            yield pod(requests={name: str(_REQUESTS[name] if offers[name] else 0) for name in RESOURCES})

    def has_effect(self, plugin: str) -> bool:
        """Several times each way, since a tie may be broken at random."""
        trials = (self._try(merged(pod(), _RULERS[plugin](100 if side else -100))) for side in (0, 1) * 5)
        return all(decision.node == self._nodes[turn % 2] for turn, (decision, _) in enumerate(trials))

    def _read(self, manifest: Manifest, ruler: str | None) -> list[Reading]:
        first, second = self._nodes[:2]
        if ruler is None:
            decision, scene = self._try(manifest)
            logged = (decision.weighted or {}).items()
            totals = {name: sum(given.get(plugin, 0) for plugin in DEFAULT_WEIGHTS) for name, given in logged}
            lead = totals[first] - totals[second] if {first, second} <= totals.keys() else None
            return [] if lead is None else [self._reading(scene, lead, lead)]
        # The first node won at `low`, and did not at `high`.
        low, high, bounds, guesses = -101, 101, dict[bool, Reading](), [0]
        while high - low > 1:
            points = next((guess for guess in guesses if low < guess < high), (low + high) // 2)
            decision, scene = self._try(merged(manifest, _RULERS[ruler](points)))
            won = decision.node == first
            low, high = (points, high) if won else (low, points)
            bounds[won] = self._reading(scene, *((0, math.inf) if won else (-math.inf, 0)))
            if points == 0:  # most settings are as expected, and the winner then changes here
                ranking = Ranking.of(scene, self._expected)
                level = (ranking.total(first) - ranking.total(second)) // (self._expected.weights[ruler] or 1)
                guesses = [max(-100, min(100, level + step)) for step in (0, 1, -1)]
        return list(bounds.values())

    def _reading(self, scene: Scene, low: float, high: float) -> Reading:
        return Reading(scene, Ranking.of(scene, Profile()).feasible, low, high)

    def _try(self, manifest: Manifest) -> tuple[Decision, Scene]:
        decision = self._sandbox.schedule(manifest)
        scene = self._sandbox.scene(decision)
        self._sandbox.pods.delete(decision.pod)
        # Only by its labels or its requests could it change the next one's scores.
        asked = manifest["spec"]["containers"][0]["resources"]["requests"]
        if manifest["metadata"]["labels"] or any(amount != "0" for amount in asked.values()):
            self._sandbox.settle()
        return decision, scene

"""PodTopologySpread."""

import math
from collections import Counter

from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.objects import HOSTNAME, ZONE
from kubeplace.helpers.scheduler.profile import Profile
from kubeplace.helpers.scheduler.reference_models.scene import Scene, Scores, labels_of
from kubeplace.helpers.scheduler.reference_models.selectors import (
    all_hold,
    barring_taints,
    selector_of,
    tolerates,
    wants,
)

SYSTEM_CONSTRAINTS = tuple(
    {"topologyKey": key, "maxSkew": skew, "whenUnsatisfiable": "ScheduleAnyway"}
    for key, skew in ((HOSTNAME, 3), (ZONE, 5))
)


def default_constraints(profile: Profile) -> tuple[Manifest, ...]:
    return SYSTEM_CONSTRAINTS if profile.default_constraints is None else profile.default_constraints


def within_skew(scene: Scene, profile: Profile) -> set[str]:
    constraints = _constraints(scene, profile, "DoNotSchedule")
    allowed = in_every_domain = _in_every_domain(scene, constraints)
    for constraint in constraints:
        key, counts = constraint["topologyKey"], _counts(scene, constraint, in_every_domain)
        fewest = min(counts.values()) if len(counts) >= constraint.get("minDomains", 1) else 0
        rules = selector_of(constraint, scene.pod)
        itself = rules is not None and all_hold(rules, labels_of(scene.pod))
        allowed = {
            node
            for node in allowed
            if counts[scene.labels(node)[key]] + itself - fewest <= constraint["maxSkew"]
        }
    return allowed


def scores(scene: Scene, profile: Profile, feasible: list[str]) -> Scores:
    if not (constraints := _constraints(scene, profile, "ScheduleAnyway")):
        return {}
    # Upstream's own defaults must work on clusters that have no zones.
    lenient = profile.default_constraints is None and not scene.pod["spec"].get("topologySpreadConstraints")
    counting = set(scene.nodes) if lenient else _in_every_domain(scene, constraints)
    crowding = dict.fromkeys((node for node in feasible if node in counting), 0.0)
    for constraint in constraints:
        key, counts = constraint["topologyKey"], _counts(scene, constraint, counting)
        domains = {node: scene.labels(node).get(key, "") for node in crowding}
        weight = math.log(len({*domains.values()}) + 2)
        for node in (node for node in crowding if key in scene.labels(node)):
            crowding[node] += counts[domains[node]] * weight + (constraint["maxSkew"] - 1)
    rounded = {node: math.floor(amount + 0.5) for node, amount in crowding.items()}
    least, most = min(rounded.values(), default=0), max(rounded.values(), default=0)
    given = {node: 100 * (most + least - amount) // most if most else 100 for node, amount in rounded.items()}
    return dict.fromkeys(feasible, 0) | given


def _constraints(scene: Scene, profile: Profile, action: str) -> list[Manifest]:
    """The pod's own, or else the profile's for the pods of its Services."""
    constraints = scene.pod["spec"].get("topologySpreadConstraints")
    if not constraints:
        selectors = (service["spec"].get("selector") or {} for service in scene.services)
        own = labels_of(scene.pod).items()
        shared = {**selector for selector in selectors if selector.items() <= own}
        defaults = default_constraints(profile) if shared else ()
        constraints = [
            constraint | {"labelSelector": {"matchLabels": shared}, "matchLabelKeys": []}
            for constraint in defaults
        ]
    return [constraint for constraint in constraints if constraint["whenUnsatisfiable"] == action]


def _in_every_domain(scene: Scene, constraints: list[Manifest]) -> set[str]:
    keys = {constraint["topologyKey"] for constraint in constraints}
    return {node for node in scene.nodes if keys <= scene.labels(node).keys()}


def _counts(scene: Scene, constraint: Manifest, nodes: set[str]) -> Counter[str]:
    """The selected pods in each domain that counts."""
    rules, namespace = selector_of(constraint, scene.pod), scene.pod["metadata"].get("namespace")
    counts: Counter[str] = Counter()
    for name in nodes:
        node = scene.nodes[name]
        if constraint.get("nodeAffinityPolicy", "Honor") == "Honor" and not wants(scene.pod, node):
            continue
        barred = not all(tolerates(scene.pod, taint) for taint in barring_taints(node))
        if constraint.get("nodeTaintsPolicy") == "Honor" and barred:
            continue
        counts[labels_of(node).get(constraint["topologyKey"], "")] += sum(
            bool(rules and all_hold(rules, labels_of(resident)))
            for resident in scene.pods_on(name)
            if resident["metadata"].get("namespace") == namespace
            and "deletionTimestamp" not in resident["metadata"]
        )
    return counts

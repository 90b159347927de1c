"""InterPodAffinity, for terms that name their namespaces or leave them out."""

from collections import Counter
from collections.abc import Iterator

from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.scheduler.profile import Profile
from kubeplace.helpers.scheduler.reference_models.scene import Scene, Scores, labels_of
from kubeplace.helpers.scheduler.reference_models.selectors import (
    PREFERRED,
    REQUIRED,
    affinity_of,
    all_hold,
    selector_of,
)

type Domain = tuple[str, str]
"""A topology key, and its value."""


def allowed(scene: Scene, _: Profile) -> set[str]:
    pod, barred, wanted = scene.pod, set[Domain](), set[Domain]()
    required = _required(pod, "podAffinity")
    for resident in scene.residents:
        for owner, other in ((pod, resident), (resident, pod)):
            for term in _required(owner, "podAntiAffinity"):
                barred.update(_domain(scene, term, resident) if _selects(term, owner, other) else ())
        if all(_selects(term, pod, resident) for term in required):
            wanted.update(*(_domain(scene, term, resident) for term in required))
    # Or else pods that require each other could never start.
    is_first = not wanted and all(_selects(term, pod, pod) for term in required)

    def allows(node: str) -> bool:
        labels = scene.labels(node)
        keys = [term["topologyKey"] for term in required]
        near = all(key in labels and (is_first or (key, labels[key]) in wanted) for key in keys)
        return near and barred.isdisjoint(labels.items())

    return set(filter(allows, scene.nodes))


def scores(scene: Scene, profile: Profile, feasible: list[str]) -> Scores:
    pod, points = scene.pod, dict[Domain, int]()
    if profile.ignores_existing_preferences and not any(_preferences(pod)):
        return {}
    for resident in scene.residents:
        hard = profile.hard_pod_affinity_weight
        theirs = [
            *_preferences(resident),
            *((hard, term) for term in _required(resident, "podAffinity") if hard),
        ]
        for owner, other, terms in ((pod, resident, _preferences(pod)), (resident, pod, theirs)):
            for weight, term in terms:
                for domain in _domain(scene, term, resident) if _selects(term, owner, other) else ():
                    points[domain] = points.get(domain, 0) + weight
    if not points:
        return {}
    sums = Counter(
        {node: sum(points.get(label, 0) for label in scene.labels(node).items()) for node in feasible}
    )
    least, most = min(sums.values()), max(sums.values())
    # In floating point, as upstream has it: 29 of 100 scores 28.
    return {
        node: int(100 * ((sums[node] - least) / (most - least))) if most > least else 0 for node in feasible
    }


def _required(pod: Manifest, kind: str) -> list[Manifest]:
    return affinity_of(pod, kind).get(REQUIRED) or []


def _preferences(pod: Manifest) -> Iterator[tuple[int, Manifest]]:
    for kind, sign in (("podAffinity", 1), ("podAntiAffinity", -1)):
        for preference in affinity_of(pod, kind).get(PREFERRED) or []:
            yield sign * preference["weight"], preference["podAffinityTerm"]


def _selects(term: Manifest, owner: Manifest, other: Manifest) -> bool:
    rules, namespaces = (
        selector_of(term, owner),
        term.get("namespaces") or [owner["metadata"].get("namespace")],
    )
    return (
        rules is not None
        and other["metadata"].get("namespace") in namespaces
        and all_hold(rules, labels_of(other))
    )


def _domain(scene: Scene, term: Manifest, resident: Manifest) -> list[Domain]:
    """The one that holds the resident, or none."""
    labels, key = scene.labels(resident["spec"]["nodeName"]), term["topologyKey"]
    return [(key, labels[key])] if key in labels else []

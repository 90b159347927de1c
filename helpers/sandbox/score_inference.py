"""Checking scores by placements alone, where the scheduler's log is out of reach.

Each node gets a counterweight, from plugins that the case does not use, that levels the expected totals.
A verdict rests on one of two proofs, which hold however ties are broken:

- A node that wins with all level is not behind. Once each has won, the scores are as expected.
- A node that loses although it was given a lead is behind where it should be.

Both need a tie to go more than one way, so the trial pods vary the order in which the nodes are met.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from itertools import count, product

from kubeplace.helpers.errors import Unavailable, WrongBehaviour
from kubeplace.helpers.kube.labels import SANDBOX_LABEL, own_key
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.objects import (
    HOSTNAME,
    container,
    containers_of,
    having,
    merged,
    node_affinity,
    rule,
    taint,
)
from kubeplace.helpers.sandbox.confinement import DEFAULTED_BY_LIMIT_RANGES, unlike_any_other
from kubeplace.helpers.sandbox.nodes import SyntheticNodes
from kubeplace.helpers.sandbox.pod_sync import settle
from kubeplace.helpers.sandbox.pods import Pods
from kubeplace.helpers.scheduler.decision import Expected
from kubeplace.helpers.scheduler.profile import DEFAULT_WEIGHTS, Profile
from kubeplace.helpers.scheduler.reference_models.images import ENOUGH_FOR_ONE_IMAGE, TOO_LITTLE_TO_MATTER
from kubeplace.helpers.scheduler.reference_models.selectors import PREFERRED, affinity_of, matches_term
from kubeplace.helpers.util.text import aligned

__tracebackhide__ = True

type Vet = Callable[[Manifest, Manifest], None]
"""Is given a pod as sent and as stored, and raises if the difference matters."""

# A round is so many placements for each node with all level, and then as many with a lead for one.
_TRIES_FOR_A_NODE = 6
_ROUNDS = 8
_TAINT_STEPS = 4
# The scores that each counterweight can be set to, the least intrusive plugin first.
_SETTINGS = {
    "NodeAffinity": range(101),
    "TaintToleration": range(0, 101, 100 // _TAINT_STEPS),
    "ImageLocality": range(101),
}
# A counterweight must not depend on the pods that a node holds; every other plugin does.
_BLIND_TO_PODS = _SETTINGS.keys()


class Upset(WrongBehaviour):
    """A placement that the expected scores rule out."""

    def __init__(self, expected: Expected, counterweights: Expected, claim: str, winner: str | None) -> None:
        super().__init__(_account(expected, counterweights, claim, winner))
        self.counterweights, self.winner = (
            {name: dict(given) for name, given in counterweights.items()},
            winner,
        )


def counterweights(
    expected: Expected,
    free: list[str],
    lead: Mapping[str, int] = frozendict(),
    weights: Mapping[str, int] = DEFAULT_WEIGHTS,
) -> Expected | None:
    """Scores for as few of the `free` plugins as possible that level the totals, but for a `lead`."""
    totals: Counter[str] = Counter()
    for plugin, scores in expected.items():
        totals.update({node: score * weights[plugin] for node, score in scores.items()})
    totals.subtract(lead)
    gaps = {node: max(totals.values()) - total for node, total in totals.items()}
    for used in (free[:number] for number in range(len(free) + 1)):
        reachable = {
            sum(weights[plugin] * score for plugin, score in zip(used, scores, strict=True)): scores
            for scores in product(*(_SETTINGS[plugin] for plugin in used))
        }
        # An odd gap is out of NodeAffinity's reach, but an odd lift of every node brings it within.
        for lift in sorted(reachable):
            if all(gap + lift in reachable for gap in gaps.values()):
                found = {
                    plugin: {node: reachable[gap + lift][index] for node, gap in gaps.items()}
                    for index, plugin in enumerate(used)
                }
                # Taint scores are rescaled so that the worst node gets 0.
                if "TaintToleration" not in found or 0 in found["TaintToleration"].values():
                    return found
    return None


def infer_scores(
    nodes: SyntheticNodes, pods: Pods, confined: Manifest, expected: Expected, profile: Profile, vet: Vet
) -> None:
    """Fail unless the pod's scores differ between the nodes exactly as expected.

    Every plugin whose score differs between these nodes must be in `expected`.
    """
    names = sorted({*scores for scores in expected.values()})
    free = _free_plugins(nodes, confined, expected, profile)
    if (level := counterweights(expected, free, weights=profile.weights)) is None:
        raise Unavailable("needs the scheduler's log: no counterweight is free to level these scores")
    steps = range(1, max(3, *profile.weights.values()) + 1)
    unproved, trials = list(names), _Trials(nodes, pods, confined, expected, vet)
    for _ in range(_ROUNDS):
        with trials.under(level) as winners:
            for winner in winners:
                if winner not in names:
                    raise Upset(expected, level, "these nodes should have tied", winner)
                if not (unproved := [name for name in unproved if name != winner]):
                    return
        # Only the least lead can show one point, but a larger one is better than none.
        suspect = unproved[0]
        leads = (counterweights(expected, free, {suspect: points}, profile.weights) for points in steps)
        # An empty one counts: it is what a node needs that is expected to lead by a point already.
        if (ahead := next((lead for lead in leads if lead is not None), None)) is not None:
            with trials.under(ahead) as winners:
                for winner in winners:
                    if winner != suspect:
                        raise Upset(expected, ahead, f"{suspect} should have led", winner)
        unproved = [*unproved[1:], suspect]
    raise Unavailable(
        "needs the scheduler's log: a node won no tie and lost no lead, so its score is either right "
        "or a point low"
    )


class _Trials:
    """Copies of one pod, each placed and taken away again."""

    def __init__(
        self, nodes: SyntheticNodes, pods: Pods, confined: Manifest, expected: Expected, vet: Vet
    ) -> None:
        self._nodes, self._pods, self._confined, self._vet = nodes, pods, confined, vet
        self._depends_on_pods = not expected.keys() <= _BLIND_TO_PODS
        self._serial = count()

    @contextmanager
    def under(self, counter: Expected) -> Iterator[Iterator[str | None]]:
        """Where a round's copies land with these counterweights. Afterwards the nodes are as they were."""
        taints = {name: _own_taints(node) for name, node in self._nodes.written.items()}
        manifest = self._confined
        for plugin, scores in counter.items():
            manifest = _APPLY[plugin](self._nodes, manifest, scores)
        self._nodes.confirm()
        yield (self._place(manifest) for _ in range(_TRIES_FOR_A_NODE * len(taints)))
        images: Manifest = {"status": {"images": []}} if "ImageLocality" in counter else {}
        for name in taints if counter.keys() - {"NodeAffinity"} else ():
            self._nodes.update(name, {"spec": {"taints": taints[name]}, **images})

    def _place(self, manifest: Manifest) -> str | None:
        if self._depends_on_pods:
            settle(self._nodes, self._pods)  # the last pod must be gone from the scheduler's view
        serial, names = next(self._serial), list(self._nodes.written)
        first = serial % len(names)
        sent = _naming(unlike_any_other(manifest), names[first:] + names[:first])
        decision = self._pods.trial(sent, "weight")
        self._vet(sent, decision.pod)
        return decision.node


def _naming(manifest: Manifest, names: list[str]) -> Manifest:
    """The pod, fit for the same nodes as before, which it now also names.

    From 1.35 a tie goes to the node that the scheduler met first, and it meets named nodes in no set order.
    """
    manifest = deepcopy(manifest)
    affinity = manifest["spec"].setdefault("affinity", {}).setdefault("nodeAffinity", {})
    required = affinity.setdefault("requiredDuringSchedulingIgnoredDuringExecution", {})
    # An empty term matches no node, but would with a name added.
    terms = [term for term in required["nodeSelectorTerms"] if any(term.values())] if required else [{}]
    required["nodeSelectorTerms"] = [
        merged(term, {"matchFields": [rule("metadata.name", "In", name)]}) for name in names for term in terms
    ]
    return manifest


def _own_taints(node: Manifest) -> list[Manifest]:
    return [taint for taint in node["spec"]["taints"] if taint["key"] != SANDBOX_LABEL]


def _free_plugins(
    nodes: SyntheticNodes, confined: Manifest, expected: Expected, profile: Profile
) -> list[str]:
    written = nodes.written.values()
    in_use = {
        "NodeAffinity": PREFERRED in affinity_of(confined, "nodeAffinity")
        or any(
            matches_term(term["preference"], node) for term in profile.preferred_terms for node in written
        ),
        "TaintToleration": any(
            t["effect"] == "PreferNoSchedule" for n in written for t in n["spec"]["taints"]
        ),
        "ImageLocality": any(node["status"].get("images") for node in written)
        or any("image" in volume for volume in confined["spec"].get("volumes", [])),
    }
    return [name for name in _SETTINGS if profile.weights[name] and name not in expected and not in_use[name]]


def _by_affinity(_: SyntheticNodes, manifest: Manifest, scores: Mapping[str, int]) -> Manifest:
    # Scores are rescaled so that the best is 100: raise them all until it is.
    weights = {node: score + 100 - max(scores.values()) for node, score in scores.items()}
    preferred = [(weight, having({HOSTNAME: node})) for node, weight in weights.items() if weight]
    return merged(manifest, {"spec": {"affinity": node_affinity(preferred=preferred)}})


def _by_taints(nodes: SyntheticNodes, manifest: Manifest, scores: Mapping[str, int]) -> Manifest:
    for name, score in scores.items():
        steps = range(_TAINT_STEPS - score * _TAINT_STEPS // 100)
        added = [taint(own_key(f"weight-{step}"), "PreferNoSchedule") for step in steps]
        nodes.update(name, {"spec": {"taints": _own_taints(nodes.written[name]) + added}})
    return manifest


def _by_images(nodes: SyntheticNodes, manifest: Manifest, scores: Mapping[str, int]) -> Manifest:
    # An image has one size cluster-wide, so each node needs an image, and a container, of its own.
    images = {node: f"kubeplace.invalid/{node}:weight" for node, score in scores.items() if score}
    floor, ceiling = TOO_LITTLE_TO_MATTER, ENOUGH_FOR_ONE_IMAGE * (len(containers_of(manifest)) + len(images))
    for name, image in images.items():
        counted = floor + (scores[name] + 0.5) * (ceiling - floor) / 100
        held = {"names": [image], "sizeBytes": int(counted * len(nodes.written))}
        nodes.update(name, {"status": {"images": [held]}})
    nothing = dict.fromkeys(DEFAULTED_BY_LIMIT_RANGES, "0")
    added = [container(f"weight-{index}", image, nothing) for index, image in enumerate(images.values())]
    return merged(manifest, {"spec": {"containers": added}})


_APPLY = {"NodeAffinity": _by_affinity, "TaintToleration": _by_taints, "ImageLocality": _by_images}


def _account(expected: Expected, counter: Expected, claim: str, winner: str | None) -> str:
    columns = {
        **{f"expected {plugin}": scores for plugin, scores in expected.items()},
        **{f"counterweight {plugin}": scores for plugin, scores in counter.items()},
    }
    names = sorted({*scores for scores in expected.values()})
    rows = [[name, *(str(scores.get(name, "-")) for scores in columns.values())] for name in names]
    return (
        f"wrong {' or '.join(expected)} scores: with these counterweights {claim}, but "
        f"{winner or 'no node'} got the pod\n{aligned([['node', *columns], *rows])}"
    )

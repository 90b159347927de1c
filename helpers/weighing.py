"""Checking scores by placements alone, where the scheduler's log is out of reach.

Each node gets a counterweight, from plugins that the case does not use, that brings its expected total
level with the others'. The scheduler breaks ties at random and never picks a node that is behind, so
once every node has won, the differences between the scores are exactly the expected ones.
"""

import math
from collections import Counter
from collections.abc import Mapping
from itertools import product

from kubeplace.helpers.barrier import settle
from kubeplace.helpers.decision import DEFAULT_WEIGHTS, Expected
from kubeplace.helpers.errors import Unavailable, WrongBehaviour
from kubeplace.helpers.nodes import SANDBOX_LABEL, SyntheticNodes
from kubeplace.helpers.objects import (
    HOSTNAME,
    MIB,
    container,
    containers_of,
    having,
    merged,
    node_affinity,
    taint,
)
from kubeplace.helpers.paths import Manifest
from kubeplace.helpers.pods import Pods
from kubeplace.helpers.text import aligned

__tracebackhide__ = True

# For one weighing. A case may weigh ten times and stay under one wrong verdict in a million.
WRONG_VERDICT_CHANCE = 1e-7
_TAINT_STEPS = 4
# The scores that each counterweight can be set to, the least intrusive plugin first.
_SETTINGS = {
    "NodeAffinity": range(101),
    "TaintToleration": range(0, 101, 100 // _TAINT_STEPS),
    "ImageLocality": range(101),
}
# A counterweight must not depend on the pods that a node holds; every other plugin does.
_BLIND_TO_PODS = _SETTINGS.keys()


def tries_needed(nodes: int) -> int:
    """Placements after which the chance that one of so many tied nodes has never won is negligible."""
    return math.ceil(math.log(WRONG_VERDICT_CHANCE / nodes) / math.log(1 - 1 / nodes))


def counterweights(expected: Expected, free: list[str]) -> dict[str, dict[str, int]]:
    """Scores for as few of the `free` plugins as possible that level the expected totals."""
    totals: Counter[str] = Counter()
    for plugin, scores in expected.items():
        totals.update({node: score * DEFAULT_WEIGHTS[plugin] for node, score in scores.items()})
    gaps = {node: max(totals.values()) - total for node, total in totals.items()}
    for used in (free[:count] for count in range(len(free) + 1)):
        weights = [DEFAULT_WEIGHTS[plugin] for plugin in used]
        reachable = {
            sum(weight * score for weight, score in zip(weights, scores, strict=True)): scores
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
    raise Unavailable("needs the scheduler's log: no counterweight is free to weigh these scores")


def weigh(nodes: SyntheticNodes, pods: Pods, confined: Manifest, expected: Expected) -> None:
    """Fail unless the pod's scores differ between the nodes exactly as expected.

    Every plugin whose score differs between these nodes must be in `expected`.
    """
    counter = counterweights(expected, _free_plugins(nodes, confined, expected))
    names = sorted({node for scores in expected.values() for node in scores})
    before = {name: nodes.written[name] for name in names}
    levelled = confined
    for plugin, scores in counter.items():
        levelled = _APPLY[plugin](nodes, levelled, scores)
    nodes.confirm()

    wins: Counter[str | None] = Counter()
    for attempt in range(tries_needed(len(names))):
        if not expected.keys() <= _BLIND_TO_PODS:
            settle(nodes, pods)  # the last pod must be gone from the scheduler's view
        # From 1.35 the scheduler may reuse its last answer for a pod that looks the same.
        distinct = {"spec": {"tolerations": [{"key": f"kubeplace.test/try-{attempt}", "operator": "Exists"}]}}
        wins[pods.trial(merged(levelled, distinct), "weight").node] += 1
        if len(wins) == len(names):
            break
    for name, was in before.items() if counter.keys() - {"NodeAffinity"} else ():
        own = [each for each in was["spec"]["taints"] if each["key"] != SANDBOX_LABEL]
        images: Manifest = {"status": {"images": []}} if "ImageLocality" in counter else {}
        nodes.update(name, {"spec": {"taints": own}, **images})
    if set(wins) != set(names):
        raise WrongBehaviour(_account(names, expected, counter, wins))


def _free_plugins(nodes: SyntheticNodes, confined: Manifest, expected: Expected) -> list[str]:
    written = nodes.written.values()
    affinity = confined["spec"].get("affinity", {}).get("nodeAffinity", {})
    in_use = {
        "NodeAffinity": "preferredDuringSchedulingIgnoredDuringExecution" in affinity,
        "TaintToleration": any(
            t["effect"] == "PreferNoSchedule" for n in written for t in n["spec"]["taints"]
        ),
        "ImageLocality": any(each["status"].get("images") for each in written),
    }
    return [plugin for plugin in _SETTINGS if plugin not in expected and not in_use[plugin]]


def _by_affinity(_: SyntheticNodes, manifest: Manifest, scores: Mapping[str, int]) -> Manifest:
    # Scores are rescaled so that the best is 100: raise them all until it is.
    weights = {node: score + 100 - max(scores.values()) for node, score in scores.items()}
    preferred = [(weight, having({HOSTNAME: node})) for node, weight in weights.items() if weight]
    return merged(manifest, {"spec": {"affinity": node_affinity(preferred=preferred)}})


def _by_taints(nodes: SyntheticNodes, manifest: Manifest, scores: Mapping[str, int]) -> Manifest:
    for name, score in scores.items():
        steps = range(_TAINT_STEPS - score * _TAINT_STEPS // 100)
        kept = [each for each in nodes.written[name]["spec"]["taints"] if each["key"] != SANDBOX_LABEL]
        added = [taint(f"kubeplace.test/weight-{step}", "PreferNoSchedule") for step in steps]
        nodes.update(name, {"spec": {"taints": kept + added}})
    return manifest


def _by_images(nodes: SyntheticNodes, manifest: Manifest, scores: Mapping[str, int]) -> Manifest:
    # An image has one size cluster-wide, so each node needs an image, and a container, of its own.
    images = {node: f"kubeplace.invalid/{node}:weight" for node, score in scores.items() if score}
    floor, ceiling = 23 * MIB, 1000 * MIB * (len(containers_of(manifest)) + len(images))
    for name, image in images.items():
        counted = floor + (scores[name] + 0.5) * (ceiling - floor) / 100
        held = {"names": [image], "sizeBytes": int(counted * len(nodes.written))}
        nodes.update(name, {"status": {"images": [held]}})
    added = [container(f"weight-{index}", image) for index, image in enumerate(images.values())]
    return merged(manifest, {"spec": {"containers": added}})


_APPLY = {"NodeAffinity": _by_affinity, "TaintToleration": _by_taints, "ImageLocality": _by_images}


def _account(names: list[str], expected: Expected, counter: Expected, wins: Counter[str | None]) -> str:
    columns = {
        **{f"expected {plugin}": scores for plugin, scores in expected.items()},
        **{f"counterweight {plugin}": scores for plugin, scores in counter.items()},
    }
    rows = [[name, *(str(scores[name]) for scores in columns.values()), str(wins[name])] for name in names]
    return (
        f"wrong {' or '.join(expected)} scores: counterweights should have made these nodes tie, but not "
        f"all of them won in {wins.total()} placements\n{aligned([['node', *columns, 'wins'], *rows])}"
    )

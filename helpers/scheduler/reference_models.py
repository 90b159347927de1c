"""Reference models of two scheduler plugins. They only predict: a real scheduler gives every verdict."""

import re
from collections.abc import Mapping, Sequence

from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.objects import MIB

type Labels = Mapping[str, str]

_TOO_LITTLE_TO_MATTER = 23 * MIB
_ENOUGH_FOR_ONE_IMAGE = 1000 * MIB


def image_locality(
    images: Sequence[str], held: Mapping[str, Mapping[str, int]], all_nodes: int
) -> dict[str, int]:
    """Each node's score for a pod with these images. `held` has each node's image sizes in bytes, by name."""
    names = [name if re.search(r":[^/]*$", name) else f"{name}:latest" for name in images]
    # An image that few nodes hold counts for less, or they would attract every pod that uses it.
    spread = {name: sum(name in sizes for sizes in held.values()) / all_nodes for name in names}
    floor, ceiling = _TOO_LITTLE_TO_MATTER, _ENOUGH_FOR_ONE_IMAGE * len(names)

    def score(sizes: Mapping[str, int]) -> int:
        counted = sum(int(sizes.get(name, 0) * spread[name]) for name in names)
        return 100 * (min(max(counted, floor), ceiling) - floor) // (ceiling - floor)

    return {node: score(sizes) for node, sizes in held.items()}


def node_affinity_scores(
    required: Sequence[Manifest], preferred: Sequence[tuple[int, Manifest]], labels: Mapping[str, Labels]
) -> dict[str, int]:
    """The score of each node that the required terms allow. The others are left out."""
    weights = {
        node: sum(weight for weight, term in preferred if _matches(term, own))
        for node, own in labels.items()
        if not required or any(_matches(term, own) for term in required)
    }
    best = max(weights.values(), default=0)
    return {node: 100 * weight // best if best else 0 for node, weight in weights.items()}


def _matches(term: Manifest, labels: Labels) -> bool:
    rules = term["matchExpressions"]
    return bool(rules) and all(
        _holds(rule["operator"], labels.get(rule["key"]), rule["values"]) for rule in rules
    )


def _holds(operator: str, label: str | None, values: Sequence[str]) -> bool:
    match operator:
        case "In":
            return label in values
        case "NotIn":
            return label not in values
        case "Exists":
            return label is not None
        case "DoesNotExist":
            return label is None
        case "Gt" | "Lt" if label is None or not label.isdecimal():
            return False
        case "Gt":
            return int(label or 0) > int(values[0])
        case "Lt":
            return int(label or 0) < int(values[0])
    raise ValueError(f"{operator} is not a node selector operator")

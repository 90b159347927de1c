"""Whether labels match a selector, and whether a pod tolerates a taint."""

import re
from collections.abc import Sequence

from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.scheduler.reference_models.scene import Labels, labels_of

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_BARRING = ("NoSchedule", "NoExecute")


def matches_term(term: Manifest, node: Manifest) -> bool:
    """For a node selector term. An empty one matches no node."""
    rules, fields = term.get("matchExpressions") or [], term.get("matchFields") or []
    name = {"metadata.name": node["metadata"].get("name", "")}
    return bool(rules or fields) and all_hold(rules, labels_of(node)) and all_hold(fields, name)


def matches_any(terms: Sequence[Manifest], node: Manifest) -> bool:
    """No terms at all are no requirement."""
    return not terms or any(matches_term(term, node) for term in terms)


def wants(pod: Manifest, node: Manifest) -> bool:
    """Whether the node meets the pod's own `nodeSelector` and required node affinity."""
    required = affinity_of(pod, "nodeAffinity").get(REQUIRED, {}).get("nodeSelectorTerms", [])
    selector = pod["spec"].get("nodeSelector") or {}
    return selector.items() <= labels_of(node).items() and matches_any(required, node)


def affinity_of(pod: Manifest, kind: str) -> Manifest:
    return (pod["spec"].get("affinity") or {}).get(kind) or {}


def selector_of(term: Manifest, owner: Manifest) -> list[Manifest] | None:
    """The rules of a pod affinity term or a spread constraint, with its label keys. None selects nothing."""
    if (selector := term.get("labelSelector")) is None:
        return None
    own = labels_of(owner)
    pairs = [(key, "In", value) for key, value in selector.get("matchLabels", {}).items()]
    for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")):
        pairs += [(key, operator, own[key]) for key in term.get(field, []) if key in own]
    rules = [{"key": key, "operator": operator, "values": [value]} for key, operator, value in pairs]
    return [*rules, *selector.get("matchExpressions", [])]


def all_hold(rules: Sequence[Manifest], labels: Labels) -> bool:
    return all(_holds(rule["operator"], labels.get(rule["key"]), rule.get("values") or []) for rule in rules)


def tolerates(pod: Manifest, taint: Manifest) -> bool:
    return any(
        toleration.get("key", "") in ("", taint["key"])
        and toleration.get("effect", "") in ("", taint["effect"])
        and (toleration.get("operator") == "Exists" or toleration.get("value", "") == taint.get("value", ""))
        for toleration in pod["spec"].get("tolerations") or []
    )


def barring_taints(node: Manifest) -> list[Manifest]:
    """Those that keep out a pod that does not tolerate them."""
    return [taint for taint in node.get("spec", {}).get("taints") or [] if taint["effect"] in _BARRING]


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
        case "Gt" | "Lt" if label is None or not re.fullmatch("[0-9]+", label):
            return False
        case "Gt":
            return int(label or 0) > int(values[0])
        case "Lt":
            return int(label or 0) < int(values[0])
    raise ValueError(f"{operator} is not a selector's operator")

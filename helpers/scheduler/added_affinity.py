"""Labels that make a node meet, or miss, the node selector terms that a profile adds to every pod."""

from collections.abc import Sequence
from itertools import islice, product

from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.scheduler.reference_models.scene import labels_of
from kubeplace.helpers.scheduler.reference_models.selectors import all_hold, matches_any, matches_term

_MOST_TRIES, _MOST_WAYS = 10_000, 20

type Changes = dict[str, str | None]
"""As in a merge patch: None removes a label."""


def labels_to_meet(terms: Sequence[Manifest], node: Manifest) -> dict[str, str] | None:
    """What to add to the node's own labels for one of the terms to match it. None if nothing would do."""
    if matches_any(terms, node):
        return {}
    for term in terms:
        rules, added = term.get("matchExpressions") or [], dict[str, str]()
        for key in {rule["key"] for rule in rules} - labels_of(node).keys():
            about = [rule for rule in rules if rule["key"] == key]
            choices = ({} if value is None else {key: value} for value in _values(key, about))
            added |= next((choice for choice in choices if all_hold(about, choice)), {})
        if matches_term(term, _relabelled(node, dict(added))):
            return added
    return None


def ways_to_meet(terms: Sequence[Manifest]) -> list[dict[str, str]]:
    """Labels for nodes that between them meet each term, with each value that it lists."""
    ways = []
    for term in terms:
        listing = [rule for rule in term.get("matchExpressions") or [] if rule["operator"] == "In"]
        for start in [{rule["key"]: value} for rule in listing for value in rule.get("values", [])] or [{}]:
            rest = labels_to_meet([term], {"metadata": {"labels": start}})
            if rest is not None and start | rest not in ways:
                ways.append(start | rest)
    return ways[:_MOST_WAYS]


def labels_to_miss(terms: Sequence[Manifest], node: Manifest) -> Changes | None:
    """What to change for none of the terms to match the node. None if nothing would do."""
    rules: list[Manifest] = [*(term.get("matchExpressions") or []) for term in terms]
    keys = sorted({rule["key"] for rule in rules})
    choices = product(*(_values(key, rules) for key in keys))
    changes = (dict(zip(keys, values, strict=True)) for values in islice(choices, _MOST_TRIES))
    return next((change for change in changes if not matches_any(terms, _relabelled(node, change))), None)


def _values(key: str, rules: Sequence[Manifest]) -> list[str | None]:
    """Enough to fall on each side of each rule."""
    named: list[str] = [*(rule.get("values") or []) for rule in rules if rule["key"] == key]
    nearby = [str(abs(int(value) + step)) for value in named if value.isdecimal() for step in (1, -1)]
    return [None, *named, *nearby, "kubeplace"]


def _relabelled(node: Manifest, changes: Changes) -> Manifest:
    labels = {key: value for key, value in {**labels_of(node), **changes}.items() if value is not None}
    return {"metadata": node["metadata"] | {"labels": labels}}

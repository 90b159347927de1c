"""A placement in words and tables, and as JSON."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from kubeplace.explain.notes import MOST_LISTED, listed
from kubeplace.explain.result import PodResult
from kubeplace.helpers.scheduler.profile import DEFAULT_WEIGHTS
from kubeplace.helpers.util.text import aligned, printable


def as_json(placement: PodResult) -> dict[str, Any]:
    pod, winners = placement.to_place.pod, placement.winners
    scores = {name: _in_order(placement.scores[name]) for name in sorted(placement.scores)}
    return {
        "name": pod.name,
        "namespace": pod.namespace,
        "node": placement.node,
        "tied": winners if len(winners) > 1 else [],
        "decidedBy": _deciding_plugin(placement),
        "feasible": placement.feasible,
        "scores": scores,
        "ruledOut": dict(sorted(placement.ruled_out.items())),
        "preempted": placement.preempted,
        "message": placement.decision.message or None,
    }


def as_text(placement: PodResult, most: int | None = MOST_LISTED) -> str:
    """`most` limits each list of nodes."""
    parts = [_verdict(placement, most), _score_table(placement, most), _ruled_out(placement, most)]
    return "\n\n".join(filter(None, ("\n".join(map(printable, lines)) for lines in parts)))


def _deciding_plugin(placement: PodResult) -> str | None:
    return next(iter(placement.leads), None) if len(placement.winners) == 1 else None


def _in_order(scores: dict[str, int]) -> dict[str, int]:
    return dict(sorted(scores.items(), key=lambda scored: (-DEFAULT_WEIGHTS.get(scored[0], 0), scored[0])))


def _verdict(placement: PodResult, most: int | None) -> Iterator[str]:
    name, node, winners = placement.to_place.pod.full_name, placement.node, placement.winners
    if node is None:
        yield f"{name} fits nowhere, and stays Pending."
        yield f"  {placement.decision.message}"
    elif placement.preempted:
        yield f"{name} lands on {node}, by preempting {listed(placement.preempted, most)}."
    elif len(winners) > 1:
        yield f"{name} lands on any of {len(winners):,} tied nodes: {listed(winners, most)}."
        yield f"  They tie at {placement.total(node)}. This time it was {node}."
    elif (runner_up := placement.runner_up) is None:
        yield f"{name} lands on {node}, the only node that fits, so nothing was scored."
    else:
        margin = placement.total(node) - placement.total(runner_up)
        leads = ", ".join(f"{plugin} {lead:+}" for plugin, lead in placement.leads.items())
        yield f"{name} lands on {node}."
        yield f"  {_deciding_plugin(placement)} decided: it leads {runner_up} by {margin} ({leads})."


def _score_table(placement: PodResult, most: int | None) -> Iterator[str]:
    if placement.node is None or not placement.scores:
        return
    plugins, ranking = list(_in_order(placement.scores[placement.node])), placement.ranking
    rows = [
        [name, str(placement.total(name)), *(str(placement.scores[name][plugin]) for plugin in plugins)]
        for name in ranking[:most]
    ]
    yield from (f"  {line}" for line in aligned([["node", "total", *plugins], *rows]).splitlines())
    if len(ranking) > len(rows):
        yield f"  and {len(ranking) - len(rows):,} more"


def _ruled_out(placement: PodResult, most: int | None) -> Iterator[str]:
    groups = defaultdict(list)
    for name, reasons in sorted(placement.ruled_out.items()):
        groups["; ".join(reasons)].append(name)
    if groups:
        yield "  Ruled out before preemption:" if placement.preempted else "  Ruled out:"
    for said, names in groups.items():
        yield f"    {listed(names, most)}: {said}"

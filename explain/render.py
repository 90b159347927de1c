"""One pod's result in words and tables."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from kubeplace.explain.notes import MOST_LISTED, listed
from kubeplace.explain.result import Outcome, PodResult
from kubeplace.helpers.scheduler.profile import DEFAULT_WEIGHTS
from kubeplace.helpers.util.text import aligned, printable


def as_text(result: PodResult, most: int | None = MOST_LISTED) -> str:
    """`most` limits each list of nodes."""
    heading = "  Ruled out before preemption:" if result.preempted else "  Ruled out:"
    ruled_out = [heading, *ruled_out_lines(result, most)] if result.ruled_out else []
    return paragraphs([_verdict(result, most), _score_table(result, most), ruled_out])


def paragraphs(parts: Iterable[Iterable[str]]) -> str:
    return "\n\n".join(filter(None, ("\n".join(map(printable, lines)) for lines in parts)))


def deciding_plugin(result: PodResult) -> str | None:
    return next(iter(result.leads), None) if len(result.winners) == 1 else None


def in_order(scores: dict[str, int]) -> dict[str, int]:
    return dict(sorted(scores.items(), key=lambda scored: (-DEFAULT_WEIGHTS.get(scored[0], 0), scored[0])))


def ruled_out_lines(result: PodResult, most: int | None, most_groups: int | None = None) -> Iterator[str]:
    """The nodes by their reasons. If they are not all shown, the largest groups are."""
    groups = defaultdict(list)
    for name, reasons in sorted(result.ruled_out.items()):
        groups["; ".join(reasons)].append(name)
    shown = sorted(groups, key=lambda said: -len(groups[said]))[:most_groups] if most_groups else groups
    for said in shown:
        yield f"    {listed(groups[said], most)}: {said}"
    if len(groups) > len(shown):
        yield f"    and {len(groups) - len(shown):,} more groups of nodes"


def _verdict(result: PodResult, most: int | None) -> Iterator[str]:
    name, node, winners = result.full_name, result.node, result.winners
    if result.outcome is Outcome.CANNOT_TELL:
        yield f"{name}: cannot tell."
        yield from (f"  Supply {what}." for what in result.missing)
    elif result.outcome is Outcome.NOT_CREATED:
        yield f"{name} is never created."
        yield f"  {result.message}"
    elif node is None:
        yield f"{name} fits nowhere, and stays Pending."
        yield f"  {result.message}"
    elif result.outcome is Outcome.REFUSED_BY_KUBELET:
        yield f"{name} lands on {node}, whose kubelet will refuse it: {result.message}."
    elif result.preempted:
        yield f"{name} lands on {node}, by preempting {listed(result.preempted, most)}."
    elif len(winners) > 1:
        yield f"{name} lands on any of {len(winners):,} tied nodes: {listed(winners, most)}."
        yield f"  They tie at {result.total(node)}. Here it went to {node}."
    elif (runner_up := result.runner_up) is None:
        yield f"{name} lands on {node}, the only node that fits, so nothing was scored."
    else:
        margin = result.total(node) - result.total(runner_up)
        leads = ", ".join(f"{plugin} {lead:+}" for plugin, lead in result.leads.items())
        yield f"{name} lands on {node}."
        yield f"  {deciding_plugin(result)} decided: it leads {runner_up} by {margin} ({leads})."


def _score_table(result: PodResult, most: int | None) -> Iterator[str]:
    if result.node is None or not result.scores:
        return
    plugins, ranking = list(in_order(result.scores[result.node])), result.ranking
    rows = [
        [name, str(result.total(name)), *(str(result.scores[name][plugin]) for plugin in plugins)]
        for name in ranking[:most]
    ]
    yield from (f"  {line}" for line in aligned([["node", "total", *plugins], *rows]).splitlines())
    if len(ranking) > len(rows):
        yield f"  and {len(ranking) - len(rows):,} more"

"""A whole answer in words: pod by pod if they are few, and otherwise by workload and by reason."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

from kubeplace.explain.inputs.manifests import Key
from kubeplace.explain.notes import MOST_LISTED, listed
from kubeplace.explain.render import as_text, paragraphs, ruled_out_lines
from kubeplace.explain.result import Answer, Disruption, Fit, Outcome, PodResult
from kubeplace.helpers.util.text import aligned

MOST_IN_DETAIL = 5
_FEW = 3


def title_of(workload: Key) -> str:
    return f"{workload[0]} {workload[1]}/{workload[2]}"


def answer_as_text(answer: Answer, *, everything: bool = False) -> str:
    most = None if everything else MOST_LISTED
    is_short = len(answer.pods) <= MOST_IN_DETAIL and not (answer.disruption or answer.fits)
    details = [as_text(result, most) for result in answer.pods] if everything or is_short else []
    parts = [_disruption(answer.disruption, most)] if answer.disruption else []
    if len(answer.pods) > 1 or not details:
        parts += _by_workload(answer.pods, most, with_reasons=not details)
    parts += [
        iter([f"The rollout of {title_of(workload)} is stuck, with {_counted(old, 'old pod')} left."])
        for workload, old in answer.stuck.items()
    ]
    parts += map(_fit, answer.fits)
    if notes := answer.notes.lines():
        parts.append(iter(["Your cluster may answer differently:", *(f"  - {note}" for note in notes)]))
    return "\n\n".join(filter(None, [*details, paragraphs(parts)]))


def _by_workload(
    results: Iterable[PodResult], most: int | None, *, with_reasons: bool
) -> list[Iterator[str]]:
    groups = defaultdict[Key, list[PodResult]](list)
    for result in results:
        groups[result.workload].append(result)
    troubled = [key for key in groups if any(result.outcome is not Outcome.PLACED for result in groups[key])]
    keys = [*troubled, *(key for key in groups if key not in troubled)]
    shown = keys[: most and most * 2]
    table = aligned(
        [[title_of(key), _tally(groups[key]), _spread(groups[key])] for key in shown]
    ).splitlines()
    if rest := keys[len(shown) :]:
        table.append(f"and {_counted(len(rest), 'more workload')}: {_tally([*groups[key] for key in rest])}")
    reasons = [_reasons(key, groups[key]) for key in troubled[: most and _FEW]] if with_reasons else []
    return [iter(table), *reasons]


def _tally(results: list[PodResult]) -> str:
    counts = Counter(result.outcome for result in results)
    words = {Outcome.PENDING: "Pending"}
    tally = [f"{counts[outcome]:,} {words.get(outcome, outcome)}" for outcome in Outcome if counts[outcome]]
    if victims := sum(len(result.preempted) for result in results):
        tally.append(f"{victims:,} preempted for them")
    return ", ".join(tally)


def _spread(results: list[PodResult]) -> str:
    nodes = Counter(result.node for result in results if result.node)
    fullest = sorted(nodes, key=lambda node: (-nodes[node], node))
    return (
        f"on {listed((node if nodes[node] == 1 else f'{node} ({nodes[node]})' for node in fullest), _FEW)}"
        if nodes
        else ""
    )


def _reasons(workload: Key, results: list[PodResult]) -> Iterator[str]:
    groups = defaultdict[tuple[Outcome, str], list[PodResult]](list)
    for result in results:
        if result.outcome is not Outcome.PLACED:
            said = f"supply {'; '.join(result.missing)}" if result.missing else result.message
            groups[result.outcome, said].append(result)
    yield f"{title_of(workload)}:"
    for (outcome, said), alike in list(groups.items())[:_FEW]:
        names = listed((result.name for result in alike), _FEW)
        is_told_below = outcome is Outcome.PENDING and alike[0].ruled_out
        yield f"  {names}: Pending" if is_told_below else f"  {names}: {outcome}: {said}"
        if is_told_below:
            yield from ruled_out_lines(alike[0], _FEW, MOST_IN_DETAIL)
    if len(groups) > _FEW:
        yield f"  and {_counted(len(groups) - _FEW, 'more reason')}"


def _disruption(disruption: Disruption, most: int | None) -> Iterator[str]:
    events = [
        f"{verb} {listed(nodes, _FEW)}"
        for verb, nodes in (("losing", disruption.lost), ("draining", disruption.drained))
        if nodes
    ]
    opening = " and ".join(events)
    yield f"{opening[0].upper()}{opening[1:]} evicts {_counted(len(disruption.evicted), 'pod')}."
    if disruption.blocked:
        yield "  The drain does not finish:"
        yield from _by_reason(disruption.blocked, most)
    if disruption.not_replaced:
        yield "  Not replaced:"
        yield from _by_reason(disruption.not_replaced, most)
    for what in disruption.missing:
        yield f"  Cannot tell whether the drain finishes. Supply {what}."


def _by_reason(reasons: Mapping[str, str], most: int | None) -> Iterator[str]:
    groups = defaultdict(list)
    for pod, reason in sorted(reasons.items()):
        groups[reason].append(pod)
    yield from (
        f"    {listed(pods, most and _FEW)}: {reason}" for reason, pods in list(groups.items())[:most]
    )
    if most and len(groups) > most:
        yield f"    and {_counted(len(groups) - most, 'more reason')}"


def _fit(fit: Fit) -> Iterator[str]:
    title, misfit = title_of(fit.workload), fit.next_one
    if misfit is None:
        yield f"{title} has room for at least {_counted(fit.more, 'more replica')} (see --fit-limit)."
    elif misfit.missing:
        yield f"{title}: cannot tell how many more replicas fit."
        yield from (f"  Supply {what}." for what in misfit.missing)
    else:
        yield f"{title} has room for {_counted(fit.more, 'more replica')}."
        limits = [
            f"{reason}, on {_counted(count, 'node')}" for reason, count in fit.runs_out.most_common(_FEW)
        ]
        yield f"  What runs out first: {'; '.join(limits) or misfit.message}"


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"

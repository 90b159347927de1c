"""Holding a scenario's expectations against what the scheduler did."""

from collections.abc import Iterator, Sequence
from difflib import get_close_matches

from kubeplace.explain.inputs.manifests import WORKLOADS, Entry
from kubeplace.explain.inputs.snapshot import ClusterSnapshot, PodToPlace, snapshot_of
from kubeplace.explain.notes import listed
from kubeplace.explain.render import as_text
from kubeplace.explain.result import PodResult
from kubeplace.explain.scenarios.format import Expectation, ScenarioSource
from kubeplace.helpers.errors import WrongBehaviour
from kubeplace.helpers.objects import SYSTEM_PRIORITIES
from kubeplace.helpers.scheduler.profile import DEFAULT_WEIGHTS
from kubeplace.helpers.util.text import printable

__tracebackhide__ = True


def snapshot_for(source: ScenarioSource) -> ClusterSnapshot:
    """The scenario's snapshot, in which every pod and node that an expectation names exists."""
    incoming = list(source.entries("pods"))
    if not any(entry.kind in WORKLOADS for entry in incoming):
        raise source.mistake(f"there is no {' or '.join(WORKLOADS)} here", "pods")
    snapshot = snapshot_of(incoming, [*source.entries("nodes"), *source.entries("running")])
    nodes = {entry.name for entry in snapshot.nodes}
    if not nodes:
        raise source.mistake("there is no Node here", "nodes")
    _check_references(snapshot, nodes)
    for index, expected in enumerate(source.scenario.expect):
        if not any(_concerns(expected, to_place) for to_place in snapshot.pods_to_place):
            names = listed(dict.fromkeys(to_place.workload.full_name for to_place in snapshot.pods_to_place))
            cause = f"nothing under pods is called {expected.pod!r}; there are: {names}"
            raise source.mistake(cause, "expect", index, "pod")
        named = {
            "node": [expected.node] if expected.node else [],
            "oneOf": expected.one_of,
            "scores": list(expected.scores),
            "ruledOut": list(expected.ruled_out),
        }
        for key, given in named.items():
            if unknown := [name for name in given if name not in nodes]:
                cause = f"no node is called {unknown[0]!r}; there are: {listed(sorted(nodes))}"
                raise source.mistake(cause, "expect", index, key)
    return snapshot


def _check_references(snapshot: ClusterSnapshot, nodes: set[str]) -> None:
    """What a person wrote must name things that exist. A cluster's dump may well have loose ends."""
    for pod in snapshot.left_out:
        if pod.dumped or pod.manifest.get("status", {}).get("phase") == "Pending":
            continue
        if node := pod.spec.get("nodeName"):
            raise pod.mistake(f"no node is called {node!r}; there are: {listed(sorted(nodes))}")
        close = get_close_matches("nodeName", pod.spec, 1, 0.8)
        raise pod.mistake(f"a running pod needs spec.nodeName{f', and this has {close[0]}' if close else ''}")
    for kind, field in (("PriorityClass", "priorityClassName"), ("RuntimeClass", "runtimeClassName")):
        given = [entry.name for entry in snapshot.classes if entry.kind == kind]
        for pod in (*snapshot.running, *(to_place.pod for to_place in snapshot.pods_to_place)):
            name = pod.spec.get(field)
            # With no class of the kind given at all, none was misspelt, and a note says what is assumed.
            if name and given and not pod.dumped and name not in (*given, *SYSTEM_PRIORITIES):
                raise pod.mistake(f"no {kind} is called {name!r}; there are: {listed(given)}")


def judge(source: ScenarioSource, placements: Sequence[PodResult]) -> None:
    """Raise WrongBehaviour with every expectation that was not met, and the decisions behind them."""
    complaints, accounts = [], {}
    for index, expected in enumerate(source.scenario.expect):
        where = f"{source.path.name}, line {source.document.line('expect', index)}"
        for placed in (placement for placement in placements if _concerns(expected, placement.to_place)):
            name = placed.to_place.pod.full_name
            for fault in _faults(expected, placed):
                complaints.append(printable(f"{where}: {name} {fault}"))
                accounts[name] = as_text(placed)
            _record_claims(source, index, placed)
    if complaints:
        raise WrongBehaviour("\n\n".join(["\n".join(complaints), *accounts.values()]))


def _is_called(entry: Entry, name: str) -> bool:
    return name in (entry.name, entry.full_name)


def _concerns(expected: Expectation, to_place: PodToPlace) -> bool:
    return _is_called(to_place.pod, expected.pod) or _is_called(to_place.workload, expected.pod)


def _faults(expected: Expectation, placed: PodResult) -> Iterator[str]:
    allowed = [expected.node] if expected.node else expected.one_of
    winners = placed.winners
    outcome = f"lands on {placed.node}" if winners else "stays Pending"
    # A tie with a node that is not allowed fails every time, whichever way it went.
    if allowed and not (winners and set(winners) <= set(allowed)):
        stray = [name for name in winners if name not in allowed]
        outcome = f"can land on {listed(stray)}, by a tie" if len(winners) > 1 else outcome
        yield f"should land on {' or '.join(allowed)}, but {outcome}"
    if "pending" in expected.model_fields_set and expected.pending != (placed.node is None):
        yield f"should {'stay Pending' if expected.pending else 'be placed'}, but {outcome}"
    for node, claimed in expected.scores.items():
        for plugin, score in claimed.items():
            if (seen := placed.scores.get(node, {}).get(plugin)) != score:
                has = "no score" if seen is None else seen
                yield f"should score {score} for {plugin} on {node}, but has {has}"
    for node, text in expected.ruled_out.items():
        reasons = placed.ruled_out.get(node, [])
        if not any(text in reason for reason in reasons):
            yield f"should have {node} ruled out for {text!r}, but {'; '.join(reasons) or 'it fits'}"
    if "preempts" in expected.model_fields_set:
        evicted = [name if name in expected.preempts else name.partition("/")[2] for name in placed.preempted]
        if sorted(evicted) != sorted(expected.preempts):
            wanted, seen_names = (
                listed(names) or "nothing" for names in (expected.preempts, placed.preempted)
            )
            yield f"should preempt {wanted}, but preempts {seen_names}"


def _record_claims(source: ScenarioSource, index: int, placed: PodResult) -> None:
    """For reports, which take scores before their default weights."""
    scoring = {*given for given in placed.scores.values()}
    for node, claimed in source.scenario.expect[index].scores.items():
        for plugin, score in claimed.items():
            if plugin not in DEFAULT_WEIGHTS and plugin not in scoring:
                cause = f"no score plugin is called {plugin!r}; use {listed(DEFAULT_WEIGHTS)}"
                raise source.mistake(cause, "expect", index, "scores")
            if plugin in DEFAULT_WEIGHTS and score % DEFAULT_WEIGHTS[plugin] == 0:
                placed.decision.expected.setdefault(plugin, {})[node] = score // DEFAULT_WEIGHTS[plugin]

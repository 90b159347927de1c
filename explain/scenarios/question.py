"""What a scenario asks, once all that it names is known to exist."""

import re
from difflib import get_close_matches

from kubeplace.explain.inputs.kinds import WORKLOADS
from kubeplace.explain.inputs.manifests import Key
from kubeplace.explain.inputs.snapshot import ClusterSnapshot, snapshot_of
from kubeplace.explain.inputs.what_if import WhatIf, fittable, select_nodes
from kubeplace.explain.inputs.workloads import template_of
from kubeplace.explain.notes import listed
from kubeplace.explain.scenarios.format import Expectation, ScenarioSource
from kubeplace.explain.simulation.simulation import Question
from kubeplace.helpers.errors import BadInput
from kubeplace.helpers.objects import SYSTEM_PRIORITIES

__tracebackhide__ = True


def question_of(source: ScenarioSource) -> Question:
    scenario, incoming = source.scenario, list(source.entries("pods"))
    if scenario.pods and not any(entry.kind in WORKLOADS for entry in incoming):
        raise source.mistake(f"there is no {' or '.join(WORKLOADS)} here", "pods")
    snapshot = snapshot_of(incoming, [*source.entries("nodes"), *source.entries("running")])
    nodes = {entry.name for entry in snapshot.nodes}
    if not nodes:
        raise source.mistake("there is no Node here", "nodes")
    _check_references(snapshot, nodes)
    fit: dict[Key, int] = {}
    for index, expected in enumerate(scenario.expect):
        _check_names(source, index, snapshot, nodes)
        if expected.fits_more:
            if not (named := [entry for entry in snapshot.workloads if is_called(entry.key, expected.pod)]):
                raise source.mistake("this is for a workload under pods", "expect", index, "fitsMore")
            fit |= {key: max(fit.get(key, 0), expected.fits_more) for key in fittable(named)}
    return Question(
        snapshot,
        WhatIf(_selected(source, "drain", snapshot), _selected(source, "lose", snapshot), fit),
        source.beside(scenario.scheduler_config) if scenario.scheduler_config else None,
        sorted(scenario.admission_plugins),
        lambda workload: any(each.ruled_out and _may_mean(each, workload) for each in scenario.expect),
        explores_ties=True,
    )


def is_called(key: Key, name: str) -> bool:
    return name in (key[2], f"{key[1]}/{key[2]}")


def nodes_named_by(expected: Expectation) -> dict[str, list[str]]:
    return {
        "node": [expected.node] if expected.node else [],
        "oneOf": expected.one_of,
        "scores": list(expected.scores),
        "ruledOut": list(expected.ruled_out),
    }


def _may_mean(expected: Expectation, workload: Key) -> bool:
    """The workload, or one of its replicas."""
    kind, namespace, name = map(re.escape, workload)
    replica = "" if kind == "Pod" else rf"((-{kind.lower()})*-\d+)?"
    return bool(re.fullmatch(rf"({namespace}/)?{name}{replica}", expected.pod))


def _check_names(source: ScenarioSource, index: int, snapshot: ClusterSnapshot, nodes: set[str]) -> None:
    scenario, expected = source.scenario, source.scenario.expect[index]
    given = subjects = [entry.key for entry in snapshot.workloads]
    if is_disrupted := scenario.drain or scenario.lose:
        subjects = snapshot.makers_and_pods
    waiting = (pod.key for key in given for pod in snapshot.pods_of(key) if not pod.spec.get("nodeName"))
    if not any(_may_mean(expected, key) for key in (*subjects, *waiting)):
        names = listed(dict.fromkeys(f"{namespace}/{name}" for _, namespace, name in subjects))
        cause = f"nothing under {'running or ' if is_disrupted else ''}pods is called {expected.pod!r}"
        raise source.mistake(f"{cause}; there are: {names}", "expect", index, "pod")
    if "blocked" in expected.model_fields_set and not scenario.drain:
        raise source.mistake("only a drain can be blocked, and there is none", "expect", index, "blocked")
    if "stuck" in expected.model_fields_set and not any(is_called(key, expected.pod) for key in given):
        raise source.mistake("this is for a workload under pods", "expect", index, "stuck")
    for key, named in nodes_named_by(expected).items():
        if unknown := [name for name in named if name not in nodes]:
            cause = f"no node is called {unknown[0]!r}; there are: {listed(sorted(nodes))}"
            raise source.mistake(cause, "expect", index, key)


def _selected(source: ScenarioSource, key: str, snapshot: ClusterSnapshot) -> frozenset[str]:
    try:
        return select_nodes(getattr(source.scenario, key), snapshot.nodes)
    except BadInput as mistake:
        raise source.mistake(str(mistake), key) from None


def _check_references(snapshot: ClusterSnapshot, nodes: set[str]) -> None:
    """What a person wrote must name things that exist. A cluster's dump may well have loose ends."""
    pods = [pod for pod in (*snapshot.left_out, *snapshot.of_kind("Pod")) if not pod.dumped]
    to_place = {workload.key for workload in snapshot.workloads}
    for pod in pods:
        if (node := pod.spec.get("nodeName")) and node not in nodes:
            raise pod.mistake(f"no node is called {node!r}; there are: {listed(sorted(nodes))}")
        if not node and pod.status.get("phase") != "Pending" and pod.key not in to_place:
            close = get_close_matches("nodeName", pod.spec, 1, 0.8)
            raise pod.mistake(
                f"a running pod needs spec.nodeName{f', and this has {close[0]}' if close else ''}"
            )
    for kind, field in (("PriorityClass", "priorityClassName"), ("RuntimeClass", "runtimeClassName")):
        given = [entry.name for entry in snapshot.of_kind(kind)]
        for entry in (*pods, *snapshot.workloads):
            name = template_of(entry)["spec"].get(field)
            # With no class of the kind given at all, none was misspelt.
            if name and given and not entry.dumped and name not in (*given, *SYSTEM_PRIORITIES):
                raise entry.mistake(f"no {kind} is called {name!r}; there are: {listed(given)}")

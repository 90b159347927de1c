"""Holding a scenario's expectations against one outcome."""

from collections.abc import Iterator, Sequence

from kubeplace.explain.inputs.snapshot import ClusterSnapshot
from kubeplace.explain.notes import listed
from kubeplace.explain.render import as_text
from kubeplace.explain.result import Answer, Outcome, PodResult
from kubeplace.explain.scenarios.format import Expectation, ScenarioSource
from kubeplace.explain.scenarios.question import is_called
from kubeplace.explain.simulation.ties import Step
from kubeplace.explain.summary import MOST_IN_DETAIL, answer_as_text
from kubeplace.helpers.errors import WrongBehaviour
from kubeplace.helpers.scheduler.decision import Decision
from kubeplace.helpers.scheduler.profile import DEFAULT_WEIGHTS
from kubeplace.helpers.util.text import printable

__tracebackhide__ = True

_ABOUT_EACH_POD = {"scores", "ruled_out", "preempts"}
_WHERE = {"node", "one_of", "pending"}


def judge(
    source: ScenarioSource, snapshot: ClusterSnapshot, answer: Answer, ties: Sequence[Step] = ()
) -> None:
    """Raise WrongBehaviour with every expectation that was not met. `ties` brought this outcome about."""
    if answer.missing:
        raise source.mistake(f"cannot tell whether it holds; supply {'; '.join(answer.missing)}")
    complaints, accounts = [], {}
    for index, expected in enumerate(source.scenario.expect):
        where = f"{source.path.name}, line {source.document.line('expect', index)}"
        for result in _subjects(expected, answer):
            for fault in _faults(expected, result):
                complaints.append(f"{where}: {result.full_name} {fault}")
                accounts[result.full_name] = result
        exists = any(is_called(key, expected.pod) for key in snapshot.makers_and_pods)
        faults = (*_faults_of_all(expected, answer, exists), *_faults_of_unmoved(expected, answer, snapshot))
        complaints += [f"{where}: {expected.pod} {fault}" for fault in faults]
    if source.scenario.fail_on_pending and not answer.is_clean:
        line = source.document.line("failOnPending")
        complaints.append(f"{source.path.name}, line {line}: every pod should run, and nothing be held up")
    if not complaints:
        return
    if rest := complaints[2 * MOST_IN_DETAIL :]:
        complaints[2 * MOST_IN_DETAIL :] = [f"and {len(rest):,} more"]
    if ties:
        complaints.append(f"This is when ties go otherwise than by name: {listed(map(_told, ties))}.")
    is_brief = 0 < len(accounts) <= MOST_IN_DETAIL
    details = map(as_text, accounts.values()) if is_brief else [answer_as_text(answer)]
    raise WrongBehaviour("\n\n".join(["\n".join(map(printable, complaints)), *details]))


def decisions_of(source: ScenarioSource, answer: Answer) -> list[Decision]:
    """For reports, which take the expected scores before their default weights."""
    decisions = {}
    for result in answer.pods:
        status = {"conditions": [{"type": "PodScheduled", "message": result.message}]}
        pod = {"metadata": {"name": result.name}, "spec": {"nodeName": result.node}, "status": status}
        decisions[id(result)] = Decision(pod, result.scores)
    for index, expected in enumerate(source.scenario.expect):
        for result in _subjects(expected, answer):
            known = {*DEFAULT_WEIGHTS, *(*given for given in result.scores.values())}
            for node, claimed in expected.scores.items():
                for plugin, score in claimed.items():
                    if plugin not in known:
                        cause = f"no score plugin is called {plugin!r}; use {listed(DEFAULT_WEIGHTS)}"
                        raise source.mistake(cause, "expect", index, "scores")
                    if plugin in DEFAULT_WEIGHTS and score % DEFAULT_WEIGHTS[plugin] == 0:
                        decisions[id(result)].expected.setdefault(plugin, {})[node] = (
                            score // DEFAULT_WEIGHTS[plugin]
                        )
    return list(decisions.values())


def _subjects(expected: Expectation, answer: Answer) -> list[PodResult]:
    named = [
        result
        for result in answer.pods
        if expected.pod in (result.name, result.full_name) or is_called(result.workload, expected.pod)
    ]
    if named or not (disruption := answer.disruption):
        return named
    # Any of its workload's new pods may be the one that replaces an evicted pod.
    workloads = {
        disruption.workloads[pod]
        for pod in disruption.evicted
        if expected.pod in (pod, pod.partition("/")[2]) and pod not in disruption.not_replaced
    }
    return [result for result in answer.pods if result.workload in workloads]


def _told(step: Step) -> str:
    return f"{step.name} on {step.chosen}"


def _faults(expected: Expectation, result: PodResult) -> Iterator[str]:
    allowed = [expected.node] if expected.node else expected.one_of
    winners, runs = result.winners, result.outcome is Outcome.PLACED
    outcome = {
        Outcome.PLACED: f"lands on {result.node}",
        Outcome.REFUSED_BY_KUBELET: f"lands on {result.node}, whose kubelet will refuse it",
        Outcome.NOT_CREATED: "is never created",
    }.get(result.outcome, "stays Pending")
    # A tie with a node that is not allowed fails every time, whichever way it went.
    if allowed and not (runs and set(winners) <= set(allowed)):
        stray = [name for name in winners if name not in allowed]
        said = f"can land on {listed(stray)}, by a tie" if len(winners) > 1 and stray else outcome
        yield f"should land on {' or '.join(allowed)}, but {said}"
    if "pending" in expected.model_fields_set and (result.node is not None if expected.pending else not runs):
        yield f"should {'stay Pending' if expected.pending else 'be placed'}, but {outcome}"
    for node, claimed in expected.scores.items():
        for plugin, score in claimed.items():
            if (seen := result.scores.get(node, {}).get(plugin)) != score:
                has = "no score" if seen is None else seen
                yield f"should score {score} for {plugin} on {node}, but has {has}"
    for node, text in expected.ruled_out.items():
        reasons = result.ruled_out.get(node, [])
        if not any(text in reason for reason in reasons):
            instead = "; ".join(reasons) or ("it fits" if node in result.feasible else outcome)
            yield f"should have {node} ruled out for {text!r}, but {instead}"
    if "preempts" in expected.model_fields_set:
        evicted = [name if name in expected.preempts else name.partition("/")[2] for name in result.preempted]
        if sorted(evicted) != sorted(expected.preempts):
            wanted, seen_names = (
                listed(names) or "nothing" for names in (expected.preempts, result.preempted)
            )
            yield f"should preempt {wanted}, but preempts {seen_names}"


def _faults_of_unmoved(expected: Expectation, answer: Answer, snapshot: ClusterSnapshot) -> Iterator[str]:
    """If nothing of it was placed, it is held to the nodes on which it stays."""
    allowed = [expected.node] if expected.node else expected.one_of
    if not (allowed and answer.disruption) or _subjects(expected, answer):
        return
    keys = {key for key in snapshot.makers_and_pods if is_called(key, expected.pod)}
    pods = [*snapshot.pods_of(key) for key in keys]
    pods += [pod for pod in snapshot.of_kind("Pod") if pod.key in keys]
    staying = (pod for pod in pods if pod.full_name not in answer.disruption.evicted)
    if stray := {pod.spec.get("nodeName", "no node") for pod in staying} - set(allowed):
        yield f"should be on {' or '.join(allowed)}, but stays on {listed(sorted(stray))}"


def _faults_of_all(expected: Expectation, answer: Answer, exists: bool) -> Iterator[str]:
    """What is claimed of a workload as a whole, or of a pod that was running."""
    stated, disruption = expected.model_fields_set, answer.disruption
    workloads = disruption.workloads if disruption else {}
    own = [
        pod
        for pod, key in workloads.items()
        if expected.pod in (pod, pod.partition("/")[2]) or is_called(key, expected.pod)
    ]
    # A workload that a drain leaves alone has nothing Pending, but a replica that never was is a mistake.
    is_bystander = disruption is not None and (bool(own) or exists)
    is_left_without = disruption is not None and not disruption.not_replaced.keys().isdisjoint(own)
    claims_pods = (
        stated & _ABOUT_EACH_POD
        or (expected.pending and not is_left_without)
        or (stated & {*_WHERE, "blocked"} and not is_bystander)
    )
    if claims_pods and not _subjects(expected, answer):
        yield "is no pod that was to be placed, and has none"
    if disruption:
        for pod in (pod for pod in own if pod in disruption.not_replaced and not expected.pending):
            if stated & _WHERE:
                yield f"should be placed, but {pod} is not replaced: {disruption.not_replaced[pod]}"
        blocked = [f"{pod}: {disruption.blocked[pod]}" for pod in own if pod in disruption.blocked]
        if "blocked" in stated and expected.blocked != bool(blocked):
            yield (
                f"should not block the drain, but {blocked[0]}"
                if blocked
                else "should block the drain, but does not"
            )
    is_stuck = any(is_called(key, expected.pod) for key in answer.stuck)
    if "stuck" in stated and expected.stuck != is_stuck:
        yield "should roll out, but is stuck" if is_stuck else "should be stuck, but rolls out"
    for fit in (fit for fit in answer.fits if is_called(fit.workload, expected.pod)):
        if fit.more < expected.fits_more:
            yield f"should have room for {expected.fits_more} more, but has room for {fit.more}"

"""Handing a user's pods, one after another, to a scheduler that has loaded their cluster."""

from collections.abc import Callable, Sequence
from copy import replace
from itertools import count

from kubeplace.explain.inputs.snapshot import Arrival, World
from kubeplace.explain.result import Placement
from kubeplace.explain.simulation.filter_probes import (
    ALL,
    Finding,
    Listener,
    Probe,
    probe_pod,
    probes_for,
    reasons_by_node,
)
from kubeplace.explain.simulation.loading import Loader
from kubeplace.helpers.errors import EnvironmentFault
from kubeplace.helpers.kube.client import Api
from kubeplace.helpers.kube.manifests import Manifest, path_of
from kubeplace.helpers.objects import condition, merged
from kubeplace.helpers.scheduler.decision import Decision, is_decided
from kubeplace.helpers.scheduler.score_log import ScoreLog
from kubeplace.helpers.waiting import SCHEDULING, eventually


class Rehearsal:
    """A scheduler places nothing until it has taken in all that existed when it started.

    That is the proof that it knows the cluster, so after any change behind its back it is started again.
    """

    def __init__(
        self, api: Api, loader: Loader, listener: Listener, world: World, restart: Callable[[], ScoreLog]
    ) -> None:
        self._api, self._loader, self._listener, self._world = api, loader, listener, world
        self._restart = restart
        self._log = restart()
        self._serial = count(1)
        self._running = list(world.running)
        self._dated: set[str] = set()

    def place(self, arrival: Arrival, pod: Manifest) -> Placement:
        """`pod` is the arrival's, with the API server's defaults."""
        (whole,) = self._ask(pod, [Probe(ALL, pod["spec"])])
        refused = [node for node in self._world.nodes if node.name not in whole.passed]
        findings = self._ask(pod, list(probes_for(pod["spec"], refused))) if refused else []
        if not whole.passed:
            self._prepare_preemption(pod["spec"]["priority"])
        self._loader.made.add(path_of(pod))
        decision = self._answer(self._api.create(pod))
        reasons = reasons_by_node(whole, findings, refused)
        placement = Placement(arrival, decision, sorted(whole.passed), reasons)
        decision.weighted = self._log.scores(arrival.pod.namespace, decision.name) if decision.node else {}
        if decision.node is None:
            self._api.delete(path_of(pod))  # or it would be tried again among the later pods
            return placement
        if not whole.passed:
            placement.preempted = self._gone_from(decision.node)
        elif not {decision.node} <= whole.passed or decision.weighted.keys() not in (set(), whole.passed):
            raise EnvironmentFault(f"the scheduler's answers about {decision.name} contradict each other")
        self._running.append(
            replace(arrival.pod, terminating=False).having(spec=decision.pod["spec"], status={})
        )
        return placement

    def move(self, pod: Manifest, node: str) -> None:
        """Put the pod that was placed last on another node."""
        self._api.delete(path_of(pod))
        moved = self._api.create(merged(pod, {"spec": {"nodeName": node}}))
        self._running[-1] = self._running[-1].having(spec=moved["spec"])
        self._log = self._restart()

    def _ask(self, pod: Manifest, probes: Sequence[Probe]) -> list[Finding]:
        copies = [probe_pod(pod, probe, f"kubeplace-probe-{next(self._serial)}") for probe in probes]
        self._loader.made.update(map(path_of, copies))
        findings = []
        for probe, created in zip(probes, [self._api.create(each) for each in copies], strict=True):
            decision = self._answer(created)
            self._api.delete(path_of(created))
            self._loader.made.remove(path_of(created))
            if decision.node or not decision.message.startswith(f"0/{len(self._world.nodes)} nodes"):
                raise EnvironmentFault(f"cannot tell why nodes are ruled out: the scheduler said {decision}")
            findings.append(Finding.of(probe, self._listener.passed.pop(decision.name, []), decision))
        return findings

    def _answer(self, created: Manifest) -> Decision:
        def look() -> Decision | None:
            self._api.check()
            pod = self._api.get(path_of(created))
            verdict = condition(pod, "PodScheduled")
            if verdict.get("reason") == "SchedulerError":
                raise EnvironmentFault(f"the scheduler could not judge the pod: {verdict.get('message')}")
            if (decision := Decision(pod)).nominated and not decision.node:
                self._let_go(decision.nominated, pod["spec"]["priority"])
                return None
            return decision if is_decided(pod) else None

        what = f"the scheduler to decide on {path_of(created)}"
        decision = eventually(look, what=what, within=SCHEDULING, every=0.005, blame=EnvironmentFault)
        assert decision is not None
        return decision

    def _let_go(self, node: str, priority: int) -> None:
        """End the terminating pods that a preemptor may wait for, as their kubelet would."""
        for each in self._running:
            if each.terminating and each.spec["nodeName"] == node and each.spec["priority"] < priority:
                self._api.delete(path_of(each.manifest))
                self._world.notes.add("pods that were already terminating count as preempted", each.full_name)

    def _prepare_preemption(self, priority: int) -> None:
        victims = [each for each in self._running if each.spec["priority"] < priority]
        if not (names := {each.full_name for each in victims}) <= self._dated:
            self._dated = names
            self._loader.date(victims)
            self._log = self._restart()

    def _gone_from(self, node: str) -> list[str]:
        held = [each for each in self._running if each.spec["nodeName"] == node]
        gone = {each.full_name for each in held if self._api.find(path_of(each.manifest)) is None}
        self._running = [each for each in self._running if each.full_name not in gone]
        self._world.notes.add(
            "preemption spares older pods; those with no status.startTime count as started in the order given"
        )
        return sorted(gone)

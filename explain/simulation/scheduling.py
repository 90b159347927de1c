"""Handing a user's pods, one after another, to a scheduler that has loaded their cluster."""

from collections.abc import Callable, Sequence
from copy import replace
from itertools import count

from kubeplace.explain.inputs.snapshot import ClusterSnapshot, PodToPlace
from kubeplace.explain.result import PodResult
from kubeplace.explain.simulation.filter_probes import (
    ALL,
    Extender,
    Probe,
    ProbeResult,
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
from kubeplace.helpers.scheduler.messages import SCHEDULER_ERROR
from kubeplace.helpers.scheduler.score_log import ScoreLog
from kubeplace.helpers.util.deadlines import SCHEDULING
from kubeplace.helpers.waiting import eventually


class PodPlacer:
    """A scheduler places nothing until it has taken in all that existed when it started.

    That is the proof that it knows the cluster, so after any change behind its back it is started again.
    """

    def __init__(
        self,
        api: Api,
        loader: Loader,
        extender: Extender,
        snapshot: ClusterSnapshot,
        restart: Callable[[], ScoreLog],
    ) -> None:
        self._api, self._loader, self._extender, self._snapshot = api, loader, extender, snapshot
        self._restart = restart
        self._log = restart()
        self._serial = count(1)
        self._running = list(snapshot.running)
        self._dated: set[str] = set()

    def place(self, to_place: PodToPlace, pod: Manifest) -> PodResult:
        """`pod` is its manifest, with the API server's defaults."""
        (all_filters,) = self._ask(pod, [Probe(ALL, pod["spec"])])
        refused = [node for node in self._snapshot.nodes if node.name not in all_filters.passed]
        results = self._ask(pod, list(probes_for(pod["spec"], refused))) if refused else []
        if not all_filters.passed:
            self._prepare_preemption(pod["spec"]["priority"])
        self._loader.made.add(path_of(pod))
        decision = self._answer(self._api.create(pod))
        reasons = reasons_by_node(all_filters, results, refused)
        placement = PodResult(to_place, decision, sorted(all_filters.passed), reasons)
        decision.weighted = self._log.scores(to_place.pod.namespace, decision.name) if decision.node else {}
        if decision.node is None:
            self._api.delete(path_of(pod))  # or it would be tried again among the later pods
            return placement
        if not all_filters.passed:
            placement.preempted = self._gone_from(decision.node)
        elif not {decision.node} <= all_filters.passed or decision.weighted.keys() not in (
            set(),
            all_filters.passed,
        ):
            raise EnvironmentFault(f"the scheduler's answers about {decision.name} contradict each other")
        self._running.append(
            replace(to_place.pod, terminating=False).having(spec=decision.pod["spec"], status={})
        )
        return placement

    def move(self, pod: Manifest, node: str) -> None:
        """Put the pod that was placed last on another node."""
        self._api.delete(path_of(pod))
        moved = self._api.create(merged(pod, {"spec": {"nodeName": node}}))
        self._running[-1] = self._running[-1].having(spec=moved["spec"])
        self._log = self._restart()

    def _ask(self, pod: Manifest, probes: Sequence[Probe]) -> list[ProbeResult]:
        copies = [probe_pod(pod, probe, f"kubeplace-probe-{next(self._serial)}") for probe in probes]
        self._loader.made.update(map(path_of, copies))
        results = []
        for probe, created in zip(probes, [self._api.create(copy) for copy in copies], strict=True):
            decision = self._answer(created)
            self._api.delete(path_of(created))
            self._loader.made.remove(path_of(created))
            if decision.node or decision.nodes_considered != len(self._snapshot.nodes):
                raise EnvironmentFault(f"cannot tell why nodes are ruled out: the scheduler said {decision}")
            results.append(ProbeResult.of(probe, self._extender.passed.pop(decision.name, []), decision))
        return results

    def _answer(self, created: Manifest) -> Decision:
        def look() -> Decision | None:
            self._api.check()
            pod = self._api.get(path_of(created))
            verdict = condition(pod, "PodScheduled")
            if verdict.get("reason") == SCHEDULER_ERROR:
                raise EnvironmentFault(f"the scheduler could not judge the pod: {verdict.get('message')}")
            if (decision := Decision(pod)).nominated and not decision.node:
                self._delete_terminating(decision.nominated, pod["spec"]["priority"])
                return None
            return decision if is_decided(pod) else None

        what = f"the scheduler to decide on {path_of(created)}"
        decision = eventually(look, what=what, within=SCHEDULING, every=0.005, blame=EnvironmentFault)
        assert decision is not None
        return decision

    def _delete_terminating(self, node: str, priority: int) -> None:
        """End the terminating pods that a preemptor may wait for, as their kubelet would."""
        for pod in self._running:
            if pod.terminating and pod.spec["nodeName"] == node and pod.spec["priority"] < priority:
                self._api.delete(path_of(pod.manifest))
                self._snapshot.notes.add(
                    "pods that were already terminating count as preempted", pod.full_name
                )

    def _prepare_preemption(self, priority: int) -> None:
        victims = [pod for pod in self._running if pod.spec["priority"] < priority]
        if not (names := {pod.full_name for pod in victims}) <= self._dated:
            self._dated = names
            self._loader.set_start_times(victims)
            self._log = self._restart()

    def _gone_from(self, node: str) -> list[str]:
        held = [pod for pod in self._running if pod.spec["nodeName"] == node]
        gone = {pod.full_name for pod in held if self._api.find(path_of(pod.manifest)) is None}
        self._running = [pod for pod in self._running if pod.full_name not in gone]
        self._snapshot.notes.add(
            "preemption spares older pods; those with no status.startTime count as started in the order given"
        )
        return sorted(gone)

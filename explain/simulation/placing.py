"""Handing the pods that wait at their gate to the scheduler, until the cluster comes to rest."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import replace
from itertools import groupby

from kubeplace.explain.inputs.manifests import Key
from kubeplace.explain.inputs.workloads import controller_key, device_claims, makers_of, volume_claims
from kubeplace.explain.result import Outcome, PodResult
from kubeplace.explain.simulation.cluster import SimulatedCluster
from kubeplace.explain.simulation.filter_probes import (
    ALL,
    PREEMPTION,
    Probe,
    ProbeResult,
    probed_spec,
    probes_for,
    reasons_by_node,
)
from kubeplace.explain.simulation.kubelet import objection
from kubeplace.explain.simulation.replica_names import ReplicaNames
from kubeplace.explain.simulation.scheduling import Ranking, SchedulerDriver
from kubeplace.explain.simulation.settling import is_active
from kubeplace.explain.simulation.store import full_name, key_of, uid_of
from kubeplace.explain.simulation.ties import Step, Ties
from kubeplace.explain.simulation.unknowns import Unknowns
from kubeplace.helpers.errors import EnvironmentFault
from kubeplace.helpers.kube.labels import TURN_GATE
from kubeplace.helpers.kube.manifests import Manifest, name_of

ONE_BY_ONE = 10
"""How many of a workload's pods are each asked about. The others go in a batch, and share the reasons."""
AFTER_OTHERS = "no longer fits, with the replicas before this one placed"


class Placer:
    """`is_questioned` says of a workload that each of its pods needs reasons of its own."""

    def __init__(
        self,
        cluster: SimulatedCluster,
        scheduler: SchedulerDriver,
        unknowns: Unknowns,
        ties: Ties,
        is_questioned: Callable[[Key], bool],
    ) -> None:
        self._cluster, self._scheduler, self._unknowns, self._ties = cluster, scheduler, unknowns, ties
        self._store, self._is_questioned = cluster.store, is_questioned
        self.names = ReplicaNames(cluster.snapshot)
        self.results: dict[str, PodResult] = {}
        """By the pod's UID."""
        self.pods: dict[str, Manifest] = {}
        self.workloads: dict[Key, Key] = {}
        """For a pod or a controller that was made up here, what it stands for."""
        self.may_preempt = True
        self.deferred: set[Key] = set()
        """The workloads whose pods are not placed yet."""
        self._waiting: dict[str, Manifest] = {}
        self._refused_at: dict[str, int] = {}
        self._reasons: dict[str, dict[str, list[str]]] = {}
        self._placed = Counter[Key]()
        self._changes = self._round = 0
        self._store.listeners.append(self._notice)

    def come_to_rest(self) -> None:
        """Scheduling is much quicker than starting a pod, so all that wait are placed before any starts."""
        while True:
            self._cluster.settle()
            self._round += 1
            waiting = [
                pod for uid, pod in self._waiting.items() if self._refused_at.get(uid) != self._changes
            ]
            waiting = [pod for pod in waiting if self.workload_of(pod) not in self.deferred]
            if not waiting:
                return
            placed = [
                *self._place_alike(list(pods))
                for _, pods in groupby(sorted(waiting, key=self._turn), _likeness)
            ]
            self._cluster.kubelets.start(placed)

    def workload_of(self, manifest: Manifest) -> Key:
        key = key_of(manifest)
        if key in self.workloads:
            return self.workloads[key]
        if owner := self._store.owner_of(manifest):
            return self.workload_of(owner)
        given = self._cluster.snapshot.objects.get(key)
        makers = makers_of(given.manifest if given else manifest)
        if not given and key[0] == "ReplicaSet":  # worked out from its pods
            makers = [*makers_of(pod)[1:] for pod in self._store.owned_by(manifest, "Pod")[:1]]
        return makers[-1] if makers else key

    def _place_alike(self, pods: list[Manifest]) -> list[Manifest]:
        """Of pods that differ only in name."""
        placed: list[Manifest] = []
        workload = self.workload_of(pods[0])
        while pods:
            pod = self._cluster.wait_for_claims(first := pods.pop(0))
            if pod and (bound := self._place(pod)):
                placed.append(bound)
            elif pod:
                self._share_fate(first, pods)
                break
            is_common = self._placed[workload] >= ONE_BY_ONE and not self._is_questioned(workload)
            if is_common and len(pods) > 1 and pod and not self.results[uid_of(pod)].preempted:
                placed += self._place_batch(pods)
                pods = [other for other in pods if uid_of(other) in self._waiting]
        return placed

    def _place(self, pod: Manifest) -> Manifest | None:
        """The pod on its node, unless it stays at its gate."""
        result = self._result_for(pod)
        placed = self._try_to_place(pod, result)
        if placed:
            return self._record(*placed[0])
        if (current := self._store.latest(pod)) and not (result.message or result.missing):
            said = current["status"].get("conditions")
            raise EnvironmentFault(f"the scheduler had a place for {result.full_name}, and then said {said}")
        result.outcome = Outcome.CANNOT_TELL if result.missing else Outcome.PENDING
        self._refused_at[uid_of(pod)] = self._changes
        return None

    def _try_to_place(self, pod: Manifest, result: PodResult) -> list[tuple[Manifest, Ranking]]:
        """The scheduler gets the pod itself only once a copy has shown that there is a place."""
        result.message = self._refused_claim(pod)
        result.missing = [] if result.message else self._unknowns.for_placing(pod)
        if result.message or result.missing:
            return []
        if unmade := [name for name, claim in device_claims(pod).items() if claim is None]:
            result.message = f"its resource claim {unmade[0]} is never made"
            return []
        fitting = self._ask(pod, ALL)
        if not fitting.passed and self._scheduler.may_lag:
            self._scheduler.restart()
            fitting = self._ask(pod, ALL)
        result.feasible, result.ruled_out = sorted(fitting.passed), self._reasons_for(pod, fitting)
        if fitting.passed:
            return self._scheduler.hand_over([pod])
        result.missing = self._unknowns.for_preempting(pod) if self.may_preempt else []
        if result.missing:
            return []
        last = self._ask(pod, PREEMPTION) if self.may_preempt else fitting
        if last.could_preempt:
            return self._preempt(pod, result)
        result.message = last.message
        return []

    def _refused_claim(self, pod: Manifest) -> str:
        """The scheduler would say only that it is not found."""
        for volume, name in volume_claims(pod).items():
            key = ("PersistentVolumeClaim", pod["metadata"]["namespace"], name)
            if (cause := self._cluster.controllers.refused_claims.get(key)) and not self._store.get(*key):
                return f"the claim for its volume {volume} is refused: {cause}"
        return ""

    def _ask(self, pod: Manifest, filters: str) -> ProbeResult:
        return self._scheduler.ask(pod, [Probe(filters, probed_spec(pod))])[0]

    def _place_batch(self, pods: Sequence[Manifest]) -> list[Manifest]:
        if volume_claims(pods[0]) or device_claims(pods[0]):
            return []
        known, placed = self._reasons.get(_likeness(pods[0]), {}), []
        nodes = [name_of(node) for node in self._store.all("Node")]
        for pod, ranking in self._scheduler.hand_over(pods):
            result, fitting = self._result_for(pod), set(ranking.feasible)
            result.feasible = ranking.feasible
            if self._scheduler.is_scoring:
                result.ruled_out = {
                    node: known.get(node, [AFTER_OTHERS]) for node in nodes if node not in fitting
                }
            placed.append(self._record(pod, ranking))
        return placed

    def _preempt(self, pod: Manifest, result: PodResult) -> list[tuple[Manifest, Ranking]]:
        if self._cluster.controllers.budgets:
            self._cluster.settle()
            self._scheduler.restart()
        lower = [
            other
            for other in self._store.all("Pod")
            if other["spec"].get("nodeName")
            and other["spec"].get("priority", 0) < pod["spec"].get("priority", 0)
        ]
        leaving = [other for other in lower if not is_active(other)]

        def make_way() -> None:
            """The scheduler would wait for these, and not delete them."""
            if node := (self._store.latest(pod) or pod)["status"].get("nominatedNodeName"):
                self._cluster.kubelets.end(other for other in leaving if other["spec"]["nodeName"] == node)

        with self._checking(make_way):
            placed = self._scheduler.hand_over([pod], may_preempt=True)
        notes = self._cluster.snapshot.notes
        for victim in (other for other in lower if self._store.latest(other) is None):
            known = self.results.get(uid_of(victim))
            result.preempted.append(name := known.full_name if known else full_name(victim))
            if not is_active(victim):
                notes.add("pods that were already terminating count as preempted", name)
        result.preempted.sort()
        return placed

    @contextmanager
    def _checking(self, check: Callable[[], None]) -> Iterator[None]:
        self._cluster.checks.append(check)
        try:
            yield
        finally:
            self._cluster.checks.remove(check)

    def _reasons_for(self, pod: Manifest, fitting: ProbeResult) -> dict[str, list[str]]:
        """Asked anew only when other nodes are ruled out than for the last pod of its like."""
        refused = [node for node in self._store.all("Node") if name_of(node) not in fitting.passed]
        known, workload = self._reasons.get(_likeness(pod), {}), self.workload_of(pod)
        is_shown = not fitting.passed or self._placed[workload] < ONE_BY_ONE
        is_new = known.keys() != {*map(name_of, refused)} or not fitting.passed
        if refused and (self._is_questioned(workload) or (is_shown and is_new)):
            results = self._scheduler.ask(pod, list(probes_for(probed_spec(pod), refused)))
            known = self._reasons[_likeness(pod)] = reasons_by_node(fitting, results, refused)
        return {name: known.get(name, [AFTER_OTHERS]) for name in map(name_of, refused)}

    def _record(self, pod: Manifest, ranking: Ranking) -> Manifest:
        result = self._result_for(pod)
        result.node, result.scores, result.winners = pod["spec"]["nodeName"], ranking.scores, ranking.winners
        result.message = objection(pod, self._store.get("Node", "", pod["spec"]["nodeName"]) or {}) or ""
        result.outcome = Outcome.REFUSED_BY_KUBELET if result.message else Outcome.PLACED
        self.pods[uid_of(pod)] = pod
        self._placed[result.workload] += 1
        is_nameless = result.name != name_of(pod)
        subject = f"{self._round} {result.workload if is_nameless else result.full_name}"
        step = Step(
            result.full_name, subject, ranking.winners, pod["spec"]["nodeName"], len(ranking.feasible)
        )
        self._ties.steps.append(step)
        return pod

    def _share_fate(self, refused: Manifest, others: Sequence[Manifest]) -> None:
        for pod in others:
            own = self._result_for(pod)
            self.results[uid_of(pod)] = replace(self.results[uid_of(refused)], name=own.name, preempted=[])
            self._refused_at[uid_of(pod)] = self._changes

    def _result_for(self, pod: Manifest) -> PodResult:
        if (uid := uid_of(pod)) not in self.results:
            workload, metadata = self.workload_of(pod), pod["metadata"]
            is_known = key_of(pod) in self._cluster.snapshot.objects or workload == key_of(pod)
            is_named = is_known or (controller_key(pod) or workload)[0] == "StatefulSet"
            name = name_of(pod) if is_named else self.names.next_for(workload)
            self.results[uid], self.pods[uid] = PodResult(metadata["namespace"], name, workload), pod
        return self.results[uid]

    def _turn(self, pod: Manifest) -> tuple[object, ...]:
        """As in the scheduler's queue, higher priority goes first. The rest only makes runs repeatable."""
        name = known.name if (known := self.results.get(uid_of(pod))) else ""
        is_set = (controller_key(pod) or ("",))[0] == "StatefulSet"
        ordinal = (len(name_of(pod)), name_of(pod)) if is_set else (0, "")
        return (
            -pod["spec"].get("priority", 0),
            self.workload_of(pod),
            ordinal,
            _likeness(pod),
            not name,
            len(name),
            name,
        )

    def _notice(self, before: Manifest | None, after: Manifest | None) -> None:
        pod = after or before or {}
        if pod.get("kind") == "Node":
            self._changes += 1
        if pod.get("kind") != "Pod":
            return
        if after and is_active(after) and {"name": TURN_GATE} in (after["spec"].get("schedulingGates") or []):
            self._waiting[uid_of(after)] = after
        else:
            self._waiting.pop(uid_of(pod), None)
        states = [state and (state["spec"].get("nodeName"), is_active(state)) for state in (before, after)]
        if states[0] != states[1] and pod["spec"].get("nodeName"):
            self._changes += 1


def _likeness(pod: Manifest) -> str:
    """Equal for the pods that the scheduler cannot tell apart."""
    spec = {key: part for key, part in probed_spec(pod).items() if key not in ("hostname", "nodeName")}
    if unmade := [name for name, claim in device_claims(pod).items() if claim is None]:
        spec["resourceClaims"] = [name_of(pod), unmade]
    return json.dumps(
        [key_of(pod)[1], controller_key(pod), pod["metadata"].get("labels"), spec], sort_keys=True
    )

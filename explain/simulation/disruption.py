"""Losing nodes, and draining them."""

from collections import Counter
from dataclasses import dataclass
from http import HTTPStatus
from uuid import uuid4

from kubeplace.explain.inputs.manifests import Key
from kubeplace.explain.inputs.what_if import WhatIf
from kubeplace.explain.inputs.workloads import SCALED, controller_of, is_static, unplaced
from kubeplace.explain.result import Disruption
from kubeplace.explain.simulation import stored_forms as forms
from kubeplace.explain.simulation.cluster import SimulatedCluster
from kubeplace.explain.simulation.placing import Placer
from kubeplace.explain.simulation.scope import is_dead
from kubeplace.explain.simulation.settling import is_active, selected_by
from kubeplace.explain.simulation.store import full_name, key_of, uid_of
from kubeplace.helpers.kube.client import ApiError
from kubeplace.helpers.kube.manifests import Manifest, name_of, path_of
from kubeplace.helpers.objects import merged
from kubeplace.helpers.scheduler.profile import DEFAULT_SCHEDULER

_NO_CONTROLLER = "it has no controller"
_KEEPS_ITS_NAME = (
    "its StatefulSet waits until the pod or its node is deleted, or the node is tainted out-of-service"
)
_JOB_FAILS = "its Job counts the eviction as a failure, and has no retry left"
_BACKOFF_LIMIT = 6
_TOLERATES = "it tolerates the dead node for ever"
_UNSIZED = "its pods' controller cannot be asked for its size"
_SPARED = "with so many nodes dead, the node controller evicts nothing"


@dataclass
class Disruptor:
    cluster: SimulatedCluster
    placer: Placer
    what_if: WhatIf

    def disrupt(self) -> Disruption:
        self._outcome = Disruption(sorted(self.what_if.drain), sorted(self.what_if.lose))
        self._failures = Counter[Key]()
        if self.what_if.lose:
            self._lose()
        if self.what_if.drain:
            self._drain()
        self._outcome.evicted.sort()
        return self._outcome

    def _lose(self) -> None:
        cluster = self.cluster
        pods = self._movable(self.what_if.lose)
        cluster.kubelets.fall_silent(self.what_if.lose)
        cluster.wait_for_node_controller()
        for given in pods:
            pod = cluster.store.latest(given)
            if pod and is_active(pod):
                reason = _SPARED if pod["spec"]["nodeName"] in cluster.kubelets.spared else _TOLERATES
                self._outcome.not_replaced[self._name(pod)] = reason
            else:
                self._replace(given)
        self.placer.come_to_rest()

    def _drain(self) -> None:
        """As `kubectl drain --ignore-daemonsets --delete-emptydir-data --force`, as far as it gets."""
        store = self.cluster.store
        nodes = [node for node in store.all("Node") if name_of(node) in self.what_if.drain]
        store.change(nodes, lambda node: merged(node, {"spec": {"unschedulable": True}}))
        remaining = self._movable(self.what_if.drain)
        self.cluster.count_budgets_of(remaining)
        while remaining:
            self.placer.come_to_rest()
            self._outcome.blocked.clear()
            staying = [pod for pod in remaining if not self._evict(pod)]
            if len(staying) == len(remaining):
                break
            store.catch_up()
            self.cluster.kubelets.end_terminating()
            for pod in remaining:
                if pod not in staying:
                    self._replace(pod)
            remaining = staying
        self.placer.come_to_rest()

    def _evict(self, pod: Manifest) -> bool:
        cluster = self.cluster
        if not (current := cluster.store.latest(pod)) or not is_active(current):
            return True
        for budget in filter(None, map(cluster.store.latest, cluster.controllers.budgets)):
            if selected_by(budget, [pod]) and cluster.controllers.cannot_count(budget):
                wanted = f"the budget {full_name(budget)} with a whole number as minAvailable: {_UNSIZED}"
                self._outcome.missing += [] if wanted in self._outcome.missing else [wanted]
                return False
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name_of(pod)}}
        try:
            cluster.plane.api.request("POST", f"{path_of(pod)}/eviction", eviction)
        except ApiError as refusal:
            # The second is for a pod that two budgets select.
            if refusal.status not in (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.INTERNAL_SERVER_ERROR):
                raise
            self._outcome.blocked[self._name(pod)] = "; ".join(refusal.causes) or refusal.message
            return False
        return True

    def _replace(self, pod: Manifest) -> None:
        """See that an evicted pod is followed by another, or say why it is not."""
        store, owner = self.cluster.store, self.cluster.store.owner_of(pod)
        kind, name = controller_of(pod).get("kind"), self._name(pod)
        self._outcome.evicted.append(name)
        self.placer.results.pop(uid_of(pod), None)
        if kind is None:
            self._outcome.not_replaced[name] = _NO_CONTROLLER
        elif kind == "StatefulSet" and is_dead(store.get("Node", "", pod["spec"]["nodeName"]) or {}):
            self._outcome.not_replaced[name] = _KEEPS_ITS_NAME
        elif kind == "Job" and self._fails_its_job(pod):
            self._outcome.not_replaced[name] = _JOB_FAILS
        elif not (kind in SCALED and owner and is_active(owner)):
            self._make_its_like(pod, keeps_name=kind == "StatefulSet")

    def _fails_its_job(self, pod: Manifest) -> bool:
        """An eviction counts as a failure, unless the Job has a rule for it."""
        key = ("Job", pod["metadata"]["namespace"], controller_of(pod).get("name", ""))
        given = self.cluster.snapshot.objects.get(key) if key not in self.cluster.scope.applied else None
        spec = (self.cluster.store.owner_of(pod) or (given.manifest if given else {})).get("spec", {})
        action = _action_on_disruption(spec)
        if action != "Count":
            return action != "Ignore"
        if "backoffLimitPerIndex" in spec:
            return bool(spec["backoffLimitPerIndex"] == 0)
        self._failures[key] += 1
        earlier = given.status.get("failed", 0) if given else 0
        return bool(spec) and bool(earlier + self._failures[key] > spec.get("backoffLimit", _BACKOFF_LIMIT))

    def _make_its_like(self, pod: Manifest, *, keeps_name: bool) -> None:
        """For a controller that is not here, or a Job, which would first wait out a back-off."""
        snapshot, workload = self.cluster.snapshot, self.placer.workload_of(pod)
        given = snapshot.objects.get(key_of(pod))
        spec = given.spec if given and given.dumped else (given.spec if given else {}) | pod["spec"]
        if workload[0] not in (*SCALED, "Deployment", "Job", "CronJob"):
            snapshot.notes.add(
                "these controllers were taken to replace a pod with its like", f"{workload[0]} {workload[2]}"
            )
        uid = str(uuid4())
        owner = (
            controller_of(pod) | {"uid": uid} if controller_of(pod)["kind"] == "Job" else controller_of(pod)
        )
        metadata = {
            "name": name_of(pod) if keeps_name else uid,
            "uid": uid,
            "ownerReferences": [owner],
            "finalizers": [],
        }
        copy = pod | {
            "metadata": pod["metadata"] | metadata,
            "spec": forms.held({"schedulerName": DEFAULT_SCHEDULER} | unplaced(spec)),
            "status": {"phase": "Pending"},
        }
        self.placer.workloads[key_of(copy)] = workload
        self.cluster.store.put(copy)

    def _movable(self, nodes: frozenset[str]) -> list[Manifest]:
        pods = (
            pod
            for pod in self.cluster.store.all("Pod")
            if pod["spec"].get("nodeName") in nodes and is_active(pod)
        )
        movable = (
            pod for pod in pods if not is_static(pod) and controller_of(pod).get("kind") != "DaemonSet"
        )
        in_order = sorted(movable, key=lambda pod: (pod["spec"]["nodeName"], self._name(pod)))
        self._outcome.workloads |= {self._name(pod): self.placer.workload_of(pod) for pod in in_order}
        return in_order

    def _name(self, pod: Manifest) -> str:
        known = self.placer.results.get(uid_of(pod))
        return known.full_name if known else full_name(pod)


def _action_on_disruption(job: Manifest) -> str:
    for rule in job.get("podFailurePolicy", {}).get("rules") or []:
        for pattern in rule.get("onPodConditions") or []:
            if (pattern.get("type"), str(pattern.get("status", True))) == ("DisruptionTarget", "True"):
                return str(rule.get("action"))
    return "Count"

"""What in a cluster a question concerns: which controllers act, and which of Kubernetes' own must run."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from kubeplace.explain.inputs.kinds import KINDS, WORKLOADS
from kubeplace.explain.inputs.manifests import Entry, Key
from kubeplace.explain.inputs.snapshot import ClusterSnapshot
from kubeplace.explain.inputs.what_if import WhatIf
from kubeplace.explain.inputs.workloads import SCALED, controller_key, controller_like, template_of
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.objects import condition

BOUND = "pv.kubernetes.io/bind-completed"
_CONTROLLERS_OF = frozendict(
    Deployment=("deployment", "replicaset"),
    ReplicaSet=("replicaset",),
    ReplicationController=("replicationcontroller",),
    StatefulSet=("statefulset",),
    DaemonSet=("daemonset",),
    Job=("job",),
    CronJob=("job",),
    HorizontalPodAutoscaler=("horizontalpodautoscaling",),
    ResourceQuota=("resourcequota",),
)
CONDITION_TAINTS = frozendict(
    {
        ("Ready", "False"): "node.kubernetes.io/not-ready",
        ("Ready", "Unknown"): "node.kubernetes.io/unreachable",
        ("MemoryPressure", "True"): "node.kubernetes.io/memory-pressure",
        ("DiskPressure", "True"): "node.kubernetes.io/disk-pressure",
        ("PIDPressure", "True"): "node.kubernetes.io/pid-pressure",
        ("NetworkUnavailable", "True"): "node.kubernetes.io/network-unavailable",
    }
)


def is_dead(node: Manifest) -> bool:
    return condition(node, "Ready").get("status") in ("False", "Unknown")


def taints_to_come(node: Manifest) -> set[str]:
    """The keys that the node's conditions call for, and that do not keep pods off it yet."""
    states = (
        (state.get("type"), state.get("status")) for state in node.get("status", {}).get("conditions") or []
    )
    taints = node.get("spec", {}).get("taints") or []
    present = {taint.get("key") for taint in taints if taint.get("effect") == "NoSchedule"}
    return {CONDITION_TAINTS[state] for state in states if state in CONDITION_TAINTS} - present


class Scope:
    def __init__(self, snapshot: ClusterSnapshot, what_if: WhatIf) -> None:
        self._snapshot, self._what_if = snapshot, what_if
        given = {workload.key for workload in snapshot.workloads}
        self.placed_anew = {key for key in given if key[0] == "Pod"} | {
            pod.key for key in given if key[0] in ("Job", "CronJob") for pod in snapshot.pods_of(key)
        }
        self.pods = [pod for pod in snapshot.of_kind("Pod") if pod.key not in self.placed_anew]
        self._pods_by_controller = defaultdict[Key | None, list[Entry]](list)
        for pod in snapshot.of_kind("Pod"):
            self._pods_by_controller[controller_key(pod.manifest)].append(pod)
        for pod in snapshot.workloads:
            if pod.kind == "Pod" and pod.key not in snapshot.objects:
                self._pods_by_controller[controller_key(pod.manifest)].append(pod)
        self.applied = given - self.placed_anew
        """The controllers that are sent to the API server, and adopt what is theirs."""
        self.leaving = [pod for pod in self.pods if pod.spec.get("nodeName") in what_if.leaving]

    @cached_property
    def run_first(self) -> list[Entry]:
        """Workloads that a person wrote as part of the cluster, with none of their pods."""
        return [
            entry
            for entry in self._snapshot.objects.values()
            if entry.kind in WORKLOADS and entry.kind != "Pod" and not entry.dumped
            if not (entry.kind in ("Job", "CronJob") and entry.key in self.applied)
            if not (self._snapshot.pods_of(entry.key) or entry.key in self._pods_by_controller)
        ]

    @cached_property
    def acting(self) -> dict[Key, Entry]:
        """The cluster's own controllers that may make and delete pods."""
        objects = self._snapshot.objects
        keys = {entry.key for entry in self._snapshot.of_kind("DaemonSet")} - {
            entry.key for entry in self.run_first
        }
        keys |= {
            key
            for pod in self.leaving
            if (key := controller_key(pod.manifest)) in objects and key[0] in SCALED
        }
        for deployment in (key for key in self.applied if key[0] == "Deployment"):
            keys |= {
                key for pod in self._snapshot.pods_of(deployment) if (key := controller_key(pod.manifest))
            }
        return {key: self._controller(key) for key in sorted(keys - self.applied)}

    @cached_property
    def inert(self) -> dict[Key, Entry]:
        """Those that are only read: to spread a pod among its like, size a budget, or use up a quota."""
        pods = [*self.leaving, *(entry for entry in self._snapshot.workloads if entry.kind == "Pod")]
        keys = (
            set(self._pods_by_controller)
            if self.counts_budgets
            else {controller_key(pod.manifest) for pod in pods}
        )
        wanted = (key for key in keys - self.acting.keys() - self.applied if key and key[0] in SCALED)
        counted = self._counted - self.acting.keys() - self.applied - {entry.key for entry in self.run_first}
        return {key: self._controller(key) for key in sorted({*wanted, *counted})}

    @cached_property
    def _counted(self) -> set[Key]:
        """The controllers of a kind whose number some quota limits."""
        limited = {
            (quota.namespace, name.removeprefix("count/").partition(".")[0])
            for quota in self._snapshot.of_kind("ResourceQuota")
            if quota.namespace in self.namespaces
            for name in quota.spec.get("hard", {})
        }
        controllers = self._snapshot.of_kind(*WORKLOADS[1:])
        return {entry.key for entry in controllers if (entry.namespace, KINDS[entry.kind].plural) in limited}

    @cached_property
    def new_claims(self) -> list[Entry]:
        """Those that come with the workloads, where admission may refuse them."""
        limited = {entry.namespace for entry in self._snapshot.of_kind("ResourceQuota", "LimitRange")}
        return [
            claim
            for claim in self._snapshot.of_kind("PersistentVolumeClaim")
            if claim.key in self._snapshot.added and claim.namespace in limited and not claim.status
        ]

    @cached_property
    def autoscalers(self) -> list[Entry]:
        targets = {*self.applied, *(entry.key for entry in self.run_first)}
        return [
            entry
            for entry in self._snapshot.of_kind("HorizontalPodAutoscaler")
            if scale_target(entry.manifest) in targets
        ]

    @cached_property
    def may_be_placed(self) -> list[Entry]:
        """Whatever has the spec of a pod that the scheduler may be given."""
        waiting = (pod for pod in self.pods if not pod.spec.get("nodeName"))
        return [*self._snapshot.workloads, *self.run_first, *self.acting.values(), *self.leaving, *waiting]

    @cached_property
    def namespaces(self) -> set[str]:
        """Where pods may be made."""
        return {entry.namespace for entry in (*self._snapshot.workloads, *self.run_first, *self.leaving)}

    @cached_property
    def controlled(self) -> set[str]:
        """The namespaces in which some controller may adopt or count a pod."""
        budgets = self._snapshot.of_kind("PodDisruptionBudget") if self.counts_budgets else []
        return self.namespaces | {entry.namespace for entry in (*self.acting.values(), *budgets)}

    @cached_property
    def counts_budgets(self) -> bool:
        """Whether the disruption controller runs. Otherwise budgets keep the status that they were given."""
        budgets = self._snapshot.of_kind("PodDisruptionBudget")
        return any(self._what_if.drain or "status" not in budget.manifest for budget in budgets)

    @cached_property
    def watches_nodes(self) -> bool:
        nodes = (node.manifest for node in self._snapshot.nodes)
        return bool(self._what_if.lose) or any(is_dead(node) or taints_to_come(node) for node in nodes)

    @cached_property
    def evicting(self) -> set[str]:
        """The nodes on which a pod's tolerations decide whether it stays."""
        return set(self._what_if.lose) | {
            node.name
            for node in self._snapshot.nodes
            if is_dead(node.manifest)
            or any(taint.get("effect") == "NoExecute" for taint in node.spec.get("taints", []))
        }

    @cached_property
    def controllers(self) -> list[str]:
        """Only those that have work: each kind that they watch is listed, which takes time."""
        return sorted(set(self._controllers()))

    def _controllers(self) -> Iterator[str]:
        snapshot = self._snapshot
        quotas = (quota for quota in snapshot.of_kind("ResourceQuota") if quota.namespace in self.namespaces)
        for entry in (
            *snapshot.workloads,
            *self.run_first,
            *self.acting.values(),
            *self.autoscalers,
            *quotas,
        ):
            yield from _CONTROLLERS_OF.get(entry.kind, ())
        for entry in self.may_be_placed:
            spec = template_of(entry)["spec"]
            if spec.get("resourceClaims"):
                yield "resource-claim-controller"
            if entry.spec.get("volumeClaimTemplates") or any(
                "ephemeral" in each for each in spec.get("volumes", [])
            ):
                yield from ("ephemeral-volume", "persistentvolume-binder")
        claims = snapshot.of_kind("PersistentVolumeClaim")
        if any(BOUND not in claim.metadata.get("annotations", {}) for claim in claims):
            yield "persistentvolume-binder"
        if self._what_if.fit:
            yield "replicaset"
        if self.counts_budgets:
            yield "disruption"
        if self.watches_nodes:
            yield from ("nodelifecycle", "taint-eviction-controller")

    def _controller(self, key: Key) -> Entry:
        if given := self._snapshot.objects.get(key):
            return given
        remark = "controllers that were not given were worked out from their pods"
        self._snapshot.notes.add(remark, f"{key[0]} {key[1]}/{key[2]}")
        return controller_like(key, self._pods_by_controller[key])


def scale_target(autoscaler: Manifest) -> Key:
    target = autoscaler.get("spec", {}).get("scaleTargetRef", {})
    return target.get("kind", ""), autoscaler["metadata"]["namespace"], target.get("name", "")

"""Whether the controllers have done all that they will, for now.

A controller writes its status after its deeds. So once a status tells of the pods as they are, and the
controller has what it asks for or has been refused, it waits for something else to happen.
"""

import re
from collections.abc import Iterable, Iterator

from kubeplace.explain.inputs.kinds import WORKLOADS
from kubeplace.explain.inputs.manifests import Key
from kubeplace.explain.inputs.workloads import controller_of, ordinal_names, replica_count
from kubeplace.explain.simulation.scope import scale_target, taints_to_come
from kubeplace.explain.simulation.store import Store, key_of, uid_of
from kubeplace.helpers.kube.manifests import Manifest, name_of
from kubeplace.helpers.objects import condition
from kubeplace.helpers.scheduler.reference_models.selectors import all_hold, selector_of

UNCOUNTED = "status unknown for quota"
_REFUSED = "FailedCreate"
_REFUSED_CLAIM = re.compile(r'persistentvolumeclaims "(.*?)" is forbidden: ')
# What a controller says of an attempt that it will simply make again.
_PASSING = (UNCOUNTED, "already exists", "the object has been modified", "not yet ready")


def cause_of_refusal(message: str) -> str:
    return message.partition(" is forbidden: ")[2] or message


def is_ready(pod: Manifest) -> bool:
    return condition(pod, "Ready").get("status") == "True"


def is_active(pod: Manifest) -> bool:
    return "deletionTimestamp" not in pod["metadata"]


def selected_by(budget: Manifest, pods: Iterable[Manifest]) -> list[Manifest]:
    rules = selector_of({"labelSelector": budget.get("spec", {}).get("selector")}, budget)
    near = (pod for pod in pods if pod["metadata"]["namespace"] == budget["metadata"]["namespace"])
    return [pod for pod in near if rules is not None and all_hold(rules, pod["metadata"].get("labels", {}))]


class Controllers:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._acting = {
            key_of(each): None for kind in WORKLOADS[1:] for each in store.all(kind) if is_active(each)
        }
        self._unsure = dict(self._acting)
        self._refusals: dict[str, str] = {}
        self.refused_claims: dict[Key, str] = {}
        """With admission's reason."""
        self.told_of: set[str] = set()
        """The UIDs of the objects that some controller has written an event about."""
        self.budgets: list[Manifest] = []
        """Those that must be counted anew after each change."""
        store.listeners.append(self._notice)

    def busy(self) -> str | None:
        """What is still being acted on, if anything is."""
        for key in list(self._unsure):
            if (workload := self._store.get(*key)) and not self._is_at_rest(workload):
                return f"{key[0]} {key[1]}/{key[2]}, whose status is {workload.get('status')}"
            del self._unsure[key]
        return next(self._other_work(), None)

    def refusal(self, workload: Manifest) -> str | None:
        """Why admission keeps the controller from making a pod."""
        return self._refusals.get(uid_of(workload)) if self.shortfall(workload) > 0 else None

    def shortfall(self, workload: Manifest) -> int:
        pods, status = self._store.owned_by(workload, "Pod"), workload.get("status", {})
        if workload["kind"] == "DaemonSet":
            return int(status.get("desiredNumberScheduled", 0) - status.get("currentNumberScheduled", 0))
        if workload["kind"] == "StatefulSet":
            return len({*ordinal_names(name_of(workload), workload["spec"])} - {*map(name_of, pods)})
        # A Job makes up for a pod that it has lost only after a back-off.
        lost = status.get("failed", 0) + len(status.get("uncountedTerminatedPods", {}).get("failed", []))
        return int(replica_count(workload["kind"], workload["spec"]) - sum(map(is_active, pods)) - lost)

    def refused(self) -> list[Manifest]:
        current = filter(None, (self._store.get(*key) for key in self._acting))
        return [
            workload for workload in current if workload["kind"] != "Deployment" and self.refusal(workload)
        ]

    def forget_refusals(self) -> None:
        self._refusals.clear()
        self._unsure = dict(self._acting)

    def cannot_count(self, budget: Manifest) -> bool:
        """Whether the disruption controller lacks the controller of a pod that the budget covers."""
        return condition(budget, "DisruptionAllowed").get("reason") == "SyncFailed" and any(
            controller_of(pod) and (self._store.owner_of(pod) or {}).get("kind") in (None, "Job", "DaemonSet")
            for pod in selected_by(budget, self._store.all("Pod"))
        )

    def _other_work(self) -> Iterator[str]:
        store = self._store
        for quota in store.all("ResourceQuota"):
            if quota["status"].get("hard") and not quota["status"].get("used") and _is_countable(quota):
                yield f"ResourceQuota {name_of(quota)}"
        for autoscaler in store.all("HorizontalPodAutoscaler"):
            if (target := store.get(*scale_target(autoscaler))) and (
                replicas := target["spec"].get("replicas")
            ):
                spec = autoscaler["spec"]
                if not spec.get("minReplicas", 1) <= replicas <= spec["maxReplicas"]:
                    yield f"HorizontalPodAutoscaler {name_of(autoscaler)}"
        pods = store.all("Pod") if self.budgets else []
        for budget in filter(None, map(store.latest, self.budgets)):
            status = budget["status"]
            healthy = sum(is_ready(pod) and is_active(pod) for pod in selected_by(budget, pods))
            is_counted = _is_observed(budget) and status.get("currentHealthy") == healthy
            is_sound = condition(budget, "DisruptionAllowed").get("reason") != "SyncFailed"
            if not (is_counted and is_sound and not status.get("disruptedPods")) and not self.cannot_count(
                budget
            ):
                yield f"PodDisruptionBudget {name_of(budget)}, whose status is {status}"

    def _is_at_rest(self, workload: Manifest) -> bool:
        kind, status = workload["kind"], workload.get("status", {})
        if kind == "Deployment":
            return self._deployment_is_at_rest(workload)
        is_served = self.shortfall(workload) == 0 or bool(self.refusal(workload))
        if kind == "Job":  # its status comes a second late
            return is_served or self.shortfall(workload) < 0
        pods = self._store.owned_by(workload, "Pod")
        active = [pod for pod in pods if is_active(pod)]
        is_held_up = bool(self.refusal(workload)) or not all(is_ready(pod) and is_active(pod) for pod in pods)
        if kind == "DaemonSet":
            return _is_observed(workload) and is_served and _daemons_are_at_rest(workload, pods, is_held_up)
        counted = pods if kind == "StatefulSet" else active
        told = status.get("replicas", 0), status.get("readyReplicas", 0)
        if not _is_observed(workload) or told != (len(counted), sum(map(is_ready, counted))):
            return False
        if kind != "StatefulSet":
            return is_served and status.get("availableReplicas", 0) == told[1]
        spec, strategy = workload["spec"], workload["spec"].get("updateStrategy", {})
        in_order = spec.get("podManagementPolicy") != "Parallel"
        to_update = spec.get("replicas", 1) - strategy.get("rollingUpdate", {}).get("partition", 0)
        is_rolled = strategy.get("type") == "OnDelete" or status.get("updatedReplicas", 0) >= to_update
        is_done = is_rolled and len(pods) == spec.get("replicas", 1)
        return (is_served or (in_order and is_held_up)) and (is_done or is_held_up)

    def _deployment_is_at_rest(self, deployment: Manifest) -> bool:
        spec, status = deployment["spec"], deployment.get("status", {})
        sets = self._store.owned_by(deployment, "ReplicaSet")
        if not _is_observed(deployment) or not all(map(self._is_at_rest, sets)):
            return False
        for field in ("replicas", "readyReplicas", "availableReplicas"):
            if status.get(field, 0) != sum(each["status"].get(field, 0) for each in sets):
                return False
        asked = sum(each["spec"]["replicas"] for each in sets)
        if status.get("unavailableReplicas", 0) != max(asked - status.get("availableReplicas", 0), 0):
            return False
        pods = [*self._store.owned_by(each, "Pod") for each in sets]
        is_done = spec["replicas"] == asked == status.get("updatedReplicas", 0)
        if spec["strategy"]["type"] == "Recreate" and not asked:
            return is_done or bool(pods)  # those on a dead node
        return is_done or any(map(self.refusal, sets)) or not all(map(is_ready, filter(is_active, pods)))

    def _notice(self, before: Manifest | None, after: Manifest | None) -> None:
        for manifest in filter(None, (before, after)):
            if manifest["kind"] == "Event":
                if after:
                    self._notice_event(manifest)
                continue
            if manifest["kind"] in WORKLOADS[1:] and is_active(manifest):
                self._acting[key_of(manifest)] = None
            self._doubt(manifest)

    def _notice_event(self, event: Manifest) -> None:
        subject, message = event["involvedObject"], event.get("message", "")
        if any(words in message for words in _PASSING):
            return
        self.told_of.add(subject.get("uid"))
        if event.get("reason") == _REFUSED:
            self._refusals[subject["uid"]] = cause_of_refusal(message)
        elif claim := _REFUSED_CLAIM.search(message):
            key = ("PersistentVolumeClaim", subject.get("namespace", ""), claim[1])
            self.refused_claims[key] = cause_of_refusal(message)

    def _doubt(self, manifest: Manifest | None) -> None:
        while manifest:
            key: Key = key_of(manifest)
            if key in self._acting:
                self._unsure[key] = None
            manifest = self._store.owner_of(manifest)


def untainted_nodes(store: Store) -> list[str]:
    return [name_of(node) for node in store.all("Node") if taints_to_come(node)]


def _is_observed(manifest: Manifest) -> bool:
    return bool(
        manifest.get("status", {}).get("observedGeneration") == manifest["metadata"].get("generation")
    )


def _is_countable(quota: Manifest) -> bool:
    """Custom resources are not served here."""
    return not all(name.startswith("count/") and name.count(".") > 1 for name in quota["status"]["hard"])


def _daemons_are_at_rest(daemon_set: Manifest, pods: list[Manifest], is_held_up: bool) -> bool:
    status = daemon_set["status"]
    by_node: dict[str, list[Manifest]] = {}
    for pod in pods:
        by_node.setdefault(pod["spec"].get("nodeName") or str(pod["spec"].get("affinity")), []).append(pod)
    ready = [group for group in by_node.values() if all(map(is_ready, group))]
    strays = status.get("numberMisscheduled", 0)
    is_counted = status.get("numberReady", 0) >= len(ready) - strays and all(
        len(group) == 1 for group in ready
    )
    is_whole = len(by_node) >= status.get("currentNumberScheduled", 0)
    is_rolled = status.get("updatedNumberScheduled", 0) == status.get("desiredNumberScheduled", 0)
    on_delete = daemon_set["spec"].get("updateStrategy", {}).get("type") == "OnDelete"
    return bool(is_counted and is_whole and (is_rolled or on_delete or is_held_up))

"""What an answer would depend on, but was not given."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from kubeplace.explain.inputs.snapshot import ClusterSnapshot
from kubeplace.explain.inputs.workloads import device_claims, volume_claims
from kubeplace.explain.simulation.priorities import Priorities
from kubeplace.explain.simulation.scope import BOUND
from kubeplace.explain.simulation.storage_driver import StorageDrivers, class_of
from kubeplace.explain.simulation.store import Store, key_of
from kubeplace.helpers.kube.manifests import Manifest, name_of
from kubeplace.helpers.objects import condition
from kubeplace.helpers.scheduler.messages import UNBOUND_CLAIMS


@dataclass
class Unknowns:
    """Each answer is a list of what to supply."""

    store: Store
    snapshot: ClusterSnapshot
    drivers: StorageDrivers
    priorities: Priorities
    profiles: Collection[str]

    def for_admission(self, namespace: str, spec: Manifest) -> list[str]:
        missing = []
        if name := spec.get("runtimeClassName"):
            missing += self._lacking("RuntimeClass", "", name)
        has_pods = "Pod" in self.snapshot.whole_kinds or self.snapshot.of_kind("Pod")
        for quota in () if has_pods else self.snapshot.of_kind("ResourceQuota"):
            if quota.namespace == namespace and set(map(str, quota.status.get("used", {}).values())) - {"0"}:
                missing.append(f"the pods of {namespace}, which use up the quota {quota.name}")
        return missing

    def for_placing(self, pod: Manifest) -> list[str]:
        spec, namespace = pod["spec"], pod["metadata"]["namespace"]
        given = self.snapshot.objects.get(key_of(pod))
        missing = (
            [] if given and given.dumped else self.for_admission(namespace, spec | {"runtimeClassName": None})
        )
        if spec["schedulerName"] not in self.profiles:
            missing.append(f"a --scheduler-config with the profile {spec['schedulerName']}")
        if spec.get("schedulingGroup") or spec.get("workloadRef"):
            missing.append("a pod that is in no gang, since pods are placed one at a time")
        return list(dict.fromkeys([*missing, *self._for_volumes(pod), *self._for_devices(pod)]))

    def for_preempting(self, pod: Manifest) -> list[str]:
        """Of a pod that fits nowhere, so that its priority and that of the running pods decide."""
        unknown = self.priorities.unknown
        running = (
            [other for other in self.store.all("Pod") if other["spec"].get("nodeName")] if unknown else []
        )
        names = {other["spec"].get("priorityClassName") for other in running}
        if names - {own := pod["spec"].get("priorityClassName")}:
            return [f"the PriorityClass {name}" for name in sorted(unknown & {own, *names})]
        return []

    def _for_volumes(self, pod: Manifest) -> Iterator[str]:
        namespace = pod["metadata"]["namespace"]
        for name in volume_claims(pod).values():
            if (claim := self.store.get("PersistentVolumeClaim", namespace, name)) is None:
                yield from self._lacking("PersistentVolumeClaim", namespace, name)
            elif volume := claim["spec"].get("volumeName"):
                yield from self._lacking("PersistentVolume", "", volume)
                if BOUND in claim["metadata"].get("annotations", {}) and (
                    driver := self.drivers.unlocated.get(key_of(claim))
                ):
                    yield f"the CSINodes, which say from where a volume of {driver} can be reached"
            elif not self._was_told_unbound(pod):
                yield from self._for_unbound(claim)

    def _for_unbound(self, claim: Manifest) -> Iterator[str]:
        whole, name = self.snapshot.whole_kinds, class_of(claim)
        if name is None and "StorageClass" not in whole:
            yield f"the default StorageClass, for the claim {name_of(claim)}"
        elif name:
            yield from self._lacking("StorageClass", "", name)
        provisioner = (self.store.get("StorageClass", "", name or "") or {}).get("provisioner")
        is_static = name == "" or provisioner == "kubernetes.io/no-provisioner"
        if is_static and "PersistentVolume" not in whole and not self.store.all("PersistentVolume"):
            yield f"the PersistentVolumes that the claim {name_of(claim)} may be bound to"
        driver = self.snapshot.objects.get(("CSIDriver", "", provisioner or ""))
        is_counted = driver and driver.dumped and driver.spec.get("storageCapacity")
        if is_counted and "CSIStorageCapacity" not in whole and not self.store.all("CSIStorageCapacity"):
            yield f"the CSIStorageCapacities of {provisioner}"

    def _was_told_unbound(self, pod: Manifest) -> bool:
        """Its own scheduler has said so, which settles that its class is not one that waits for a pod."""
        given = next((entry for entry in self.snapshot.workloads if entry.key == key_of(pod)), None)
        return bool(given and UNBOUND_CLAIMS in condition(given.manifest, "PodScheduled").get("message", ""))

    def _for_devices(self, pod: Manifest) -> Iterator[str]:
        namespace, names = pod["metadata"]["namespace"], device_claims(pod)
        for asked in pod["spec"].get("resourceClaims") or []:
            if (name := names[asked["name"]]) is None:
                yield from self._lacking(
                    "ResourceClaimTemplate", namespace, asked["resourceClaimTemplateName"]
                )
            elif (claim := self.store.get("ResourceClaim", namespace, name)) is None:
                yield from self._lacking("ResourceClaim", namespace, name)
            elif "allocation" not in claim.get("status", {}):
                yield from self._for_allocating(claim)

    def _for_allocating(self, claim: Manifest) -> Iterator[str]:
        for request in claim["spec"].get("devices", {}).get("requests") or []:
            for option in request.get("firstAvailable") or [request.get("exactly") or request]:
                yield from self._lacking("DeviceClass", "", option["deviceClassName"])
        if "ResourceSlice" not in self.snapshot.whole_kinds and not self.store.all("ResourceSlice"):
            yield "the ResourceSlices, which list the devices"
        for other in self.snapshot.of_kind("Pod"):
            for name in filter(None, device_claims(other.manifest).values()):
                if ("ResourceClaim", other.namespace, name) not in self.snapshot.objects:
                    yield "the ResourceClaims of the running pods, which hold devices"

    def _lacking(self, kind: str, namespace: str, name: str) -> list[str]:
        if kind in self.snapshot.whole_kinds or self.store.get(kind, namespace, name):
            return []
        return [f"the {kind} {namespace}/{name}" if namespace else f"the {kind} {name}"]

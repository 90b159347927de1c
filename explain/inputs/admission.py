"""Fitting a user's pod for a control plane that has none of their classes, claims or controllers.

The API server's own priority and runtime class admission would refuse a pod whose class is absent,
and reads the classes from a cache that may lag, so their few rules are applied here.
"""

from collections.abc import Iterator, Mapping
from copy import deepcopy

from kubeplace.explain.inputs.manifests import Entry, Key
from kubeplace.explain.notes import Notes
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.objects import SYSTEM_PRIORITIES, containers_of, merged

type Known = Mapping[Key, Entry]
"""The user's objects."""

# All that the scheduler reads of a pod that has a node, and what the API server then insists on.
_RUNNING_SPEC = {
    *("affinity", "containers", "hostNetwork", "initContainers", "nodeName", "overhead", "priority"),
    *("priorityClassName", "resources", "runtimeClassName", "serviceAccountName", "volumes"),
}
_RUNNING_CONTAINER = {"image", "name", "ports", "resources", "restartPolicy"}
_STATIC_POD = "kubernetes.io/config.mirror"


class Admission:
    def __init__(self, known: Known, notes: Notes) -> None:
        self._known, self._notes = known, notes
        classes = [entry for entry in known.values() if entry.kind == "PriorityClass"]
        self._default_class = next((entry for entry in classes if entry.manifest.get("globalDefault")), None)

    def incoming(self, pod: Entry) -> Entry:
        """A pod that the scheduler will place at once."""
        spec, metadata = _claiming(pod, pod.spec), deepcopy(pod.manifest["metadata"])
        metadata.get("annotations", {}).pop(_STATIC_POD, None)  # such a pod must have a node
        if node := spec.pop("nodeName", None):
            self._notes.add("nodeName was dropped, for the scheduler to choose", f"{pod.full_name} ({node})")
        if spec.pop("schedulingGates", None):
            self._notes.add("scheduling gates were lifted; until they are, a pod waits", pod.full_name)
        if spec.get("resourceClaims"):
            self._notes.add("resource claims were left out, so any node may seem to fit", pod.full_name)
        self._drop_missing_volumes(pod, spec)
        return self._admitted(pod.having(metadata=metadata), spec)

    def running(self, pod: Entry) -> Entry:
        """A pod that has its node. What a person wrote is kept whole, for the API server to check."""
        if not pod.dumped:
            return self._admitted(pod, _claiming(pod, pod.spec))
        spec = _only(pod.spec, _RUNNING_SPEC)
        for group in ("containers", "initContainers"):
            spec[group] = [_only(container, _RUNNING_CONTAINER) for container in spec.get(group, [])]
        metadata = _only(pod.manifest["metadata"], {"labels", "name", "namespace"})
        return self._admitted(pod.having(metadata=metadata), _claiming(pod, spec))

    def _admitted(self, pod: Entry, spec: Manifest) -> Entry:
        spec.pop("ephemeralContainers", None)
        spec.pop("resourceClaims", None)
        for container in containers_of({"spec": spec}):
            container.get("resources", {}).pop("claims", None)
        drop_merged_keys(spec)
        if "priority" not in spec:
            spec |= self._priority(spec.get("priorityClassName"))
        # With no kubelet, a victim of preemption would otherwise never finish leaving.
        spec["terminationGracePeriodSeconds"] = 0
        return pod.having(apiVersion="v1", spec=self._with_runtime_class(pod, spec))

    def _priority(self, name: str | None) -> Manifest:
        if name in SYSTEM_PRIORITIES:
            return {"priority": SYSTEM_PRIORITIES[name]}
        found = self._known.get(("PriorityClass", "", name)) if name else self._default_class
        if found is not None:
            return {"priority": found.manifest.get("value", 0)} | _only(found.manifest, {"preemptionPolicy"})
        if name:
            self._notes.add("priority classes that were not given count as priority 0", name)
        return {"priority": 0}

    def _with_runtime_class(self, pod: Entry, spec: Manifest) -> Manifest:
        name = spec.get("runtimeClassName")
        if not name or (pod.dumped and "status" in pod.manifest):  # its cluster has applied the class
            return spec
        found = self._known.get(("RuntimeClass", "", name))
        if found is None:
            self._notes.add("runtime classes that were not given add no overhead and select no nodes", name)
            return spec
        scheduling = found.manifest.get("scheduling", {})
        for key, value in scheduling.get("nodeSelector", {}).items():
            if spec.get("nodeSelector", {}).get(key, value) != value:
                raise pod.mistake(f"its nodeSelector and the runtime class {name} disagree on {key}")
        overhead = found.manifest.get("overhead", {}).get("podFixed")
        return merged(spec, scheduling) | ({"overhead": overhead} if overhead else {})

    def _drop_missing_volumes(self, pod: Entry, spec: Manifest) -> None:
        for volume in spec.get("volumes", []):
            if "persistentVolumeClaim" not in volume:
                continue
            claim = volume["persistentVolumeClaim"].get("claimName", "")
            if is_bound(self._known.get(("PersistentVolumeClaim", pod.namespace, claim)), self._known):
                continue
            self._notes.add(
                "volume claims that were not given with a bound PersistentVolume were left out; "
                "a volume can tie its pod to a zone or a node",
                f"{pod.namespace}/{claim}",
            )
            del volume["persistentVolumeClaim"]
            volume["emptyDir"] = {}
            for container in containers_of({"spec": spec}):
                container.pop("volumeDevices", None)  # only a claim can back one


def is_bound(claim: Entry | None, known: Known) -> bool:
    return claim is not None and ("PersistentVolume", "", claim.spec.get("volumeName", "")) in known


def selecting_terms(spec: Manifest) -> Iterator[Manifest]:
    """Every part of a pod's spec that selects other pods."""
    yield from spec.get("topologySpreadConstraints", [])
    for kind in ("podAffinity", "podAntiAffinity"):
        affinity = spec.get("affinity", {}).get(kind, {})
        yield from affinity.get("requiredDuringSchedulingIgnoredDuringExecution", [])
        for weighted in affinity.get("preferredDuringSchedulingIgnoredDuringExecution", []):
            yield weighted.get("podAffinityTerm", {})


def drop_merged_keys(spec: Manifest) -> None:
    """An API server copies these keys into the selector, and refuses a new pod that has them in both."""
    for term in selecting_terms(spec):
        selected = {rule.get("key") for rule in term.get("labelSelector", {}).get("matchExpressions", [])}
        for field in term.keys() & {"matchLabelKeys", "mismatchLabelKeys"}:
            term[field] = [key for key in term[field] if key not in selected]


def _claiming(pod: Entry, spec: Manifest) -> Manifest:
    """A copy whose ephemeral volumes name their claims, which belong to a pod of another UID."""
    spec = deepcopy(spec)
    for volume in spec.get("volumes", []):
        if volume.pop("ephemeral", None) is not None:
            volume["persistentVolumeClaim"] = {"claimName": f"{pod.name}-{volume.get('name')}"}
    return spec


def _only(mapping: Manifest, keys: set[str]) -> Manifest:
    return {key: value for key, value in mapping.items() if key in keys}

"""A user's objects as they are put into the simulated cluster."""

from collections.abc import Container, Iterable
from datetime import UTC, datetime, timedelta

from kubeplace.explain.inputs.workloads import STATIC_POD, controller_of, naming_its_claims
from kubeplace.explain.simulation.filter_probes import NODE_BORNE_VOLUMES
from kubeplace.explain.simulation.scope import CONDITION_TAINTS
from kubeplace.helpers.kube.labels import INERT, TURN_GATE
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.objects import condition, containers_of, merged

_EPOCH = datetime(2000, 1, 1, tzinfo=UTC)
# All that the scheduler and the controllers read of a pod that has a node.
_RUNNING_SPEC = {
    *("affinity", "hostNetwork", "nodeName", "overhead", "priority", "priorityClassName", "resourceClaims"),
    *("resources", "activeDeadlineSeconds", "hostname", "subdomain"),
}
_RUNNING_CONTAINER = {"name", "resources", "restartPolicy"}
_RUNNING_METADATA = {"name", "namespace", "labels", "uid"}
_RUNNING_ANNOTATIONS = {STATIC_POD, "controller.kubernetes.io/pod-deletion-cost"}
_NOT_WAITED_FOR = {"activeDeadlineSeconds", "managedBy", "minReadySeconds", "suspend"}
_RESIZE_STATUS = {"name", "allocatedResources", "resources"}


def moment(seconds: int) -> str:
    """In the simulation's own time, which only puts things in order."""
    return f"{_EPOCH + timedelta(seconds=seconds):%Y-%m-%dT%H:%M:%SZ}"


def ready_condition(is_ready: bool) -> Manifest:
    return {"type": "Ready", "status": str(is_ready), "lastTransitionTime": moment(0)}


def running_pod(pod: Manifest, rank: int, *, keeps_tolerations: bool, has_controllers: bool) -> Manifest:
    """Cut down, since every byte is decoded for each program. `rank` orders the start times.

    Unless it `has_controllers` at work in its namespace, it keeps only what the scheduler reads.
    """
    given, whole = pod.get("status", {}), naming_its_claims(pod)

    def cut(container: Manifest) -> Manifest:
        ports = [
            port for port in container.get("ports", []) if "hostPort" in port or whole.get("hostNetwork")
        ]
        kept = _only(container, _RUNNING_CONTAINER | {"image"} if has_controllers else _RUNNING_CONTAINER)
        # To choose a policy, the API server would parse the image's name each time that it reads the pod.
        return kept | {"imagePullPolicy": "Never"} | ({"ports": ports} if ports else {})

    spec = _only(whole, _RUNNING_SPEC) | {
        group: list(map(cut, whole[group])) for group in ("containers", "initContainers") if group in whole
    }
    if volumes := [volume for volume in whole.get("volumes", []) if volume.keys() - NODE_BORNE_VOLUMES]:
        spec["volumes"] = volumes
    if keeps_tolerations:
        spec["tolerations"] = whole.get("tolerations", [])
    phase = given.get("phase", "Running")
    status: Manifest = {"phase": phase, "startTime": moment(rank)}
    metadata = _only(pod["metadata"], _RUNNING_METADATA)
    if has_controllers:
        is_ready = condition(pod, "Ready").get("status", str(phase == "Running")) == "True"
        status["conditions"] = [ready_condition(is_ready)]
        metadata |= _only(pod["metadata"], {"ownerReferences", "creationTimestamp"})
    if annotations := _only(pod["metadata"].get("annotations", {}), _RUNNING_ANNOTATIONS):
        metadata["annotations"] = annotations
    return pod | {"metadata": metadata, "spec": spec, "status": merged(status, _resize_status(pod))}


def held(spec: Manifest, gate: str = TURN_GATE) -> Manifest:
    """A pod's spec with which it waits for its turn, and then for the scheduler's choice."""
    return {key: spec[key] for key in spec if key != "nodeName"} | {"schedulingGates": [{"name": gate}]}


def holding_its_pods(workload: Manifest) -> Manifest:
    """A controller whose pods wait for their turn, and that itself waits for no clock and no manager."""
    spec = {key: part for key, part in workload["spec"].items() if key not in _NOT_WAITED_FOR}
    return workload | {
        "spec": spec | {"template": spec["template"] | {"spec": held(spec["template"]["spec"])}}
    }


def not_rolling(workload: Manifest) -> Manifest:
    """Its template has a gate now, which is no reason to replace its pods."""
    if workload["kind"] not in ("StatefulSet", "DaemonSet"):
        return workload
    return workload | {"spec": workload["spec"] | {"updateStrategy": {"type": "OnDelete"}}}


def newer_than(daemon_set: Manifest, pods: Iterable[Manifest]) -> Manifest:
    """Its controller takes any pod with the number of its template for up to date, and a new one's is 1."""
    numbers = (str(pod["metadata"].get("labels", {}).get("pod-template-generation")) for pod in pods)
    newest = max((int(number) for number in numbers if number.isdecimal()), default=0)
    annotations = {"deprecated.daemonset.template.generation": str(newest + 1)}
    return merged(daemon_set, {"metadata": {"annotations": annotations}})


def inert(workload: Manifest) -> Manifest:
    """A controller that is being deleted makes no pods and deletes none, but is still read."""
    return merged(workload, {"metadata": {"deletionTimestamp": moment(0), "finalizers": [INERT]}})


def terminating(pod: Manifest) -> Manifest:
    """It keeps its resources, but no longer counts towards topology spread."""
    return merged(pod, {"metadata": {"deletionTimestamp": moment(0), "deletionGracePeriodSeconds": 30}})


def without_owner(manifest: Manifest) -> Manifest:
    return manifest | {"metadata": manifest["metadata"] | {"ownerReferences": []}}


def owned_by(manifest: Manifest, uid: str) -> Manifest:
    """With its controller's UID as it is here."""
    owner = controller_of(manifest) | {"uid": uid}
    return manifest | {"metadata": manifest["metadata"] | {"ownerReferences": [owner]}}


def node_holding_only(node: Manifest, images: set[str]) -> Manifest:
    """Images are most of a node's bytes, and each is scored by name, whatever else the node holds."""
    status = node.get("status", {})
    kept = [image for image in status.get("images", []) if not images.isdisjoint(image.get("names", []))]
    return node | {"spec": node.get("spec", {}), "status": status | {"images": kept}}


def reporting(node: Manifest) -> Manifest:
    """With the conditions that its kubelet would report, since the node controller sets taints by them."""
    keys = {taint.get("key") for taint in node["spec"].get("taints") or []}
    states = {"Ready": "True"} | {
        kind: state for (kind, state), key in CONDITION_TAINTS.items() if key in keys
    }
    given = node["status"].get("conditions") or []
    implied = [
        {"type": kind, "status": states[kind]} for kind in states.keys() - {state["type"] for state in given}
    ]
    return node | {"status": node["status"] | {"conditions": [*given, *implied]}}


def images_of(spec: Manifest) -> set[str]:
    names = {container.get("image", "") for container in containers_of({"spec": spec})}
    names |= {volume["image"].get("reference") for volume in spec.get("volumes", []) if volume.get("image")}
    return names | {f"{name}:latest" for name in names}


def selecting_service(service: Manifest) -> Manifest:
    """Only its selector counts, and its addresses and ports belong to another network."""
    return service | {
        "spec": _only(service.get("spec", {}), {"selector"}) | {"clusterIP": "None"},
        "status": {},
    }


def uncounted_quota(quota: Manifest) -> Manifest:
    """Admission refuses what such a quota covers until its controller has counted."""
    return quota | {"status": {"hard": quota.get("spec", {}).get("hard", {})}}


def _resize_status(pod: Manifest) -> Manifest:
    """What the kubelet has granted, where that may not be what the spec asks for."""
    status = pod.get("status", {})
    kept = _only(status, {"resize", "resources", "allocatedResources"}) if "resources" in pod["spec"] else {}
    asked = {container.get("name"): container.get("resources", {}) for container in containers_of(pod)}
    for group in ("containerStatuses", "initContainerStatuses"):
        for container in status.get(group, []):
            wanted = asked.get(container.get("name"), {}).get("requests") or {}
            actual = (container.get("resources") or {}).get("requests", wanted)
            if wanted != actual or wanted != container.get("allocatedResources", wanted):
                kept[group] = [_only(each, _RESIZE_STATUS) for each in status[group]]
    if kept and (pending := condition(pod, "PodResizePending")):
        kept["conditions"] = [pending]
    return kept | _only(status, {"resize"})


def _only(mapping: Manifest, keys: Container[str]) -> Manifest:
    return {key: value for key, value in mapping.items() if key in keys}

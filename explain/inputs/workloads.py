"""Which pods belong to which workload, and the parts of a workload that kubeplace reads."""

from collections.abc import Iterator, Sequence
from copy import deepcopy

from kubeplace.explain.inputs.kinds import KINDS
from kubeplace.explain.inputs.manifests import Entry, Key
from kubeplace.helpers.kube.manifests import Manifest

SCALED = ("ReplicaSet", "ReplicationController", "StatefulSet")
"""The controllers whose pods the scheduler spreads by default, and whose size a budget asks for."""
STATIC_POD = "kubernetes.io/config.mirror"
_TEMPLATE_HASH = "pod-template-hash"
_OF_ONE_POD = {
    "statefulset.kubernetes.io/pod-name",
    "apps.kubernetes.io/pod-index",
    "controller-revision-hash",
}


def template_of(workload: Entry) -> Manifest:
    """With `metadata` and `spec`. A pod is its own."""
    if workload.kind == "Pod":
        return {"metadata": workload.metadata, "spec": workload.spec}
    template: Manifest = workload.spec.get("jobTemplate", {}).get("spec", workload.spec).get("template", {})
    if "spec" not in template:
        raise workload.mistake("it has no pod template: spec.template.spec is missing")
    return {"metadata": {}} | template


def replica_count(kind: str, spec: Manifest) -> int:
    """How many pods it asks for at once. For a DaemonSet, that is up to its controller."""
    spec = spec.get("jobTemplate", {}).get("spec", spec)
    if kind in ("Job", "CronJob"):
        at_once: int = spec.get("parallelism", 1)
        return min(at_once, int(spec.get("completions", at_once)))
    return 1 if kind == "Pod" else int(spec.get("replicas", 1))


def ordinal_names(name: str, spec: Manifest) -> list[str]:
    """Of a StatefulSet's pods."""
    first = spec.get("ordinals", {}).get("start", 0)
    return [f"{name}-{first + index}" for index in range(spec.get("replicas", 1))]


def controller_of(manifest: Manifest) -> Manifest:
    owners = manifest["metadata"].get("ownerReferences") or []
    return next((owner for owner in owners if owner.get("controller")), {})


def controller_key(manifest: Manifest) -> Key | None:
    """A static pod's controller is its node, which counts as none."""
    owner = controller_of(manifest)
    if not owner or owner.get("kind") == "Node":
        return None
    return owner.get("kind", ""), manifest["metadata"].get("namespace", ""), owner.get("name", "")


def makers_of(manifest: Manifest) -> list[Key]:
    """The controller of a pod or a workload, and then the Deployment that such a ReplicaSet would be from."""
    if (key := controller_key(manifest)) is None:
        return []
    kind, namespace, name = key
    suffix = f"-{manifest['metadata'].get('labels', {}).get(_TEMPLATE_HASH)}"
    is_revision = kind == "ReplicaSet" and name.endswith(suffix)
    return [key, ("Deployment", namespace, name.removesuffix(suffix))] if is_revision else [key]


def is_static(pod: Manifest) -> bool:
    return STATIC_POD in pod["metadata"].get("annotations", {}) or controller_of(pod).get("kind") == "Node"


def controller_like(key: Key, pods: Sequence[Entry]) -> Entry:
    """A controller that was not given, as far as its pods tell."""
    kind, namespace, name = key
    each = [pod.metadata.get("labels", {}) for pod in pods]
    labels = {
        label: value
        for label, value in each[0].items()
        if label not in _OF_ONE_POD and all(other.get(label) == value for other in each)
    }
    spec = {
        "replicas": sum(not pod.terminating for pod in pods),
        "selector": labels if kind == "ReplicationController" else {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": unplaced(pods[0].spec)},
    }
    metadata = {"name": name, "namespace": namespace, "labels": labels}
    manifest = {"apiVersion": KINDS[kind].api_version, "kind": kind, "metadata": metadata, "spec": spec}
    return Entry(manifest, pods[0].origin, dumped=True, uid=controller_of(pods[0].manifest).get("uid", ""))


def unplaced(spec: Manifest) -> Manifest:
    """A running pod's spec, as a new pod may have it."""
    spec = deepcopy({key: spec[key] for key in spec if key not in ("nodeName", "ephemeralContainers")})
    # An API server copies these keys into the selector, and refuses a new pod that has them in both.
    for term in selecting_terms(spec):
        selected = {rule.get("key") for rule in term.get("labelSelector", {}).get("matchExpressions", [])}
        for field in term.keys() & {"matchLabelKeys", "mismatchLabelKeys"}:
            term[field] = [key for key in term[field] if key not in selected]
    return spec


def selecting_terms(spec: Manifest) -> Iterator[Manifest]:
    """Every part of a pod's spec that selects other pods."""
    yield from spec.get("topologySpreadConstraints", [])
    for kind in ("podAffinity", "podAntiAffinity"):
        affinity = spec.get("affinity", {}).get(kind, {})
        yield from affinity.get("requiredDuringSchedulingIgnoredDuringExecution", [])
        for weighted in affinity.get("preferredDuringSchedulingIgnoredDuringExecution", []):
            yield weighted.get("podAffinityTerm", {})


def volume_claims(pod: Manifest) -> dict[str, str]:
    """By volume, the name of its PersistentVolumeClaim."""
    return {
        volume.get("name", ""): volume.get("persistentVolumeClaim", {}).get("claimName")
        or f"{pod['metadata']['name']}-{volume.get('name')}"
        for volume in pod["spec"].get("volumes") or []
        if "persistentVolumeClaim" in volume or "ephemeral" in volume
    }


def device_claims(pod: Manifest) -> dict[str, str | None]:
    """By the pod's own name for it, each ResourceClaim's name. None until it is made from its template."""
    statuses = pod.get("status", {}).get("resourceClaimStatuses") or []
    made = {status.get("name"): status.get("resourceClaimName") for status in statuses}
    return {
        claim.get("name"): claim.get("resourceClaimName") or made.get(claim.get("name"))
        for claim in pod["spec"].get("resourceClaims") or []
    }


def naming_its_claims(pod: Manifest) -> Manifest:
    """The pod's spec, fit for a pod of another name or UID, which would not own the claims made for it."""
    spec, volumes = dict(pod["spec"]), volume_claims(pod)
    if volumes:
        spec["volumes"] = [
            {"name": volume["name"], "persistentVolumeClaim": {"claimName": volumes[volume["name"]]}}
            if "ephemeral" in volume
            else volume
            for volume in spec["volumes"]
        ]
    if devices := device_claims(pod):
        spec["resourceClaims"] = [
            {"name": name, "resourceClaimName": claim or name} for name, claim in devices.items()
        ]
    return spec

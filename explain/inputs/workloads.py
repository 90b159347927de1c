"""The pods that a workload's controller would create, and the owner by which the scheduler spreads them."""

from collections.abc import Container
from copy import replace

from kubeplace.explain.inputs.manifests import WORKLOADS, Entry, Key
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.objects import merged

NAME_THEIR_PODS = ("Pod", "StatefulSet")
SPREAD_OWNERS = ("ReplicaSet", "ReplicationController", "StatefulSet")
_TEMPLATE_HASH = "pod-template-hash"
_REVISION = "kubeplace"
_POD_NAME = "statefulset.kubernetes.io/pod-name"
_POD_INDEX = "apps.kubernetes.io/pod-index"
_CONTROLLER_REVISION = "controller-revision-hash"


def replica_count(workload: Entry) -> int:
    """How many pods it runs at once."""
    spec = _spec(workload)
    if workload.kind in ("Job", "CronJob"):
        at_once: int = spec.get("parallelism", 1)
        return min(at_once, int(spec.get("completions", at_once)))
    return 1 if workload.kind == "Pod" else int(spec.get("replicas", 1))


def pods_of(workload: Entry, count: int, taken: Container[Key] = ()) -> list[Entry]:
    """Where a cluster would make up their names, they get ones that are not `taken`."""
    if workload.kind == "Pod":
        return [workload]
    if "spec" not in _spec(workload).get("template", {}):
        raise workload.mistake("it has no pod template: spec.template.spec is missing")
    first, stem = workload.spec.get("ordinals", {}).get("start", 0), workload.name
    ordinals = range(first, first + count)
    while workload.kind not in NAME_THEIR_PODS and any(
        ("Pod", workload.namespace, f"{stem}-{ordinal}") in taken for ordinal in ordinals
    ):
        stem += f"-{workload.kind.lower()}"
    return [_replica(workload, f"{stem}-{ordinal}", ordinal) for ordinal in ordinals]


def makers_of(entry: Entry) -> set[Key]:
    """The controller of a pod or a workload, and the Deployment that such a ReplicaSet would be from."""
    owner, revision = controller_of(entry), entry.manifest["metadata"].get("labels", {}).get(_TEMPLATE_HASH)
    kind, name = owner.get("kind", ""), owner.get("name", "")
    makers = {(kind, entry.namespace, name)}
    if kind == "ReplicaSet" and name.endswith(f"-{revision}"):
        makers.add(("Deployment", entry.namespace, name.removesuffix(f"-{revision}")))
    return makers


def controller_of(pod: Entry) -> Manifest:
    owners = pod.manifest["metadata"].get("ownerReferences", [])
    return next((owner for owner in owners if owner.get("controller")), {})


def owner_of(pod: Entry, given: Entry | None) -> Entry:
    """The pod's controller, cut down to the selector: the `given` one's, or else the pod's own labels."""
    owner, labels = controller_of(pod), pod.manifest["metadata"].get("labels", {})
    shared = {key: labels[key] for key in labels.keys() - {_POD_NAME, _POD_INDEX, _CONTROLLER_REVISION}}
    selector = given.spec.get("selector") if given else None
    if selector is None:
        selector = shared if owner["kind"] == "ReplicationController" else {"matchLabels": shared}
    elif given and given.kind == "Deployment":
        selector = merged(selector, {"matchLabels": {_TEMPLATE_HASH: _REVISION}})
    template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "none", "image": "none"}]}}
    manifest = {
        "apiVersion": WORKLOADS[owner["kind"]],
        "kind": owner["kind"],
        "metadata": {"name": owner.get("name", ""), "namespace": pod.namespace},
        "spec": {"selector": selector, "template": template},
    }
    return Entry(manifest, (given or pod).origin, stands_for=(given or pod).title)


def _spec(workload: Entry) -> Manifest:
    spec: Manifest = workload.spec.get("jobTemplate", {}).get("spec", workload.spec)
    return spec


def _replica(workload: Entry, name: str, ordinal: int) -> Entry:
    template = _spec(workload)["template"]
    kind, owner, spec = workload.kind, workload.name, template["spec"]
    labels = {}
    if kind == "Deployment":
        kind, owner, labels = "ReplicaSet", f"{owner}-{_REVISION}", {_TEMPLATE_HASH: _REVISION}
    elif kind == "StatefulSet":
        labels = {_POD_NAME: name, _POD_INDEX: str(ordinal), _CONTROLLER_REVISION: _REVISION}
        spec = spec | {"volumes": _with_claims(workload, spec.get("volumes", []), name)}
    elif kind in ("Job", "CronJob"):
        labels = dict.fromkeys(("job-name", "batch.kubernetes.io/job-name"), owner)
    reference = {"apiVersion": WORKLOADS[kind], "kind": kind, "name": owner, "uid": owner, "controller": True}
    given = template.get("metadata", {})
    metadata = {
        "name": name,
        "namespace": workload.namespace,
        "labels": given.get("labels", {}) | labels,
        "annotations": given.get("annotations", {}),
        "ownerReferences": [reference],
    }
    return replace(workload, manifest={"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})


def _with_claims(stateful_set: Entry, volumes: list[Manifest], pod: str) -> list[Manifest]:
    templates = stateful_set.spec.get("volumeClaimTemplates", [])
    names = [claim.get("metadata", {}).get("name") for claim in templates]
    claims = [{"name": name, "persistentVolumeClaim": {"claimName": f"{name}-{pod}"}} for name in names]
    return claims + [volume for volume in volumes if volume.get("name") not in names]

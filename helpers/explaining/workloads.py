"""The pods that a workload's controller would create, and the owner by which the scheduler spreads them."""

from dataclasses import replace

from kubeplace.helpers.explaining.manifests import Entry
from kubeplace.helpers.objects import merged
from kubeplace.helpers.paths import Manifest

WORKLOADS = {
    "Pod": "v1",
    "Deployment": "apps/v1",
    "StatefulSet": "apps/v1",
    "ReplicaSet": "apps/v1",
    "ReplicationController": "v1",
    "Job": "batch/v1",
    "CronJob": "batch/v1",
}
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


def pods_of(workload: Entry, count: int) -> list[Entry]:
    if workload.kind == "Pod":
        return [workload]
    if "spec" not in _spec(workload).get("template", {}):
        raise workload.mistake("it has no pod template: spec.template.spec is missing")
    first = workload.spec.get("ordinals", {}).get("start", 0)
    return [_replica(workload, first + index) for index in range(count)]


def belongs_to(pod: Entry, workload: Entry) -> bool:
    """Whether a pod from a cluster is one of the workload's own."""
    owner = controller_of(pod)
    found = (owner.get("kind"), pod.namespace, owner.get("name"))
    revision = pod.manifest["metadata"].get("labels", {}).get(_TEMPLATE_HASH)
    if workload.kind == "Deployment":
        return found == ("ReplicaSet", workload.namespace, f"{workload.name}-{revision}")
    return found == workload.key


def controller_of(pod: Entry) -> Manifest:
    owners = pod.manifest["metadata"].get("ownerReferences", [])
    return next((each for each in owners if each.get("controller")), {})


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
    return Entry(manifest, (given or pod).origin)


def _spec(workload: Entry) -> Manifest:
    spec: Manifest = workload.spec.get("jobTemplate", {}).get("spec", workload.spec)
    return spec


def _replica(workload: Entry, ordinal: int) -> Entry:
    template, name = _spec(workload)["template"], f"{workload.name}-{ordinal}"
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
    names = [each.get("metadata", {}).get("name") for each in templates]
    claims = [{"name": name, "persistentVolumeClaim": {"claimName": f"{name}-{pod}"}} for name in names]
    return claims + [each for each in volumes if each.get("name") not in names]

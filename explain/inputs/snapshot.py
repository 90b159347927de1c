"""A user's objects, sorted into the cluster as it stands and the pods that are to arrive in it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from kubeplace.explain.inputs.admission import Admission, Known, is_bound, selecting_terms
from kubeplace.explain.inputs.manifests import WORKLOADS, Entry, Key
from kubeplace.explain.inputs.workloads import (
    NAME_THEIR_PODS,
    SPREAD_OWNERS,
    controller_of,
    makers_of,
    owner_of,
    pods_of,
    replica_count,
)
from kubeplace.explain.notes import Notes
from kubeplace.helpers.errors import BadInput
from kubeplace.helpers.objects import merged

MAX_NODES = 10_000
MAX_RUNNING = 150_000
MAX_PENDING = 1_000
MAX_SCORED = 1_000_000
"""Pods to place times nodes."""

# The kinds that the scheduler reads besides nodes and pods, and those that `Admission` reads.
_LOADED = {
    "CSINode": "storage.k8s.io/v1",
    "Namespace": "v1",
    "PersistentVolume": "v1",
    "PersistentVolumeClaim": "v1",
    "PodDisruptionBudget": "policy/v1",
    "Service": "v1",
}
_CLASSES = {"PriorityClass": "scheduling.k8s.io/v1", "RuntimeClass": "node.k8s.io/v1"}
_USED = {"Node", "Pod", *_CLASSES, *_LOADED}
_NO_BEARING = {
    *("ClusterRole", "ClusterRoleBinding", "ConfigMap", "Ingress", "NetworkPolicy"),
    *("Role", "RoleBinding", "Secret", "ServiceAccount"),
}


@dataclass(frozen=True)
class PodToPlace:
    pod: Entry
    workload: Entry
    """What the user gave: the pod itself, or what makes it."""


@dataclass
class ClusterSnapshot:
    nodes: list[Entry] = field(default_factory=list)
    running: list[Entry] = field(default_factory=list)
    others: list[Entry] = field(default_factory=list)
    """Whatever else the scheduler reads."""
    classes: list[Entry] = field(default_factory=list)
    """Priority and runtime classes. They have been applied to the pods, and are only to be checked."""
    pods_to_place: list[PodToPlace] = field(default_factory=list)
    left_out: list[Entry] = field(default_factory=list)
    """Pods that were given as running, but have no node here."""
    notes: Notes = field(default_factory=Notes)


def snapshot_of(incoming: Sequence[Entry], existing: Sequence[Entry]) -> ClusterSnapshot:
    """The workloads in `incoming` are to be placed. Everything else describes the cluster."""
    snapshot = ClusterSnapshot()
    given = _distinct(entry for entry in incoming if entry.kind in WORKLOADS)
    # `kubectl get all` lists a Deployment, its ReplicaSets and their pods, which are all one workload.
    workloads = [entry for entry in given.values() if given.keys().isdisjoint(makers_of(entry))]
    placed_or_existing = {entry.key for entry in (*workloads, *existing)}
    described = [
        *existing,
        *(entry for entry in incoming if entry.kind not in WORKLOADS or entry.key not in placed_or_existing),
    ]
    known = _distinct(entry for entry in described if entry.kind in _USED or entry.kind in SPREAD_OWNERS)
    admission = Admission(known, snapshot.notes)
    snapshot.nodes = [entry.having(apiVersion="v1") for entry in known.values() if entry.kind == "Node"]
    snapshot.classes = [
        given.having(apiVersion=_CLASSES[given.kind]) for given in known.values() if given.kind in _CLASSES
    ]
    counts = [max(replica_count(workload), 1) for workload in workloads]
    _within(len(snapshot.nodes), MAX_NODES, "nodes")
    _within(sum(counts), MAX_PENDING, "pods to place")
    _within(sum(counts) * len(snapshot.nodes), MAX_SCORED, "pairs of a pod to place and a node")
    snapshot.pods_to_place = [
        PodToPlace(admission.incoming(pod), workload)
        for workload, pod in _pods(workloads, counts, known, snapshot.notes)
    ]
    _distinct(to_place.pod for to_place in snapshot.pods_to_place)
    running = _running(snapshot, known, workloads)
    _within(len(running), MAX_RUNNING, "running pods")
    snapshot.running = [admission.running(pod) for pod in running]
    snapshot.others = [
        *_other_objects(known, snapshot.notes),
        *_namespaces(snapshot, known),
        *_owners(snapshot, known),
    ]
    _remark_on(
        snapshot, [entry for entry in described if entry.kind not in _USED | _NO_BEARING], given.values()
    )
    return snapshot


def _distinct(entries: Iterable[Entry]) -> dict[Key, Entry]:
    """By kind, namespace and name. An exact repeat is harmless, as when one file is given twice."""
    found: dict[Key, Entry] = {}
    namesakes: Counter[Key] = Counter()
    for entry in entries:
        if entry.generated:
            namesakes[entry.key] += 1
            if (number := namesakes[entry.key]) > 1:
                entry = entry.identified(name=f"{entry.name}-{number}")
        first = found.setdefault(entry.key, entry)
        if first is not entry and first.manifest != entry.manifest:
            raise entry.mistake(f"another of that name is at {first.origin}")
    return found


def _pods(
    workloads: Sequence[Entry], counts: Sequence[int], known: Known, notes: Notes
) -> Iterator[tuple[Entry, Entry]]:
    """Each pod to place, after its workload."""
    counted = list(zip(workloads, counts, strict=True))
    named = (*pods_of(workload, count) for workload, count in counted if workload.kind in NAME_THEIR_PODS)
    taken = {*known, *(pod.key for pod in named)}
    for workload, count in counted:
        if replica_count(workload) < 0:
            raise workload.mistake("its number of pods is negative")
        if replica_count(workload) == 0:
            notes.add("one pod was placed for a workload that is scaled to 0", workload.full_name)
        for pod in pods_of(workload, count, taken):
            taken.add(pod.key)
            yield workload, pod


def _within(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise BadInput(f"there are {count:,} {what}, and the limit is {limit:,}")


def _running(snapshot: ClusterSnapshot, known: Known, workloads: Sequence[Entry]) -> list[Entry]:
    incoming = {to_place.pod.key for to_place in snapshot.pods_to_place}
    controllers = {workload.key for workload in workloads if workload.kind != "Pod"}
    running = []
    for pod in known.values():
        if pod.kind != "Pod" or pod.manifest.get("status", {}).get("phase") in ("Succeeded", "Failed"):
            continue
        node = pod.spec.get("nodeName")
        if pod.key in incoming or controllers & makers_of(pod):
            if node:
                snapshot.notes.add(
                    "running pods were taken off their nodes, to be placed anew", pod.full_name
                )
        elif not node:
            snapshot.notes.add("pods with no nodeName are not running, and were left out", pod.full_name)
            snapshot.left_out.append(pod)
        elif ("Node", "", node) not in known:
            snapshot.notes.add("pods on nodes that were not given were left out", f"{pod.full_name} ({node})")
            snapshot.left_out.append(pod)
        else:
            running.append(pod)
    return running


def _other_objects(known: Known, notes: Notes) -> Iterable[Entry]:
    for given in known.values():
        if given.kind not in _LOADED:
            continue
        entry = given.having(apiVersion=_LOADED[given.kind])
        if entry.kind == "Service":
            # Only its selector counts, and its addresses and ports belong to another network.
            if selector := entry.spec.get("selector"):
                yield entry.having(spec={"selector": selector, "clusterIP": "None"}, status={})
        elif entry.kind == "PersistentVolumeClaim":
            if is_bound(entry, known):
                bound = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
                yield entry.having(metadata=merged(entry.manifest["metadata"], bound))
        elif entry.kind == "PodDisruptionBudget" and "status" not in entry.manifest:
            notes.add("disruption budgets with no status were left out", entry.full_name)
        else:
            yield entry


def _namespaces(snapshot: ClusterSnapshot, known: Known) -> Iterable[Entry]:
    """Those that pods are in, but that were not given."""
    pods = [*snapshot.running, *(to_place.pod for to_place in snapshot.pods_to_place)]
    selected = any(term.get("namespaceSelector") for pod in pods for term in selecting_terms(pod.spec))
    for name, pod in {pod.namespace: pod for pod in pods}.items():
        if ("Namespace", "", name) not in known:
            if selected:
                snapshot.notes.add(
                    "a namespaceSelector sees no labels on namespaces that were not given", name
                )
            yield Entry({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}, pod.origin)


def _owners(snapshot: ClusterSnapshot, known: Known) -> Iterable[Entry]:
    """By default the scheduler spreads the pods that one controller selects."""
    owners: dict[Key, Entry] = {}
    for to_place in snapshot.pods_to_place:
        pod, controller = to_place.pod, controller_of(to_place.pod)
        key = (controller.get("kind", ""), pod.namespace, controller.get("name", ""))
        if key[0] not in SPREAD_OWNERS or key in owners:
            continue
        given = known.get(key) if to_place.workload.kind == "Pod" else to_place.workload
        if given is None:
            remark = "controllers that were not given are taken to select their pod's labels, for spreading"
            snapshot.notes.add(remark, f"{key[0]} {key[2]}")
        if pod.manifest["metadata"].get("labels"):
            owners[key] = owner_of(pod, given)
    return owners.values()


def _remark_on(snapshot: ClusterSnapshot, unused: Sequence[Entry], workloads: Iterable[Entry]) -> None:
    used = {entry.key for entry in (*snapshot.others, *workloads)}
    for entry in unused:
        if entry.key not in used:
            snapshot.notes.add("objects of these kinds were not used", entry.kind)
    for node in snapshot.nodes:
        status = node.manifest.get("status", {})
        if "pods" not in (status.get("allocatable") or status.get("capacity", {})):
            snapshot.notes.add("nodes with no status.allocatable.pods have room for none", node.name)
        ready = [
            state.get("status") for state in status.get("conditions", []) if state.get("type") == "Ready"
        ]
        if ready not in ([], ["True"]) and not node.spec.get("taints"):
            snapshot.notes.add("a cluster would taint these nodes, which are not Ready", node.name)

"""A user's objects, sorted into the cluster as it stands and the pods that are to arrive in it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from kubeplace.explain.inputs.admission import Fitter, Known, is_bound, selecting_terms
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
MAX_ARRIVALS = 1_000
MAX_SCORED = 1_000_000
"""Pods to place times nodes."""

# The kinds that the scheduler reads besides nodes and pods, and those that `Fitter` reads.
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
class Arrival:
    pod: Entry
    workload: Entry
    """What the user gave: the pod itself, or what makes it."""


@dataclass
class World:
    nodes: list[Entry] = field(default_factory=list)
    running: list[Entry] = field(default_factory=list)
    others: list[Entry] = field(default_factory=list)
    """Whatever else the scheduler reads."""
    classes: list[Entry] = field(default_factory=list)
    """Priority and runtime classes. They have been applied to the pods, and are only to be checked."""
    arrivals: list[Arrival] = field(default_factory=list)
    left_out: list[Entry] = field(default_factory=list)
    """Pods that were given as running, but have no node here."""
    notes: Notes = field(default_factory=Notes)


def world_of(arriving: Sequence[Entry], standing: Sequence[Entry]) -> World:
    """The workloads in `arriving` are to be placed. Everything else describes the cluster."""
    world = World()
    given = _distinct(each for each in arriving if each.kind in WORKLOADS)
    # `kubectl get all` lists a Deployment, its ReplicaSets and their pods, which are all one workload.
    workloads = [each for each in given.values() if given.keys().isdisjoint(makers_of(each))]
    placed_or_standing = {each.key for each in (*workloads, *standing)}
    described = [
        *standing,
        *(each for each in arriving if each.kind not in WORKLOADS or each.key not in placed_or_standing),
    ]
    known = _distinct(each for each in described if each.kind in _USED or each.kind in SPREAD_OWNERS)
    fitter = Fitter(known, world.notes)
    world.nodes = [each.having(apiVersion="v1") for each in known.values() if each.kind == "Node"]
    world.classes = [
        given.having(apiVersion=_CLASSES[given.kind]) for given in known.values() if given.kind in _CLASSES
    ]
    counts = [max(replica_count(each), 1) for each in workloads]
    _within(len(world.nodes), MAX_NODES, "nodes")
    _within(sum(counts), MAX_ARRIVALS, "pods to place")
    _within(sum(counts) * len(world.nodes), MAX_SCORED, "pairs of a pod to place and a node")
    world.arrivals = [
        Arrival(fitter.arriving(pod), workload)
        for workload, pod in _pods(workloads, counts, known, world.notes)
    ]
    _distinct(each.pod for each in world.arrivals)
    running = _running(world, known, workloads)
    _within(len(running), MAX_RUNNING, "running pods")
    world.running = [fitter.running(each) for each in running]
    world.others = [*_surroundings(known, world.notes), *_namespaces(world, known), *_owners(world, known)]
    _remark_on(world, [each for each in described if each.kind not in _USED | _NO_BEARING], given.values())
    return world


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
    named = (*pods_of(each, count) for each, count in counted if each.kind in NAME_THEIR_PODS)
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


def _running(world: World, known: Known, workloads: Sequence[Entry]) -> list[Entry]:
    arriving = {each.pod.key for each in world.arrivals}
    controllers = {each.key for each in workloads if each.kind != "Pod"}
    running = []
    for pod in known.values():
        if pod.kind != "Pod" or pod.manifest.get("status", {}).get("phase") in ("Succeeded", "Failed"):
            continue
        node = pod.spec.get("nodeName")
        if pod.key in arriving or controllers & makers_of(pod):
            if node:
                world.notes.add("running pods were taken off their nodes, to be placed anew", pod.full_name)
        elif not node:
            world.notes.add("pods with no nodeName are not running, and were left out", pod.full_name)
            world.left_out.append(pod)
        elif ("Node", "", node) not in known:
            world.notes.add("pods on nodes that were not given were left out", f"{pod.full_name} ({node})")
            world.left_out.append(pod)
        else:
            running.append(pod)
    return running


def _surroundings(known: Known, notes: Notes) -> Iterable[Entry]:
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


def _namespaces(world: World, known: Known) -> Iterable[Entry]:
    """Those that pods are in, but that were not given."""
    pods = [*world.running, *(each.pod for each in world.arrivals)]
    selected = any(term.get("namespaceSelector") for pod in pods for term in selecting_terms(pod.spec))
    for name, pod in {each.namespace: each for each in pods}.items():
        if ("Namespace", "", name) not in known:
            if selected:
                world.notes.add("a namespaceSelector sees no labels on namespaces that were not given", name)
            yield Entry({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}, pod.origin)


def _owners(world: World, known: Known) -> Iterable[Entry]:
    """By default the scheduler spreads the pods that one controller selects."""
    owners: dict[Key, Entry] = {}
    for arrival in world.arrivals:
        pod, controller = arrival.pod, controller_of(arrival.pod)
        key = (controller.get("kind", ""), pod.namespace, controller.get("name", ""))
        if key[0] not in SPREAD_OWNERS or key in owners:
            continue
        given = known.get(key) if arrival.workload.kind == "Pod" else arrival.workload
        if given is None:
            remark = "controllers that were not given are taken to select their pod's labels, for spreading"
            world.notes.add(remark, f"{key[0]} {key[2]}")
        if pod.manifest["metadata"].get("labels"):
            owners[key] = owner_of(pod, given)
    return owners.values()


def _remark_on(world: World, unused: Sequence[Entry], workloads: Iterable[Entry]) -> None:
    used = {each.key for each in (*world.others, *workloads)}
    for entry in unused:
        if entry.key not in used:
            world.notes.add("objects of these kinds were not used", entry.kind)
    for node in world.nodes:
        status = node.manifest.get("status", {})
        if "pods" not in (status.get("allocatable") or status.get("capacity", {})):
            world.notes.add("nodes with no status.allocatable.pods have room for none", node.name)
        ready = [each.get("status") for each in status.get("conditions", []) if each.get("type") == "Ready"]
        if ready not in ([], ["True"]) and not node.spec.get("taints"):
            world.notes.add("a cluster would taint these nodes, which are not Ready", node.name)

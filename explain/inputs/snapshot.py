"""A user's objects, sorted into the cluster as it stands and the workloads that are applied to it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from kubeplace.explain.inputs.kinds import KINDS, WORKLOADS
from kubeplace.explain.inputs.manifests import Entry, Key
from kubeplace.explain.inputs.saved import header_of
from kubeplace.explain.inputs.workloads import makers_of, replica_count, selecting_terms, template_of
from kubeplace.explain.notes import Notes
from kubeplace.helpers.errors import BadInput

MAX_NODES = 10_000
MAX_RUNNING = 200_000
MAX_PENDING = 1_000
MAX_SCORED = 1_000_000
"""Pods to place times nodes."""

_NO_BEARING = {
    *("ClusterRole", "ClusterRoleBinding", "ConfigMap", "ControllerRevision", "Endpoints", "EndpointSlice"),
    *("Event", "Ingress", "NetworkPolicy", "Role", "RoleBinding", "Secret", "ServiceAccount"),
}
# Applying a manifest does not undo what a cluster has since bound, allocated or labelled.
_KEPT_AS_THEY_ARE = ("Namespace", "Node", "PersistentVolume", "PersistentVolumeClaim", "ResourceClaim")


@dataclass
class ClusterSnapshot:
    objects: dict[Key, Entry] = field(default_factory=dict)
    """The cluster as it stands."""
    workloads: list[Entry] = field(default_factory=list)
    """To be applied in turn."""
    added: set[Key] = field(default_factory=set)
    """The objects that came with the workloads, and that the cluster does not have yet."""
    whole_kinds: frozenset[str] = frozenset()
    """The kinds that came from a cluster, so that what is not here does not exist."""
    release: str | None = None
    """The cluster's own, if it is known."""
    left_out: list[Entry] = field(default_factory=list)
    """Pods on nodes that were not given."""
    notes: Notes = field(default_factory=Notes)

    def of_kind(self, *kinds: str) -> list[Entry]:
        return [*self._by_kind.get(kind, []) for kind in kinds]

    @property
    def nodes(self) -> list[Entry]:
        return self.of_kind("Node")

    @property
    def makers_and_pods(self) -> list[Key]:
        """With the controllers that only a pod tells of."""
        given = (entry.key for entry in (*self.workloads, *self.of_kind(*WORKLOADS[1:])))
        return [*given, *self._by_maker, *(pod.key for pod in self.of_kind("Pod"))]

    def pods_of(self, workload: Key) -> list[Entry]:
        return self._by_maker.get(workload, [])

    @cached_property
    def _by_kind(self) -> dict[str, list[Entry]]:
        found = defaultdict(list)
        for (kind, _, _), entry in self.objects.items():
            found[kind].append(entry)
        return found

    @cached_property
    def _by_maker(self) -> dict[Key, list[Entry]]:
        found = defaultdict(list)
        for pod in self.of_kind("Pod"):
            makers = makers_of(pod.manifest)
            if makers and makers[0] in self.objects:
                makers += makers_of(self.objects[makers[0]].manifest)
            for key in set(makers):
                found[key].append(pod)
        return found


def snapshot_of(incoming: Sequence[Entry], existing: Sequence[Entry]) -> ClusterSnapshot:
    """The workloads in `incoming` are to be placed. Everything else describes the cluster."""
    snapshot = ClusterSnapshot()
    given = _distinct(entry for entry in incoming if entry.kind in WORKLOADS)
    # `kubectl get all` lists a Deployment, its ReplicaSets and their pods, which are all one workload.
    workloads = {
        key: entry for key, entry in given.items() if given.keys().isdisjoint(makers_of(entry.manifest))
    }
    beside = [entry for entry in incoming if entry.kind not in WORKLOADS]
    beside += [entry for key, entry in given.items() if key not in workloads]
    known = _distinct(entry for entry in existing if entry.kind in KINDS)
    snapshot.added = {entry.key for entry in beside if not entry.dumped} - known.keys()
    for key, entry in _distinct(entry for entry in beside if entry.kind in KINDS).items():
        if (old := known.setdefault(key, entry)) is entry or old.manifest == entry.manifest:
            continue
        if not old.dumped:
            raise entry.mistake(f"another of that name is at {old.origin}")
        if entry.kind not in _KEPT_AS_THEY_ARE:
            known[key] = entry
    snapshot.objects = {key: entry for key, entry in known.items() if _counts(entry, known, snapshot)}
    snapshot.workloads = [*_to_apply(workload, snapshot) for workload in workloads.values()]
    # What is to be applied says nothing of what else a cluster holds.
    snapshot.whole_kinds = frozenset(entry.kind for entry in existing if entry.dumped)
    if header := header_of([*existing, *beside]):
        snapshot.whole_kinds, snapshot.release = header.kinds, header.release
    _check_size(snapshot)
    _remark_on(snapshot, [*existing, *beside])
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


def _counts(entry: Entry, known: dict[Key, Entry], snapshot: ClusterSnapshot) -> bool:
    if entry.kind != "Pod":
        return True
    if entry.status.get("phase") in ("Succeeded", "Failed"):
        return False
    if (node := entry.spec.get("nodeName")) and ("Node", "", node) not in known:
        snapshot.notes.add("pods on nodes that were not given were left out", f"{entry.full_name} ({node})")
        snapshot.left_out.append(entry)
        return False
    return True


def _to_apply(workload: Entry, snapshot: ClusterSnapshot) -> list[Entry]:
    """A cluster's own Job may be half done, so it stands for those of its pods that wait."""
    template_of(workload)
    if replica_count(workload.kind, workload.spec) < 0:
        raise workload.mistake("its number of pods is negative")
    waiting = [pod for pod in snapshot.pods_of(workload.key) if not pod.spec.get("nodeName")]
    return waiting if waiting and workload.dumped and workload.kind in ("Job", "CronJob") else [workload]


def _check_size(snapshot: ClusterSnapshot) -> None:
    to_place = sum(max(replica_count(entry.kind, entry.spec), 1) for entry in snapshot.workloads)
    for count, limit, what in (
        (len(snapshot.nodes), MAX_NODES, "nodes"),
        (len(snapshot.of_kind("Pod")), MAX_RUNNING, "running pods"),
        (to_place, MAX_PENDING, "pods to place"),
        (to_place * len(snapshot.nodes), MAX_SCORED, "pairs of a pod to place and a node"),
    ):
        if count > limit:
            raise BadInput(f"there are {count:,} {what}, and the limit is {limit:,}")


def _remark_on(snapshot: ClusterSnapshot, described: Sequence[Entry]) -> None:
    notes = snapshot.notes
    for kind in {entry.kind for entry in described} - {*KINDS, *_NO_BEARING}:
        notes.add("objects of these kinds were not used", kind)
    for node in snapshot.nodes:
        if "pods" not in (node.status.get("allocatable") or node.status.get("capacity", {})):
            notes.add("nodes with no status.allocatable.pods have room for none", node.name)
    for configuration in snapshot.of_kind("MutatingWebhookConfiguration"):
        rules = (*webhook.get("rules", []) for webhook in configuration.manifest.get("webhooks", []))
        if any({"pods", "*", "*/*"} & set(rule.get("resources", [])) for rule in rules):
            notes.add("webhooks that may change a new pod were not called", configuration.name)
    specs = [template_of(workload)["spec"] for workload in snapshot.workloads]
    specs += [pod.spec for pod in snapshot.of_kind("Pod") if "affinity" in pod.spec]
    if any(term.get("namespaceSelector") for spec in specs for term in selecting_terms(spec)):
        for name in {entry.namespace for entry in (*snapshot.workloads, *snapshot.of_kind("Pod"))}:
            if ("Namespace", "", name) not in snapshot.objects:
                notes.add("a namespaceSelector sees no labels on namespaces that were not given", name)

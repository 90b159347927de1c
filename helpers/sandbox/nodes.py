"""The synthetic nodes of one sandbox."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import count

from kubeplace.helpers.cluster import Cluster, Need
from kubeplace.helpers.errors import EnvironmentFault, Unavailable
from kubeplace.helpers.kube.labels import MARK, SANDBOX_LABEL, SYNTHETIC
from kubeplace.helpers.kube.leases import NODE_LEASES, lease
from kubeplace.helpers.kube.manifests import NODES, Manifest, name_of
from kubeplace.helpers.objects import HOSTNAME, merged, taint
from kubeplace.helpers.sandbox.node_monitor import NOT_READY, NodeMonitor
from kubeplace.helpers.sandbox.node_sync import NodeSync
from kubeplace.helpers.sandbox.pods import Pods
from kubeplace.helpers.scheduler.added_affinity import labels_to_meet
from kubeplace.helpers.util.parallel import in_parallel, try_all

__tracebackhide__ = True

NODE_COUNT_LOCK = "kubeplace-node-count"
# How much of MARK and of SYNTHETIC each node offers.
PLENTY = 10**9
_KEEP_OUT_OF = {
    "node.kubernetes.io/exclude-from-external-load-balancers": "true",
    "node.kubernetes.io/exclude-disruption": "true",
}
_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1, application/json"
_MANY = 16


class SyntheticNodes:
    def __init__(self, cluster: Cluster, pods: Pods, labels: dict[str, str], cleanup: ExitStack) -> None:
        self._cluster, self._api, self._labels = cluster, cluster.api, labels
        self._sandbox = labels[SANDBOX_LABEL]
        self._selector = f"{SANDBOX_LABEL}={self._sandbox}"
        self.written: dict[str, Manifest] = {}
        """Each node as the API server returned it after our last write, less the taints of others."""
        self._serial = count(1)
        self.sync = NodeSync(cluster, pods, {SANDBOX_LABEL: self._sandbox}, self.check)
        self.added_labels: set[str] = set()
        """The keys that nodes were given for the sake of the profile's `addedAffinity`."""
        self._stale: set[str] = set()
        self._leases: dict[str, Manifest] = {}
        self._touched = False
        self._count_lock = cleanup.enter_context(ExitStack())
        self._counted: int | None = None
        self._monitor = NodeMonitor(cluster, self._selector, cleanup) if cluster.shared else None

    def add(self, manifests: Sequence[Manifest]) -> list[str]:
        """Create nodes. Image sizes are scaled to score as if the sandbox's nodes were the whole cluster."""
        self._cluster.require(Need.SYNTHETIC_NODES)
        if any(manifest["status"].get("images") for manifest in manifests):
            self.hold_count()
        with self._changing_count(len(manifests)):
            total = len(self.written) + len(manifests)
            prepared = [self._prepared(manifest, total) for manifest in manifests]
            self._touched = True
            many = len(prepared) >= _MANY
            created = in_parallel(self._create, prepared) if many else list(map(self._create, prepared))
        self._mark_shared_images(created)
        return [name_of(node) for node in created]

    def update(self, name: str, change: Manifest, *, refresh_holders: bool = True) -> Manifest:
        """Merge-patch a node, status included. New taints replace all but the sandbox's own."""
        change = dict(change)
        if status := change.pop("status", None):
            if "images" in status:
                self.hold_count()
                status = status | {"images": self._scaled(status["images"], len(self.written))}
            before = self.written[name]
            self._expect(name, {"status": status})
            after = self._api.patch(f"{NODES}/{name}/status", {"status": status})
            if refresh_holders and "images" in status:
                self._mark_shared_images([before, after])
        if "taints" in change.get("spec", {}):
            change = merged(change, {"spec": {"taints": [self._own_taint]}})
        return self._patch(name, change)

    def remove(self, *names: str) -> None:
        with self._changing_count(-len(names)):
            for name in names:
                self._delete(name)
                self.sync.removed(name)
        gone = [self.written.pop(name) for name in names]
        self._stale -= set(names)
        self._mark_shared_images(gone)

    def remove_all(self) -> None:
        if not self._touched:
            return
        with self._changing_count(-len(self.written)):
            if self._cluster.shared:
                # Not by label, which an autoscaler or a person may have copied to a real node.
                try_all(self._delete, self.written)
            else:
                self._api.delete(NODES, labelSelector=self._selector)

    def foreign_tolerations(self) -> list[Manifest]:
        """For the taints that something else gives to synthetic nodes."""
        return self._monitor.tolerations() if self._monitor else []

    def hold_count(self) -> int:
        """Keep other runs from adding or removing nodes until the sandbox ends, and return their number.

        ImageLocality divides by the number of nodes in the whole cluster.
        """
        if self._counted is None:
            self._cluster.require(Need.SYNTHETIC_NODES)  # first, since putting up the fence takes the lock
            self._lock(self._count_lock)
            self._counted = self._count_all()
            self.sync.doubt_the_count()  # the scheduler may still count nodes that have just gone
        return self._counted

    @property
    def others(self) -> int:
        """How many more nodes the cluster has, if the count is held. If not, no score depends on it."""
        return 0 if self._counted is None else self._counted - len(self.written)

    def confirm(self) -> None:
        """Return once the scheduler has shown that it knows every node as last written."""
        everyone = self._counted if self._cluster.shared else len(self.written)
        self.sync.obtain(self.written.keys(), everyone)
        # The scheduler copies an image's spread only when its holder changes. Now that it
        # knows every holder, one more change to each makes all the copies agree.
        while self._stale:
            self._patch(self._stale.pop(), {})
        self.sync.obtain(self.written.keys(), everyone)

    def check(self) -> None:
        """Raise if someone else has spoilt the nodes, which would make any verdict meaningless."""
        if not self.written or not self._monitor:
            return
        if self._cluster.heartbeat:
            for beat in self._leases.values():
                self._cluster.heartbeat.check(beat)
        found = {name_of(node): node for node in self._api.items(NODES, labelSelector=self._selector)}
        for name in self.written.keys() - found.keys():
            raise EnvironmentFault(f"something else deleted the synthetic node {name} during the case")
        self._monitor.check([found[name] for name in self.written])
        if self._counted is not None and (now := self._count_all()) != self._counted:
            raise EnvironmentFault(
                f"the cluster went from {self._counted} to {now} nodes mid-case, which changes image scores"
            )

    @property
    def _own_taint(self) -> Manifest:
        return taint(SANDBOX_LABEL, "NoSchedule", self._sandbox)

    def _prepared(self, manifest: Manifest, total: int) -> Manifest:
        name = f"{self._sandbox}-{manifest['metadata'].get('name') or f'node-{next(self._serial)}'}"
        # Ready from the start: a cloud controller deletes unknown nodes that are not.
        ready = {"conditions": [{"type": "Ready", "status": "True", "reason": "SyntheticNode"}]}
        images = self._scaled(manifest["status"].get("images", []), total)
        status = ready | manifest["status"] | {"images": images}
        for side in status.keys() & {"capacity", "allocatable"}:
            status[side] = status[side] | dict.fromkeys((MARK, SYNTHETIC), str(PLENTY))
        ours = {
            "metadata": {
                "name": name,
                "labels": {HOSTNAME: name, **_KEEP_OUT_OF, **self._labels},
                "annotations": {"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"},
            },
            "spec": {"taints": [self._own_taint]},
        }
        prepared = merged(merged(manifest | {"status": status}, ours), self.sync.next_revision())
        if (demanded := labels_to_meet(self._cluster.profile.required_terms, prepared)) is None:
            raise Unavailable("needs a profile whose addedAffinity the case's nodes can meet by their labels")
        self.added_labels.update(demanded)
        return merged(prepared, {"metadata": {"labels": demanded}})

    def _create(self, manifest: Manifest) -> Manifest:
        name = name_of(manifest)
        self._expect(name, manifest)
        created = self.written[name] = self._api.create(manifest)
        if self._cluster.heartbeat:
            owner = {"apiVersion": "v1", "kind": "Node", "name": name, "uid": created["metadata"]["uid"]}
            beat = lease(self._api, NODE_LEASES, name, self._labels)
            beat["metadata"]["ownerReferences"] = [owner]
            self._leases[name] = beat
            self._cluster.heartbeat.keep_if_it_lasts(beat)
        if any(given["key"] == NOT_READY for given in created["spec"].get("taints", [])):
            # Admission adds this taint, and the node controller takes seconds to lift it.
            return self._patch(name, {"spec": {"taints": manifest["spec"]["taints"]}})
        return self._noted(created, is_new=True)

    def _patch(self, name: str, change: Manifest) -> Manifest:
        change = merged(change, self.sync.next_revision())
        self._expect(name, change)
        return self._noted(self._api.patch(f"{NODES}/{name}", change), is_new=False)

    def _expect(self, name: str, change: Manifest) -> None:
        if self._monitor:
            self._monitor.expect(name, change)

    def _noted(self, written: Manifest, *, is_new: bool) -> Manifest:
        if self._monitor:
            self._monitor.observe(written)
            foreign = self._cluster.foreign_taints
            taints = written["spec"].get("taints", [])
            written["spec"]["taints"] = [own for own in taints if (own["key"], own["effect"]) not in foreign]
        self.written[name_of(written)] = written
        self.sync.wrote(written, is_new=is_new)
        return written

    def _scaled(self, images: list[Manifest], own: int) -> list[Manifest]:
        everyone = self._counted or own
        if everyone == own:
            return images
        # The spare bytes outweigh the scheduler's rounding down, and are far too few to add a point.
        return [
            image | {"sizeBytes": image["sizeBytes"] * everyone // own + 2 * everyone} for image in images
        ]

    def _mark_shared_images(self, changed: Iterable[Manifest]) -> None:
        """Remember the nodes that hold an image whose number of holders has just changed."""
        holders = Counter(*_images(node) for node in changed)
        own = {name_of(node) for node in changed}
        for name, written in self.written.items():
            if any(holders[image] > (name in own) for image in _images(written)):
                self._stale.add(name)

    def _count_all(self) -> int:
        if not self._cluster.shared:
            return len(self.written)
        return len(self._api.request("GET", NODES, accept=_METADATA_ONLY)["items"] or [])

    def _lock(self, holder: ExitStack) -> None:
        if self._cluster.heartbeat and self._counted is None:
            holder.enter_context(self._cluster.heartbeat.lock(NODE_COUNT_LOCK, self._labels))

    @contextmanager
    def _changing_count(self, difference: int) -> Iterator[None]:
        with ExitStack() as lock:
            self._lock(lock)
            if self._counted is not None:
                self._counted += difference
            yield

    def _delete(self, name: str) -> None:
        self._api.delete_own(self.written[name])
        if self._cluster.heartbeat and (beat := self._leases.pop(name, None)):
            self._cluster.heartbeat.delete(beat)


def _images(manifest: Manifest) -> set[str]:
    return {*image["names"] for image in manifest["status"].get("images") or []}

"""The simulated cluster's objects, read and written in etcd itself.

One watch tells of every change to every kind in a single order. So what is seen here is a state that the
cluster was really in, and a controller's status is never seen ahead of the deeds that it reports.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import batched
from queue import Empty, SimpleQueue

from kubeplace.explain.inputs.kinds import KINDS
from kubeplace.explain.inputs.manifests import Key
from kubeplace.explain.inputs.workloads import controller_of
from kubeplace.explain.simulation import etcd
from kubeplace.explain.simulation.etcd import MOST_OPERATIONS, Change, Etcd
from kubeplace.helpers.errors import EnvironmentFault
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.util.deadlines import REQUEST
from kubeplace.helpers.waiting import eventually

type Listener = Callable[[Manifest | None, Manifest | None], None]
"""Given an object before and after a change."""

PREFIX = "/kube-apiserver"
_DIRECTORIES = {kind: about.plural for kind, about in KINDS.items()} | {
    "Node": "minions",
    "Service": "services/specs",
    "ReplicationController": "controllers",
    "Event": "events",
}
_KIND_IN = {directory.partition("/")[0]: kind for kind, directory in _DIRECTORIES.items()}
_LOOK_EVERY = 0.05


def key_of(manifest: Manifest) -> Key:
    return manifest["kind"], manifest["metadata"].get("namespace", ""), manifest["metadata"]["name"]


def uid_of(manifest: Manifest) -> str:
    return str(manifest["metadata"]["uid"])


def full_name(manifest: Manifest) -> str:
    return f"{manifest['metadata']['namespace']}/{manifest['metadata']['name']}"


def write(database: Etcd, manifests: Iterable[Manifest]) -> None:
    for batch in batched(manifests, MOST_OPERATIONS, strict=False):
        database.commit([_put(manifest) for manifest in batch])


def erase(database: Etcd, kinds: Iterable[str]) -> None:
    database.commit([etcd.delete_under(f"{PREFIX}/{_DIRECTORIES[kind]}") for kind in kinds])


class Store:
    """Follows etcd from now on, where it holds just `loaded`. Only the main thread may use it."""

    def __init__(self, database: Etcd, loaded: Iterable[Manifest], check: Callable[[], None]) -> None:
        self._etcd, self._check = database, check
        self._objects = defaultdict[str, dict[Key, Manifest]](dict)
        self._owned = defaultdict[str, dict[Key, None]](dict)
        self._before: dict[Key, Manifest | None] = {}
        self.listeners: list[Listener] = []
        self.progress = 0
        """The number of changes, but for those that a controller may go on making for ever."""
        for manifest in loaded:
            self._hold(key_of(manifest), manifest)
        self.revision = database.commit([]) or 0
        self._changes = SimpleQueue[list[Change]]()
        self.close = database.watch(self.revision, self._changes)

    def get(self, kind: str, namespace: str, name: str) -> Manifest | None:
        return self._objects[kind].get((kind, namespace, name))

    def latest(self, manifest: Manifest) -> Manifest | None:
        """That very object as it is now."""
        found = self.get(*key_of(manifest))
        return found if found and uid_of(found) == uid_of(manifest) else None

    def all(self, kind: str) -> list[Manifest]:
        return list(self._objects[kind].values())

    def owned_by(self, owner: Manifest, kind: str | None = None) -> list[Manifest]:
        return [self._objects[key[0]][key] for key in self._owned[uid_of(owner)] if kind in (None, key[0])]

    def owner_of(self, manifest: Manifest) -> Manifest | None:
        owner = controller_of(manifest)
        found = self.get(
            owner.get("kind", ""), manifest["metadata"].get("namespace", ""), owner.get("name", "")
        )
        return found if found and uid_of(found) == owner.get("uid") else None

    @property
    def changed_kinds(self) -> set[str]:
        return {kind for kind, _, _ in self._before}

    def put(self, *manifests: Manifest) -> None:
        write(self._etcd, manifests)
        self.catch_up()

    def delete(self, *manifests: Manifest) -> None:
        self._delete(map(key_of, manifests))
        self.catch_up()

    def change(self, manifests: Iterable[Manifest], edit: Callable[[Manifest], Manifest]) -> None:
        """Edit the latest state of each, undoing nothing that a controller writes meanwhile."""
        for batch in batched(manifests, MOST_OPERATIONS, strict=False):
            done = None
            while done is None:
                current = list(filter(None, map(self.latest, batch)))
                unchanged = {_path(key_of(manifest)): self.revision for manifest in current}
                done = self._etcd.commit([_put(edit(manifest)) for manifest in current], unchanged)
                self.catch_up(done)

    def catch_up(self, revision: int | None = None) -> None:
        """Take in all that has been written until now."""
        wanted = revision or self._etcd.commit([]) or 0

        def is_current() -> bool:
            self._check()
            return self.revision >= wanted

        what = "etcd to tell of a change"
        eventually(
            is_current, what=what, within=REQUEST, every=_LOOK_EVERY, pause=self.wait, blame=EnvironmentFault
        )

    def wait(self, seconds: float) -> None:
        """Take in the changes that have come, or else the first that come in that time."""
        with suppress(Empty):
            changes = self._changes.get(timeout=seconds)
            while True:
                for change in changes:
                    self._apply(change)
                changes = self._changes.get_nowait()

    def roll_back(self) -> None:
        """Undo every change, and stop following. Nothing else may be writing."""
        self.listeners.clear()
        self.catch_up()
        self.close()
        self._delete(key for key, before in self._before.items() if before is None)
        write(self._etcd, filter(None, self._before.values()))

    def _delete(self, keys: Iterable[Key]) -> None:
        for batch in batched(keys, MOST_OPERATIONS, strict=False):
            self._etcd.commit([etcd.delete(_path(key)) for key in batch])

    def _apply(self, change: Change) -> None:
        self.revision = change.revision
        if (key := _key_at(change.key)) is None:
            return
        after = json.loads(change.value) if change.value else None
        if after:
            after["metadata"].pop("managedFields", None)
        before = self._hold(key, after)
        self._before.setdefault(key, before)
        self.progress += key[0] not in ("Event", "HorizontalPodAutoscaler")
        for listener in self.listeners:
            listener(before, after)

    def _hold(self, key: Key, manifest: Manifest | None) -> Manifest | None:
        """Returns what it replaces."""
        objects = self._objects[key[0]]
        before = objects.get(key)
        if before and (owner := controller_of(before)):
            self._owned[owner.get("uid", "")].pop(key, None)
        if manifest is None:
            objects.pop(key, None)
        else:
            objects[key] = manifest
            if owner := controller_of(manifest):
                self._owned[owner.get("uid", "")][key] = None
        return before


def _put(manifest: Manifest) -> bytes:
    return etcd.put(_path(key_of(manifest)), json.dumps(manifest, separators=(",", ":")).encode())


def _path(key: Key) -> str:
    kind, namespace, name = key
    return "/".join(filter(None, (PREFIX, _DIRECTORIES[kind], namespace, name)))


def _key_at(path: str) -> Key | None:
    directory = path.removeprefix(f"{PREFIX}/").partition("/")[0]
    if (kind := _KIND_IN.get(directory)) is None or not path.startswith(
        top := f"{PREFIX}/{_DIRECTORIES[kind]}/"
    ):
        return None
    namespace, _, name = path.removeprefix(top).rpartition("/")
    return kind, namespace, name

"""Putting a user's objects into an API server that nobody else uses, and taking them out again."""

import json
import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import quote

from kubeplace.explain.inputs.admission import drop_merged_keys
from kubeplace.explain.inputs.manifests import WORKLOADS, Entry
from kubeplace.explain.inputs.snapshot import ClusterSnapshot, PodToPlace
from kubeplace.explain.notes import Notes
from kubeplace.helpers.kube.client import Api, ApiError
from kubeplace.helpers.kube.manifests import Manifest, collection, path_of
from kubeplace.helpers.objects import SYSTEM_PRIORITIES, containers_of
from kubeplace.helpers.util.parallel import in_parallel

_UNKNOWN_FIELD = re.compile(r'unknown field \\"(.*?)\\"')
_INDEX = re.compile(r"\[\d+\]")
_REFUSALS = (400, 403, 413, 422)
_INVALID = 422
_LONG_GRACE_SECONDS = 86400
_EPOCH = datetime(2000, 1, 1, tzinfo=UTC)


class Loader:
    def __init__(self, api: Api) -> None:
        self._api = api
        self.made: set[str] = set()
        """The path of everything that `clear` must remove."""

    def check(self, pods_to_place: Sequence[PodToPlace], notes: Notes) -> list[Manifest]:
        """Have the API server find the mistakes in what is to arrive. Returns the pods with its defaults."""
        for workload in {to_place.workload.key: to_place.workload for to_place in pods_to_place}.values():
            if workload.kind != "Pod":
                checked = workload.having(apiVersion=WORKLOADS[workload.kind])
                # Only its spelling matters: a Job from another cluster has labels that are invalid here.
                self._send(checked, notes, tolerate=_INVALID, dryRun="All")
        pods = []
        for pod in (to_place.pod for to_place in pods_to_place):
            spec = json.loads(self._send(pod, notes, dryRun="All"))["spec"]
            drop_merged_keys(spec)
            pods.append(pod.having(spec=spec, status={}).manifest)
        return pods

    def check_spelling(self, entries: Iterable[Entry], notes: Notes) -> None:
        """Of objects that will not be loaded. A system class is there already, and may not be made."""
        for entry in entries:
            if not entry.dumped and entry.name not in SYSTEM_PRIORITIES:
                self._send(entry, notes, tolerate=_INVALID, dryRun="All")

    def load(self, snapshot: ClusterSnapshot, pods: Iterable[Manifest], notes: Notes) -> None:
        """Create the cluster as it stands. `pods` are those to come."""
        images = {container["image"] for pod in pods for container in containers_of(pod)}
        images |= {f"{name}:latest" for name in images}
        nodes = [_holding_only(node, images) for node in snapshot.nodes]
        in_parallel(lambda entry: self.create(entry, notes), [*nodes, *snapshot.others, *snapshot.running])

    def create(self, entry: Entry, notes: Notes) -> None:
        path = path_of(entry.manifest)
        self.made.add(path)
        if entry.kind == "Namespace":
            self._put_namespace(entry, notes)
            return
        self._send(entry, notes)
        if entry.kind == "PodDisruptionBudget":
            self._api.patch(f"{path}/status", {"status": entry.manifest["status"]})
        elif entry.kind == "Pod" and entry.terminating:
            # It keeps its resources, but no longer counts towards topology spread.
            self._api.request("DELETE", path, {"gracePeriodSeconds": _LONG_GRACE_SECONDS})

    def set_start_times(self, pods: Sequence[Entry]) -> None:
        """Give running pods distinct start times in their true order: preemption spares the older."""
        by_age = sorted(pods, key=lambda pod: pod.manifest.get("status", {}).get("startTime", "unknown"))

        def stamp(ranked: tuple[int, Entry]) -> None:
            started = f"{_EPOCH + timedelta(seconds=ranked[0]):%Y-%m-%dT%H:%M:%SZ}"
            self._api.patch(f"{path_of(ranked[1].manifest)}/status", {"status": {"startTime": started}})

        in_parallel(stamp, enumerate(by_age))

    def clear(self) -> None:
        """Namespaces stay, since no controller finishes their removal. An empty one affects nothing."""
        in_parallel(self._api.delete, [path for path in self.made if not _is_namespace(path)])
        self.made.clear()

    def _put_namespace(self, entry: Entry, notes: Notes) -> None:
        self._send(entry, notes, tolerate=409)
        labels = entry.manifest["metadata"].get("labels", {})
        self._api.patch(path_of(entry.manifest), [{"op": "add", "path": "/metadata/labels", "value": labels}])

    def _send(self, entry: Entry, notes: Notes, tolerate: int | None = None, **query: Any) -> bytes:
        """An unknown field is a mistake, unless a cluster wrote it: then it is newer than this release."""
        manifest = entry.manifest
        path = collection(manifest["apiVersion"], entry.kind, quote(entry.namespace, safe=""))
        validation = "Warn" if entry.dumped else "Strict"
        try:
            response = self._api.open("POST", path, manifest, fieldValidation=validation, **query)
        except ApiError as refusal:
            if refusal.status == tolerate:
                return b""
            if refusal.status in _REFUSALS:
                raise entry.mistake(_cause(refusal.message)) from None
            raise
        for name in _UNKNOWN_FIELD.findall(response.headers.get("Warning", "")):
            remark = "fields that this release of Kubernetes does not know were left out"
            notes.add(remark, f"{entry.kind} {_INDEX.sub('[]', name)}")
        return response.data


def _holding_only(node: Entry, images: set[str]) -> Entry:
    """Images are most of a node's bytes, and each is scored by name, whatever else the node holds."""
    status = node.manifest.get("status", {})
    held = [image for image in status.get("images", []) if not images.isdisjoint(image.get("names", []))]
    return node.having(status=status | {"images": held})


def _cause(message: str) -> str:
    return re.sub(
        r"^.*? (?:cannot be handled as a \w+|is invalid): (?:strict decoding error: )?", "", message
    )


def _is_namespace(path: str) -> bool:
    return path.rpartition("/")[0] == collection("v1", "Namespace")

"""Leases: signs of life for a run and its synthetic nodes, and a lock between runs."""

import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from http import HTTPStatus

from kubeplace.helpers.errors import EnvironmentFault
from kubeplace.helpers.kube.client import Api, ApiError, unless
from kubeplace.helpers.kube.labels import LOCK_HOLDER_LABEL
from kubeplace.helpers.kube.manifests import Manifest, collection, path_of
from kubeplace.helpers.util.deadlines import LOCK
from kubeplace.helpers.util.parallel import in_parallel
from kubeplace.helpers.waiting import eventually

NODE_LEASES = "kube-node-lease"
# Longer than the request deadline, so a run that outlasts an API server restart is not taken for dead.
LEASE_SECONDS = 40
RENEW_SECONDS = 5
RUN_LEASE = "kubeplace-run"


def run_namespace(run: str) -> str:
    """Holds the run's own lease. Every name that the run gives starts with it."""
    return f"kubeplace-{run}"


def run_lease_path(run: str) -> str:
    return f"{collection('coordination.k8s.io/v1', 'Lease', run_namespace(run))}/{RUN_LEASE}"


def lease(api: Api, namespace: str, name: str, labels: dict[str, str]) -> Manifest:
    return {
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": name, "namespace": namespace, "labels": labels},
        "spec": {"holderIdentity": name, "leaseDurationSeconds": LEASE_SECONDS, "renewTime": _stamp(api)},
    }


def expired(api: Api, renewed: str) -> bool:
    return api.server_time() - datetime.fromisoformat(renewed) > timedelta(seconds=LEASE_SECONDS)


def _stamp(api: Api) -> str:
    return api.server_time().strftime("%Y-%m-%dT%H:%M:%S.%fZ")


@dataclass
class _Postponed:
    manifest: Manifest
    due: float
    creating: threading.Lock = field(default_factory=threading.Lock)
    refusal: ApiError | None = None


class Heartbeat:
    """Renews leases from a thread for as long as the process lives."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._uids: dict[str, str] = {}
        self._postponed: dict[str, _Postponed] = {}
        self._stopped = threading.Event()
        threading.Thread(target=self._beat, name="heartbeat", daemon=True).start()

    def keep(self, manifest: Manifest) -> Manifest:
        """Create a lease and keep it fresh."""
        created = self._api.create(manifest)
        self._uids[path_of(created)] = created["metadata"]["uid"]
        return created

    def keep_if_it_lasts(self, manifest: Manifest) -> None:
        """The same within two beats, which is a kubelet's own interval. Most nodes have gone by then."""
        self._postponed[path_of(manifest)] = _Postponed(manifest, time.monotonic() + RENEW_SECONDS)

    def check(self, manifest: Manifest) -> None:
        """Raise if a postponed lease has been refused."""
        if (postponed := self._postponed.get(path_of(manifest))) and postponed.refusal:
            raise postponed.refusal

    def delete(self, manifest: Manifest) -> None:
        path = path_of(manifest)
        if postponed := self._postponed.get(path):
            with postponed.creating:
                self._postponed.pop(path, None)
        if uid := self._uids.pop(path, None):
            with unless(HTTPStatus.CONFLICT):
                self._api.delete(path, uid=uid)

    def stop(self) -> None:
        self._stopped.set()

    @contextmanager
    def lock(self, name: str, labels: dict[str, str]) -> Iterator[None]:
        """Hold a cluster-wide lock. One whose holder stopped renewing it is taken over."""
        labels = labels | {LOCK_HOLDER_LABEL: secrets.token_hex(8)}

        def take() -> Manifest | None:
            wanted = lease(self._api, NODE_LEASES, name, labels)
            with unless(HTTPStatus.CONFLICT):
                return self.keep(wanted)
            held = self._api.find(path_of(wanted))
            if held and expired(self._api, held["spec"]["renewTime"]):
                self._api.delete_own(held)
            return None

        held = eventually(take, what=f"another run to release {name}", within=LOCK, blame=EnvironmentFault)
        assert held is not None
        try:
            yield
        finally:
            self.delete(held)

    def _beat(self) -> None:
        while not self._stopped.wait(RENEW_SECONDS):
            in_parallel(self._renew, list(self._uids))
            in_parallel(self._create_if_due, list(self._postponed.values()))

    def _create_if_due(self, postponed: _Postponed) -> None:
        path = path_of(postponed.manifest)
        with postponed.creating, suppress(EnvironmentFault):
            if self._postponed.get(path) is postponed and time.monotonic() >= postponed.due:
                try:
                    self.keep(postponed.manifest)
                    del self._postponed[path]
                except ApiError as refusal:
                    postponed.refusal = refusal

    def _renew(self, path: str) -> None:
        # Whatever a lost lease leads to is reported by the case that depends on it.
        with suppress(EnvironmentFault):
            if uid := self._uids.get(path):
                self._api.patch(path, {"metadata": {"uid": uid}, "spec": {"renewTime": _stamp(self._api)}})

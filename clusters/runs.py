"""Which runs are alive in a shared cluster, and removing what the dead ones left.

Each process that runs cases keeps a namespace with a Lease in it. A run is dead when that Lease has
expired by the API server's clock, or when its lock file on this machine has lost its holder.
"""

import fcntl
import platform
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from pathlib import Path

from kubeplace.clusters.binaries.cache import cache_dir
from kubeplace.helpers.api import Api, ApiError, unless
from kubeplace.helpers.cluster import RUN_LABEL
from kubeplace.helpers.errors import ClusterDown, EnvironmentFault
from kubeplace.helpers.leases import NODE_LEASES, Heartbeat, expired, lease
from kubeplace.helpers.nodes import NODE_COUNT_LOCK
from kubeplace.helpers.paths import NAMESPACES, NODES, Manifest, collection, name_of, path_of
from kubeplace.helpers.sandbox import CLUSTER_WIDE

_RUN_LEASE = "kubeplace-run"
# In the order of removal.
_PLACES = (
    NAMESPACES,
    NODES,
    *(collection(api_version, kind) for kind, api_version in CLUSTER_WIDE.items()),
    collection("coordination.k8s.io/v1", "Lease", NODE_LEASES),
)


@dataclass
class Run:
    """What one run has in a cluster. Namespaces stand for all that they hold."""

    identity: str
    objects: list[Manifest] = field(default_factory=list)

    def last_seen(self, api: Api) -> str:
        """When the run last gave a sign of life, by the server's clock."""
        beat = api.find(f"{collection('coordination.k8s.io/v1', 'Lease', _home(self.identity))}/{_RUN_LEASE}")
        return str(
            beat["spec"]["renewTime"]
            if beat
            else max(o["metadata"]["creationTimestamp"] for o in self.objects)
        )

    def is_dead(self, api: Api) -> bool:
        try:
            with _lock_file(self.identity).open("rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
                # A cache folder can be copied or shared; a lock only shows on the machine that took it.
                if lock.read() == _this_machine():
                    return True
        except BlockingIOError:
            return False
        except OSError:
            pass
        return expired(api, self.last_seen(api))

    def remove(self, api: Api) -> None:
        for leftover in self.objects:
            with unless(HTTPStatus.CONFLICT):  # another sweep got there first
                api.delete(path_of(leftover), uid=leftover["metadata"]["uid"])
            if leftover["kind"] == "Namespace":
                # With no kubelet to confirm it, a pod's graceful deletion would never end.
                with unless(HTTPStatus.FORBIDDEN):
                    api.delete(collection("v1", "Pod", name_of(leftover)))
        with suppress(OSError):
            _lock_file(self.identity).unlink()


def runs_in(api: Api) -> list[Run]:
    """Every run that has objects in the cluster, as far as the user's rights show."""
    found: dict[str, list[Manifest]] = defaultdict(list)
    for place in _PLACES:
        labelled = []
        # Whoever may not list a kind could not have made any.
        with nullcontext() if place == NAMESPACES else unless(HTTPStatus.FORBIDDEN):
            labelled = api.items(place, labelSelector=RUN_LABEL)
        for each in labelled:
            identity = each["metadata"]["labels"][RUN_LABEL]
            # A label can be copied onto anything, so the name must be ours too.
            ours = name_of(each).startswith(_home(identity)) or name_of(each) == NODE_COUNT_LOCK
            if identity and ours and "deletionTimestamp" not in each["metadata"]:
                found[identity].append(each)
    return [Run(identity, objects) for identity, objects in found.items()]


def sweep_quietly(api: Api) -> None:
    """Remove what dead runs left. Failing to is no reason to stop this run."""
    with suppress(ApiError):
        for run in runs_in(api):
            if run.is_dead(api):
                run.remove(api)


@contextmanager
def announce(api: Api, identity: str, labels: dict[str, str] | None = None) -> Iterator[Heartbeat]:
    """Show a run to be alive, and at the end remove anything of its own that a case failed to.

    `labels` are added to the run's namespace.
    """
    with ExitStack() as cleanup:
        with suppress(OSError):  # without the file, the run is judged by its Lease alone
            _lock_file(identity).parent.mkdir(parents=True, exist_ok=True)
            lock = cleanup.enter_context(_lock_file(identity).open("ab", buffering=0))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            lock.write(_this_machine())
        cleanup.callback(_withdraw, api, identity)
        heartbeat = Heartbeat(api)
        cleanup.callback(heartbeat.stop)
        api.create(home_of(identity, labels))
        heartbeat.keep(lease(api, _home(identity), _RUN_LEASE, {RUN_LABEL: identity}))
        yield heartbeat


def home_of(identity: str, labels: dict[str, str] | None = None) -> Manifest:
    metadata = {"name": _home(identity), "labels": {RUN_LABEL: identity, **(labels or {})}}
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}


def _withdraw(api: Api, identity: str) -> None:
    try:
        for run in runs_in(api):
            if run.identity == identity:
                run.remove(api)
    except EnvironmentFault as fault:
        raise ClusterDown(f"could not clean up, so run `kubeplace clean` later: {fault}") from None


def _home(identity: str) -> str:
    return f"kubeplace-{identity}"


def _lock_file(identity: str) -> Path:
    return cache_dir() / "runs" / f"{identity}.lock"


def _this_machine() -> bytes:
    return platform.node().encode()

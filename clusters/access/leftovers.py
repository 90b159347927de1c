"""Which runs are alive in a shared cluster, and removing what the dead ones left.

Each process that runs cases keeps a namespace with a Lease in it. A run is dead when that Lease has
expired by the API server's clock, or when its lock file on this machine has lost its holder.
"""

import fcntl
import platform
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from http import HTTPStatus
from pathlib import Path

from kubeplace.clusters.access.fence import (
    FENCE_COLLECTIONS,
    FENCE_KINDS,
    put_up_fence,
    wait_until_nodes_are_forgotten,
)
from kubeplace.clusters.binaries.cache import cache_dir
from kubeplace.helpers.cluster import Cluster, Need
from kubeplace.helpers.errors import ClusterDown, EnvironmentFault
from kubeplace.helpers.kube.client import Api, ApiError, unless
from kubeplace.helpers.kube.labels import COLLECTIONS_ANNOTATION, RUN_LABEL
from kubeplace.helpers.kube.leases import (
    NODE_LEASES,
    RUN_LEASE,
    Heartbeat,
    expired,
    lease,
    run_lease_path,
    run_namespace,
)
from kubeplace.helpers.kube.manifests import NAMESPACES, NODES, Manifest, collection, name_of
from kubeplace.helpers.kube.version import Release
from kubeplace.helpers.sandbox import CLUSTER_WIDE, FIXED_NAMES
from kubeplace.helpers.sandbox.nodes import NODE_COUNT_LOCK
from kubeplace.helpers.util.parallel import try_all

_USUAL_COLLECTIONS = (
    NODES,
    *(collection(api_version, kind) for kind, api_version in CLUSTER_WIDE.items()),
    collection("coordination.k8s.io/v1", "Lease", NODE_LEASES),
    *FENCE_COLLECTIONS,
)


@dataclass
class Run:
    """What one run has in a cluster. Namespaces stand for all that they hold."""

    identity: str
    objects: dict[str, Manifest] = field(default_factory=dict)
    """By path."""

    def last_seen(self, api: Api) -> str:
        """When the run last gave a sign of life, by the server's clock."""
        beat = api.find(run_lease_path(self.identity))
        return str(
            beat["spec"]["renewTime"]
            if beat
            else max(made["metadata"]["creationTimestamp"] for made in self.objects.values())
        )

    def is_dead(self, api: Api) -> bool:
        try:
            with _lock_file(self.identity).open("rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
                # A cache directory can be copied or shared; a lock only shows on the machine that took it.
                if lock.read() == _this_machine():
                    return True
        except BlockingIOError:
            return False
        except OSError:
            pass
        return expired(api, self.last_seen(api))

    def remove(self, api: Api) -> None:
        """The fence goes only once the nodes have, and the run's own namespace last."""
        home = run_namespace(self.identity)
        last = {path: made for path, made in self.objects.items() if name_of(made) == home}
        others = {path: made for path, made in self.objects.items() if path not in last}
        # Pods go before their nodes: a scheduler may trip over one that outlives its node.
        namespaces = [path for path, made in others.items() if made["kind"] == "Namespace"]
        try:
            try_all(partial(self._delete, api), namespaces)
        finally:
            try_all(partial(self._delete, api), others.keys() - namespaces)
        if any(made["kind"] in FENCE_KINDS for made in last.values()):
            nodes = map(name_of, api.items(NODES, labelSelector=f"{RUN_LABEL}={self.identity}"))
            for name in (name for name in nodes if name.startswith(home)):
                raise EnvironmentFault(
                    f"the synthetic node {name} has not gone, so its admission policy stays"
                )
            wait_until_nodes_are_forgotten(api, self.identity)
        for path in reversed(last):
            self._delete(api, path)
        _remove_lock_file(self.identity)

    def _delete(self, api: Api, path: str) -> None:
        leftover = self.objects[path]
        api.delete_own(leftover, path)
        if leftover["kind"] == "Namespace":
            # With no kubelet to confirm it, a pod's graceful deletion would never end.
            with unless(HTTPStatus.FORBIDDEN):
                api.delete(collection("v1", "Pod", name_of(leftover)))


def runs_in(api: Api) -> list[Run]:
    """Every run that has objects in the cluster, as far as the user's permissions show."""
    runs: dict[str, Run] = {}

    def gather(place: str) -> None:
        for made in api.items(place, labelSelector=RUN_LABEL):
            identity, name = made["metadata"]["labels"][RUN_LABEL], name_of(made)
            # A label can be copied onto anything, so the name must be ours too.
            ours = name.startswith(run_namespace(identity)) or name == NODE_COUNT_LOCK
            if (
                identity
                and (ours or made["kind"] in FIXED_NAMES)
                and "deletionTimestamp" not in made["metadata"]
            ):
                runs.setdefault(identity, Run(identity)).objects[f"{place}/{name}"] = made

    gather(NAMESPACES)
    leases = (api.find(run_lease_path(identity)) or {"metadata": {}} for identity in list(runs))
    noted = [
        *found["metadata"].get("annotations", {}).get(COLLECTIONS_ANNOTATION, "").split() for found in leases
    ]
    for place in dict.fromkeys([*_USUAL_COLLECTIONS, *noted]):
        # Whoever may not list a kind could not have made any.
        with unless(HTTPStatus.FORBIDDEN), unless(HTTPStatus.NOT_FOUND):
            gather(place)
    return list(runs.values())


def join_shared_cluster(cluster: Cluster, cleanup: ExitStack, *, outlives_the_run: bool = True) -> None:
    """What every target does on a cluster that outlives the process: sweep, hold a Lease, fence its nodes."""
    sweep_quietly(cluster.api)
    cluster.removes_namespaces = outlives_the_run
    holding = hold_run_lease(cluster.api, cluster.run, withdraw=outlives_the_run)
    cluster.heartbeat = cleanup.enter_context(holding)
    # Before 1.30 there can be no fence, which only a cluster that may be harmed can do without.
    if cluster.release >= Release(1, 30) or not cluster.offers(Need.DISPOSABLE):
        cluster.on_demand[Need.SYNTHETIC_NODES] = partial(put_up_fence, cluster)


def sweep_quietly(api: Api) -> None:
    """Remove what dead runs left. Failing to is no reason to stop this run."""
    with suppress(ApiError):
        for run in runs_in(api):
            with suppress(EnvironmentFault):
                if run.is_dead(api):
                    run.remove(api)


@contextmanager
def hold_run_lease(
    api: Api, identity: str, labels: dict[str, str] | None = None, *, withdraw: bool = True
) -> Iterator[Heartbeat]:
    """Show a run to be alive. If `withdraw`, at the end remove anything of its own that a case failed to.

    `labels` are added to the run's namespace.
    """
    with ExitStack() as cleanup:
        with suppress(OSError):  # without the file, the run is judged by its Lease alone
            _lock_file(identity).parent.mkdir(parents=True, exist_ok=True)
            lock = cleanup.enter_context(_lock_file(identity).open("ab", buffering=0))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            lock.write(_this_machine())
        cleanup.callback(partial(_withdraw, api) if withdraw else _remove_lock_file, identity)
        heartbeat = Heartbeat(api)
        cleanup.callback(heartbeat.stop)
        api.create(run_namespace_manifest(identity, labels))
        heartbeat.keep(lease(api, run_namespace(identity), RUN_LEASE, {RUN_LABEL: identity}))
        yield heartbeat


def run_namespace_manifest(identity: str, labels: dict[str, str] | None = None) -> Manifest:
    metadata = {"name": run_namespace(identity), "labels": {RUN_LABEL: identity, **(labels or {})}}
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}


def _withdraw(api: Api, identity: str) -> None:
    try:
        for run in runs_in(api):
            if run.identity == identity:
                run.remove(api)
    except EnvironmentFault as fault:
        raise ClusterDown(f"could not clean up, so run `kubeplace clean` later: {fault}") from None


def _lock_file(identity: str) -> Path:
    return cache_dir() / "runs" / f"{identity}.lock"


def _remove_lock_file(identity: str) -> None:
    with suppress(OSError):
        _lock_file(identity).unlink()


def _this_machine() -> bytes:
    return platform.node().encode()

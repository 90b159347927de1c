"""What a target offers to cases. A case declares its needs and never asks which target it is on."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from pathlib import Path

from kubeplace.helpers.errors import NewerThanRelease, Unavailable
from kubeplace.helpers.kube.client import Api
from kubeplace.helpers.kube.discovery import Discovery
from kubeplace.helpers.kube.feature_gates import FeatureGate, reported_gates
from kubeplace.helpers.kube.labels import COLLECTIONS_ANNOTATION
from kubeplace.helpers.kube.leases import Heartbeat, run_lease_path
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.kube.version import Release
from kubeplace.helpers.kubelet.pod_settings import Workloads
from kubeplace.helpers.scheduler.known_nodes import KnownNodes
from kubeplace.helpers.scheduler.profile import Profile
from kubeplace.helpers.scheduler.score_log import ScoreLog

__all__ = ["Cluster", "Need"]


class Need(Enum):
    SYNTHETIC_NODES = "synthetic nodes and cluster-wide classes"
    SCHEDULER_LOG = "the scheduler's log"
    KUBELETS = "real kubelets"
    REAL_NODES = "nodes that the cluster already has"
    CONTROLLERS = "the controllers of ReplicaSets, budgets, volumes and device claims"
    KUBE_SCHEDULER = "kube-scheduler, or a scheduler that is built on it"
    OWN_SCHEDULER = "a kube-scheduler of the case's own"
    DISPOSABLE = "a cluster that may be harmed"


@dataclass
class Cluster:
    """A running cluster, as one process of one run sees it."""

    api: Api
    kubeconfig: Path
    """A private file that holds only this cluster, for other processes."""
    versions: dict[str, str]
    """Each known component's version; always has `kube-apiserver`."""
    lacks: dict[Need, str]
    """For each need that the target cannot meet, how to get it."""
    on_demand: dict[Need, Callable[[], object]] = field(default_factory=dict)
    """What to start the first time that a case has the need."""
    score_log: ScoreLog | None = None
    known_nodes: KnownNodes | None = None
    heartbeat: Heartbeat | None = None
    """Set on a cluster that others use too, or that has a node controller."""
    removes_namespaces: bool = False
    """That takes some 80 requests for each, so empty ones are left to go with a cluster that soon will."""
    missing_permissions: Callable[[str], str | None] = field(default=lambda _: None)
    """Given the name of a role in clusters/access/rbac/, says which of its permissions the user lacks."""
    load_image: Callable[[str, Path], None] | None = None
    """Given a real node's name and an image archive, puts the image in that node's runtime."""
    profile: Profile = field(default_factory=Profile)
    """The scheduler that pods ask for, and what is expected of it."""
    by_placements: bool = False
    """Whether the scheduler's wording is not to be relied on, so that only a placement proves anything."""
    start_scheduler: Callable[[Manifest], AbstractContextManager[tuple[ScoreLog, KnownNodes]]] | None = None
    """Given a KubeSchedulerConfiguration, runs one more kube-scheduler."""
    workloads: Workloads = field(default_factory=Workloads)
    foreign_taints: set[tuple[str, str]] = field(default_factory=set)
    """The key and effect of each taint that something else has given to a synthetic node."""
    empty_pools: dict[str, str] = field(default_factory=dict)
    """By selector, those for which a case has waited on an autoscaler in vain, with its reason to skip."""
    run: str = field(default_factory=lambda: secrets.token_hex(4))
    _noted_collections: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.start_scheduler is None:
            self.lacks[Need.OWN_SCHEDULER] = "use --target local"

    @property
    def release(self) -> Release:
        return Release.parse(self.versions.get("kube-scheduler") or self.versions["kube-apiserver"])

    @property
    def shared(self) -> bool:
        return self.heartbeat is not None

    @property
    def scheduler_name(self) -> str:
        return self.profile.name

    @contextmanager
    def using(self, **fields: object) -> Iterator[None]:
        """Give these fields other values for a while. A process runs one case at a time."""
        before = {name: getattr(self, name) for name in fields}
        vars(self).update(fields)
        try:
            yield
        finally:
            vars(self).update(before)

    def offers(self, need: Need) -> bool:
        return need not in self.lacks

    def require(self, *needs: Need) -> None:
        for need in needs:
            if need in self.lacks:
                raise Unavailable(f"needs {need.value}: {self.lacks[need]}")
        for need in needs:
            if start := self.on_demand.get(need):
                try:
                    start()
                except Unavailable as lack:
                    self.lacks[need] = str(lack)
                    self.require(need)
                del self.on_demand[need]

    def require_role(self, role: str) -> None:
        if complaint := self.missing_permissions(role):
            raise Unavailable(complaint)

    def note_cluster_wide(self, collection: str) -> None:
        """Tell whoever cleans up after a kill to look in this collection too."""
        if self.shared and collection not in self._noted_collections:
            noted = " ".join([*self._noted_collections, collection])
            self.api.patch(
                run_lease_path(self.run), {"metadata": {"annotations": {COLLECTIONS_ANNOTATION: noted}}}
            )
            self._noted_collections.append(collection)

    @cached_property
    def discovery(self) -> Discovery:
        return Discovery(self.api)

    @cached_property
    def assigns_uids(self) -> bool:
        """OpenShift gives each namespace a range of users, and refuses a pod that names another."""
        return self.shared and self.api.find("/apis/security.openshift.io/v1") is not None

    def require_gate(self, gate: FeatureGate) -> None:
        gate.require(self.release, self._gates)

    @cached_property
    def _gates(self) -> dict[str, bool]:
        return reported_gates(self.api)

    def require_release(self, first: str, behaviour: str) -> None:
        if self.release < Release.parse(first):
            raise NewerThanRelease(f"{behaviour} from Kubernetes {first}; this is {self.release}")

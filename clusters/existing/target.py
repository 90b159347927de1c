"""The existing target: somebody's cluster, in which kubeplace starts nothing."""

from contextlib import closing
from functools import cache, cached_property, partial
from typing import override

from kubeplace.clusters.access.kubeconfig import Kubeconfig
from kubeplace.clusters.access.leftovers import join_shared_cluster
from kubeplace.clusters.access.preflight import (
    is_for_safety,
    missing_permissions,
    require_permissions,
    server_version,
)
from kubeplace.clusters.access.scheduler_log import find_score_log
from kubeplace.clusters.settings import Settings
from kubeplace.clusters.target import Target
from kubeplace.helpers.cluster import Cluster, Need
from kubeplace.helpers.kube.client import Api
from kubeplace.helpers.kube.version import Release

# kubernetes/kubernetes issue 124930.
_CRASH_ON_A_MISSING_NODE = ("1.27.14", "1.28.10", "1.29.5", "1.30.0", "1.30.1")


class ExistingTarget(Target):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.kubeconfig = Kubeconfig.load(settings.kubeconfig, settings.kube_context)

    @cached_property
    def api(self) -> Api:
        return self.cleanup.enter_context(closing(self.kubeconfig.connect(group=self.group)))

    @cached_property
    def version(self) -> str:
        return server_version(self.api)

    @override
    def prepare(self) -> str:
        server = f"{self.api.server}, Kubernetes {self.version}"
        require_permissions(self.api, synthetic_nodes=self.settings.allow_synthetic_nodes)
        return f"existing cluster {server}, context {self.kubeconfig.context}"

    @override
    def connect(self) -> Cluster:
        lacks = {Need.DISPOSABLE: "use --target local or --target kind"}
        if score_log := find_score_log(self.api):
            self.cleanup.callback(score_log.close)
        else:
            lacks[Need.SCHEDULER_LOG] = (
                "it takes a readable kube-scheduler pod with --vmodule=schedule_one=10"
            )
        if not self.settings.allow_synthetic_nodes:
            lacks[Need.SYNTHETIC_NODES] = "pass --allow-synthetic-nodes to consent to them"
        elif str(Release.parse(self.version)) in _CRASH_ON_A_MISSING_NODE:
            lacks[Need.SYNTHETIC_NODES] = (
                f"upgrade from {self.version}: its scheduler crashes if a DaemonSet's pod outlives its node"
            )
        elif complaint := missing_permissions(self.api, "synthetic-nodes", is_for_safety):
            lacks[Need.SYNTHETIC_NODES] = f"nothing could keep other pods off them; {complaint}"
        cluster = Cluster(
            self.api,
            self.kubeconfig.save(self.group),
            {"kube-apiserver": self.version},
            lacks,
            score_log=score_log,
            missing_permissions=cache(partial(missing_permissions, self.api)),
            workloads=self.settings.workloads,
        )
        join_shared_cluster(cluster, self.cleanup)
        return cluster

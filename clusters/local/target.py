"""The local target: etcd, kube-apiserver and kube-scheduler as loopback processes, one set a worker."""

from collections.abc import Sequence
from contextlib import closing
from functools import cached_property
from http import HTTPStatus
from pathlib import Path
from typing import override

from kubeplace.clusters.access.kubeconfig import Kubeconfig
from kubeplace.clusters.binaries.catalogue import KUBERNETES
from kubeplace.clusters.binaries.finder import Binaries
from kubeplace.clusters.local.apiserver import READY_BUT_FOR_SYSTEM_CLASSES, ApiServer, Keys, start_etcd
from kubeplace.clusters.local.scheduler import LogFile, Scheduler
from kubeplace.clusters.settings import Settings, gates_flag
from kubeplace.clusters.target import Target
from kubeplace.helpers.cluster import Cluster, Need
from kubeplace.helpers.kube.client import Api, unless
from kubeplace.helpers.objects import SYSTEM_PRIORITIES, priority_class
from kubeplace.helpers.scheduler.known_nodes import KnownNodes
from kubeplace.helpers.scheduler.score_log import ScoreLog

_CONTROL_PLANE = ("etcd", "kube-apiserver", "kube-scheduler")
_NO_NODES = "the local target has none; use --target kind or --target existing"


class LocalTarget(Target):
    def __init__(self, settings: Settings, apiserver_flags: Sequence[str] = ()) -> None:
        super().__init__(settings)
        self.apiserver_flags = apiserver_flags
        self.binaries = Binaries(settings)
        self._release = self.binaries.wanted_version(KUBERNETES)
        self._started = False

    @cached_property
    def versions(self) -> dict[str, str]:
        """Of what has been started."""
        return self.binaries.provenance(_CONTROL_PLANE, self.group)

    @override
    def prepare(self) -> str:
        self.binaries.obtain(_CONTROL_PLANE)
        self._scheduler(self.settings.scheduler_config).validate()
        own = [name for name in _CONTROL_PLANE if self.binaries.own(name)]
        if own:
            return f"local control plane, with {', '.join(own)} from {self.settings.bin_dir}"
        return f"local control plane, Kubernetes {self._release.removeprefix('v')}"

    def start(self) -> None:
        """Launch etcd and the API server, without waiting for them."""
        if self._started:
            return
        self._started = True
        self.scheduler = self._scheduler(self.settings.scheduler_config)
        start_etcd(self.group, self.binaries.path("etcd"))
        binary = self.binaries.path("kube-apiserver")
        flags = [*self.settings.apiserver_gate_flags, *self.apiserver_flags]
        self.apiserver = ApiServer(self.group, binary, Keys.make(self.group), flags=flags)

    @override
    def connect(self) -> Cluster:
        api = self._client()
        # Started sooner, the scheduler would be refused and back off for a second or more.
        self.scheduler.start(self.group, self.apiserver.kubeconfig)
        self.apiserver.wait_until_serving(READY_BUT_FOR_SYSTEM_CLASSES)
        for name, value in SYSTEM_PRIORITIES.items():
            with unless(HTTPStatus.CONFLICT):
                api.create(priority_class(name, value))
        log = self.group.services["kube-scheduler"].log
        return Cluster(
            api,
            self.apiserver.kubeconfig,
            self.versions,
            lacks={Need.KUBELETS: _NO_NODES, Need.REAL_NODES: _NO_NODES},
            on_demand={Need.CONTROLLERS: lambda: self.start_controllers("replicaset", "disruption")},
            score_log=ScoreLog(LogFile(log), self.group.check),
            known_nodes=KnownNodes(LogFile(log)),
            scheduler_name=self.scheduler.profile,
            workloads=self.settings.workloads,
        )

    def start_controllers(self, *controllers: str) -> None:
        self.versions.update(self.binaries.provenance(["kube-controller-manager"], self.group))
        # It would ask for itself, but only once a second.
        self.apiserver.wait_until_serving("/healthz")
        self.group.serve(
            "kube-controller-manager",
            [
                self.binaries.path("kube-controller-manager"),
                f"--kubeconfig={self.apiserver.kubeconfig}",
                f"--controllers={','.join(controllers)}",
                "--leader-elect=false",
                "--secure-port=0",
                "--kube-api-qps=1000",
                "--kube-api-burst=2000",
                *gates_flag(self.settings.feature_gates),
            ],
        )

    @override
    def logs(self) -> dict[str, str]:
        services = self.group.services.values() if self._started else ()
        return {process.log.name: process.log_tail() for process in services}

    def _client(self) -> Api:
        """Once the API server answers at all."""
        self.start()
        self.apiserver.wait_until_serving("/version")
        return self.cleanup.enter_context(
            closing(Kubeconfig.load(self.apiserver.kubeconfig).connect(self.group.check))
        )

    def _scheduler(self, config_file: Path | None) -> Scheduler:
        return Scheduler(self.binaries.path("kube-scheduler"), config_file, self.settings.feature_gates)

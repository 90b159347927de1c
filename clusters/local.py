"""The local target: etcd, kube-apiserver and kube-scheduler as loopback processes, one set a worker."""

import re
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from http import HTTPStatus
from typing import override

from kubeplace.clusters.apiserver import READY_BUT_FOR_SYSTEM_CLASSES, ApiServer, Keys, start_etcd
from kubeplace.clusters.processes import ProcessGroup
from kubeplace.clusters.programs import Programs
from kubeplace.clusters.scheduler import LogFile, Scheduler
from kubeplace.clusters.settings import Settings
from kubeplace.clusters.target import Target
from kubeplace.helpers.errors import ClusterDown
from kubeplace.helpers.objects import SYSTEM_PRIORITIES, priority_class
from kubeplace.helpers.roster import Roster
from kubeplace.helpers.scorelog import ScoreLog
from kubeplace.helpers.waiting import START_UP
lazy from kubeplace.clusters.kubeconfig import Kubeconfig
lazy from kubeplace.helpers.api import Api, unless
lazy from kubeplace.helpers.cluster import Cluster, Need

_CONTROL_PLANE = ("etcd", "kube-apiserver", "kube-scheduler")
_NO_NODES = "the local target has none; use --target kind or --target existing"


class LocalTarget(Target):
    def __init__(self, settings: Settings, apiserver_flags: Sequence[str] = ()) -> None:
        super().__init__(settings)
        self.apiserver_flags = apiserver_flags
        self.programs = Programs(settings)
        for name in _CONTROL_PLANE:
            _ = self.programs.own(name) or self.programs.package(name)
        self._booting: Future[None] | None = None

    @property
    def is_at_hand(self) -> bool:
        """Whether it can start with nothing to fetch."""
        return all(map(self.programs.is_at_hand, _CONTROL_PLANE))

    @override
    def prepare(self) -> str:
        for name in _CONTROL_PLANE:
            self.programs.path(name)
        self._scheduler().validate()
        own = [name for name in _CONTROL_PLANE if self.programs.own(name)]
        if own:
            return f"local control plane, with {', '.join(own)} from {self.settings.bin_dir}"
        return f"local control plane, Kubernetes {self.programs.package('kube-scheduler').version}"

    @override
    def start(self) -> None:
        if self._booting is not None:
            return
        background = self.cleanup.enter_context(ThreadPoolExecutor(1))
        self.group = self.cleanup.enter_context(ProcessGroup())
        self.scheduler = self._scheduler()
        start_etcd(self.group, self.programs.path("etcd"))
        program = self.programs.path("kube-apiserver")
        self.apiserver = ApiServer(self.group, program, Keys.make(self.group), flags=self.apiserver_flags)
        self._booting = background.submit(self._finish_boot)

    @override
    def stand_by(self) -> None:
        self.close()
        self._booting = None

    @override
    def connect(self) -> Cluster:
        self.start()
        versions = {name: self._version(name) for name in ("etcd", "kube-scheduler")}
        api = self._client()
        for name, value in SYSTEM_PRIORITIES.items():
            with unless(HTTPStatus.CONFLICT):
                api.create(priority_class(name, value))
        log = self.group.services["kube-scheduler"].log
        return Cluster(
            api,
            self.apiserver.kubeconfig,
            versions | {"kube-apiserver": api.get("/version")["gitVersion"]},
            lacks={Need.KUBELETS: _NO_NODES, Need.REAL_NODES: _NO_NODES},
            on_demand={Need.CONTROLLERS: lambda: self.start_controllers("replicaset", "disruption")},
            score_log=ScoreLog(LogFile(log), self.group.check),
            roster=Roster(LogFile(log)),
            scheduler_name=self.scheduler.profile,
            workloads=self.settings.workloads,
        )

    def start_controllers(self, *controllers: str) -> None:
        # It would ask for itself, but only once a second.
        self.apiserver.wait_until_serving("/healthz")
        self.group.serve(
            "kube-controller-manager",
            [
                self.programs.path("kube-controller-manager"),
                f"--kubeconfig={self.apiserver.kubeconfig}",
                f"--controllers={','.join(controllers)}",
                "--leader-elect=false",
                "--secure-port=0",
                "--kube-api-qps=1000",
                "--kube-api-burst=2000",
            ],
        )

    @override
    def logs(self) -> dict[str, str]:
        services = self.group.services.values() if self._booting else ()
        return {process.log.name: process.log_tail() for process in services}

    def _client(self) -> Api:
        """Once the boot is over. Whatever talks HTTP is imported during it, and not before."""
        api = Kubeconfig.load(self.apiserver.kubeconfig).connect(self.group.check)
        self.cleanup.enter_context(closing(api))
        assert self._booting is not None
        self._booting.result()
        return api

    def _scheduler(self) -> Scheduler:
        return Scheduler(self.programs.path("kube-scheduler"), self.settings.scheduler_config)

    def _finish_boot(self) -> None:
        # Started sooner, the scheduler would be refused and back off for a second or more.
        self.apiserver.wait_until_serving("/version")
        self.scheduler.start(self.group, self.apiserver.kubeconfig)
        self.apiserver.wait_until_serving(READY_BUT_FOR_SYSTEM_CLASSES)

    def _version(self, name: str) -> str:
        if not self.programs.own(name):
            return f"v{self.programs.package(name).version}"
        process = self.group.spawn(f"{name}-version", [self.programs.path(name), "--version"], {})
        if not process.ends_within(START_UP.seconds):
            raise ClusterDown(f"{name} --version did not answer")
        version = re.search(r"\d+\.\d+\.\d+\S*", process.log_tail())
        if process.child.returncode != 0 or version is None:
            raise ClusterDown(f"{name} does not tell its version: {process.last_words()}")
        return f"v{version[0]}"

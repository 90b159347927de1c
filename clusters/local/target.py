"""The local target: etcd, kube-apiserver and kube-scheduler as loopback processes, one set a worker."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from http import HTTPStatus
from pathlib import Path
from typing import override

from kubeplace.clusters.access.kubeconfig import Kubeconfig
from kubeplace.clusters.binaries.catalogue import KUBERNETES
from kubeplace.clusters.binaries.finder import Binaries
from kubeplace.clusters.local.apiserver import READY_BUT_FOR_SYSTEM_CLASSES, ApiServer, Keys, start_etcd
from kubeplace.clusters.local.controllers import controllers_command
from kubeplace.clusters.local.scheduler import Scheduler
from kubeplace.clusters.local.volcano import VOLCANO_BINARIES, start_volcano
from kubeplace.clusters.settings import Settings
from kubeplace.clusters.target import Target
from kubeplace.helpers.cluster import Cluster, Need
from kubeplace.helpers.kube.client import Api, unless
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.objects import SYSTEM_PRIORITIES, priority_class
from kubeplace.helpers.scheduler.known_nodes import KnownNodes
from kubeplace.helpers.scheduler.profile import Profile
from kubeplace.helpers.scheduler.score_log import ScoreLog

CONTROLLERS = (
    *("replicaset", "disruption", "resource-claim-controller"),
    *("persistentvolume-binder", "ephemeral-volume", "pvc-protection", "pv-protection"),
)
_NO_NODES = "the local target has none; use --target kind or --target existing"


class LocalTarget(Target):
    def __init__(self, settings: Settings, apiserver_flags: Sequence[str] = ()) -> None:
        super().__init__(settings)
        self.apiserver_flags = apiserver_flags
        self.binaries = Binaries(settings)
        self._release = self.binaries.wanted_version(KUBERNETES)
        self._started = False
        schedulers = (
            VOLCANO_BINARIES
            if settings.starts_volcano
            else ()
            if settings.scheduler_command
            else ("kube-scheduler",)
        )
        self._programs = ("etcd", "kube-apiserver", *schedulers)

    @cached_property
    def versions(self) -> dict[str, str]:
        """Of what has been started."""
        return self.binaries.provenance(self._programs, self.group)

    @cached_property
    def scheduler(self) -> Scheduler:
        return self._scheduler(self.settings.scheduler_config)

    @override
    def prepare(self) -> str:
        self.binaries.obtain(self._programs)
        if not self.settings.replaces_scheduler:
            self.scheduler.validate()
        own = [name for name in self._programs if self.binaries.own(name)]
        if own:
            return f"local control plane, with {', '.join(own)} from {self.settings.bin_dir}"
        return f"local control plane, Kubernetes {self._release.removeprefix('v')}"

    def start(self) -> None:
        """Launch etcd and the API server, without waiting for them."""
        if self._started:
            return
        self._started = True
        start_etcd(self.group, self.binaries.path("etcd"))
        binary = self.binaries.path("kube-apiserver")
        flags = [*self.settings.apiserver_gate_flags, *self.apiserver_flags]
        self.apiserver = ApiServer(self.group, binary, Keys.make(self.group), flags=flags)

    @override
    def connect(self) -> Cluster:
        api = self._client()
        cluster = Cluster(
            api,
            self.apiserver.kubeconfig,
            self.versions,
            lacks={Need.KUBELETS: _NO_NODES, Need.REAL_NODES: _NO_NODES},
            on_demand={Need.CONTROLLERS: lambda: self.start_controllers(*CONTROLLERS)},
            start_scheduler=self._one_more_scheduler,
            workloads=self.settings.workloads,
        )
        if not self.settings.replaces_scheduler:
            # Started sooner, the scheduler would be refused and back off for a second or more.
            cluster.score_log, cluster.known_nodes = self.scheduler.start(self.group, cluster.kubeconfig)
            cluster.profile = Profile(self.scheduler.profile)
        self.apiserver.wait_until_serving(READY_BUT_FOR_SYSTEM_CLASSES)
        for name, value in SYSTEM_PRIORITIES.items():
            with unless(HTTPStatus.CONFLICT):
                api.create(priority_class(name, value))
        if self.settings.starts_volcano:
            start_volcano(self.group, self.binaries, api, cluster.kubeconfig)
            # A pod's group holds its share of a queue until it is collected.
            self.start_controllers("garbagecollector")
        elif command := self.settings.scheduler_command:
            self._start_users_scheduler(command)
        if self.settings.replaces_scheduler:
            cluster.lacks[Need.OWN_SCHEDULER] = "this run tests another scheduler"
        return cluster

    def start_controllers(self, *controllers: str) -> None:
        self.versions.update(self.binaries.provenance(["kube-controller-manager"], self.group))
        # It would ask for itself, but only once a second.
        self.apiserver.wait_until_serving("/healthz")
        is_first = "kube-controller-manager" not in self.group.services
        name = "kube-controller-manager" if is_first else f"kube-controller-manager-{controllers[0]}"
        binary = self.binaries.path("kube-controller-manager")
        self.group.serve(name, controllers_command(binary, self.apiserver, controllers, self.settings))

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

    def _start_users_scheduler(self, command: Sequence[str]) -> None:
        kubeconfig = str(self.apiserver.kubeconfig)
        # As from the user's own shell, so that relative paths mean what they seem to.
        here = ["/bin/sh", "-c", 'cd "$0" && exec "$@"', str(Path.cwd())]
        words = [word.replace("{kubeconfig}", kubeconfig) for word in command]
        self.group.serve("scheduler", [*here, *words], os.environ | {"KUBECONFIG": kubeconfig})

    @contextmanager
    def _one_more_scheduler(self, config: Manifest) -> Iterator[tuple[ScoreLog, KnownNodes]]:
        name = "second-kube-scheduler"
        try:
            yield self._scheduler(None).start(self.group, self.apiserver.kubeconfig, name, **config)
        finally:
            self.group.stop(name)

    def _scheduler(self, config_file: Path | None) -> Scheduler:
        return Scheduler(self.binaries.path("kube-scheduler"), config_file, self.settings.feature_gates)

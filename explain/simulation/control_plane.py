"""The real programs of a simulation. Whatever the settings' target, they reach no other cluster."""

import re
import sys
from collections.abc import Collection, Sequence
from contextlib import closing
from copy import replace
from functools import cached_property
from pathlib import Path
from typing import override

from kubeplace.clusters.access.kubeconfig import Kubeconfig
from kubeplace.clusters.local.apiserver import ETCD_URL, ApiServer, Keys, start_etcd
from kubeplace.clusters.local.controllers import controllers_command
from kubeplace.clusters.local.scheduler import LogFile
from kubeplace.clusters.local.target import LocalTarget
from kubeplace.clusters.settings import Settings
from kubeplace.explain.inputs.kinds import KINDS
from kubeplace.explain.simulation.etcd import Etcd
from kubeplace.explain.simulation.store import erase, write
from kubeplace.helpers.errors import BadInput, EnvironmentFault
from kubeplace.helpers.kube.client import Api
from kubeplace.helpers.kube.manifests import Manifest

SCHEDULER, CONTROLLERS, _APISERVER = "kube-scheduler", "kube-controller-manager", "kube-apiserver"
ADMISSION_KINDS = frozenset(
    {"LimitRange", "ResourceQuota", "PriorityClass", "RuntimeClass", "StorageClass"}
    | {"MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding"}
)
"""With namespaces, what the API server's admission plugins read."""
_APISERVER_FLAGS = (
    # A starting program would be served from this cache, which may lag behind what was just loaded.
    "--watch-cache=false",
    "--storage-media-type=application/json",
    "--etcd-compaction-interval=0",
)
_NEVER_ADMITTING = (
    # They call other machines, or ask who we are.
    *("MutatingAdmissionWebhook", "ValidatingAdmissionWebhook", "ValidatingAdmissionPolicy"),
    *("ImagePolicyWebhook", "ServiceAccount"),
    # It would hold on to what is deleted.
    "StorageObjectInUseProtection",
)
_FOR_EVER = "1752000h"
_CONTROLLER_FLAGS = (
    # No kubelet renews a lease here, so a node is dead only if it says so. And nothing waits for minutes.
    *(f"--node-monitor-grace-period={_FOR_EVER}", f"--node-startup-grace-period={_FOR_EVER}"),
    *("--node-monitor-period=500ms", "--node-eviction-rate=10000", "--secondary-node-eviction-rate=10000"),
    *("--large-cluster-size-threshold=0", "--horizontal-pod-autoscaler-sync-period=100ms"),
)
_UNREADABLE = re.compile(
    r"failed to list \*?[\w.]*?(\w+): "
    r".*(?:cannot unmarshal|quantities must|unable to parse|parsing time|no kind)"
)


class Unreadable(EnvironmentFault):
    """The API server cannot decode some object of this kind that was written for it."""

    def __init__(self, kind: str, said: str) -> None:
        super().__init__(said)
        self.kind = kind


class ControlPlane(LocalTarget):
    def __init__(self, settings: Settings) -> None:
        release = settings.kubernetes_version or settings.kind.release
        settings = replace(settings, target="local", kubernetes_version=release)
        super().__init__(replace(settings, scheduler_name=None, scheduler_command=()))
        self._admitting: object = None
        self._api: Api | None = None
        self._controllers_log: LogFile | None = None

    @cached_property
    def etcd(self) -> Etcd:
        self._started = True
        start_etcd(self.group, self.binaries.path("etcd"))
        # The path of a socket must be short, and a temporary directory's may not be.
        its_cwd = Path(f"/proc/{self.group.services['etcd'].child.pid}/cwd")
        socket = (its_cwd if sys.platform == "linux" else self.group.directory) / ETCD_URL.removeprefix(
            "unix://"
        )
        database = self.cleanup.enter_context(closing(Etcd(socket, self.group.check)))
        database.wait_until_serving()
        return database

    @property
    def api(self) -> Api:
        if self._api is None:
            self.apiserver.wait_until_serving("/version")
            connection = Kubeconfig.load(self.apiserver.kubeconfig).connect(self.group.check)
            self._api = self.cleanup.enter_context(closing(connection))
        return self._api

    def admit_by(self, manifests: Sequence[Manifest], plugins: Collection[str]) -> None:
        """Have an API server whose admission knows exactly these objects, without waiting for it.

        Its plugins read from caches, and only a start shows that those are current.
        """
        if refused := [plugin for plugin in plugins if plugin in _NEVER_ADMITTING]:
            raise BadInput(f"the admission plugin {refused[0]} cannot run in a simulation")
        if self._admitting == (manifests, plugins):
            return
        self.forget_admission()
        erase(self.etcd, [*ADMISSION_KINDS, "Namespace"])
        write(self.etcd, manifests)
        # A node that is loaded has no need of the taint that a new one gets.
        disabled = [*_NEVER_ADMITTING, *({"TaintNodesByCondition"} - set(plugins))]
        flags = [*self.settings.apiserver_gate_flags, *_APISERVER_FLAGS]
        flags += [f"--disable-admission-plugins={','.join(disabled)}"]
        flags += [f"--enable-admission-plugins={plugin}" for plugin in plugins]
        self.apiserver = ApiServer(self.group, self.binaries.path(_APISERVER), self._keys, flags=flags)
        self._admitting = (manifests, plugins)

    def forget_admission(self) -> None:
        self.group.stop(_APISERVER)
        self._admitting = self._api = None

    def empty(self) -> None:
        """Stop all but the API server, and remove all that its admission does not read."""
        self.stop_acting()
        erase(self.etcd, {*KINDS, "Event"} - ADMISSION_KINDS - {"Namespace"})

    def stop_acting(self) -> None:
        self.group.stop(SCHEDULER)
        self.group.stop(CONTROLLERS)
        self._controllers_log = None

    @override
    def start_controllers(self, *controllers: str) -> None:
        """In place of those that run."""
        self.group.stop(CONTROLLERS)
        if not controllers:
            return
        self.versions.update(self.binaries.provenance([CONTROLLERS], self.group))
        # It would ask for itself, but only once a second.
        self.apiserver.wait_until_serving("/healthz")
        command = controllers_command(
            self.binaries.path(CONTROLLERS), self.apiserver, controllers, self.settings
        )
        self._controllers_log = LogFile(self.group.serve(CONTROLLERS, [*command, *_CONTROLLER_FLAGS]).log)

    def check(self) -> None:
        self.group.check()
        if self._controllers_log:
            check_readable(self._controllers_log.text())

    @cached_property
    def _keys(self) -> Keys:
        return Keys.make(self.group)


def check_readable(log: str) -> None:
    """A program that cannot list a kind would wait for ever."""
    if "failed to list" in log and (found := _UNREADABLE.search(log)):
        raise Unreadable(found[1], found[0])

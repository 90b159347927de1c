"""Finding a program by its usual name: in --bin-dir first, then in the cache."""

import os
import re
import secrets
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from kubeplace.clusters.conda import Package, builds, has_builds
from kubeplace.clusters.gotools import CRDS, KARMADA, MODULES, Build, GoModule
from kubeplace.clusters.processes import ProcessGroup
from kubeplace.clusters.settings import Settings
from kubeplace.helpers.errors import BadInput, EnvironmentFault
from kubeplace.helpers.waiting import START_UP

PACKAGE_OF = {
    "etcd": "etcd",
    "kube-apiserver": "kubernetes-server",
    "kube-scheduler": "kubernetes-server",
    "kube-controller-manager": "kubernetes-server",
    "kubectl": "kubernetes-client",
    "kubeadm": "kubernetes-node",
    "kubelet": "kubernetes-node",
    "kind": "kubernetes-kind",
}
MODULE_OF = {name: module for module in MODULES for name in module.commands}
_FOLLOW_KUBERNETES = {"kubernetes-server", "kubernetes-client", "kubernetes-node"}


@dataclass(frozen=True)
class Programs:
    settings: Settings
    versions: Mapping[str, str] = field(default_factory=dict)
    """By the name of a Go module, the version to build in place of the pinned one."""
    run: str = field(default_factory=lambda: secrets.token_hex(8))
    """Shared by the processes of one run, so that a build that fails is tried only once."""

    def path(self, name: str) -> Path:
        """The program, fetched or built if need be."""
        if own := self.own(name):
            return own
        folder = self._built(MODULE_OF[name]) if name in MODULE_OF else self.package(name).folder()
        return folder / "bin" / name

    def is_at_hand(self, name: str) -> bool:
        """Whether `path` has nothing to wait for."""
        if self.own(name):
            return True
        return (self._build(MODULE_OF[name]) if name in MODULE_OF else self.package(name)).is_cached

    def karmada_crds(self) -> Path:
        return self._own_crds() or self._built(KARMADA) / CRDS

    def has_karmada_crds(self) -> bool:
        return bool(self._own_crds()) or self._build(KARMADA).is_cached

    def go_program_version(self, name: str, group: ProcessGroup) -> str:
        if not self.own(name):
            return self._build(MODULE_OF[name]).version
        try:
            answer = group.capture([self.path(name), "version"], timeout=START_UP.seconds)
        except (OSError, subprocess.TimeoutExpired) as error:
            raise EnvironmentFault(f"`{name} version` gave no answer: {error}") from None
        # A plain `go build` leaves the version out, which is no reason to refuse the program.
        found = re.search(rb'GitVersion:"?(?:v\d{8}-)?(v[\w.+-]+)', answer.stdout + answer.stderr)
        return found[1].decode() if found else "unknown"

    def own(self, name: str) -> Path | None:
        """The user's build of a program, if --bin-dir has one."""
        folder = self.settings.bin_dir
        if folder is None or not os.path.lexists(folder / name):
            return None
        if not (folder / name).is_file() or not os.access(folder / name, os.X_OK):
            raise BadInput(f"{folder / name} is not an executable file")
        return folder / name

    def package(self, name: str) -> Package:
        known = builds(PACKAGE_OF[name])
        wanted = self.settings.kubernetes_version
        if wanted is None or PACKAGE_OF[name] not in _FOLLOW_KUBERNETES:
            return known[-1]
        matching = [
            each for each in known if re.fullmatch(rf"{re.escape(wanted)}(\.\d+)?", str(each.version))
        ]
        if not matching:
            listed = ", ".join(str(each.version) for each in known)
            raise BadInput(
                f"no build of Kubernetes {wanted} is known; choose from {listed}, or pass --bin-dir"
            )
        return matching[-1]

    def _own_crds(self) -> Path | None:
        folder = self.settings.bin_dir
        return folder / CRDS if folder and (folder / CRDS).is_dir() else None

    def _build(self, module: GoModule) -> Build:
        return Build(module, self.versions.get(module.name) or module.pinned_version)

    def _built(self, module: GoModule) -> Path:
        return self._build(module).folder(self._go, self.run)

    def _go(self) -> Path:
        if own := self.own("go"):
            return own
        if has_builds():
            return builds("go")[-1].folder() / "go/bin/go"
        if installed := shutil.which("go"):
            return Path(installed)
        raise EnvironmentFault("no build of Go is known for this machine, and there is none on PATH")

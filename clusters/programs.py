"""Finding a program by its usual name: in --bin-dir first, then in the cache."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from kubeplace.clusters.conda import Package, builds
from kubeplace.clusters.settings import Settings
from kubeplace.helpers.errors import BadInput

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
_FOLLOW_KUBERNETES = {"kubernetes-server", "kubernetes-client", "kubernetes-node"}


@dataclass(frozen=True)
class Programs:
    settings: Settings

    def path(self, name: str) -> Path:
        """The program, fetched if need be."""
        return self.own(name) or self.package(name).folder() / "bin" / name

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

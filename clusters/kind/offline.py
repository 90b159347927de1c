"""kind with no container registry: a node image built here, and a private Docker engine to run it."""

import hashlib
import os
import shutil
import subprocess
import sys
from copy import replace
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn, Self

from kubeplace.clusters.binaries.cache import cached
from kubeplace.clusters.binaries.catalogue import ETCD, KUBERNETES
from kubeplace.clusters.binaries.finder import Binaries
from kubeplace.clusters.kind.config import IMAGE_VARIABLE, OFFLINE_IMAGE
from kubeplace.helpers.errors import EnvironmentFault
from kubeplace.helpers.kube.version import Release

SCRIPTS = Path(__file__).with_name("offline-node")
_IN_IMAGE = (
    "etcd",
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
    "kubeadm",
    "kubectl",
    "kubelet",
)
# From here on, kubeadm gives etcd flags that conda-forge's lacks.
_NEEDS_NEWER_ETCD = Release(1, 36)
_DEBIAN_PACKAGE_OF = frozendict(
    debootstrap="debootstrap",
    dockerd="docker.io",
    ip="iproute2",
    pgrep="procps",
    systemctl="systemd",
    tini="tini",
)


def check_machine() -> None:
    if sys.platform != "linux" or os.geteuid() != 0:
        raise EnvironmentFault("offline kind needs root on Linux, to start a Docker engine of its own")
    if missing := [package for binary, package in _DEBIAN_PACKAGE_OF.items() if not shutil.which(binary)]:
        raise EnvironmentFault(f"offline kind needs more packages: apt-get install {' '.join(missing)}")


@dataclass(frozen=True)
class NodeImage:
    name: str
    archive: Path

    @classmethod
    def built(cls, binaries: Binaries) -> Self:
        """The image of these binaries, from the cache unless they or the scripts have changed."""
        version = binaries.wanted_version(KUBERNETES)
        if Release.parse(version) >= _NEEDS_NEWER_ETCD:
            binaries = replace(binaries, versions={ETCD.name: binaries.wanted_version(ETCD)})
        binaries.obtain(_IN_IMAGE)
        contents = {name: binaries.path(name) for name in _IN_IMAGE}
        digest = hashlib.sha256()
        for path in contents.values():
            digest.update(f"{path} {path.stat().st_size} {path.stat().st_mtime_ns}".encode())
        for path in sorted(SCRIPTS.rglob("*")):
            if path.is_file() and path.name not in ("with-docker.sh", "runc-fewer-caps"):
                digest.update(path.read_bytes())
        tag = digest.hexdigest()[:12]
        name = f"{OFFLINE_IMAGE}:{_kubeadm_version(contents)}-{tag}"
        directory = cached(f"node-image-{tag}", lambda empty: _build(name, contents, empty))
        return cls(name, directory / "node.tar")

    def run_beside(self, command: list[str], state: Path) -> NoReturn:
        """Become the command, with an engine that holds this image and no route out."""
        arguments = ["bash", str(SCRIPTS / "with-docker.sh"), str(state), self.name, str(self.archive)]
        os.execvpe("bash", [*arguments, *command], os.environ | {IMAGE_VARIABLE: self.name})


def _kubeadm_version(contents: dict[str, Path]) -> str:
    """As part of a tag, from which a run knows which kind it needs."""
    printed = subprocess.run([contents["kubeadm"], "version", "-o", "short"], capture_output=True, text=True)
    return printed.stdout.strip().partition("+")[0] or "unknown"


def _build(name: str, contents: dict[str, Path], directory: Path) -> None:
    print(f"kubeplace: building {name}", file=sys.stderr, flush=True)
    (directory / "bin").mkdir()
    for binary, path in contents.items():
        (directory / "bin" / binary).symlink_to(path)
    mirror = os.environ.get("KUBEPLACE_DEBIAN_MIRROR", "")
    done = subprocess.run(
        ["bash", SCRIPTS / "build-node-image.sh", directory / "bin", name, directory / "node.tar", mirror],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    if done.returncode != 0:
        ending = done.stdout.decode(errors="replace").splitlines()[-10:]
        raise EnvironmentFault("\n".join(["could not build the node image:", *ending]))

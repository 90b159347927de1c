"""etcd and kube-apiserver as loopback processes, with fresh keys."""

import json
import secrets
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import trustme

from kubeplace.clusters.access.kubeconfig import Kubeconfig
from kubeplace.clusters.processes import ProcessGroup
from kubeplace.helpers.errors import ClusterDown
from kubeplace.helpers.kube.client import ApiError, NoAnswer
from kubeplace.helpers.util.deadlines import START_UP
from kubeplace.helpers.waiting import eventually

# Sockets in the group's private directory: a TCP port would let any user of the machine read every secret.
# etcd insists on a port in each name. The path is relative, so a long TMPDIR cannot make it too long.
ETCD_URL = "unix://etcd:2379"
_ETCD_PEER_URL = "unix://etcd:2380"
# That hook sleeps for a second before it creates the two system classes: as long as all the rest takes.
READY_BUT_FOR_SYSTEM_CLASSES = "/readyz?exclude=poststarthook/scheduling/bootstrap-system-priority-classes"


def start_etcd(group: ProcessGroup, binary: Path) -> None:
    etcd = group.serve(
        "etcd",
        [
            binary,
            "--data-dir=etcd-data",
            f"--listen-client-urls={ETCD_URL}",
            f"--advertise-client-urls={ETCD_URL}",
            f"--listen-peer-urls={_ETCD_PEER_URL}",
            f"--initial-advertise-peer-urls={_ETCD_PEER_URL}",
            f"--initial-cluster=default={_ETCD_PEER_URL}",
            "--unsafe-no-fsync",
            f"--max-request-bytes={256 << 20}",
            "--heartbeat-interval=10",
            "--election-timeout=50",
        ],
    )
    group.end_with(etcd)


@dataclass(frozen=True)
class Keys:
    """A new CA, and one serving certificate from it."""

    ca: Path
    certificate: Path
    key: Path

    @classmethod
    def make(cls, group: ProcessGroup, *names: str, directory: str = "pki") -> Keys:
        ca = trustme.CA()
        serving = ca.issue_cert("127.0.0.1", *names)
        return cls(
            group.write(f"{directory}/ca.crt", ca.cert_pem.bytes()),
            group.write(f"{directory}/tls.crt", serving.cert_chain_pems[0].bytes()),
            group.write(f"{directory}/tls.key", serving.private_key_pem.bytes()),
        )


class ApiServer:
    """Started on creation. Several can share one etcd: each keeps its objects under its `name`."""

    def __init__(
        self,
        group: ProcessGroup,
        binary: Path,
        keys: Keys,
        name: str = "kube-apiserver",
        flags: Sequence[str] = (),
    ) -> None:
        self._group, self.name, self.keys = group, name, keys
        self.port = group.port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.token = secrets.token_hex(24)
        tokens = group.write(f"{name}.tokens", f"{self.token},kubeplace,kubeplace,system:masters\n")
        self.kubeconfig = group.write(f"{name}.kubeconfig", json.dumps(self._kubeconfig()))
        # Both rely on controllers that do not run here.
        disabled = [
            plugin for plugin in ("ServiceAccount", "TaintNodesByCondition") if plugin not in " ".join(flags)
        ]
        self._command: list[str | Path] = [
            binary,
            f"--etcd-servers={ETCD_URL}",
            f"--etcd-prefix=/{name}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={self.port}",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/24",
            f"--tls-cert-file={keys.certificate}",
            f"--tls-private-key-file={keys.key}",
            f"--service-account-key-file={keys.key}",
            f"--service-account-signing-key-file={keys.key}",
            "--service-account-issuer=https://kubeplace.invalid",
            f"--token-auth-file={tokens}",
            "--anonymous-auth=false",
            f"--disable-admission-plugins={','.join(disabled)}",
            "--allow-privileged",
            "--profiling=false",
            "--delete-collection-workers=4",
            "--enable-priority-and-fairness=false",
            *flags,
        ]
        self.start()

    def start(self) -> None:
        self._group.serve(self.name, self._command)

    def wait_until_serving(self, path: str = "/readyz") -> None:
        wait_until_serving(self._group, self.name, self.port, self.keys, path, self.token)

    def _kubeconfig(self) -> dict[str, object]:
        cluster = {"server": self.url, "certificate-authority": str(self.keys.ca)}
        return {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": self.name,
            "contexts": [{"name": self.name, "context": {"cluster": self.name, "user": self.name}}],
            "clusters": [{"name": self.name, "cluster": cluster}],
            "users": [{"name": self.name, "user": {"token": self.token}}],
        }


def wait_until_serving(
    group: ProcessGroup, name: str, port: int, keys: Keys, path: str, token: str | None = None
) -> None:
    cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(keys.ca)}
    with closing(Kubeconfig(name, cluster, {"token": token} if token else {}).connect()) as api:

        def answers() -> None:
            group.check()
            api.read_once("GET", path)

        tolerated = (ApiError, NoAnswer)
        eventually(
            answers,
            what=f"{name} to be ready",
            within=START_UP,
            every=0.01,
            tolerate=tolerated,
            blame=ClusterDown,
        )

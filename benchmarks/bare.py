"""The real programs, started and driven with the standard library alone: the floor under kubeplace's times.

The flags are kubeplace's own, so a floor gains from whatever makes the programs start sooner.
"""

import copy
import http.client
import json
import socket
import ssl
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

TOKEN = "bare"
NODES = "/api/v1/nodes"
_CONNECTIONS = 4
_READY_ENOUGH = "/readyz?exclude=poststarthook/scheduling/bootstrap-system-priority-classes"
_ETCD, _PEER = "unix://etcd:2379", "unix://etcd:2380"


def poll[T](observe: Callable[[], T], every: float = 0.005, seconds: float = 120) -> T:
    deadline = time.monotonic() + seconds
    while not (seen := observe()):
        if time.monotonic() > deadline:
            raise TimeoutError(observe)
        time.sleep(every)
    return seen


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as holder:
        return int(holder.getsockname()[1])


class Server:
    """A client of one API server."""

    def __init__(self, port: int, directory: Path, name: str) -> None:
        self.port, self.certificate, self.kubeconfig = (
            port,
            directory / "tls.crt",
            directory / f"{name}.kubeconfig",
        )
        cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(self.certificate)}
        config = {
            "current-context": "bare",
            "contexts": [{"name": "bare", "context": {"cluster": "bare", "user": "bare"}}],
            "clusters": [{"name": "bare", "cluster": cluster}],
            "users": [{"name": "bare", "user": {"token": TOKEN}}],
        }
        self.kubeconfig.write_text(json.dumps(config))
        self._connection = self.connection()

    def connection(self) -> http.client.HTTPSConnection:
        context = ssl.create_default_context(cafile=self.certificate)
        return http.client.HTTPSConnection("127.0.0.1", self.port, context=context)

    def send(self, method: str, path: str, body: object = None, kind: str = "json") -> tuple[int, bytes]:
        headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": f"application/{kind}"}
        self._connection.request(method, path, None if body is None else json.dumps(body), headers)
        response = self._connection.getresponse()
        return response.status, response.read()

    def call(self, method: str, path: str, body: object = None, kind: str = "json") -> Any:
        status, reply = self.send(method, path, body, kind)
        if status >= 300:
            raise RuntimeError(f"{method} {path}: {status} {reply!r}")
        return json.loads(reply)

    def create_nodes(self, nodes: list[object]) -> None:
        def create_share(first: int) -> None:
            twin = copy.copy(self)
            twin._connection = self.connection()
            for node in nodes[first::_CONNECTIONS]:
                twin.call("POST", NODES, node)

        with ThreadPoolExecutor(_CONNECTIONS) as pool:
            list(pool.map(create_share, range(_CONNECTIONS)))

    def wait(self, path: str = _READY_ENOUGH) -> None:
        def answers() -> bool:
            try:
                return self.send("GET", path)[0] == 200
            except OSError:
                self._connection.close()
                return False

        poll(answers, every=0.01)


class Plane:
    """Programs from one directory, working in a temporary one."""

    def __init__(self, programs: Path, directory: Path) -> None:
        self.programs, self.directory = programs, directory
        self.children: list[subprocess.Popen[bytes]] = []

    def start(self, program: str, *flags: str) -> subprocess.Popen[bytes]:
        with (self.directory / f"{program}.log").open("ab") as log:
            command = [str(self.programs / program), *flags]
            env = {"GOGC": "400"}
            self.children.append(
                subprocess.Popen(command, cwd=self.directory, stdout=log, stderr=log, env=env)
            )
        return self.children[-1]

    def etcd(self, *names: str) -> None:
        """Start etcd, and make one self-signed certificate for loopback and `names`."""
        self.start(
            "etcd",
            *(f"--{flag}-client-urls={_ETCD}" for flag in ("listen", "advertise")),
            *(f"--{flag}-peer-urls={_PEER}" for flag in ("listen", "initial-advertise")),
            f"--initial-cluster=default={_PEER}",
            *("--unsafe-no-fsync", "--heartbeat-interval=10", "--election-timeout=50"),
        )
        alternatives = ",".join(["IP:127.0.0.1", *(f"DNS:{name}" for name in names)])
        request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=bare"
        files = ["-keyout", "tls.key", "-out", "tls.crt", "-addext", f"subjectAltName={alternatives}"]
        subprocess.run(
            ["openssl", *request.split(), *files], cwd=self.directory, check=True, capture_output=True
        )
        (self.directory / "tokens").write_text(f"{TOKEN},bare,bare,system:masters\n")

    def apiserver(self, name: str = "main", *flags: str) -> Server:
        port = free_port()
        self.start(
            "kube-apiserver",
            *(f"--etcd-servers={_ETCD}", f"--etcd-prefix=/{name}", f"--secure-port={port}"),
            *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"),
            *("--tls-cert-file=tls.crt", "--tls-private-key-file=tls.key", "--token-auth-file=tokens"),
            *("--service-account-key-file=tls.crt", "--service-account-signing-key-file=tls.key"),
            *("--service-account-issuer=https://bare.invalid", "--service-cluster-ip-range=10.96.0.0/24"),
            *("--disable-admission-plugins=ServiceAccount,TaintNodesByCondition", "--profiling=false"),
            "--enable-priority-and-fairness=false",
            *flags,
        )
        return Server(port, self.directory, name)

    def scheduler(self, server: Server) -> None:
        config = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": str(server.kubeconfig), "qps": 5000, "burst": 10000},
            "leaderElection": {"leaderElect": False},
        }
        (self.directory / "scheduler.json").write_text(json.dumps(config))
        self.start(
            "kube-scheduler", "--config=scheduler.json", "--secure-port=0", "--vmodule=schedule_one=10"
        )


@contextmanager
def plane(programs: str) -> Iterator[Plane]:
    with tempfile.TemporaryDirectory() as directory:
        started = Plane(Path(programs).absolute(), Path(directory))
        try:
            yield started
        finally:
            for child in started.children:
                child.kill()
            for child in started.children:
                child.wait()

"""A simulation of Windows kubelets, behind a real API server's node proxy. No container runs.

The API server refuses to proxy to loopback, so it is given a tunnel, as with Konnectivity: every
connection to a node arrives at a Unix socket here, whatever the node's address.
"""

import json
import socketserver
import ssl
import threading
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler
from urllib.parse import urlsplit

import trustme

from kubeplace.helpers.errors import EnvironmentFault
from kubeplace.helpers.kube.manifests import NODES, collection, name_of, path_of
from kubeplace.helpers.objects import HOSTNAME, merged, node, taint

SECONDS_PER_SUMMARY = 41
_EPOCH = datetime(2024, 1, 1, tzinfo=UTC)
_TICK = 15_625_000  # Windows counts CPU time in 64ths of a second
_INSTANT_READINGS = (0, 525_600_000, 600_000_000)


@dataclass
class Behaviour:
    """What one node does with its pods."""

    cores: float = 0.5
    spare: float = 0.9
    listed: bool = True
    restarts: str = ""
    """The reason that it gives for a container's end."""
    reboots: bool = False
    goes_down: bool = False
    counter_falls: bool = False
    misses_sample: int = 0
    """The summary, counted from 1, in which every counter reads 0."""
    idle_seconds: int = 0
    state: dict = field(default_factory=lambda: {"running": {}})


def tunnel_flag(directory):
    transport = {"uds": {"udsName": str(directory / "tunnel")}}
    config = {
        "apiVersion": "apiserver.k8s.io/v1beta1",
        "kind": "EgressSelectorConfiguration",
        "egressSelections": [
            {"name": "cluster", "connection": {"proxyProtocol": "HTTPConnect", "transport": transport}}
        ],
    }
    (directory / "egress.json").write_text(json.dumps(config))
    return f"--egress-selector-config-file={directory / 'egress.json'}"


class SimulatedKubelets:
    def __init__(self, api, directory):
        self._api = api
        self._behaviours, self._names = {}, {}
        self._summaries = Counter()
        self.seen = {}
        """Every pod that came to one of the nodes, by its path."""
        self._stopped = threading.Event()
        self._server = socketserver.ThreadingUnixStreamServer(str(directory / "tunnel"), self._handler())
        self._server.daemon_threads, self._server.handle_error = True, lambda *_: None
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        threading.Thread(target=self._run_pods, daemon=True).start()

    def add(self, name, behaviour, taint_key="os"):
        """A node that is a pool by itself, labelled `pool=<name>`."""
        address = (
            f"192.0.2.{len(self._names) + 1}"  # reserved for examples, and only ever named in the tunnel
        )
        self._behaviours[name], self._names[address] = behaviour, name
        built = node(
            {HOSTNAME: name, "kubernetes.io/os": "windows", "pool": name},
            offers={"cpu": "4", "memory": "16Gi"},
            taints=[taint(taint_key, value="Windows")],
        )
        status = {
            "conditions": [{"type": "Ready", "status": "True"}],
            "addresses": [{"type": "InternalIP", "address": address}],
        }
        self._api.create(merged(built, {"metadata": {"name": name}, "status": status}))

    def close(self):
        self._stopped.set()
        self._server.shutdown()
        self._server.server_close()

    def _pods(self):
        everyone = self._api.items(collection("v1", "Pod"))
        return [pod for pod in everyone if pod["spec"].get("nodeName") in self._behaviours]

    def _run_pods(self):
        while not self._stopped.wait(0.1):
            with suppress(EnvironmentFault):  # a pod may go at any moment
                for pod in self._pods():
                    self.seen[path_of(pod)] = pod
                    self._report_status(pod)

    def _report_status(self, pod):
        on = pod["spec"]["nodeName"]
        behaviour = self._behaviours[on]
        restarts = int(bool(behaviour.restarts) and self._summaries[on] >= 2)
        if [status["restartCount"] for status in pod["status"].get("containerStatuses", [])] == [restarts]:
            return
        main = {
            "name": "main",
            "image": pod["spec"]["containers"][0]["image"],
            "imageID": "",
            "ready": True,
            "restartCount": restarts,
            "state": behaviour.state,
            "lastState": {"terminated": {"reason": behaviour.restarts, "exitCode": 1}} if restarts else {},
        }
        phase = "Running" if "running" in behaviour.state else "Pending"
        self._api.patch(f"{path_of(pod)}/status", {"status": {"phase": phase, "containerStatuses": [main]}})

    def _summary(self, name):
        """In the shape that Windows kubelets give. Its clock jumps ahead at each request."""
        behaviour = self._behaviours[name]
        self._summaries[name] += 1
        step = self._summaries[name]
        if behaviour.reboots and step == 2:
            self._api.patch(f"{NODES}/{name}/status", {"status": {"nodeInfo": {"bootID": "second"}}})
        elapsed = step * SECONDS_PER_SUMMARY
        time = (_EPOCH + timedelta(seconds=elapsed)).strftime("%Y-%m-%dT%H:%M:%SZ")

        def stats(pod):
            cores = behaviour.cores if pod["spec"]["containers"][0]["resources"] else behaviour.spare
            burnt = SECONDS_PER_SUMMARY / 2 if behaviour.counter_falls and step == 3 else elapsed
            burnt = 0 if step == behaviour.misses_sample else max(burnt - behaviour.idle_seconds, 0.1)
            cpu = {
                "time": time,
                "usageNanoCores": _INSTANT_READINGS[step % 3],
                "usageCoreNanoSeconds": int(cores * burnt * 1e9) // _TICK * _TICK,
            }
            memory = {"time": time, "workingSetBytes": 400 << 20}
            return {
                "podRef": {key: pod["metadata"][key] for key in ("name", "namespace", "uid")},
                "startTime": "2024-01-01T00:00:00Z",
                "containers": [{"name": "main", "cpu": cpu, "memory": memory}],
                "cpu": cpu,
                "memory": memory,
            }

        pods = [pod for pod in self._pods() if pod["spec"]["nodeName"] == name and behaviour.listed]
        return {
            "node": {
                "nodeName": name,
                "systemContainers": [{"name": "pods", "cpu": {"time": time, "usageCoreNanoSeconds": 0}}],
                "cpu": {"time": time, "usageNanoCores": 0, "usageCoreNanoSeconds": elapsed * 10**9},
            },
            "pods": [stats(pod) for pod in sorted(pods, key=name_of)],
        }

    def _handler(self):
        kubelets = self
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        trustme.CA().issue_cert("kubelet").configure_cert(context)

        class Tunnel(BaseHTTPRequestHandler):
            def do_CONNECT(self):
                self.node = kubelets._names[self.path.rpartition(":")[0]]
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                with context.wrap_socket(self.connection, server_side=True) as self.request:
                    self.setup()
                    self.handle_one_request()
                    self.finish()

            def do_GET(self):
                if urlsplit(self.path).path != "/stats/summary":
                    return self.send_error(404)
                if kubelets._behaviours[self.node].goes_down:
                    lost = {"conditions": [{"type": "Ready", "status": "Unknown"}]}
                    kubelets._api.patch(f"{NODES}/{self.node}/status", {"status": lost})
                    return self.send_error(503)
                body = json.dumps(kubelets._summary(self.node)).encode()
                self.send_response(200)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                return self.wfile.write(body)

            def log_message(self, *_):
                pass

        return Tunnel

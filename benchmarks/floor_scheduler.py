"""The floor for scheduler cases: boot, create as many nodes, and place as many pods, one at a time.

Usage: floor_scheduler.py [--plain] PROGRAMS|KUBECONFIG CASES NODES PODS

Given a kubeconfig it boots nothing, and removes what it made. `--plain` waits for the whole of /readyz,
as a script would that didn't know kubeplace's shortcut.
"""

import base64
import http.client
import re
import ssl
import sys
from pathlib import Path

from bare import Server, plane, poll


class KindServer(Server):
    """A client of the cluster in a kubeconfig that kind wrote."""

    def __init__(self, kubeconfig: Path) -> None:
        said = dict(re.findall(r"([\w-]+): (\S+)", kubeconfig.read_text()))
        authority, *client = (
            base64.b64decode(said[f"{name}-data"]).decode()
            for name in ("certificate-authority", "client-certificate", "client-key")
        )
        kubeconfig.with_suffix(".pem").write_text("".join(client))
        context = ssl.create_default_context(cadata=authority)
        context.load_cert_chain(kubeconfig.with_suffix(".pem"))
        self._connection = http.client.HTTPSConnection(
            said["server"].removeprefix("https://"), context=context
        )


def place(server: Server, namespace: str, name: str, case: int) -> None:
    pods = f"/api/v1/namespaces/{namespace}/pods"
    spec = {
        "containers": [{"name": "main", "image": "floor"}],
        "nodeSelector": {"floor": str(case)},
        "tolerations": [{"operator": "Exists"}],
    }
    server.call("POST", pods, {"metadata": {"name": name}, "spec": spec})
    # Any verdict will do: waiting out a back-off after a refusal would raise the floor.
    poll(lambda: server.call("GET", f"{pods}/{name}")["status"].get("conditions"), every=0.002)


def work(server: Server, cases: int, nodes: int, pods: int) -> str:
    created = server.call("POST", "/api/v1/namespaces", {"metadata": {"generateName": "floor-"}})
    namespace: str = created["metadata"]["name"]
    server.send("POST", f"/api/v1/namespaces/{namespace}/serviceaccounts", {"metadata": {"name": "default"}})
    for case in range(cases):
        for index in range(case, nodes, cases):
            metadata = {"name": f"{namespace}-{index}", "labels": {"floor": str(case)}}
            server.call(
                "POST", "/api/v1/nodes", {"metadata": metadata, "status": {"capacity": {"pods": "9999"}}}
            )
        for index in range(case, pods, cases):
            place(server, namespace, f"pod-{index}", case)
    return namespace


def main(source: str, *counts: str, plain: bool) -> None:
    if Path(source).is_file():
        server = KindServer(Path(source))
        namespace = work(server, *map(int, counts))
        for path in (f"namespaces/{namespace}/pods", "nodes?labelSelector=floor", f"namespaces/{namespace}"):
            server.call("DELETE", f"/api/v1/{path}", {"gracePeriodSeconds": 0})
        return
    with plane(source) as started:
        started.etcd()
        server = started.apiserver()
        server.wait("/version")
        started.scheduler(server)
        server.wait(*["/readyz"] * plain)
        work(server, *map(int, counts))


if __name__ == "__main__":
    main(*(each for each in sys.argv[1:] if each != "--plain"), plain="--plain" in sys.argv)

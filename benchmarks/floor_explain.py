"""The floor for `kubeplace explain`: boot, create the nodes, and place one pod among them.

Usage: floor_explain.py PROGRAMS NODES.json
"""

import json
import sys
from pathlib import Path

from bare import plane, poll

PODS = "/api/v1/namespaces/floor/pods"


def main(programs: str, nodes: str) -> None:
    with plane(programs) as started:
        started.etcd()
        server = started.apiserver("main", "--watch-cache=false")
        server.wait("/version")
        server.call("POST", "/api/v1/namespaces", {"metadata": {"name": "floor"}})
        server.create_nodes(json.loads(Path(nodes).read_bytes()))
        started.scheduler(server)
        spec = {"containers": [{"name": "main", "image": "floor"}]}
        server.call("POST", PODS, {"metadata": {"name": "pod"}, "spec": spec})
        print(poll(lambda: server.call("GET", f"{PODS}/pod")["spec"].get("nodeName")))


if __name__ == "__main__":
    main(*sys.argv[1:])

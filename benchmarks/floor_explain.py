"""The floor for `kubeplace explain`: boot, create NODES small nodes, and place one pod among them.

Usage: floor_explain.py PROGRAMS NODES
"""

import sys

from bare import plane, poll

PODS = "/api/v1/namespaces/floor/pods"


def main(programs: str, nodes: str) -> None:
    with plane(programs) as started:
        started.etcd()
        server = started.apiserver("main", "--watch-cache=false", "--enable-priority-and-fairness=false")
        server.wait("/version")
        server.call("POST", "/api/v1/namespaces", {"metadata": {"name": "floor"}})
        status = {"capacity": {"cpu": "8", "memory": "32Gi", "pods": "110"}}
        for index in range(int(nodes)):
            server.call("POST", "/api/v1/nodes", {"metadata": {"name": f"node-{index}"}, "status": status})
        started.scheduler(server)
        spec = {"containers": [{"name": "main", "image": "floor"}]}
        server.call("POST", PODS, {"metadata": {"name": "pod"}, "spec": spec})
        print(poll(lambda: server.call("GET", f"{PODS}/pod")["spec"].get("nodeName")))


if __name__ == "__main__":
    main(*sys.argv[1:])

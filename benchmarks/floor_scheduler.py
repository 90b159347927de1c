"""The floor for scheduler cases: boot, then place PODS pods, with three new nodes for each of CASES.

Usage: floor_scheduler.py PROGRAMS CASES [PODS]
"""

import sys

from bare import Server, plane, poll

PODS = "/api/v1/namespaces/floor/pods"


def place(server: Server, name: str, case: str) -> None:
    spec = {"containers": [{"name": "main", "image": "floor"}], "nodeSelector": {"case": case}}
    server.call("POST", PODS, {"metadata": {"name": name}, "spec": spec})
    # Any verdict will do: waiting out a back-off after a refusal would raise the floor.
    poll(lambda: server.call("GET", f"{PODS}/{name}")["status"].get("conditions"), every=0.002)


def main(programs: str, cases: str, pods: str = "") -> None:
    with plane(programs) as started:
        started.etcd()
        server = started.apiserver()
        server.wait("/version")
        started.scheduler(server)
        server.wait()
        server.call("POST", "/api/v1/namespaces", {"metadata": {"name": "floor"}})
        for case in range(int(cases)):
            for index in range(3):
                metadata = {"name": f"node-{case}-{index}", "labels": {"case": str(case)}}
                server.call(
                    "POST", "/api/v1/nodes", {"metadata": metadata, "status": {"capacity": {"pods": "9999"}}}
                )
            for index in range(case, int(pods or cases), int(cases)):
                place(server, f"pod-{index}", str(case))


if __name__ == "__main__":
    main(*sys.argv[1:])

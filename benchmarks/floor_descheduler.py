"""The floor for the six core descheduler cases: the same nodes, pods and cycles.

Usage: floor_descheduler.py PROGRAMS
"""

import json
import sys

from bare import Plane, Server, plane

PLUGIN = "RemovePodsViolatingNodeAffinity"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
WANTED = {"wanted": "yes"}
AFFINITY = {
    "nodeAffinity": {
        REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": [{"key": "wanted", "operator": "Exists"}]}]}
    }
}


class Case:
    def __init__(
        self, started: Plane, server: Server, name: str, source: dict[str, str], cordoned: bool = False
    ) -> None:
        self.started, self.server, self.name = started, server, name
        self.pods = f"/api/v1/namespaces/{name}/pods"
        server.call("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        for node, labels, closed in (("source", source, False), ("other", WANTED, cordoned)):
            manifest = {
                "metadata": {"name": f"{name}-{node}", "labels": {"case": name, **labels}},
                "spec": {"unschedulable": closed},
                "status": {"capacity": {"cpu": "2", "pods": "10"}},
            }
            server.call("POST", "/api/v1/nodes", manifest)
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "owner", "uid": "floor"}
        main = {"name": "main", "image": "floor", "resources": {"requests": {"cpu": "100m"}}}
        for pod, affinity in (("first", None), ("picky", AFFINITY), ("last", None)):
            spec = {"containers": [main], "nodeName": f"{name}-source", "affinity": affinity}
            server.call(
                "POST", self.pods, {"metadata": {"name": pod, "ownerReferences": [owner]}, "spec": spec}
            )

    def change(self, node: str, patch: object) -> None:
        self.server.call("PATCH", f"/api/v1/nodes/{self.name}-{node}", patch, "merge-patch+json")

    def cycle(self, *expected: str, kind: str = REQUIRED, enabled: bool = True, **limits: int) -> None:
        profile = {
            "name": "floor",
            "pluginConfig": [{"name": PLUGIN, "args": {"nodeAffinityType": [kind]}}],
            "plugins": {"deschedule": {"enabled": [PLUGIN] * enabled}},
        }
        policy = {"apiVersion": "descheduler/v1alpha2", "kind": "DeschedulerPolicy", "profiles": [profile]}
        policy |= {"nodeSelector": f"case={self.name}", **limits}
        (self.started.folder / "policy.json").write_text(json.dumps(policy))
        flags = (
            f"--kubeconfig={self.server.kubeconfig}",
            "--policy-config-file=policy.json",
            "--secure-port=0",
        )
        status = self.started.start("descheduler", *flags).wait()
        pods = (each["metadata"] for each in self.server.call("GET", self.pods)["items"])
        evicted = tuple(each["name"] for each in pods if "deletionTimestamp" in each)
        if (status, evicted) != (0, expected):
            raise SystemExit(f"{self.name}: status {status}, evicted {evicted}")


def main(programs: str) -> None:
    with plane(programs) as started:
        started.etcd()
        server = started.apiserver()
        server.wait()

        case = Case(started, server, "off", {})
        case.cycle(enabled=False)
        case.cycle("picky")

        case = Case(started, server, "unknown", {})
        case.cycle(kind="requiredDuringSchedulingRequiredDuringExecution")
        case.cycle("picky")

        case = Case(started, server, "met", WANTED)
        case.cycle()
        case.change("source", {"metadata": {"labels": {"wanted": None}}})
        case.cycle("picky")

        Case(started, server, "violated", {}).cycle("picky")
        Case(started, server, "capped", {}).cycle("picky", maxNoOfPodsToEvictPerNode=1)

        case = Case(started, server, "cordoned", {}, cordoned=True)
        case.cycle()
        case.change("other", {"spec": {"unschedulable": False}})
        case.cycle("picky")


if __name__ == "__main__":
    main(*sys.argv[1:])

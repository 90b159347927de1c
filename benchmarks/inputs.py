"""Seeded inputs for `kubeplace explain`: a cluster as kubectl prints it, a pod, and 200 replicas of that.

Usage: inputs.py DIRECTORY NODE_COUNT [PODS_A_NODE]
"""

import json
import random
import sys
import uuid
from pathlib import Path
from typing import Any

import yaml

IMAGE = "registry.example/shop/checkout:4.2.0"
_WHEN = "2026-03-02T08:15:00Z"
_SIZES = {"small": (2, 8), "medium": (8, 32), "large": (32, 128)}
_CONDITIONS = {"MemoryPressure": "False", "DiskPressure": "False", "PIDPressure": "False", "Ready": "True"}
_Dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)

POD = {
    "apiVersion": "v1",
    "kind": "Pod",
    "metadata": {"name": "checkout", "namespace": "shop", "labels": {"app": "checkout"}},
    "spec": {
        "containers": [
            {"name": "app", "image": IMAGE, "resources": {"requests": {"cpu": "3", "memory": "4Gi"}}}
        ],
        "affinity": {
            "nodeAffinity": {
                "preferredDuringSchedulingIgnoredDuringExecution": [
                    {
                        "weight": 50,
                        "preference": {
                            "matchExpressions": [{"key": "example.com/canary", "operator": "Exists"}]
                        },
                    }
                ]
            }
        },
    },
}

REPLICAS = {
    "apiVersion": "apps/v1",
    "kind": "Deployment",
    "metadata": POD["metadata"],
    "spec": {
        "replicas": 200,
        "selector": {"matchLabels": {"app": "checkout"}},
        "template": {"metadata": {"labels": {"app": "checkout"}}, "spec": POD["spec"]},
    },
}


def node_name(index: int) -> str:
    return f"worker-{index:05}"


def winner(count: int) -> str:
    """The one node that the pod prefers."""
    return node_name(count // 2)


def node(index: int, count: int, chance: random.Random) -> dict[str, Any]:
    """About 13 kB of YAML. A third of the nodes are too small for the pod, and a tenth are tainted."""
    name, preferred = node_name(index), node_name(index) == winner(count)
    size = "large" if preferred else chance.choice(list(_SIZES))
    cpus, gib = _SIZES[size]
    labels = {
        "kubernetes.io/arch": "amd64",
        "kubernetes.io/hostname": name,
        "kubernetes.io/os": "linux",
        "node.kubernetes.io/instance-type": size,
        "topology.kubernetes.io/region": "north",
        "topology.kubernetes.io/zone": f"north-{index % 3 + 1}",
    } | ({"example.com/canary": "true"} if preferred else {})
    capacity = {
        "cpu": str(cpus),
        "memory": f"{gib << 20}Ki",
        "ephemeral-storage": "103079200Ki",
        "pods": "110",
    }
    spec: dict[str, Any] = {
        "podCIDR": f"10.{index // 256}.{index % 256}.0/24",
        "providerID": f"example://{name}",
    }
    if not preferred and chance.random() < 0.1:
        spec["taints"] = [{"key": "dedicated", "value": "batch", "effect": "NoSchedule"}]
    status = {
        "addresses": [{"type": "InternalIP", "address": f"172.16.{index // 256}.{index % 256}"}],
        "allocatable": capacity | {"cpu": f"{cpus * 1000 - 80}m"},
        "capacity": capacity,
        "conditions": [
            {"type": kind, "status": state, "reason": f"Kubelet{kind}", "message": f"{kind} is {state}"}
            | dict.fromkeys(("lastHeartbeatTime", "lastTransitionTime"), _WHEN)
            for kind, state in _CONDITIONS.items()
        ],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": 10250}},
        "images": [_image(number) for number in chance.sample(range(200), 50)],
        "nodeInfo": {
            "architecture": "amd64",
            "bootID": _uuid(chance),
            "containerRuntimeVersion": "containerd://2.1.4",
            "kernelVersion": "6.8.0-1031",
            "kubeletVersion": "v1.34.3",
            "machineID": _uuid(chance).replace("-", ""),
            "operatingSystem": "linux",
            "osImage": "Ubuntu 24.04.3 LTS",
            "systemUUID": _uuid(chance),
        },
    }
    owned = {"f:metadata": {"f:labels": {f"f:{key}": {} for key in labels}}}
    metadata = {
        "annotations": {"node.alpha.kubernetes.io/ttl": "0"},
        "creationTimestamp": _WHEN,
        "labels": labels,
        "managedFields": [{"manager": "kubelet", "operation": "Update", "time": _WHEN, "fieldsV1": owned}],
        "name": name,
        "resourceVersion": str(chance.randrange(10**8)),
        "uid": _uuid(chance),
    }
    return {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": spec, "status": status}


def running_pod(index: int, nodes: int, chance: random.Random) -> dict[str, Any]:
    """About 2 kB of compact JSON. Ten in a row are one ReplicaSet's, and a namespace has 300."""
    app, revision = f"service-{index // 10}", f"{index // 10:08x}"
    image = _image(1 + index // 10 % 199)["names"][1]
    requests = {"cpu": f"{chance.choice((10, 25, 50))}m", "memory": f"{chance.choice((64, 128))}Mi"}
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": f"{app}-{revision}", "uid": revision}
    metadata = {
        "creationTimestamp": _WHEN,
        "labels": {"app": app, "pod-template-hash": revision},
        "name": f"{app}-{revision}-{index % 10}",
        "namespace": f"team-{index // 300}",
        "ownerReferences": [owner | {"controller": True}],
        "resourceVersion": str(chance.randrange(10**8)),
        "uid": _uuid(chance),
    }
    container = {
        "env": [{"name": f"SETTING_{number}", "value": _uuid(chance)} for number in range(3)],
        "image": image,
        "name": "app",
        "ports": [{"containerPort": 8080, "protocol": "TCP"}],
        "resources": {"requests": requests},
        "volumeMounts": [{"mountPath": "/etc/app", "name": "settings"}],
    }
    spec = {
        "containers": [container],
        "nodeName": node_name(index % nodes),
        "priority": 0,
        "schedulerName": "default-scheduler",
        "tolerations": [
            {"effect": "NoExecute", "key": f"node.kubernetes.io/{state}", "operator": "Exists"}
            | {"tolerationSeconds": 300}
            for state in ("not-ready", "unreachable")
        ],
        "volumes": [{"configMap": {"name": app}, "name": "settings"}],
    }
    states = ("Initialized", "Ready", "ContainersReady", "PodScheduled")
    status = {
        "conditions": [{"lastTransitionTime": _WHEN, "status": "True", "type": state} for state in states],
        "containerStatuses": [{"image": image, "name": "app", "ready": True, "restartCount": 0}],
        "phase": "Running",
        "startTime": _WHEN,
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": status}


def write(directory: Path, count: int, pods_a_node: int = 0, seed: int = 0, *, as_yaml: bool = False) -> None:
    chance = random.Random(seed)
    directory.mkdir(parents=True, exist_ok=True)
    for name, items in (
        ("nodes", [node(index, count, chance) for index in range(count)]),
        ("running", [running_pod(index, count, chance) for index in range(count * pods_a_node)]),
    ):
        text = json.dumps({"apiVersion": "v1", "kind": "List", "items": items}, indent=4)
        (directory / f"{name}.json").write_text(text)
        if as_yaml:  # from the JSON, so that no two values are one object and become an alias
            (directory / f"{name}.yaml").write_text(yaml.dump(json.loads(text), Dumper=_Dumper))
    for name, manifest in (("pod", POD), ("replicas", REPLICAS)):
        (directory / f"{name}.json").write_text(json.dumps(manifest))
        scenario = {
            "kind": "KubeplaceScenario",
            "version": 1,
            "nodes": ["nodes.json"],
            "running": ["running.json"],
        }
        scenario |= {"pods": [f"{name}.json"], "expect": [{"pod": "checkout", "pending": False}]}
        (directory / f"{name}.scenario.json").write_text(json.dumps(scenario))


def _image(number: int) -> dict[str, Any]:
    own = random.Random(number)
    tagged = f"registry.example/team-{number % 12}/service-{number}:1.{number}.0" if number else IMAGE
    by_digest = f"{tagged.partition(':')[0]}@sha256:{own.getrandbits(256):064x}"
    return {"names": [by_digest, tagged], "sizeBytes": own.randrange(20, 900) << 20}


def _uuid(chance: random.Random) -> str:
    return str(uuid.UUID(int=chance.getrandbits(128), version=4))


if __name__ == "__main__":
    write(Path(sys.argv[1]), *map(int, sys.argv[2:]), as_yaml=True)

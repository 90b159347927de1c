"""Short ways to write what a user gives to `explain`."""

from kubeplace.helpers.objects import HOSTNAME, merged, rule


def thing(kind, name, labels=None, **parts):
    return {"kind": kind, "metadata": {"name": name, "labels": labels or {}}, **parts}


def node(name, labels=None, cpu=4, memory="4Gi", pods=9, **spec):
    status = {"allocatable": {"cpu": cpu, "memory": memory, "pods": pods}}
    return thing("Node", name, {HOSTNAME: name, **(labels or {})}, spec=spec, status=status)


def pod(name, labels=None, ports=(), requests=None, **spec):
    container = {"name": "c", "image": "i", "ports": list(ports), "resources": {"requests": requests or {}}}
    return thing("Pod", name, labels, spec={"containers": [container], **spec})


def avoiding(app, **term):
    term |= {"topologyKey": HOSTNAME, "labelSelector": {"matchExpressions": [rule("app", "In", app)]}}
    return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def dumped(manifest, owner=None, **metadata):
    if owner:
        kind, name = owner.split("/")
        reference = {"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": name, "controller": True}
        metadata["ownerReferences"] = [reference]
    return merged(manifest, {"metadata": {"uid": manifest["metadata"]["name"], **metadata}})


def workload(kind, name, replicas=1, labels=None, spec=None, more=None, **requests):
    labels = labels or {"app": name}
    template = {"metadata": {"labels": labels}, "spec": pod("", requests=requests, **spec or {})["spec"]}
    return thing(
        kind,
        name,
        spec={
            "replicas": replicas,
            "selector": {"matchLabels": labels},
            "template": template,
            **(more or {}),
        },
    )


def running(owner, nodes, spec=None, **requests):
    """A cluster's own Deployment or StatefulSet, with a pod on each of the nodes."""
    kind, name = owner.split("/")
    controller = dumped(workload(kind, name, len(nodes), spec=spec, **requests))
    objects, labels, maker = [controller], {"app": name}, name
    if kind == "Deployment":
        labels, maker, kind = labels | {"pod-template-hash": "abc"}, f"{name}-abc", "ReplicaSet"
        objects.append(dumped(workload(kind, maker, len(nodes), labels, spec, **requests), owner))
    tolerations = [
        {
            "key": f"node.kubernetes.io/{state}",
            "operator": "Exists",
            "effect": "NoExecute",
            "tolerationSeconds": 300,
        }
        for state in ("not-ready", "unreachable")
    ]
    for index, node_name in enumerate(nodes):
        own = {"nodeName": node_name, "tolerations": tolerations} | (spec or {})
        objects.append(dumped(pod(f"{maker}-{index}", labels, requests=requests, **own), f"{kind}/{maker}"))
    return objects


def budget(app, **spec):
    return thing("PodDisruptionBudget", app, spec={"selector": {"matchLabels": {"app": app}}, **spec})


def claim(name, storage_class=None, size="1Gi", **spec):
    spec |= {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}
    return thing("PersistentVolumeClaim", name, spec=spec | {"storageClassName": storage_class})


def mounting(name):
    return [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]


def places(answer):
    """Each pod's node, or else what became of it."""
    return {
        result.name: result.node if result.outcome == "placed" else result.outcome for result in answer.pods
    }

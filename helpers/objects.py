"""Builders for the nodes, pods and affinity terms that cases use. The sandbox adds names and confinement."""

from collections.abc import Mapping, Sequence
from typing import Any

lazy from kubernetes.utils.quantity import parse_quantity

from kubeplace.helpers.kube.labels import SLOT
from kubeplace.helpers.kube.manifests import Manifest

__all__ = [
    "HOSTNAME",
    "SLOT",
    "ZONE",
    "condition",
    "container",
    "having",
    "image_list",
    "merged",
    "named",
    "near",
    "node",
    "node_affinity",
    "pinned",
    "pod",
    "pod_affinity",
    "priority_class",
    "replica_set",
    "rule",
    "service",
    "slots",
    "spread",
    "taint",
    "term",
]

MIB = 1024 * 1024
HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
SYSTEM_PRIORITIES = frozendict(
    {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}
)
# Left unset, requests would be scored as 100m and 200 MB, or filled in by a LimitRange.
NO_REQUESTS = {"cpu": "0", "memory": "0"}
RUN_AS_USER = 65534


def merged(base: Manifest, extra: Mapping[str, Any]) -> Manifest:
    """A copy of `base` with `extra` laid over it: mappings merge, lists join, anything else is replaced."""
    result = dict(base)
    for key, value in extra.items():
        old = result.get(key)
        if isinstance(old, dict) and isinstance(value, Mapping):
            result[key] = merged(old, value)
        elif isinstance(old, list) and isinstance(value, list):
            result[key] = old + value
        else:
            result[key] = value
    return result


def node(
    labels: Mapping[str, str] | None = None,
    *,
    offers: Mapping[str, str] | None = None,
    holding: Mapping[str | tuple[str, ...], float] | None = None,
    **spec: Any,
) -> Manifest:
    """A synthetic node. `holding` maps an image's name, or names, to its size in MiB.

    It offers 110 pods and whatever `offers` adds. With no CPU or memory, resource scores are equal
    on every node whatever lands there, and a cluster's capacity is not inflated.
    """
    resources = {"pods": "110", **(offers or {})}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"labels": dict(labels or {})},
        "spec": spec,
        "status": {"capacity": resources, "allocatable": resources, "images": image_list(holding or {})},
    }


def image_list(holding: Mapping[str | tuple[str, ...], float]) -> list[Manifest]:
    return [
        {"names": [names] if isinstance(names, str) else list(names), "sizeBytes": int(mib * MIB)}
        for names, mib in holding.items()
    ]


def container(
    name: str = "main", image: str | None = None, requests: Mapping[str, str] = NO_REQUESTS, **fields: Any
) -> Manifest:
    """A container that idles and passes the `restricted` Pod Security level.

    With no image it gets the run's Linux image. Extended resources and huge pages get limits too.
    """
    limits = {
        resource: amount
        for resource, amount in requests.items()
        if "/" in resource or resource.startswith("hugepages-")
    }
    base = {
        "name": name,
        "image": image,
        "command": ["sleep", "3600"],
        "resources": {"requests": dict(requests), "limits": limits},
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    return base | fields


def pod(
    labels: Mapping[str, str] | None = None,
    *,
    images: Sequence[str | None] = (None,),
    init_images: Sequence[str] = (),
    requests: Mapping[str, str] = NO_REQUESTS,
    **spec: Any,
) -> Manifest:
    """A pod with one container an image, each with `requests`. Other keywords replace fields of its spec."""
    base = {
        "containers": [container(f"main-{i}", image, requests) for i, image in enumerate(images)],
        "initContainers": [container(f"init-{i}", image) for i, image in enumerate(init_images)],
        "automountServiceAccountToken": False,
        "terminationGracePeriodSeconds": 0,
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": RUN_AS_USER,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    }
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"labels": dict(labels or {})},
        "spec": base | spec,
    }


def pinned(manifest: Manifest, node_name: str) -> Manifest:
    """The pod, restricted to one synthetic node. By label: naming a node crashes some 1.30 schedulers."""
    return merged(manifest, {"spec": {"nodeSelector": {HOSTNAME: node_name}}})


def named(manifest: Manifest, name: str) -> Manifest:
    return merged(manifest, {"metadata": {"name": name}})


def slots(count: int) -> dict[str, str]:
    """So many slots, as a node's `offers` or a container's `requests`."""
    return {SLOT: str(count)}


def rule(key: str, operator: str, *values: str) -> Manifest:
    return {"key": key, "operator": operator, "values": list(values)}


def term(*rules: Manifest, fields: Sequence[Manifest] = ()) -> Manifest:
    """A node selector term: every rule must hold."""
    return {"matchExpressions": list(rules), "matchFields": list(fields)}


def having(labels: Mapping[str, str]) -> Manifest:
    """The term that matches nodes with all of these labels."""
    return term(*(rule(key, "In", value) for key, value in labels.items()))


def node_affinity(
    *, required: Sequence[Manifest] = (), preferred: Sequence[tuple[int, Manifest]] = ()
) -> Manifest:
    """A pod's `affinity`: one of the `required` terms must match; `preferred` pairs a weight with a term."""
    affinity: Manifest = {}
    if required:
        affinity["requiredDuringSchedulingIgnoredDuringExecution"] = {"nodeSelectorTerms": list(required)}
    if preferred:
        affinity["preferredDuringSchedulingIgnoredDuringExecution"] = [
            {"weight": weight, "preference": preference} for weight, preference in preferred
        ]
    return {"nodeAffinity": affinity} if affinity else {}


def near(labels: Mapping[str, str], topology: str = HOSTNAME, **fields: Any) -> Manifest:
    """A pod affinity term: the `topology` domains that hold a pod with these labels."""
    return {"labelSelector": {"matchLabels": dict(labels)}, "topologyKey": topology, **fields}


def pod_affinity(
    *, required: Sequence[Manifest] = (), preferred: Sequence[tuple[int, Manifest]] = (), anti: bool = False
) -> Manifest:
    """A pod's `affinity` to other pods, or with `anti` against them. Every `required` term must hold."""
    return {
        "podAntiAffinity" if anti else "podAffinity": {
            "requiredDuringSchedulingIgnoredDuringExecution": list(required),
            "preferredDuringSchedulingIgnoredDuringExecution": [
                {"weight": weight, "podAffinityTerm": preference} for weight, preference in preferred
            ],
        }
    }


def spread(labels: Mapping[str, str], topology: str = HOSTNAME, **fields: Any) -> Manifest:
    """A topology spread constraint on the pods with these labels: hard, with a skew of 1, unless told."""
    return {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"} | near(labels, topology, **fields)


def priority_class(name: str, value: int, **fields: Any) -> Manifest:
    kind = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"}
    return kind | {"metadata": {"name": name}, "value": value, **fields}


def replica_set(name: str, template: Manifest, labels: Mapping[str, str], replicas: int = 1) -> Manifest:
    """Its pods are like the pod `template`, and it knows them by `labels`."""
    labelled = {"metadata": merged(template["metadata"], {"labels": labels}), "spec": template["spec"]}
    spec = {"replicas": replicas, "selector": {"matchLabels": dict(labels)}, "template": labelled}
    return {"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": name}, "spec": spec}


def service(name: str, selector: Mapping[str, str]) -> Manifest:
    """A headless Service, which takes no address."""
    spec = {"clusterIP": "None", "selector": dict(selector)}
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}


def taint(key: str, effect: str = "NoSchedule", value: str = "") -> Manifest:
    return {"key": key, "value": value, "effect": effect}


def containers_of(manifest: Manifest) -> list[Manifest]:
    return [*manifest["spec"].get("initContainers", []), *manifest["spec"].get("containers", [])]


def quantity(text: str | float) -> float:
    """As in `500m` or `1k`."""
    return float(parse_quantity(text))


def condition(manifest: Manifest, kind: str) -> Manifest:
    """The object's status condition of that type, or an empty mapping."""
    conditions = manifest.get("status", {}).get("conditions") or []
    return next((found for found in conditions if found["type"] == kind), {})

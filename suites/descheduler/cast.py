"""The nodes and pods of upstream's cases, which the others start from too."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from kubeplace.helpers.kube.labels import own_key
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.objects import having, node, node_affinity, pod

WANTED = {own_key("wanted"): "yes"}
ROOM = {"cpu": "2", "pods": "10"}


def plain(**spec: Any) -> Manifest:
    return node(offers=ROOM, **spec)


def labelled(offers: Mapping[str, str] = ROOM, **spec: Any) -> Manifest:
    return node(WANTED, offers=offers, **spec)


def indifferent(labels: Mapping[str, str] | None = None, cpu: str = "100m", **spec: Any) -> Manifest:
    return pod(labels, requests={"cpu": cpu}, **spec)


def requiring(labels: Mapping[str, str] | None = None, cpu: str = "100m", **spec: Any) -> Manifest:
    """A pod that must be on a labelled node."""
    return indifferent(labels, cpu, affinity=node_affinity(required=[having(WANTED)]), **spec)


def preferring() -> Manifest:
    """A pod that would rather be on a labelled node."""
    return indifferent(affinity=node_affinity(preferred=[(10, having(WANTED))]))


def violators(*names: str, labels: Mapping[str, str] | None = None) -> dict[str, Manifest]:
    return {name: requiring(labels) for name in names}


def each(manifest: Manifest, stem: str, count: int) -> dict[str, Manifest]:
    """Like pods, named STEM-0, STEM-1 and so on."""
    return {f"{stem}-{index}": manifest for index in range(count)}


def stems(pods: set[str]) -> Counter[str]:
    """Among like pods the descheduler picks freely, so only their number is promised."""
    return Counter(name.rpartition("-")[0] for name in pods)


def machine(**spec: Any) -> Manifest:
    """A node on which `using` counts in percent. Utilization takes all three resources."""
    return node(offers={"cpu": "10", "memory": "100Gi", "pods": "20"}, **spec)


def using(cpu: int, memory: int = 0, **spec: Any) -> Manifest:
    return pod(requests={"cpu": f"{cpu * 100}m", "memory": f"{memory}Gi"}, **spec)

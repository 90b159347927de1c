"""What the scheduler has before it when it places one pod."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.kube.version import Release

type Labels = Mapping[str, str]
type Scores = dict[str, int]
"""By node."""


@dataclass(frozen=True)
class Scene:
    release: Release
    pod: Manifest
    nodes: Mapping[str, Manifest]
    """All on which the pod could conceivably land, by name."""
    residents: Sequence[Manifest] = ()
    """The pods that are bound to those nodes, and have not finished."""
    services: Sequence[Manifest] = ()
    """Those of the pod's namespace."""
    other_nodes: int = 0
    """How many more the cluster has."""

    def labels(self, node: str) -> Labels:
        return labels_of(self.nodes[node])

    def pods_on(self, node: str) -> list[Manifest]:
        return [resident for resident in self.residents if resident["spec"]["nodeName"] == node]


def labels_of(manifest: Manifest) -> Labels:
    return manifest["metadata"].get("labels") or {}


def rescaled(counts: Scores) -> Scores:
    """So that the highest is 100."""
    highest = max(counts.values())
    return {node: 100 * count // highest if highest else 0 for node, count in counts.items()}

"""Topology labels for synthetic nodes that change no other pod's spreading."""

from collections.abc import Iterable

from kubeplace.helpers.cluster import Cluster, Need
from kubeplace.helpers.kube.labels import RUN_LABEL
from kubeplace.helpers.kube.manifests import NODES
from kubeplace.helpers.objects import HOSTNAME


def two_domains(cluster: Cluster, keys: Iterable[str]) -> tuple[dict[str, str], dict[str, str]]:
    """Two sets of labels with these keys, which differ wherever that is safe.

    A new, empty zone would hold up every pod that must spread evenly, so in somebody's cluster these are
    zones that it has already. With only one, both sets have that.
    """
    first, second = {}, {}
    for key in {*keys} - {HOSTNAME}:
        is_ours = cluster.offers(Need.DISPOSABLE)
        real = [] if is_ours else cluster.api.items(NODES, labelSelector=f"{key},!{RUN_LABEL}")
        values = sorted({node["metadata"]["labels"][key] for node in real}) or ["kubeplace-a", "kubeplace-b"]
        first[key], second[key] = values[0], values[-1]
    return first, second

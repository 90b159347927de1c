"""The shape that keeps a case's pod on its sandbox's synthetic nodes, and off every real one."""

from collections.abc import Iterable
from itertools import count

from kubeplace.helpers.kube.labels import SANDBOX_LABEL, SYNTHETIC, own_key
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.objects import merged

DEFAULTED_BY_LIMIT_RANGES = ("cpu", "memory", "ephemeral-storage")
_serial = count(1)


def confine(manifest: Manifest, sandbox: str, tolerations: list[Manifest]) -> Manifest:
    """A selector with a toleration is how one asks GKE for a new node pool, so it takes a resource too."""
    own_taint = {"key": SANDBOX_LABEL, "value": sandbox, "effect": "NoSchedule"}
    spec = {"nodeSelector": {SANDBOX_LABEL: sandbox}, "tolerations": [own_taint, *tolerations]}
    confined = merged(manifest, {"spec": spec})
    first, others = confined["spec"]["containers"][:1], confined["spec"]["containers"][1:]
    asking = {"resources": {"requests": {SYNTHETIC: "1"}, "limits": {SYNTHETIC: "1"}}}
    confined["spec"]["containers"] = [*(merged(container, asking) for container in first), *others]
    return confined


def unlike_any_other(manifest: Manifest) -> Manifest:
    """From 1.35 the scheduler may reuse its last ranking, and score nothing, for a like pod."""
    return merged(
        manifest, {"spec": {"tolerations": [{"key": own_key(f"pod-{next(_serial)}"), "operator": "Exists"}]}}
    )


def without_default_requests(manifest: Manifest, nodes: Iterable[Manifest]) -> Manifest:
    """The pod, asking for 0 of what it leaves unset and no node offers, so that no LimitRange fills it in.

    To the scheduler that is the same pod: it scores no resource that a node lacks.
    """
    offered = {*node["status"].get("allocatable", {}) for node in nodes}

    def filled(container: Manifest) -> Manifest:
        resources = container.get("resources", {})
        settled = {*offered, *resources.get("requests", {}), *resources.get("limits", {})}
        zeros = {name: "0" for name in DEFAULTED_BY_LIMIT_RANGES if name not in settled}
        return merged(container, {"resources": {"requests": zeros}})

    spec = manifest["spec"]
    groups = {group: list(map(filled, spec[group])) for group in ("containers", "initContainers")}
    return manifest | {"spec": spec | groups}

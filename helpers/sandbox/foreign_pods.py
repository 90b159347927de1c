"""Other people's pods that the scheduler tries to put on a sandbox's nodes.

None gets there, but each holds its room for the moment until its binding is refused, and may preempt.
"""

from collections.abc import Mapping

from kubeplace.helpers.errors import EnvironmentFault
from kubeplace.helpers.kube.client import Api
from kubeplace.helpers.kube.labels import RUN_LABEL
from kubeplace.helpers.kube.manifests import Manifest, collection
from kubeplace.helpers.objects import containers_of
from kubeplace.helpers.scheduler.decision import Decision

__tracebackhide__ = True


def check_for_contenders(api: Api, nodes: Mapping[str, Manifest]) -> None:
    """Raise if such a pod could account for a wrong result on these nodes."""
    offered = {*node["status"].get("allocatable", {}) for node in nodes.values()}
    pending = api.items(
        collection("v1", "Pod"), fieldSelector="spec.nodeName=", labelSelector=f"!{RUN_LABEL}"
    )
    for pod in pending:
        decision = Decision(pod)
        was_refused = not nodes.keys().isdisjoint(decision.message.split())
        if decision.nominated in nodes or (was_refused and _takes_room(pod, offered)):
            raise EnvironmentFault(
                f"somebody's pod {pod['metadata']['namespace']}/{decision.name} competed for the case's "
                "synthetic nodes"
            )


def _takes_room(pod: Manifest, offered: set[str]) -> bool:
    # The cases leave a margin for what DaemonSets ask.
    if any(owner["kind"] == "DaemonSet" for owner in pod["metadata"].get("ownerReferences", [])):
        return False
    return any(
        offered & container.get("resources", {}).get("requests", {}).keys()
        for container in containers_of(pod)
    )

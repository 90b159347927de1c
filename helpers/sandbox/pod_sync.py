"""Proof that the scheduler has heard of every change so far to pods that have a node.

It hears of those changes in order, but apart from pending pods, so a new pod can overtake them. A marker
pod is therefore put straight on a node: once a refusal shows the marker's request, all before it is known.
"""

from itertools import count

from kubeplace.helpers.errors import EnvironmentFault
from kubeplace.helpers.kube.labels import MARK, NOWHERE
from kubeplace.helpers.objects import NO_REQUESTS, pinned, pod
from kubeplace.helpers.sandbox.nodes import PLENTY, SyntheticNodes
from kubeplace.helpers.sandbox.pods import Pods
from kubeplace.helpers.util.deadlines import SCHEDULING
from kubeplace.helpers.waiting import Hopeless, eventually

__tracebackhide__ = True

# Each marker asks for more than the last, so one that lingers is not taken for the next.
_sizes = count(1)


def settle(nodes: SyntheticNodes, pods: Pods) -> None:
    """Return once the scheduler knows of all earlier deletions and updates of bound pods."""
    host = next(iter(nodes.written))
    nodes.confirm()
    size, anywhere = next(_sizes), [{"operator": "Exists"}]
    marker = pods.create(
        pod(requests=NO_REQUESTS | {MARK: str(size)}, nodeName=host, tolerations=anywhere), "marker"
    )
    probe = pinned(
        pod(requests=NO_REQUESTS | {MARK: str(PLENTY - size + 1), NOWHERE: "1"}, tolerations=anywhere), host
    )

    def refusal() -> str:
        decision = pods.trial(probe, "probe")
        if decision.node:
            raise Hopeless(f"it bound {decision.name}, which fits nowhere")
        return decision.message

    eventually(
        refusal,
        lambda message: MARK in message,
        what="the scheduler to know the case's pods",
        within=SCHEDULING,
        every=0.005,
        blame=EnvironmentFault,
    )
    pods.delete(marker)

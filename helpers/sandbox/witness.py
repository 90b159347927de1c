"""Proof that any scheduler has caught up, from a placement alone, with no log and no wording.

A node of the witnesses' own has room for one. Each new witness needs that node's latest label, and the room
that the last one held. Once it is bound, the scheduler has heard of both changes, and of all before them.
"""

from kubeplace.helpers.errors import EnvironmentFault
from kubeplace.helpers.kube.labels import REVISION_LABEL, SANDBOX_LABEL, WITNESS
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.objects import NO_REQUESTS, node, pod
from kubeplace.helpers.sandbox.confinement import confine
from kubeplace.helpers.sandbox.nodes import SyntheticNodes
from kubeplace.helpers.sandbox.pods import Pods
from kubeplace.helpers.scheduler.decision import Decision

__tracebackhide__ = True


class Witness:
    """`nodes` are its own, apart from the case's."""

    def __init__(self, nodes: SyntheticNodes, pods: Pods) -> None:
        self._nodes, self._pods = nodes, pods
        self._last: Manifest | None = None

    def catch_up(self) -> None:
        """Return once the scheduler knows of every change so far to nodes and to bound pods."""
        if self._last:
            self._nodes.update(self._last["spec"]["nodeName"], {})
            self._pods.delete(self._last)
        else:
            self._nodes.add([node(offers={WITNESS: "1"})])
        [labels] = (own["metadata"]["labels"] for own in self._nodes.written.values())
        latest = pod(
            requests=NO_REQUESTS | {WITNESS: "1"}, nodeSelector={REVISION_LABEL: labels[REVISION_LABEL]}
        )
        confined = confine(latest, labels[SANDBOX_LABEL], self._nodes.foreign_tolerations())
        bound = self._pods.placed(self._pods.create(confined, "probe"), "a pod that fits on one node")
        if bound.node not in self._nodes.written:
            raise EnvironmentFault(f"cannot tell what the scheduler knows: it put a probe on {bound.node}")
        self._last = bound.pod

    def upheld(self, refusal: Decision) -> Decision:
        """What has become of a refused pod once the scheduler has been round again.

        One that works in rounds also calls a pod unschedulable that has yet to get its turn.
        """
        self.catch_up()  # in a round that had the pod before it
        self.catch_up()  # in a later one, so that round's bindings are done
        return Decision(self._pods.watch.current().get(refusal.name, refusal.pod))

"""Changing the members of a Karmada that kubeplace started. What a case changes is undone when it ends."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from itertools import count
from typing import Any

from kubeplace.helpers.errors import EnvironmentFault, Unavailable
from kubeplace.helpers.karmada.federation import CLUSTERS, Federation, OwnControlPlane
from kubeplace.helpers.karmada.policies import DUPLICATED, binding_of, deployment_manifest, selecting
from kubeplace.helpers.kube.labels import own_key
from kubeplace.helpers.kube.manifests import NODES, Manifest, path_of
from kubeplace.helpers.objects import condition, merged, node, pod, quantity
from kubeplace.helpers.util.deadlines import START_UP
from kubeplace.helpers.waiting import eventually

__tracebackhide__ = True

SPARE = 3
REPLICA_CPUS = 2
# Each node holds one replica, whether Karmada goes by a member's totals or by its grades of nodes.
_NODE = {"cpu": str(REPLICA_CPUS), "memory": "16Gi"}
_WITNESS = own_key("witness")
_serial = count(1)
_until = partial(eventually, within=START_UP, every=0.005, blame=EnvironmentFault)


class Members:
    """Members 1, 2 and 3. The last is always a bare API server."""

    def __init__(self, federation: Federation, cleanup: ExitStack) -> None:
        if federation.own is None:
            raise Unavailable("needs members that may be changed: use --target local or kind")
        self._federation, self._api, self._cleanup = federation, federation.api, cleanup
        self._own: OwnControlPlane = federation.own
        self._has_left = False
        if SPARE not in federation.members:
            self.join()

    def require_gate(self, name: str) -> None:
        if not self._own.gates.get(name):
            raise Unavailable(
                f"needs Karmada's gate {name}: see --karmada-feature-gates and --karmada-version"
            )

    def require_bare(self) -> None:
        if not self._own.has_bare_members:
            raise Unavailable("needs members with no nodes or controllers of their own: use --target local")

    def collect_status(self) -> None:
        """Have Karmada gather the health that the case reports for each copy. Call it first."""
        self.require_bare()
        self._cleanup.enter_context(self._own.collecting_status())

    def label(self, labels: Mapping[int, Mapping[str, str | None]]) -> None:
        """By member. None removes a label."""
        self._change(labels, lambda part: {"metadata": {"labels": part}})

    def specify(self, fields: Mapping[int, Manifest]) -> None:
        """By member, fields of its Cluster's spec, such as `region` and `taints`."""
        self._change(fields, lambda part: {"spec": part})

    def give_room(self, *replicas: int, taken: Mapping[int, int] = frozendict()) -> None:
        """Nodes for so many replicas in each member. Other pods fill `taken` of them."""
        self.require_bare()
        for (number, member), nodes in zip(self._federation.members.items(), replicas, strict=True):
            self._cleanup.callback(member.api.delete, NODES)
            for index in range(nodes):
                member.api.create(merged(node(offers=_NODE), {"metadata": {"name": f"node-{index}"}}))
            for index in range(taken.get(number, 0)):
                resident = pod(images=["resident"], requests=_NODE, nodeName=f"node-{index}")
                identity = {"generateName": "resident-", "namespace": self._federation.namespace}
                created = member.api.create(merged(resident, {"metadata": identity}))
                self._cleanup.callback(member.api.delete, path_of(created))
        for number, nodes in enumerate(replicas, 1):
            wanted = [nodes * REPLICA_CPUS, taken.get(number, 0) * REPLICA_CPUS]
            what = f"Karmada to count the nodes and pods of member {number}"
            _until(partial(self._counted_cpus, number), wanted.__eq__, what=what, every=0.05)
        self.confirm()

    def leave(self) -> None:
        """Member 3's Cluster is deleted."""
        self._api.delete(self._path(SPARE))
        self._has_left = True
        self._cleanup.callback(lambda: self.join() if self._has_left else None)
        self.confirm()

    def join(self) -> None:
        """Member 3 is registered, under a new name: with no namespace controller, an old one lingers."""
        if self._has_left and self._api.find(self._path(SPARE)):
            self._api.patch(self._path(SPARE), {"metadata": {"finalizers": None}})
        self._federation.add(SPARE, self._own.join_spare())
        self._has_left = False
        self.confirm()

    def confirm(self) -> None:
        """Return once karmada-scheduler has acted on every change to the members so far.

        A binding that fits no member is tried again when a later change, of a label, gives it one.
        """
        federation, name = self._federation, f"witness-{next(_serial)}"
        placement = {
            "clusterAffinity": {"labelSelector": {"matchLabels": {_WITNESS: name}}},
            "clusterTolerations": [{"operator": "Exists"}],
            "replicaScheduling": DUPLICATED,
        }
        claimed = {"labels": {"propagationpolicy.karmada.io/permanent-id": name}}
        spec = {"resource": selecting(federation, name), "placement": placement}
        witness = merged(
            binding_of(deployment_manifest(federation, name)), {"metadata": claimed, "spec": spec}
        )

        def wait_for(status: str) -> None:
            _until(
                lambda: condition(self._api.get(path_of(witness)), "Scheduled"),
                lambda scheduled: scheduled.get("status") == status,
                what="karmada-scheduler to hear of the members",
            )

        self._cleanup.callback(self._api.delete, path_of(witness))
        self._api.create(witness)
        wait_for("False")
        self._api.patch(self._path(1), {"metadata": {"labels": {_WITNESS: name}}})
        wait_for("True")

    def _change(self, parts: Mapping[int, Mapping[str, Any]], patch: Callable[[object], Manifest]) -> None:
        for number, part in parts.items():
            self._cleanup.callback(self._api.patch, self._path(number), patch(dict.fromkeys(part)))
            self._api.patch(self._path(number), patch(part))
        self.confirm()

    def _counted_cpus(self, number: int) -> list[float]:
        """Karmada counts every ten seconds, or at once after a change to the spec, such as this idle one."""
        unused = {"impersonatorSecretRef": {"namespace": "unused", "name": f"unused-{next(_serial)}"}}
        summary = self._api.patch(self._path(number), {"spec": unused})["status"].get("resourceSummary", {})
        return [quantity(summary.get(side, {}).get("cpu", 0)) for side in ("allocatable", "allocated")]

    def _path(self, number: int) -> str:
        return f"{CLUSTERS}/{self._federation.members[number].name}"

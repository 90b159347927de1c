"""Which members Karmada gives a case's Deployment to, and how many replicas each gets."""

from collections.abc import Mapping, Set
from typing import Any

from kubeplace.helpers.errors import WrongBehaviour
from kubeplace.helpers.karmada.deployment import Karmada
from kubeplace.helpers.karmada.members import REPLICA_CPUS
from kubeplace.helpers.karmada.policies import PP, Policy, binding_of, deployment_manifest
from kubeplace.helpers.kube.manifests import Manifest, path_of
from kubeplace.helpers.objects import condition
from kubeplace.helpers.scheduler.messages import UNSCHEDULABLE

__tracebackhide__ = True

type Replicas = Mapping[int, int]
"""By member."""


class Placement(Karmada):
    def among(self, *numbers: int) -> Manifest:
        """The cluster affinity that names these members."""
        return {"clusterNames": [self.federation.members[number].name for number in numbers]}

    def propagate(self, replicas: int = 1, failover: Manifest | None = None, **placement: Any) -> Policy:
        """Create a policy with these fields in its placement, and then the Deployment."""
        policy = self.policy(PP, "placing", to=1, placement=placement, failover=failover)
        self._replicas = replicas
        self.deploy(replicas, {"cpu": str(REPLICA_CPUS)})
        return policy

    def scale(self, replicas: int) -> None:
        self._replicas = replicas
        self._api.patch(self._path, {"spec": {"replicas": replicas}})

    def expect_replicas(self, wanted: Replicas, *, lingering: Replicas = frozendict()) -> None:
        """Wait until the binding says just this, and the members hold just these and the `lingering`."""
        self._until(
            self._scheduled, lambda seen: seen == wanted, what=f"the binding to be {wanted} by member"
        )
        held = {**wanted, **lingering}
        self._until(self._held, lambda seen: seen == held, what=f"the members to hold {held}")
        self.steps.append(f"replicas by member: {held}")

    def chosen(self) -> Set[int]:
        """Where Karmada has a choice: the members that it has put a whole copy on, or none if it refused."""
        self._until(self._verdict, what="karmada-scheduler's verdict")
        members = self._scheduled().keys()
        self.expect_replicas(dict.fromkeys(members, self._replicas))
        return set(members)

    def expect_no_room(self) -> None:
        """The scheduler has refused it for that reason, and no member holds it."""
        self._until(self._verdict, what="karmada-scheduler's verdict")
        if ((verdict := self._verdict())["status"], verdict["reason"]) != ("False", UNSCHEDULABLE):
            raise WrongBehaviour(f"expected no room, but the binding is {self._scheduled()}: {verdict}")
        self.expect_replicas({})

    def report_healthy(self, number: int) -> None:
        """Write what the member's Deployment controller would, once its pods run."""
        api = self.federation.members[number].api
        copy = api.get(self._path)
        counts = ("replicas", "updatedReplicas", "readyReplicas", "availableReplicas")
        status = dict.fromkeys(counts, copy["spec"]["replicas"])
        observed = {"observedGeneration": copy["metadata"]["generation"]}
        api.patch(f"{self._path}/status", {"status": status | observed})

    def _binding(self) -> Manifest:
        return self._api.find(path_of(binding_of(deployment_manifest(self.federation, self.name)))) or {}

    def _verdict(self) -> Manifest:
        return condition(self._binding(), "Scheduled")

    def _scheduled(self) -> dict[Any, int]:
        """A cluster that is no member any more goes by its name."""
        numbers = {member.name: number for number, member in self.federation.members.items()}
        targets = self._binding().get("spec", {}).get("clusters") or []
        return {numbers.get(target["name"], target["name"]): target.get("replicas", 0) for target in targets}

    def _held(self) -> dict[int, int]:
        copies = {number: member.api.find(self._path) for number, member in self.federation.members.items()}
        return {number: copy["spec"]["replicas"] for number, copy in copies.items() if copy}

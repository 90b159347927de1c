"""What a Karmada offers to cases: its API server, two members, and the run's namespace in all three."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass

from kubeplace.helpers.kube.client import Api
from kubeplace.helpers.kube.labels import RUN_LABEL
from kubeplace.helpers.kube.manifests import Manifest, collection
from kubeplace.helpers.watch import Watch

CLUSTERS = "/apis/cluster.karmada.io/v1alpha1/clusters"
GATE = "PropagationPolicyPreemption"
FAILOVER = "Failover"


@dataclass(frozen=True)
class Member:
    name: str
    """As Karmada knows it."""
    api: Api


@dataclass(frozen=True)
class OwnControlPlane:
    """What only a Karmada that kubeplace started offers."""

    gates: Mapping[str, bool]
    has_bare_members: bool
    join_spare: Callable[[], Member]
    """Registers a third member under a new name, and returns once it is Ready."""
    collecting_status: Callable[[], AbstractContextManager[None]]
    """For its length, the controllers run that gather the health of the members' copies."""


@dataclass
class Federation:
    api: Api
    members: dict[int, Member]
    """Cases call them 1 and 2."""
    home: Manifest
    """The run's Namespace in Karmada."""
    versions: dict[str, str]
    check: Callable[[], None]
    """Raises if a component or a member is known to be down."""
    logs: Callable[[], dict[str, str]]
    own: OwnControlPlane | None = None

    @property
    def namespace(self) -> str:
        return str(self.home["metadata"]["name"])

    @property
    def labels(self) -> dict[str, str]:
        return {RUN_LABEL: self.home["metadata"]["labels"][RUN_LABEL]}

    @property
    def deployments(self) -> str:
        return collection("apps/v1", "Deployment", self.namespace)

    @property
    def events(self) -> str:
        return collection("v1", "Event", self.namespace)

    def watch(self, cleanup: ExitStack) -> None:
        """Follow the namespace for the rest of the run."""
        self._cleanup = cleanup
        self.templates = cleanup.enter_context(Watch(self.api, self.deployments))
        self.copies = {
            number: cleanup.enter_context(Watch(member.api, self.deployments))
            for number, member in self.members.items()
        }
        self.preemptions = cleanup.enter_context(
            Watch(self.api, self.events, fieldSelector="reason=PreemptPolicySucceed")
        )

    def add(self, number: int, member: Member) -> None:
        self.members[number] = member
        if number not in self.copies:
            self.copies[number] = self._cleanup.enter_context(Watch(member.api, self.deployments))

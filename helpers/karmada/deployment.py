"""One case's Deployment in a real Karmada: the policies that compete for it, and where it ends up."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import count
from typing import Any, override

from kubeplace.helpers.errors import EnvironmentFault, WrongBehaviour
from kubeplace.helpers.karmada.federation import GATE, Federation
from kubeplace.helpers.karmada.policies import (
    PP,
    Kind,
    Policy,
    binding_of,
    claims_on,
    deployment_manifest,
    policy_manifest,
    selecting,
)
from kubeplace.helpers.kube.client import ApiError
from kubeplace.helpers.kube.labels import DEPLOYMENT_LABEL
from kubeplace.helpers.kube.manifests import Manifest, name_of, path_of
from kubeplace.helpers.objects import NO_REQUESTS
from kubeplace.helpers.record import CaseRecord
from kubeplace.helpers.util.deadlines import CLAIM, PROPAGATION, Deadline
from kubeplace.helpers.waiting import Hopeless, eventually

__tracebackhide__ = True

RACE_RATE = "karmada race"
"""The name of the test property that the terminal summary repeats."""
_POLICY_IN_EVENT = re.compile(r"policy\((?:[^/)]+/)?([^)]+)\)")
_serial = count(1)


@dataclass(frozen=True)
class Propagation:
    """The policies that claim the Deployment, and the members that hold it."""

    claims: frozenset[Policy]
    members: frozenset[int]

    @classmethod
    def of(cls, claim: Policy | None, on: Set[int]) -> Propagation:
        return cls(frozenset([claim] if claim else []), frozenset(on))

    @override
    def __repr__(self) -> str:
        claims = " and ".join(sorted(map(repr, self.claims))) or "no policy"
        members = " and ".join(f"member {number}" for number in sorted(self.members)) or "no member"
        return f"claimed by {claims}, on {members}"


class Karmada:
    """Every policy made here selects this case's Deployment and no other."""

    def __init__(self, federation: Federation, record: CaseRecord, cleanup: ExitStack) -> None:
        self.federation, self.record, self._api, self._cleanup = federation, record, federation.api, cleanup
        self.name = f"{federation.namespace}-{next(_serial)}"
        """The Deployment's name, and the prefix of every other."""
        self.selector = selecting(federation, self.name)
        by_label = {"name": "", "labelSelector": {"matchLabels": {DEPLOYMENT_LABEL: self.name}}}
        self.selector_by_label = self.selector | by_label
        self._path = f"{federation.deployments}/{self.name}"
        self._policies: dict[Policy, Manifest] = {}
        self._probes = count(1)
        self._last = Propagation.of(None, set())
        self._uids: dict[int, str] = {}
        self._preemptions: list[tuple[Policy, ...]] = []
        self.steps: list[str] = []

    def policy(
        self,
        kind: Kind,
        name: str,
        *,
        to: int,
        preempts: bool = False,
        selector: Manifest | None = None,
        **spec: Any,
    ) -> Policy:
        """Create a policy that sends the Deployment to one member. Other keywords go in its spec."""
        spec |= {"preemption": "Always"} if preempts else {}
        manifest = policy_manifest(
            self.federation, kind, f"{self.name}-{name}", selector or self.selector, to, **spec
        )
        self._policies[Policy(kind, name)] = manifest
        self._create(manifest)
        return Policy(kind, name)

    def refusal_of(self, kind: Kind, selector: Manifest) -> str | None:
        """Why the webhook would refuse a preempting policy with this selector, if it would."""
        manifest = policy_manifest(self.federation, kind, self.name, selector, 1, preemption="Always")
        try:
            self._api.create(manifest, dryRun="All")
        except ApiError as error:
            if 'propagationpolicy.karmada.io" denied' not in error.message:
                raise
            return error.message
        return None

    def held_by(self, kind: Kind, **spec: Any) -> Policy:
        """The usual start: a policy called `holder` has put the Deployment on member 1."""
        holder = self.policy(kind, "holder", to=1, **spec)
        self.deploy()
        self.expect(holder, on={1})
        return holder

    @contextmanager
    def another(self) -> Iterator[Karmada]:
        """A fresh Deployment and policies, for a case that repeats itself."""
        with ExitStack() as cleanup:
            yield Karmada(self.federation, self.record, cleanup)

    def deploy(self, replicas: int = 1, requests: Mapping[str, str] = NO_REQUESTS) -> None:
        """Create the Deployment, once Karmada knows the policies so far: otherwise the two would race."""
        self._await_policies(policy.kind for policy in self._policies)
        self._create_deployment(deployment_manifest(self.federation, self.name, replicas, requests))

    def edit_deployment(self) -> None:
        self._api.patch(self._path, {"spec": {"minReadySeconds": next(self._probes)}})

    def amend(self, policy: Policy, **spec: Any) -> None:
        """JSON-patch fields of a policy's spec."""
        change = [{"op": "add", "path": f"/spec/{field}", "value": value} for field, value in spec.items()]
        self._api.patch(path_of(self._policies[policy]), change)

    def delete(self, policy: Policy) -> None:
        self._remove(self._policies[policy], WrongBehaviour)

    def expect(self, claim: Policy | None, *, on: Set[int]) -> None:
        """Wait until exactly this policy claims the Deployment and exactly these members hold it."""
        wanted = Propagation.of(claim, on)

        def placement() -> Propagation:
            # The watches are cheap to look at, but each may lag; the servers have the last word.
            return self._read() if (seen := self._watched()) == wanted else seen

        self._until(placement, wanted.__eq__, what=f"the Deployment to be {wanted}")
        if claim and wanted.members != self._last.members:
            self._await_claim_on_copies(claim, on)
        self._note(wanted)

    def expect_preemption(self, by: Policy, *, on: Set[int]) -> None:
        """As `expect`, and Karmada must have reported this preemption and none that was not expected."""
        if not self.is_taken_by(by):
            raise WrongBehaviour(
                f"Karmada handled {by} but did not let it preempt: the Deployment is {self._read()}. "
                f"If no policy ever preempts, karmada-controller-manager lacks --feature-gates={GATE}=true"
            )
        self._preemptions.append((by, *self._last.claims))
        self.expect(by, on=on)
        what = f"the PreemptPolicySucceed events to be {self._preemptions} (winner, loser)"

        def reported() -> list[tuple[Policy | None, ...]]:
            if (seen := self._reported()) != self._preemptions[: len(seen)]:
                raise Hopeless(f"they are {seen}")
            return seen

        self._until(reported, self._preemptions.__eq__, what=what)

    def expect_no_move(self, claim: Policy | None, *, on: Set[int]) -> None:
        """Once Karmada has dealt with every change so far, the members hold the very same copies."""
        wanted, before = Propagation.of(claim, on), self._uids
        if (seen := self.settled()) != wanted:
            raise WrongBehaviour(f"the Deployment should be {wanted}, but is {seen}")
        if self._uids != before:
            raise WrongBehaviour(f"the Deployment is {seen}, but was removed and made again meanwhile")
        self._note(wanted)

    def settled(self) -> Propagation:
        """The placement after a later Deployment has gone through all of Karmada's queues to a member."""
        name = f"{self.name}-witness-{next(self._probes)}"
        self._create(policy_manifest(self.federation, PP, name, selecting(self.federation, name), 2))
        self._await_policies([PP, *(policy.kind for policy in self._policies)])
        self._create_deployment(deployment_manifest(self.federation, name))
        copies = self.federation.copies[2]
        self._until(
            lambda: name in copies.current(),
            what="a second Deployment to reach member 2",
            blame=EnvironmentFault,
        )
        return self._read()

    def is_taken_by(self, policy: Policy) -> bool:
        """Whether the policy gets the claim, known in seconds either way."""
        self._await_policies([policy.kind])

        def claims_within(deadline: Deadline) -> bool:
            try:
                self._until(self._watched, lambda seen: seen.claims == {policy}, what="", within=deadline)
            except WrongBehaviour:
                return self._read().claims == {policy}
            return True

        if claims_within(CLAIM):
            return True
        # A busy Karmada may put off its next attempt for longer.
        failed = f"involvedObject.name={self.name},reason=PreemptPolicyFailed"
        return bool(self._api.items(self.federation.events, fieldSelector=failed)) and claims_within(
            PROPAGATION
        )

    def objects(self) -> dict[str, list[Manifest | None]]:
        """What the case has in each cluster now, for diagnostics."""
        made = [*self._policies.values(), binding_of(deployment_manifest(self.federation, self.name))]
        events = self._api.items(self.federation.events, fieldSelector=f"involvedObject.name={self.name}")
        return {
            "karmada": [*map(self._api.find, [self._path, *map(path_of, made)]), *events],
            **{f"member-{n}": [member.api.find(self._path)] for n, member in self.federation.members.items()},
        }

    def _await_policies(self, kinds: Iterable[Kind]) -> None:
        """Return once Karmada has handled every change to policies of these kinds.

        Each kind has one queue, whose worker also lifts a deleted policy's finalizer. So when a policy
        that was made and deleted just now is gone, all that came before it has had its turn.
        """
        for kind in set(kinds):
            name = f"{self.name}-marker-{next(self._probes)}"
            marker = self._create(
                policy_manifest(self.federation, kind, name, selecting(self.federation, name), 1)
            )
            if not marker["metadata"].get("finalizers"):
                raise EnvironmentFault(f"karmada-webhook gave a {kind} no finalizer: is it installed?")
            self._remove(marker, EnvironmentFault)

    def _await_claim_on_copies(self, claim: Policy, on: Set[int]) -> None:
        """Copies are made from the cache that preemption reads. A rival that came sooner could be lost."""
        self._until(
            lambda: [self._claims(self.federation.copies[number].current().get(self.name)) for number in on],
            lambda seen: all(claim in claims for claims in seen),
            what=f"the members' copies to name {claim}",
        )

    def _watched(self) -> Propagation:
        holders = (number for number, watch in self.federation.copies.items() if self.name in watch.current())
        return Propagation(
            self._claims(self.federation.templates.current().get(self.name)), frozenset(holders)
        )

    def _read(self) -> Propagation:
        copies = {number: member.api.find(self._path) for number, member in self.federation.members.items()}
        self._uids = {number: copy["metadata"]["uid"] for number, copy in copies.items() if copy}
        return Propagation(self._claims(self._api.find(self._path)), frozenset(self._uids))

    def _claims(self, deployment: Manifest | None) -> frozenset[Policy]:
        claims = claims_on(deployment)
        for kind, name in claims:
            if not name.startswith(f"{self.name}-"):
                raise EnvironmentFault(f"somebody else's {kind} {name} claimed the case's Deployment")
        return frozenset(Policy(kind, name.removeprefix(f"{self.name}-")) for kind, name in claims)

    def _reported(self) -> list[tuple[Policy | None, ...]]:
        by_name = {name_of(manifest): policy for policy, manifest in self._policies.items()}
        return [
            tuple(map(by_name.get, _POLICY_IN_EVENT.findall(event["message"])))
            for _, event in sorted(self.federation.preemptions.current().items())  # a name ends in its time
            if event["involvedObject"]["name"] == self.name
            for _ in range(event.get("count", 1))
        ]

    def _note(self, placement: Propagation) -> None:
        self._last = placement
        self.steps.append(repr(placement))

    def _create(self, manifest: Manifest) -> Manifest:
        self._cleanup.callback(self._api.delete, path_of(manifest))
        return self._api.create(manifest)

    def _create_deployment(self, manifest: Manifest) -> None:
        # Deleting the binding withdraws the copies, with no wait for a garbage collector.
        self._cleanup.callback(self._api.delete, path_of(binding_of(manifest)))
        self._create(manifest)

    def _remove(self, policy: Manifest, blame: type[Exception]) -> None:
        self._api.delete(path_of(policy))
        self._until(
            lambda: self._api.find(path_of(policy)) is None,
            what=f"karmada-controller-manager to release the deleted {policy['kind']} {name_of(policy)}",
            blame=blame,
        )

    def _until[T](
        self,
        observe: Callable[[], T],
        holds: Callable[[T], object] = bool,
        *,
        what: str,
        within: Deadline = PROPAGATION,
        blame: type[Exception] = WrongBehaviour,
    ) -> None:
        eventually(observe, holds, what=what, within=within, every=0.005, blame=blame)

"""Pods of several priorities that contend for slots on synthetic nodes."""

from collections.abc import Collection, Mapping
from datetime import timedelta
from typing import Any, NamedTuple

from kubeplace.helpers.budgets import budget, create_counted
from kubeplace.helpers.errors import Unavailable
from kubeplace.helpers.kube.labels import CANARY
from kubeplace.helpers.kube.manifests import Manifest, name_of, path_of
from kubeplace.helpers.objects import condition, named, node, pinned, pod, priority_class, slots
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.helpers.scheduler.decision import Decision
from kubeplace.helpers.util.deadlines import RETRY, SCHEDULING
from kubeplace.helpers.waiting import Hopeless, eventually

__all__ = ["Contest", "Outcome", "is_spared"]

__tracebackhide__ = True


class Outcome(NamedTuple):
    node: str | None
    victims: set[str]


class Contest:
    def __init__(self, sandbox: Sandbox) -> None:
        if not sandbox.cluster.profile.preempts:
            raise Unavailable("needs a profile that preempts: the expected one disables DefaultPreemption")
        self._sandbox = sandbox
        self._classes: dict[tuple[int, str], str] = {}
        self._residents: set[str] = set()
        self._now = sandbox.api.server_time()

    def pod(
        self,
        priority: int,
        size: int = 1,
        labels: Mapping[str, str] | None = None,
        *,
        policy: str = "PreemptLowerPriority",
        **spec: Any,
    ) -> Manifest:
        """A pod that asks for `size` slots, in a class of that priority and preemption policy."""
        if (priority, policy) not in self._classes:
            wanted = priority_class(f"class-{len(self._classes)}", priority, preemptionPolicy=policy)
            self._classes[priority, policy] = name_of(self._sandbox.create(wanted))
        spec = {"requests": slots(size), "priorityClassName": self._classes[priority, policy]} | spec
        return pod(labels, **spec)

    def add_running_pod(self, name: str, manifest: Manifest, on: str, *, minutes_old: int = 0) -> Manifest:
        """Place a possible victim, and give it the status that a kubelet would."""
        placed = self._sandbox.place(named(manifest, name), on)
        self._residents.add(name)
        status = {
            "phase": "Running",
            "startTime": f"{self._now - timedelta(minutes=minutes_old):%Y-%m-%dT%H:%M:%SZ}",
            "conditions": [*placed["status"]["conditions"], {"type": "Ready", "status": "True"}],
        }
        return self._sandbox.api.patch(f"{path_of(placed)}/status", {"status": status})

    def add_pdb(self, labels: Mapping[str, str], *, healthy: int, keep: int) -> None:
        """Give the `healthy` pods with these labels a disruption budget, known to the scheduler."""
        create_counted(self._sandbox, budget("guard", labels, keep), healthy)
        self._confirm_budgets()

    def enter(self, manifest: Manifest) -> Decision:
        """The scheduler's first answer for a pod, which names a nominated node if it preempts."""
        self._sandbox.settle()
        return self._sandbox.schedule(manifest)

    def outcome(self, manifest: Manifest) -> Outcome:
        """Where a pod ends up, and which of the running pods had to go."""
        decision = self.enter(manifest)
        if decision.nominated and not decision.node:
            decision = self._sandbox.wait_until_bound(decision.name)
        return Outcome(decision.node, self.victims())

    def victims(self) -> set[str]:
        """Those of the running pods that have gone, or have been told to."""
        return self._residents - self._spared()

    def wait_for_victims(self, among: Collection[str], how_many: int) -> None:
        """Fail unless exactly so many of these pods go. A preemptor may be bound before they have."""
        gone = eventually(
            lambda: {*among} - self._spared(),
            lambda gone: len(gone) >= how_many,
            what=f"{how_many} pod(s) to be preempted",
            within=RETRY,
        )
        assert len(gone) == how_many, f"{sorted(gone)} were preempted, where {how_many} would do"

    def _spared(self) -> set[str]:
        return {name_of(own) for own in self._sandbox.api.items(self._sandbox.pods.path) if is_spared(own)}

    def _confirm_budgets(self) -> None:
        """The scheduler hears of budgets in order, and shows one only by whom it preempts.

        So one more is made, for a pod that would otherwise be the victim, on a node of its own.
        """
        sandbox, labels = self._sandbox, {"role": "canary"}
        sandbox.create(budget("canary", labels, keep=1))
        [perch] = sandbox.nodes(node(offers={CANARY: "2"}))

        def canary_pod(priority: int, labels: Mapping[str, str] | None = None) -> Manifest:
            return self.pod(priority, labels=labels, requests={CANARY: "1"})

        def canary_survives() -> bool:
            canary, other = sandbox.place(canary_pod(1, labels), perch), sandbox.place(canary_pod(2), perch)
            preemptor = sandbox.pods.answer(sandbox.submit(pinned(canary_pod(3), perch)))
            if not (preemptor.nominated or preemptor.node):
                raise Hopeless(f"it preempts nothing: {preemptor}")
            gone = sandbox.pods.watch.until(
                lambda pods: {name_of(canary), name_of(other)} - pods.keys(),
                what="a victim to go",
                within=SCHEDULING,
            )
            sandbox.remove(preemptor.pod, canary, other)
            return name_of(canary) not in gone

        eventually(canary_survives, what="the scheduler to respect a disruption budget", within=SCHEDULING)


def is_spared(manifest: Manifest) -> bool:
    return "deletionTimestamp" not in manifest["metadata"] and not condition(manifest, "DisruptionTarget")

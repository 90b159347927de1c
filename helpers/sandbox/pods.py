"""The pods of one sandbox: handing them to the scheduler and hearing its answer."""

import re
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from copy import deepcopy
from functools import cached_property
from itertools import count
from typing import Any

from kubeplace.helpers.admission import not_yet
from kubeplace.helpers.cluster import Cluster, Need
from kubeplace.helpers.errors import ClusterDown, EnvironmentFault, WrongBehaviour
from kubeplace.helpers.kube.client import ApiError
from kubeplace.helpers.kube.labels import NOWHERE
from kubeplace.helpers.kube.manifests import Manifest, collection, name_of, path_of
from kubeplace.helpers.objects import (
    NO_REQUESTS,
    RUN_AS_USER,
    condition,
    containers_of,
    merged,
    pod,
    quantity,
)
from kubeplace.helpers.sandbox.altered_pods import of_constraints, skip_if_altered
from kubeplace.helpers.scheduler.decision import Decision, is_decided
from kubeplace.helpers.util.deadlines import REQUEST, SCHEDULER_LIVENESS, SCHEDULING, Deadline
from kubeplace.helpers.waiting import Hopeless, eventually
from kubeplace.helpers.watch import Watch

__tracebackhide__ = True

UNPLACEABLE = pod(requests=NO_REQUESTS | {NOWHERE: "1"}, nodeSelector={NOWHERE: "true"})
_BELOW_THE_REQUEST = re.compile(r"must be less than or equal to \S+ limit")


class Pods:
    def __init__(self, cluster: Cluster, namespace: str, labels: dict[str, str], cleanup: ExitStack) -> None:
        self._cluster, self._namespace, self._labels, self._cleanup = cluster, namespace, labels, cleanup
        self.path = collection("v1", "Pod", namespace)
        self._serial = count(1)
        self._asked_the_scheduler = False

    @cached_property
    def watch(self) -> Watch:
        return self._cleanup.enter_context(Watch(self._cluster.api, self.path))

    @property
    def scheduler_name(self) -> str:
        return self._cluster.scheduler_name

    def completed(self, manifest: Manifest) -> Manifest:
        """The pod or pod template with the run's labels, scheduler and image filled in."""
        spec = {"schedulerName": self.scheduler_name} | manifest["spec"]
        image = self._cluster.workloads.linux_image
        for group in ("containers", "initContainers"):
            spec[group] = [
                container | {"image": container.get("image") or image} for container in spec.get(group, [])
            ]
        context = spec.get("securityContext", {})
        if context.get("runAsUser") == RUN_AS_USER and self._cluster.assigns_uids:
            spec["securityContext"] = {key: value for key, value in context.items() if key != "runAsUser"}
        return merged(manifest | {"spec": spec}, {"metadata": {"labels": self._labels}})

    def create(
        self, manifest: Manifest, stem: str = "pod", *, exact: bool = True, **query: object
    ) -> Manifest:
        """Create the pod as it is, with no confinement.

        If `exact`, the case skips when somebody's admission control changes where the pod may go.
        """
        name = manifest["metadata"].get("name") or f"{stem}-{next(self._serial)}"
        identity = {"metadata": {"name": name, "namespace": self._namespace}}
        self.watch.deleted.pop(name, None)
        complete = merged(self.completed(manifest), identity)
        if self._cluster.offers(Need.DISPOSABLE) or "dryRun" in query:
            created = self._send(complete, query)
        else:
            created = self._send_past_limit_ranges(complete)
            skip_if_altered(of_constraints(complete, created) if exact else ())
        self._asked_the_scheduler |= "dryRun" not in query and not complete["spec"].get("nodeName")
        return created

    def _send(self, manifest: Manifest, query: Mapping[str, Any]) -> Manifest:
        def attempt() -> Manifest:
            # Each API server hears of the sandbox's new classes in its own time.
            with not_yet(f"no PriorityClass with name {self._namespace}-"):
                return self._cluster.api.create(manifest, **query)

        what = "admission to know the pod's priority class"
        return eventually(attempt, what=what, within=REQUEST, every=0.005, blame=EnvironmentFault)

    def _send_past_limit_ranges(self, manifest: Manifest) -> Manifest:
        """A default limit below what the pod requests makes it invalid. The scheduler reads no limit."""
        try:
            return self._send(manifest, {})
        except ApiError as refusal:
            if not _BELOW_THE_REQUEST.search(refusal.message):
                raise
        manifest = deepcopy(manifest)
        for resources in (container.get("resources", {}) for container in containers_of(manifest)):
            asked = {
                name: amount for name, amount in resources.get("requests", {}).items() if quantity(amount)
            }
            resources["limits"] = asked | resources.get("limits", {})
        return self._send(manifest, {})

    def delete(self, manifest: Manifest) -> None:
        self._cluster.api.delete(path_of(manifest))

    def answer(self, created: Manifest) -> Decision:
        """Wait until the scheduler has bound the pod or found it no place."""
        name, latest = name_of(created), created

        def verdict(pods: dict[str, Manifest]) -> Manifest:
            nonlocal latest
            latest = pods.get(name) or self.watch.deleted.get(name, latest)
            if name in self.watch.deleted and not is_decided(latest):
                raise Hopeless("something else deleted the pod")
            return condition(latest, "PodScheduled")

        self.watch.until(
            verdict,
            lambda _: is_decided(latest),
            what=f"{created['spec']['schedulerName']} to decide on {self._namespace}/{name}",
            within=SCHEDULING,
            blame=EnvironmentFault,
        )
        return Decision(latest)

    def until(
        self,
        name: str,
        holds: Callable[[Decision], object],
        what: str,
        within: Deadline,
        blame: type[Exception] = WrongBehaviour,
    ) -> Decision:
        """The first state of the pod that holds."""
        seen = self.watch.until(
            lambda pods: Decision(pods[name]) if name in pods else None,
            lambda seen: seen and holds(seen),
            what=what,
            within=within,
            blame=blame,
        )
        assert seen is not None
        return seen

    def placed(self, probe: Manifest, what: str) -> Decision:
        """Wait, past any refusal, until a probe pod is bound."""
        what = f"{self.scheduler_name} to place {what}"
        return self.until(name_of(probe), lambda seen: seen.node, what, SCHEDULING, EnvironmentFault)

    def trial(self, manifest: Manifest, stem: str) -> Decision:
        """Get the scheduler's answer for a pod, and take the pod away again."""
        decision = self.answer(self.create(manifest, stem))
        self.delete(decision.pod)
        return decision

    def check_scheduler(self) -> bool:
        """Stop the run if the scheduler answers no pod, as each later case would wait too. True if it did."""
        if not self._asked_the_scheduler:
            return False
        try:
            probe = self.create(UNPLACEABLE, "probe", exact=False)
        except ApiError:
            return False  # then the case's own complaint is all that is known
        try:
            self.watch.until(
                lambda pods: condition(pods.get(name_of(probe), {}), "PodScheduled"),
                what="",
                within=SCHEDULER_LIVENESS,
                blame=TimeoutError,
            )
        except TimeoutError:
            raise ClusterDown(
                f"the scheduler {self.scheduler_name} answers no pod: it is absent or frozen"
            ) from None
        finally:
            self.delete(probe)
        return True

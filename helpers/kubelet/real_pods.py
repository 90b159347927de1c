"""Pods that run a script on real nodes: getting them placed, pulled and running, or saying why not."""

import json
import math
import re
import time
from collections.abc import Collection, Mapping
from typing import Any

from kubeplace.helpers.cluster import Need
from kubeplace.helpers.errors import EnvironmentFault, Unavailable
from kubeplace.helpers.kube.client import ApiError, NoAnswer
from kubeplace.helpers.kube.manifests import NODES, Manifest, collection, name_of
from kubeplace.helpers.kubelet.platforms import LINUX, Platform
from kubeplace.helpers.objects import container, merged, pod, quantity
from kubeplace.helpers.realnodes import RealNodes
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.helpers.sandbox.altered_pods import skip_if_altered
from kubeplace.helpers.util.deadlines import (
    AUTOSCALER,
    MEASURING,
    PULL_RETRIES,
    SCALE_UP,
)
from kubeplace.helpers.waiting import eventually

__tracebackhide__ = True

_SCALING_UP = {"TriggeredScaleUp", "Nominated"}  # cluster-autoscaler's event, and Karpenter's
_PULL_FAILED = {"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"}
_FOR_GOOD = re.compile(
    r"not found|no match(ing manifest)? for|unauthorized|denied|forbidden|InvalidImageName|NeverPull", re.I
)
_NOT_ADMINISTRATOR = {"runAsNonRoot": True, "windowsOptions": {"runAsUserName": "ContainerUser"}}
_LOST_BY_THE_NODE = ("Unknown", "ContainerStatusUnknown")
_WOULD_NOT_START = {"CreateContainerConfigError", "RunContainerError", "CrashLoopBackOff"}


class Silent(EnvironmentFault):
    """The kubelet gave no answer this time."""


class RealPods:
    """Each has one container, and goes by the pod's name."""

    def __init__(self, sandbox: Sandbox, platform: Platform, pool: Mapping[str, str] | None = None) -> None:
        self.sandbox, self.platform = sandbox, platform
        # If the run is killed, the kubelet ends the pods: later than any run that lives would.
        waits = (AUTOSCALER, SCALE_UP, platform.start, MEASURING)
        self._life_seconds = math.ceil(sum(max(wait.seconds, wait.unscaled) for wait in waits))
        self.real = RealNodes(sandbox, platform.os, pool, platform.taints)
        self.nodes: dict[str, str] = {}
        """The node of each pod that was placed."""
        self._failing_since: dict[str, float] = {}
        if not pool or self.real.belong_to_another_os():
            self.real.at_least(1)
        if (reason := sandbox.cluster.empty_pools.get(str(self.real))) and not self.real.matching():
            raise Unavailable(reason)
        self.require_role()

    def require_role(self) -> None:
        self.sandbox.cluster.require_role("cpu-limits")

    def place(self, stem: str, *wanted: Manifest) -> list[str]:
        """Create pods that `manifest` built, and return once each has a node."""
        created = [self.sandbox.pods.create(own, stem, exact=False) for own in wanted]
        if not self.sandbox.cluster.offers(Need.DISPOSABLE):
            skip_if_altered(
                (f"{label} limit", limit, _limit(stored, resource))
                for sent, stored in zip(wanted, created, strict=True)
                for label, resource in (("CPU", "cpu"), ("memory", "memory"))
                if (limit := _limit(sent, resource))
            )
        self.nodes |= {name_of(own): self._wait_for_node(own) for own in created}
        return list(map(name_of, created))

    def wait_until_started(self, names: Collection[str], *, may_end: bool = False) -> None:
        """From then on, the case is an error if their nodes restart."""
        self.sandbox.pods.watch.until(
            lambda _: {
                name: "running" if may_end and self.end_of(name) else self._progress(name) for name in names
            },
            lambda progress: set(progress.values()) == {"running"},
            what="the pods to start",
            within=self.platform.start,
            blame=EnvironmentFault,
        )
        for node in {self.nodes[name] for name in names}:
            self.real.rely_on(node)

    def end_of(self, name: str) -> Manifest:
        """How its container last ended, if it has."""
        status = self.container_status(name)
        end: Manifest = status.get("state", {}).get("terminated") or status.get("lastState", {}).get(
            "terminated", {}
        )
        if end.get("reason") in _LOST_BY_THE_NODE:
            raise EnvironmentFault(f"the pod {name} was lost when its node or runtime restarted")
        return end

    def ask_kubelet(self, node: str, path: str, **query: str) -> Manifest:
        try:
            # One attempt: a silent kubelet must not be taken for a dead API server.
            answer: Manifest = json.loads(
                self.sandbox.api.read_once("GET", f"{NODES}/{node}/proxy/{path}", **query)
            )
        except (ApiError, NoAnswer, ValueError) as error:
            self.real.check_ready(node)
            refused = isinstance(error, ApiError) and error.status < 500
            raise (EnvironmentFault if refused else Silent)(
                f"no {path.replace('/', ' ')} from {node}: {error}"
            ) from None
        return answer

    def summary(self, node: str) -> tuple[Manifest, dict[str, Manifest]]:
        """The statistics of the node, and by name of the case's pods, with their container's as `main`."""
        summary = self.ask_kubelet(node, "stats/summary", only_cpu_and_memory="true")
        return summary["node"], {
            own["podRef"]["name"]: own | {"main": _main(own.get("containers") or [])}
            for own in summary.get("pods") or []
            if own["podRef"]["namespace"] == self.sandbox.name
        }

    def current(self, name: str) -> Manifest:
        """The pod as it is now. One that was taken away or turned out says nothing about limits."""
        watch = self.sandbox.pods.watch
        found = watch.current().get(name)
        if name in watch.deleted or (found and "deletionTimestamp" in found["metadata"]):
            raise EnvironmentFault(f"something else deleted the pod {name} during the case")
        if found and found["status"].get("phase") == "Failed":
            why = f"{found['status'].get('reason')}: {found['status'].get('message')}"
            raise EnvironmentFault(f"the kubelet turned out the pod {name} ({why})")
        return found or {"spec": {}, "status": {}}

    def container_status(self, name: str) -> Manifest:
        return _main(self.current(name)["status"].get("containerStatuses") or [])

    def manifest(self, script: str, resources: Manifest, **fields: Any) -> Manifest:
        """`fields` go in its container."""
        workloads, command = self.sandbox.cluster.workloads, [*self.platform.shell, script]
        spec: Manifest = {"os": {"name": self.platform.os}, "activeDeadlineSeconds": self._life_seconds}
        main = container(image=workloads.linux_image, command=command, resources=resources, **fields)
        if self.platform.os == LINUX.os:
            return self.real.confined(pod(containers=[main], **spec))
        # The API server refuses Linux's security settings on a Windows pod.
        main |= {"image": workloads.windows_image, "securityContext": {}}
        windows = self.real.confined(pod(containers=[main], securityContext={}, **spec))
        try:
            self.sandbox.pods.create(merged(windows, {"metadata": {"name": "trial"}}), dryRun="All")
        except ApiError as refusal:
            if "runAsNonRoot" not in refusal.message:
                raise
            # Only where Pod Security insists: upstream runs its burner as the image's own user.
            return merged(windows, {"spec": {"securityContext": _NOT_ADMINISTRATOR}})
        return windows

    def _wait_for_node(self, created: Manifest) -> str:
        """A pod that fits nowhere waits for a new node only if an autoscaler says that one is coming."""
        name = name_of(created)
        refusal = self.sandbox.pods.answer(created)

        def node() -> str:
            return str(self.current(name)["spec"].get("nodeName", ""))

        try:
            eventually(
                lambda: refusal.node or node() or self._is_scaling_up(),
                what="an autoscaler",
                within=AUTOSCALER,
                every=1,
                blame=TimeoutError,
            )
        except TimeoutError:
            unanswered = f"no autoscaler offered a node in {AUTOSCALER.seconds:g} s"
            if not self.real.matching():
                reason = f"needs a node with {self.real}; there is none, and {unanswered}"
                self.sandbox.cluster.empty_pools[str(self.real)] = reason
                raise Unavailable(reason) from None
            raise EnvironmentFault(f"a pod fits nowhere, and {unanswered}: {refusal.message}") from None
        return self.sandbox.pods.watch.until(
            lambda _: node(), what=f"a new node for {name}", within=SCALE_UP, blame=EnvironmentFault
        )

    def _is_scaling_up(self) -> bool:
        events = self.sandbox.api.items(collection("v1", "Event", self.sandbox.name))
        return any(event.get("reason") in _SCALING_UP for event in events)

    def _progress(self, name: str) -> str:
        status = self.container_status(name)
        if "running" in status.get("state", {}):
            return "running"
        state = status.get("state", {}).get("waiting") or status.get("state", {}).get("terminated") or {}
        said = f"{state.get('reason', 'Pending')}: {state.get('message', '')}".removesuffix(": ")
        option = f"--{self.platform.os}-image"
        if state.get("reason") in _PULL_FAILED:
            failing = time.monotonic() - self._failing_since.setdefault(name, time.monotonic())
            if _FOR_GOOD.search(said) or failing > PULL_RETRIES.seconds:
                raise EnvironmentFault(
                    f"{self.nodes[name]} cannot pull {status['image']} "
                    f"(see {option} and --image-pull-secret): {said}"
                )
        elif state.get("reason") in _WOULD_NOT_START or "exitCode" in state:
            cause = status.get("lastState", {}).get("terminated", {}).get("message") or said
            raise EnvironmentFault(
                f"{status['image']} does not run {self.platform.shell[0]} on {self.nodes[name]} "
                f"(see {option}): {cause}"
            )
        return said


def _main(containers: list[Manifest]) -> Manifest:
    return next((own for own in containers if own["name"] == "main"), {})


def _limit(manifest: Manifest, resource: str) -> float:
    return quantity(_main(manifest["spec"]["containers"])["resources"].get("limits", {}).get(resource, 0))

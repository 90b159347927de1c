"""Pods that burn CPU on real nodes: getting them placed, pulled and running, or saying why not."""

import math
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from kubeplace.helpers.cluster import Need
from kubeplace.helpers.errors import EnvironmentFault, Unavailable
from kubeplace.helpers.kube.client import ApiError
from kubeplace.helpers.kube.manifests import Manifest, collection, name_of
from kubeplace.helpers.objects import container, merged, pod, quantity
from kubeplace.helpers.realnodes import RealNodes
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.helpers.sandbox.altered_pods import skip_if_altered
from kubeplace.helpers.util.deadlines import (
    AUTOSCALER,
    MEASURING,
    POD_START,
    PULL_RETRIES,
    SCALE_UP,
    WINDOWS_POD_START,
    Deadline,
)
from kubeplace.helpers.waiting import eventually

__tracebackhide__ = True

_SCALING_UP = {"TriggeredScaleUp", "Nominated"}  # cluster-autoscaler's event, and Karpenter's
_PULL_FAILED = {"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"}
_FOR_GOOD = re.compile(
    r"not found|no match(ing manifest)? for|unauthorized|denied|forbidden|InvalidImageName|NeverPull", re.I
)
_NOT_ADMINISTRATOR = {"runAsNonRoot": True, "windowsOptions": {"runAsUserName": "ContainerUser"}}
_WOULD_NOT_START = {"CreateContainerConfigError", "RunContainerError", "CrashLoopBackOff"}


@dataclass(frozen=True)
class Platform:
    os: str
    shell: tuple[str, ...]
    burn: str
    """Eight jobs that never pause."""
    mop_up: str
    """One job that yields to every other."""
    start: Deadline
    taints: tuple[str, ...] = ()


LINUX = Platform(
    "linux",
    ("sh", "-c"),
    burn="for job in 1 2 3 4 5 6 7 8; do while :; do :; done & done; wait",
    # A pod with no requests and no limits already has the least weight that there is.
    mop_up="while :; do :; done",
    start=POD_START,
)
WINDOWS = Platform(
    "windows",
    ("powershell.exe", "-Command"),
    burn="1..8 | ForEach-Object { Start-Job { while ($true) {} } } | Wait-Job",
    mop_up="(Get-Process -Id $PID).PriorityClass = 'Idle'; while ($true) {}",
    start=WINDOWS_POD_START,
    taints=("os", "OS", "kubernetes.io/os", "node.kubernetes.io/os"),
)


class Burners:
    """Burners under CPU limits and, on each node that has one, a witness that uses the CPU left over."""

    def __init__(self, sandbox: Sandbox, platform: Platform, pool: Mapping[str, str] | None = None) -> None:
        self.sandbox, self.platform = sandbox, platform
        # If the run is killed, the kubelet ends the pods: later than any run that lives would.
        waits = (AUTOSCALER, SCALE_UP, platform.start, MEASURING)
        self._life_seconds = math.ceil(sum(max(wait.seconds, wait.unscaled) for wait in waits))
        self.real = RealNodes(sandbox, platform.os, pool, platform.taints)
        self._may_scale_up = bool(pool)
        self.limits: dict[str, str] = {}
        """Each burner's CPU limit as it was sent, by the pod's name."""
        self.nodes: dict[str, str] = {}
        """Each burner's node."""
        self.witnesses: dict[str, str] = {}
        """Each of those nodes' witness."""
        self._failing_since: dict[str, float] = {}

    def start(self, cpu_limits: Sequence[str]) -> None:
        """Return once a burner runs under each limit."""
        if not self._may_scale_up or self.real.belong_to_another_os():
            self.real.at_least(1)
        if missing := self.sandbox.cluster.missing_permissions("cpu-limits"):
            raise EnvironmentFault(f"cannot read the kubelets' stats: {missing}")
        wanted = [
            self._pod(self.platform.burn, {"limits": {"cpu": cpu, "memory": "1Gi"}}) for cpu in cpu_limits
        ]
        created = [self.sandbox.pods.create(burner, "burner", exact=False) for burner in wanted]
        if not self.sandbox.cluster.offers(Need.DISPOSABLE):
            pairs = zip(wanted, created, strict=True)
            skip_if_altered(("CPU limit", _cpu_limit(sent), _cpu_limit(stored)) for sent, stored in pairs)
        self.limits = dict(zip(map(name_of, created), cpu_limits, strict=True))
        self.nodes = {name_of(burner): self._wait_for_node(burner) for burner in created}
        for node in sorted(set(self.nodes.values())):
            witness = merged(self._pod(self.platform.mop_up, {}), {"spec": {"nodeName": node}})
            self.witnesses[node] = name_of(self.sandbox.pods.create(witness, "witness", exact=False))
        # Not the witnesses: beside burners with no limit, they may get too little CPU even to start.
        self.sandbox.pods.watch.until(
            lambda _: {name: self._progress(name) for name in self.limits},
            lambda progress: set(progress.values()) == {"running"},
            what="the burners to start",
            within=self.platform.start,
            blame=EnvironmentFault,
        )
        for node in self.witnesses:
            self.real.rely_on(node)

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
        statuses = self.current(name)["status"].get("containerStatuses") or []
        return next((status for status in statuses if status["name"] == "main"), {})

    def _pod(self, script: str, resources: Manifest) -> Manifest:
        workloads, command = self.sandbox.cluster.workloads, [*self.platform.shell, script]
        spec: Manifest = {"os": {"name": self.platform.os}, "activeDeadlineSeconds": self._life_seconds}
        main = container(image=workloads.linux_image, command=command, resources=resources)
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
                raise Unavailable(f"needs a node with {self.real}; there is none, and {unanswered}") from None
            raise EnvironmentFault(f"a burner fits nowhere, and {unanswered}: {refusal.message}") from None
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


def _cpu_limit(manifest: Manifest) -> float:
    main = next(container for container in manifest["spec"]["containers"] if container["name"] == "main")
    return quantity(main["resources"].get("limits", {}).get("cpu", 0))

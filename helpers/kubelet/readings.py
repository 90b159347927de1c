"""Waiting on what a kubelet's statistics say of a case's containers."""

from collections.abc import Callable, Mapping

from kubeplace.helpers.errors import EnvironmentFault
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.kubelet.cpu_stats import second_of
from kubeplace.helpers.kubelet.cpu_verdict import Sample, Stretch, Usage
from kubeplace.helpers.kubelet.real_pods import RealPods, Silent
from kubeplace.helpers.util.deadlines import STATS
from kubeplace.helpers.waiting import eventually

__tracebackhide__ = True

_POLL_SECONDS = 0.5


def reading(pods: RealPods, name: str, resource: str) -> Manifest:
    """The container's `cpu` or `memory`. Empty while the kubelet has no sample."""
    return pods.summary(pods.nodes[name])[1].get(name, {}).get("main", {}).get(resource) or {}


def poll[T](
    observe: Callable[[], T],
    holds: Callable[[T], object],
    what: str,
    blame: type[Exception] = EnvironmentFault,
) -> T:
    return eventually(
        observe, holds, what=what, within=STATS, every=_POLL_SECONDS, tolerate=(Silent,), blame=blame
    )


def cpu_use(
    pods: RealPods, *names: str, until: Callable[[Mapping[str, Stretch]], object]
) -> dict[str, Stretch]:
    """What each burner uses from its second sample on: the first may be from before the case's last step."""
    usage = {name: Usage() for name in names}

    def stretches() -> dict[str, Stretch]:
        for name in names:
            cpu = reading(pods, name, "cpu")
            # When its runtime has missed a sample, the kubelet reports 0 under a fresh time.
            if (second := second_of(cpu)) and (counter := cpu.get("usageCoreNanoSeconds")):
                usage[name].add(Sample(second, counter / 1e9))
        return {name: Usage(own.samples[1:]).overall for name, own in usage.items()}

    return poll(stretches, until, "enough samples of CPU use")

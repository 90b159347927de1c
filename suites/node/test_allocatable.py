"""How much of a real node is for pods."""

import pytest

from kubeplace.helpers.cluster import Need
from kubeplace.helpers.errors import EnvironmentFault
from kubeplace.helpers.kube.manifests import Manifest, name_of
from kubeplace.helpers.kubelet.platforms import Platform
from kubeplace.helpers.kubelet.readings import poll
from kubeplace.helpers.kubelet.real_pods import RealPods
from kubeplace.helpers.objects import merged, quantity
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.suites.node.platforms import Pool, each_platform

pytestmark = [pytest.mark.allocatable, pytest.mark.needs(Need.KUBELETS)]


def reserved(config: Manifest, resource: str) -> float:
    if resource == "cpu" and (cpus := config.get("reservedSystemCPUs")):
        spans = (span.split("-") for span in cpus.split(","))
        return sum(int(span[-1]) - int(span[0]) + 1 for span in spans)
    return sum(
        quantity(config.get(whose, {}).get(resource, 0)) for whose in ("kubeReserved", "systemReserved")
    )


def eviction_margin(config: Manifest, capacity: float) -> float:
    margin = config.get("evictionHard", {}).get("memory.available", "0")
    # 100% is a way to switch it off.
    return float(margin[:-1]) % 100 / 100 * capacity if margin.endswith("%") else quantity(margin)


@each_platform
@pytest.mark.upstream("kubernetes/kubernetes: test/e2e/windows/memory_limits.go")
def test_capacity_less_reserves(sandbox: Sandbox, platform: Platform, node_pool: Pool) -> None:
    """Allocatable is capacity less reserves and eviction margin, and the kubelet refuses a byte more."""
    pods = RealPods(sandbox, platform, node_pool)
    (node,) = pods.real.pick(1)
    config = poll(lambda: pods.ask_kubelet(name_of(node), "configz"), bool, "its configuration")[
        "kubeletconfig"
    ]
    capacity, allocatable = (
        {resource: quantity(amount) for resource, amount in node["status"][side].items()}
        for side in ("capacity", "allocatable")
    )
    huge_pages = sum(amount for resource, amount in capacity.items() if resource.startswith("hugepages-"))
    withheld = reserved(config, "memory") + eviction_margin(config, capacity["memory"]) + huge_pages
    assert round(allocatable["cpu"], 3) == round(capacity["cpu"] - reserved(config, "cpu"), 3)
    # The kubelet keeps a percentage to seven digits.
    assert allocatable["memory"] == pytest.approx(capacity["memory"] - withheld, rel=1e-7)

    # Past the scheduler, so that no autoscaler hears of it.
    greedy = pods.manifest(platform.idle, {"requests": {"memory": f"{allocatable['memory'] + 1:.0f}"}})
    name = name_of(
        sandbox.pods.create(merged(greedy, {"spec": {"nodeName": name_of(node)}}), "greedy", exact=False)
    )
    status = sandbox.pods.watch.until(
        lambda seen: seen.get(name, {}).get("status", {}),
        lambda seen: "startTime" in seen or seen.get("phase") == "Failed",
        what="the kubelet to admit or refuse the pod",
        within=platform.start,
        blame=EnvironmentFault,
    )
    assert (status["phase"], status.get("reason")) == ("Failed", "OutOfmemory")

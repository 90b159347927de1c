"""Resizing a running pod. Windows has no such feature."""

import pytest

from kubeplace.helpers.cluster import Need
from kubeplace.helpers.errors import EnvironmentFault, WrongBehaviour
from kubeplace.helpers.kube.manifests import path_of
from kubeplace.helpers.kubelet.cpu_verdict import Stretch
from kubeplace.helpers.kubelet.platforms import LINUX
from kubeplace.helpers.kubelet.readings import cpu_use, poll, reading
from kubeplace.helpers.kubelet.real_pods import RealPods
from kubeplace.helpers.objects import MIB, condition
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.helpers.util.deadlines import POD_START
from kubeplace.suites.node.platforms import Pool

pytestmark = [
    pytest.mark.in_place_resize,
    pytest.mark.needs(Need.KUBELETS),
    pytest.mark.since("1.33", "a running pod can be resized"),
]

BEFORE = {"cpu": "400m", "memory": "128Mi"}


@pytest.fixture
def pods(sandbox: Sandbox, node_pool: Pool) -> RealPods:
    sandbox.cluster.require_role("resize")
    return RealPods(sandbox, LINUX, node_pool)


def started(pods: RealPods, script: str, **fields: object) -> str:
    (name,) = pods.place("resized", pods.manifest(script, {"limits": BEFORE}, **fields))
    pods.wait_until_started([name])
    return name


def restarts_after_resize(pods: RealPods, name: str, **amounts: str) -> int:
    """Once the kubelet reports the new amounts for a running container."""
    wanted = BEFORE | amounts
    resources = {"requests": wanted, "limits": wanted}
    change = [
        {"op": "replace", "path": f"/spec/containers/0/resources/{side}/{resource}", "value": amount}
        for side in resources
        for resource, amount in amounts.items()
    ]
    pods.sandbox.api.patch(f"{path_of(pods.current(name))}/resize", change)

    def is_done() -> bool:
        if condition(pods.current(name), "PodResizePending").get("reason") == "Deferred":
            raise EnvironmentFault(f"{pods.nodes[name]} has no room for the resize")
        status = pods.container_status(name)
        limits = status.get("resources", {}).get("limits", {})
        return wanted.items() <= limits.items() and "running" in status["state"]

    pods.sandbox.pods.watch.until(
        lambda _: is_done(), what=f"the kubelet to report {wanted}", within=POD_START
    )
    return int(pods.container_status(name)["restartCount"])


@pytest.mark.parametrize(
    "mebibytes",
    [256, pytest.param(64, marks=pytest.mark.since("1.34", "a memory limit can be lowered in place"))],
)
def test_memory(pods: RealPods, mebibytes: int) -> None:
    """A memory limit of 128 MiB changes with no restart, and the new one is in force."""
    name = started(pods, LINUX.idle)
    assert restarts_after_resize(pods, name, memory=f"{mebibytes}Mi") == 0

    def limit() -> float:
        memory = reading(pods, name, "memory")
        return float(memory.get("availableBytes", 0) + memory.get("workingSetBytes", 0)) / MIB

    poll(
        limit,
        lambda seen: seen == mebibytes,
        f"its statistics to show a limit of {mebibytes} MiB",
        WrongBehaviour,
    )
    assert pods.container_status(name)["restartCount"] == 0


@pytest.mark.slow
def test_cpu(pods: RealPods) -> None:
    """A burner's CPU limit falls from 400m to 100m with no restart, and its use follows."""
    name = started(pods, LINUX.burn)

    def use() -> Stretch:
        return cpu_use(pods, name, until=lambda used: used[name].seconds >= 8)[name]

    if (before := use()).at_least < 0.2:
        raise EnvironmentFault(
            f"the burner got only {before.cores:.2f} cores, so a lower limit would not show"
        )
    assert restarts_after_resize(pods, name, cpu="100m") == 0
    after = use()
    pods.sandbox.record.figures["cores"] = [round(stretch.cores, 3) for stretch in (before, after)]
    assert after.at_least < 0.12


def test_restart_policy(pods: RealPods) -> None:
    """A container that asks to be restarted for a change of memory is restarted for that, and not for CPU."""
    name = started(
        pods, LINUX.idle, resizePolicy=[{"resourceName": "memory", "restartPolicy": "RestartContainer"}]
    )
    assert restarts_after_resize(pods, name, cpu="300m") == 0
    assert restarts_after_resize(pods, name, cpu="300m", memory="256Mi") == 1

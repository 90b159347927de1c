"""Memory limits. Each pod asks for its whole limit, so none puts its node under pressure."""

import pytest

from kubeplace.helpers.cluster import Need
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.kubelet.platforms import LINUX, Platform
from kubeplace.helpers.kubelet.readings import poll, reading
from kubeplace.helpers.kubelet.real_pods import RealPods
from kubeplace.helpers.objects import MIB
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.suites.node.platforms import Pool, each_platform

pytestmark = [pytest.mark.memory_limits, pytest.mark.needs(Need.KUBELETS)]

KILLED = 128 + 9


def end_of_filling(pods: RealPods, name: str, mebibytes: int) -> Manifest:
    """How the container ended, or nothing if the kubelet shows that it holds so much."""

    def look() -> tuple[Manifest, int]:
        held = reading(pods, name, "memory").get("workingSetBytes", 0) // MIB
        return pods.end_of(name), held

    return poll(look, lambda seen: seen[0] or seen[1] >= mebibytes, f"{name} to fill {mebibytes} MiB or end")[
        0
    ]


@each_platform
def test_below_and_above_the_limit(sandbox: Sandbox, platform: Platform, node_pool: Pool) -> None:
    """A container keeps 80% of its limit. One that takes 110% is killed on Linux, and refused on Windows."""
    pods, limit = RealPods(sandbox, platform, node_pool), platform.memory_limit
    sizes = (limit * 80 // 100, limit * 110 // 100)
    resources = {"limits": {"memory": f"{limit}Mi"}}
    below, above = pods.place(
        "filler", *(pods.manifest(platform.hold.replace("MEBIBYTES", str(size)), resources) for size in sizes)
    )
    pods.wait_until_started([below, above], may_end=True)
    end = end_of_filling(pods, above, sizes[1])
    assert end, f"a container holds {sizes[1]} MiB under a limit of {limit}"
    # The reason is only recorded: a runtime may hear of the end before it hears why.
    sandbox.record.figures["end above the limit"] = {key: end.get(key) for key in ("reason", "exitCode")}
    assert end["exitCode"] == KILLED if platform is LINUX else end["exitCode"] != 0
    assert not end_of_filling(pods, below, sizes[0]), f"it ended while it took {sizes[0]} MiB of {limit}"

"""CPU requests under contention. Windows gives no such promise."""

from collections.abc import Mapping

import pytest

from kubeplace.helpers.cluster import Need
from kubeplace.helpers.kube.manifests import name_of
from kubeplace.helpers.kubelet.cpu_verdict import Stretch
from kubeplace.helpers.kubelet.platforms import LINUX
from kubeplace.helpers.kubelet.readings import cpu_use
from kubeplace.helpers.kubelet.real_pods import RealPods
from kubeplace.helpers.objects import pinned
from kubeplace.helpers.sandbox import Sandbox

# It takes every core of its node.
pytestmark = [pytest.mark.cpu_shares, pytest.mark.alone, pytest.mark.needs(Need.KUBELETS, Need.DISPOSABLE)]

EVERY_CORE = "for job in $(seq $(($(nproc) * 4))); do while :; do :; done & done; wait"
# The kernel balances groups across cores only roughly.
LEAST, MOST = 2.25, 4
SECONDS = 20


@pytest.mark.slow
def test_shares_follow_requests(sandbox: Sandbox) -> None:
    """On a busy node, a pod that asks for 900m gets about three times the CPU of one that asks for 300m."""
    pods = RealPods(sandbox, LINUX)
    node = name_of(pods.real.pick(1)[0])
    # These two keep their ratio when they become cgroup v2's coarser weights.
    wanted = (pinned(pods.manifest(EVERY_CORE, {"requests": {"cpu": cpu}}), node) for cpu in ("300m", "900m"))
    small, large = pods.place("burner", *wanted)
    pods.wait_until_started([small, large])

    def bounds(used: Mapping[str, Stretch]) -> tuple[float, float]:
        return used[large].at_least / used[small].at_most, used[large].at_most / used[small].at_least

    def is_certain(used: Mapping[str, Stretch]) -> bool:
        if min(stretch.seconds for stretch in used.values()) < SECONDS:
            return False
        low, high = bounds(used)
        return not (low < LEAST <= high or low <= MOST < high)

    used = cpu_use(pods, small, large, until=is_certain)
    ratio = sandbox.record.figures["ratio"] = round(used[large].cores / used[small].cores, 2)
    assert LEAST <= ratio <= MOST

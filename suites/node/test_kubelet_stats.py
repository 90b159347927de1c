"""The stats summary, on which `kubectl top` and autoscalers depend."""

import time

import pytest

from kubeplace.helpers.cluster import Need
from kubeplace.helpers.kubelet.platforms import Platform
from kubeplace.helpers.kubelet.readings import poll
from kubeplace.helpers.kubelet.real_pods import RealPods
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.suites.node.platforms import Pool, each_platform

pytestmark = [pytest.mark.kubelet_stats, pytest.mark.needs(Need.KUBELETS)]

# A sample is due every 15 s at the latest, and its jitter may double that.
FRESH_SECONDS = 45
PROMPT_SECONDS = 10


@each_platform
@pytest.mark.slow
@pytest.mark.upstream("kubernetes/kubernetes: test/e2e/windows/kubelet_stats.go")
def test_summary_is_fresh(sandbox: Sandbox, platform: Platform, node_pool: Pool) -> None:
    """Each of three running pods gets a new sample within 45 s, and a summary takes under 10 s on average."""
    pods = RealPods(sandbox, platform, node_pool)
    names = pods.place("idler", *[pods.manifest(platform.idle, {})] * 3)
    pods.wait_until_started(names)
    samples: dict[str, set[str]] = {name: set() for name in names}
    unchanged_since = dict.fromkeys(names, time.monotonic())
    waits: list[float] = []

    def lacking() -> list[str]:
        """Only the time from one answer to the next question counts as staleness."""
        for node in set(pods.nodes.values()):
            asked = time.monotonic()
            _, listed = pods.summary(node)
            waits.append(time.monotonic() - asked)
            for name in (name for name in names if pods.nodes[name] == node):
                if (taken := listed.get(name, {}).get("cpu", {}).get("time")) and taken not in samples[name]:
                    samples[name].add(taken)
                    unchanged_since[name] = time.monotonic()
                stale[name] = asked - unchanged_since[name]
        return [name for name in names if len(samples[name]) < 3]

    stale = dict.fromkeys(names, 0.0)
    poll(lacking, lambda left: not left or max(stale.values()) > FRESH_SECONDS, "three samples of each pod")
    assert max(stale.values()) <= FRESH_SECONDS
    assert sum(waits) / len(waits) < PROMPT_SECONDS

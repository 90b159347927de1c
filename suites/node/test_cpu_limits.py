"""CPU limits: a container that burns all it can gets no more than its limit."""

import pytest

from kubeplace.helpers.cluster import Need
from kubeplace.helpers.kubelet.cpu_load import Burners
from kubeplace.helpers.kubelet.cpu_stats import CpuMeter
from kubeplace.helpers.kubelet.platforms import LINUX, WINDOWS, Platform
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.suites.node.platforms import Pool

pytestmark = [pytest.mark.cpu_limits, pytest.mark.alone, pytest.mark.needs(Need.KUBELETS)]


def assert_half_a_core_holds(sandbox: Sandbox, platform: Platform, pool: Pool, seconds: int) -> None:
    burners = Burners(sandbox, platform, pool)
    burners.start(cpu_limits=["0.5", "500m"])
    CpuMeter(burners).assert_limits_hold(seconds)


@pytest.mark.core
@pytest.mark.slow
@pytest.mark.windows
@pytest.mark.upstream("kubernetes/kubernetes: test/e2e/windows/cpu_limits.go")
def test_windows_for_two_minutes(sandbox: Sandbox, node_pool: Pool) -> None:
    """Two Windows pods limited to `0.5` and `500m` each use less than 0.525 cores over two minutes."""
    assert_half_a_core_holds(sandbox, WINDOWS, node_pool, seconds=120)


@pytest.mark.slow
def test_linux_for_two_minutes(sandbox: Sandbox, node_pool: Pool) -> None:
    """Two Linux pods limited to `0.5` and `500m` each use less than 0.525 cores over two minutes."""
    assert_half_a_core_holds(sandbox, LINUX, node_pool, seconds=120)


@pytest.mark.windows
def test_windows_briefly(sandbox: Sandbox, node_pool: Pool) -> None:
    """Two Windows pods limited to half a core keep under 0.525, over the least time that can show it."""
    assert_half_a_core_holds(sandbox, WINDOWS, node_pool, seconds=20)


def test_linux_briefly(sandbox: Sandbox, node_pool: Pool) -> None:
    """Two Linux pods limited to half a core keep under 0.525, over the least time that can show it."""
    assert_half_a_core_holds(sandbox, LINUX, node_pool, seconds=20)

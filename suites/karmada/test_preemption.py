"""Upstream's five cases. Each step names the one policy that claims the Deployment, and all who hold it."""

import pytest

from kubeplace.helpers.karmada.deployment import Karmada
from kubeplace.helpers.karmada.policies import CPP, PP, Kind

pytestmark = [
    pytest.mark.core,
    pytest.mark.karmada,
    pytest.mark.preemption,
    pytest.mark.upstream("karmada-io/karmada: test/e2e/suites/base/preemption_test.go"),
]


@pytest.mark.parametrize("kind", [PP, CPP], ids=["PP", "CPP"])
def test_higher_priority_preempts(karmada: Karmada, kind: Kind) -> None:
    """A policy of higher priority takes the Deployment to its member, and gives it back when deleted."""
    low = karmada.policy(kind, "low", to=1, priority=5)
    karmada.deploy()
    karmada.expect(low, on={1})
    high = karmada.policy(kind, "high", to=2, priority=10, preempts=True)
    karmada.expect_preemption(high, on={2})
    karmada.delete(high)
    karmada.expect(low, on={1})


def test_namespaced_policy_preempts_cluster_wide_one(karmada: Karmada) -> None:
    """With no priorities, a namespaced policy takes the Deployment from a cluster-wide one until deleted."""
    wide = karmada.policy(CPP, "wide", to=1)
    karmada.deploy()
    karmada.expect(wide, on={1})
    local = karmada.policy(PP, "local", to=2, preempts=True)
    karmada.expect_preemption(local, on={2})
    karmada.delete(local)
    karmada.expect(wide, on={1})


@pytest.mark.parametrize("kind", [PP, CPP], ids=["PP", "CPP"])
def test_demoted_holder_is_preempted(karmada: Karmada, kind: Kind) -> None:
    """When the holder's priority drops below a waiting rival's, the rival takes the Deployment."""
    holder = karmada.policy(kind, "holder", to=1, priority=10, preempts=True)
    rival = karmada.policy(kind, "rival", to=2, priority=5, preempts=True)
    karmada.deploy()
    karmada.expect(holder, on={1})
    karmada.amend(holder, priority=4)
    karmada.expect_preemption(rival, on={2})

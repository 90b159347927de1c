"""What Karmada does when its members change: their labels, their number, and their taints."""

import pytest

from kubeplace.helpers.karmada.federation import FAILOVER
from kubeplace.helpers.karmada.members import Members
from kubeplace.helpers.karmada.placement import Placement
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.objects import taint
from kubeplace.suites.karmada.strategies import EVENLY, TIER, in_order, in_tier

pytestmark = pytest.mark.karmada

DOWN = {"taints": [taint(TIER, "NoExecute")]}
AT_ONCE = {"cluster": {"purgeMode": "Directly"}}


@pytest.fixture
def failover(members: Members) -> None:
    members.require_gate(FAILOVER)


def primary_and_backup(placement: Placement) -> list[Manifest]:
    return in_order(placement.among(1), placement.among(2))


def test_label_moves(members: Members, placement: Placement) -> None:
    """A member that gains the label gets a copy, and one that loses it loses its copy."""
    members.label({1: {TIER: "gold"}})
    placement.propagate(2, clusterAffinity=in_tier("gold"))
    placement.expect_replicas({1: 2})
    members.label({2: {TIER: "gold"}})
    placement.expect_replicas({1: 2, 2: 2})
    members.label({1: {TIER: None}})
    placement.expect_replicas({2: 2})


def test_first_group_empties(members: Members, placement: Placement) -> None:
    """When the first of its ordered groups loses its last member, the workload moves to the second."""
    members.label({1: {TIER: "gold"}, 2: {TIER: "silver"}})
    placement.propagate(clusterAffinities=in_order(in_tier("gold"), in_tier("silver")))
    placement.expect_replicas({1: 1})
    members.label({1: {TIER: None}})
    placement.expect_replicas({2: 1})


def test_member_leaves(members: Members, placement: Placement) -> None:
    """When a member leaves, the others take over its replicas."""
    members.confirm()
    placement.propagate(6, replicaScheduling=EVENLY)
    placement.expect_replicas({1: 2, 2: 2, 3: 2})
    members.leave()
    placement.expect_replicas({1: 3, 2: 3})


def test_member_joins(members: Members, placement: Placement) -> None:
    """A member that joins gets a copy of a duplicated workload."""
    members.leave()
    placement.propagate(2, clusterAffinity={})
    placement.expect_replicas({1: 2, 2: 2})
    members.join()
    placement.expect_replicas({1: 2, 2: 2, 3: 2})


def test_no_schedule_taint_evicts_nothing(members: Members, placement: Placement) -> None:
    """A member keeps its copy under a new NoSchedule taint, which keeps a copy off another member."""
    members.label({1: {TIER: "gold"}})
    placement.propagate(clusterAffinity=in_tier("gold"))
    placement.expect_replicas({1: 1})
    members.specify({number: {"taints": [taint(TIER)]} for number in (1, 2)})
    members.label({number: {TIER: "gold"} for number in (2, 3)})
    placement.expect_replicas({1: 1, 3: 1})


@pytest.mark.usefixtures("failover")
def test_failover_to_the_next_group(members: Members, placement: Placement) -> None:
    """Under a NoExecute taint, a workload that is purged directly moves to its next group at once."""
    members.confirm()
    placement.propagate(2, AT_ONCE, clusterAffinities=primary_and_backup(placement))
    placement.expect_replicas({1: 2})
    members.specify({1: DOWN})
    placement.expect_replicas({2: 2})


@pytest.mark.usefixtures("failover")
def test_failover_of_divided_replicas(members: Members, placement: Placement) -> None:
    """A member with a NoExecute taint loses its replicas to the others, unless the taint is tolerated."""
    members.confirm()
    tolerated = {"key": TIER, "value": "tolerated", "effect": "NoExecute"}
    placement.propagate(6, AT_ONCE, replicaScheduling=EVENLY, clusterTolerations=[tolerated])
    placement.expect_replicas({1: 2, 2: 2, 3: 2})
    members.specify({2: {"taints": [tolerated]}, 1: DOWN})
    placement.expect_replicas({2: 3, 3: 3})


@pytest.mark.local_only
@pytest.mark.usefixtures("failover")
def test_graceful_failover(members: Members, placement: Placement) -> None:
    """By default the old copy stays until the new one is healthy, and then leaves."""
    members.collect_status()
    members.confirm()
    placement.propagate(2, clusterAffinities=primary_and_backup(placement))
    placement.expect_replicas({1: 2})
    members.specify({1: DOWN})
    placement.expect_replicas({2: 2}, lingering={1: 2})
    placement.settled()
    placement.expect_replicas({2: 2}, lingering={1: 2})
    placement.report_healthy(2)
    placement.expect_replicas({2: 2})

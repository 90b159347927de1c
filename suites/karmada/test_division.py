"""How many replicas each member gets. Where room counts, Karmada has counted the members' own nodes."""

import pytest

from kubeplace.helpers.karmada.members import Members
from kubeplace.helpers.karmada.placement import Placement, Replicas
from kubeplace.helpers.karmada.policies import DUPLICATED
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.suites.karmada.strategies import AGGREGATED, BY_ROOM, EVENLY, in_order, weighted

pytestmark = pytest.mark.karmada


def test_duplicated(placement: Placement) -> None:
    """Each member gets every replica, also after the workload is scaled."""
    placement.propagate(3, clusterAffinity=placement.among(1, 2), replicaScheduling=DUPLICATED)
    placement.expect_replicas({1: 3, 2: 3})
    placement.scale(5)
    placement.expect_replicas({1: 5, 2: 5})


@pytest.mark.parametrize(
    ("weights", "replicas", "divided"),
    [
        pytest.param({}, 6, {1: 3, 2: 3}, id="none"),
        pytest.param({1: 2, 2: 1}, 9, {1: 6, 2: 3}, id="2-1"),
        pytest.param({1: 1, 2: 4}, 10, {1: 2, 2: 8}, id="1-4"),
        pytest.param({1: 1, 2: 2}, 4, {1: 1, 2: 3}, id="rounded"),
        pytest.param({2: 1}, 4, {2: 4}, id="one-unlisted"),
    ],
)
def test_static_weights(placement: Placement, weights: Replicas, replicas: int, divided: Replicas) -> None:
    """Replicas are divided by the members' weights, and evenly if there are none."""
    strategy = weighted(placement, weights) if weights else EVENLY
    placement.propagate(replicas, clusterAffinity=placement.among(1, 2), replicaScheduling=strategy)
    placement.expect_replicas(divided)


def test_static_weights_after_changes(placement: Placement) -> None:
    """Replicas are divided anew when the workload grows or shrinks, and when the weights change."""
    both = {"clusterAffinity": placement.among(1, 2)}
    policy = placement.propagate(3, **both, replicaScheduling=weighted(placement, {1: 2, 2: 1}))
    placement.expect_replicas({1: 2, 2: 1})
    placement.scale(9)
    placement.expect_replicas({1: 6, 2: 3})
    placement.scale(6)
    placement.expect_replicas({1: 4, 2: 2})
    placement.amend(policy, placement=both | {"replicaScheduling": weighted(placement, {2: 1})})
    placement.expect_replicas({2: 6})


@pytest.mark.local_only
@pytest.mark.parametrize(
    ("strategy", "room", "taken", "replicas", "divided"),
    [
        pytest.param(BY_ROOM, (2, 4, 6), {}, 6, {1: 1, 2: 2, 3: 3}, id="dynamic"),
        pytest.param(BY_ROOM, (6, 4, 0), {1: 4}, 3, {1: 1, 2: 2}, id="dynamic-beside-other-pods"),
        pytest.param(BY_ROOM, (1, 2, 3), {}, 6, {1: 1, 2: 2, 3: 3}, id="dynamic-to-the-brim"),
        pytest.param(AGGREGATED, (2, 5, 3), {}, 5, {2: 5}, id="aggregated-in-one"),
        pytest.param(AGGREGATED, (2, 5, 3), {}, 8, {2: 5, 3: 3}, id="aggregated-in-two"),
        pytest.param(AGGREGATED, (2, 5, 3), {2: 3}, 3, {3: 3}, id="aggregated-beside-other-pods"),
    ],
)
def test_division_by_room(
    members: Members,
    placement: Placement,
    strategy: Manifest,
    room: tuple[int, ...],
    taken: Replicas,
    replicas: int,
    divided: Replicas,
) -> None:
    """Dynamic weights follow each member's free room, and aggregation uses as few members as that allows."""
    members.give_room(*room, taken=taken)
    placement.propagate(replicas, replicaScheduling=strategy)
    placement.expect_replicas(divided)


@pytest.mark.local_only
@pytest.mark.parametrize("strategy", [BY_ROOM, AGGREGATED], ids=["dynamic", "aggregated"])
def test_one_replica_too_many(members: Members, placement: Placement, strategy: Manifest) -> None:
    """With one replica more than there is room for, none is placed, until the workload shrinks."""
    members.give_room(1, 2, 0)
    placement.propagate(4, replicaScheduling=strategy)
    placement.expect_no_room()
    placement.scale(3)
    placement.expect_replicas({1: 1, 2: 2})


@pytest.mark.local_only
@pytest.mark.parametrize(("replicas", "divided"), [(2, {1: 2}), (3, {2: 3})], ids=["fits", "one-more"])
def test_group_with_too_little_room(
    members: Members, placement: Placement, replicas: int, divided: Replicas
) -> None:
    """A workload goes whole to the second of its ordered groups if the first has no room for all of it."""
    members.give_room(2, 4, 0)
    groups = in_order(placement.among(1), placement.among(2))
    placement.propagate(replicas, clusterAffinities=groups, replicaScheduling=BY_ROOM)
    placement.expect_replicas(divided)


@pytest.mark.local_only
def test_overflow(members: Members, placement: Placement) -> None:
    """Only what the first group has no room for goes to its overflow group, and that is given up first."""
    members.give_room(2, 4, 0)
    overflowing = placement.among(1) | {"overflowAffinities": [{"affinityName": "more"} | placement.among(2)]}
    placement.propagate(3, clusterAffinities=in_order(overflowing), replicaScheduling=BY_ROOM)
    placement.expect_replicas({1: 2, 2: 1})
    placement.scale(2)
    placement.expect_replicas({1: 2})

"""With the real scheduler and ReplicaSet controller: a replacement lands somewhere better, and stays there.

Each case first lets the replicas land, and then changes the nodes under them.
"""

from collections.abc import Mapping

import pytest

from kubeplace.helpers.cluster import Need
from kubeplace.helpers.descheduler import PREFERRED, REPLICA, REQUIRED, Descheduler, Strategy
from kubeplace.helpers.kube.labels import own_key
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.objects import near, node, pod_affinity, spread, taint
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.suites.descheduler.cast import (
    ROOM,
    WANTED,
    indifferent,
    labelled,
    machine,
    plain,
    preferring,
    requiring,
    using,
)

pytestmark = [
    pytest.mark.descheduler,
    pytest.mark.needs(Need.SYNTHETIC_NODES, Need.CONTROLLERS, Need.KUBE_SCHEDULER),
]

RACK = own_key("rack")
BIN_PACKING = {
    "pluginConfig": [{"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}]
}


def rack(name: str) -> Manifest:
    return node({RACK: name}, offers=ROOM)


def assert_comes_to_rest(
    descheduler: Descheduler, strategy: Strategy, arguments: Manifest, evictions: int, on: Mapping[str, int]
) -> None:
    descheduler.sandbox.settle()
    assert len(descheduler.run(strategy, arguments)) == evictions
    assert descheduler.replicas() == on
    assert descheduler.run(strategy, arguments) == set()


def test_required_affinity(sandbox: Sandbox, descheduler: Descheduler) -> None:
    """When a required label moves, the replicas follow it in one cycle."""
    (old,) = sandbox.nodes(labelled())
    descheduler.replicate(requiring(), 2)
    sandbox.synthetic.update(old, {"metadata": {"labels": dict.fromkeys(WANTED)}})
    (new,) = sandbox.nodes(labelled())
    assert_comes_to_rest(descheduler, Strategy.NODE_AFFINITY, {"nodeAffinityType": [REQUIRED]}, 2, {new: 2})


def test_new_taint(sandbox: Sandbox, descheduler: Descheduler) -> None:
    """When their node is tainted, the replicas move to another in one cycle."""
    (old,) = sandbox.nodes(plain())
    descheduler.replicate(indifferent(), 2)
    sandbox.synthetic.update(old, {"spec": {"taints": [taint(own_key("busy"))]}})
    (new,) = sandbox.nodes(plain())
    assert_comes_to_rest(descheduler, Strategy.NODE_TAINTS, {}, 2, {new: 2})


def test_merged_domains(sandbox: Sandbox, descheduler: Descheduler) -> None:
    """When two replicas that exclude each other end up in one domain, just one moves to a free domain."""
    _, second = sandbox.nodes(rack("a"), rack("b"))
    descheduler.replicate(indifferent(affinity=pod_affinity(required=[near(REPLICA, RACK)], anti=True)), 2)
    sandbox.synthetic.update(second, {"metadata": {"labels": {RACK: "a"}}})
    (free,) = sandbox.nodes(rack("c"))
    sandbox.settle()
    assert len(descheduler.run(Strategy.POD_ANTI_AFFINITY)) == 1
    assert descheduler.replicas()[free] == 1
    assert descheduler.run(Strategy.POD_ANTI_AFFINITY) == set()


def test_new_domain(sandbox: Sandbox, descheduler: Descheduler) -> None:
    """When a second domain appears, half of the replicas move there in one cycle."""
    (old,) = sandbox.nodes(rack("a"))
    descheduler.replicate(indifferent(topologySpreadConstraints=[spread(REPLICA, RACK)]), 4)
    (new,) = sandbox.nodes(rack("b"))
    assert_comes_to_rest(descheduler, Strategy.TOPOLOGY_SPREAD, {}, 2, {old: 2, new: 2})


# Where these land is up to the scores, so each has a scheduler with the profile that its strategy assumes.


@pytest.mark.local_only
def test_preferred_node_appears(sandbox: Sandbox, descheduler: Descheduler) -> None:
    """When a preferred node appears, the replica moves there in one cycle."""
    sandbox.start_scheduler({})
    sandbox.nodes(plain())
    descheduler.replicate(preferring(), 1)
    (new,) = sandbox.nodes(labelled())
    assert_comes_to_rest(descheduler, Strategy.NODE_AFFINITY, {"nodeAffinityType": [PREFERRED]}, 1, {new: 1})


@pytest.mark.local_only
@pytest.mark.parametrize(
    ("strategy", "arguments"),
    [
        pytest.param(Strategy.DUPLICATES, {}, id="duplicates"),
        pytest.param(
            Strategy.LOW_UTILIZATION,
            {"thresholds": {"cpu": 20}, "targetThresholds": {"cpu": 50}},
            id="low-utilization",
        ),
    ],
)
def test_nodes_appear(
    sandbox: Sandbox, descheduler: Descheduler, strategy: Strategy, arguments: Manifest
) -> None:
    """When two empty nodes appear, three crowded replicas get one each in one cycle."""
    sandbox.start_scheduler({})
    nodes = sandbox.nodes(machine())
    descheduler.replicate(using(30, 30), 3)
    nodes += sandbox.nodes(machine(), machine())
    assert_comes_to_rest(descheduler, strategy, arguments, 2, dict.fromkeys(nodes, 1))


@pytest.mark.local_only
def test_bin_packing(sandbox: Sandbox, descheduler: Descheduler) -> None:
    """With a scheduler that packs, the replica of an underused node joins a busier one in one cycle."""
    sandbox.start_scheduler(BIN_PACKING)
    sandbox.nodes(machine())
    descheduler.replicate(using(10, 10), 1)
    (busy,) = sandbox.nodes(machine())
    descheduler.put(busy, {"resident": using(50, 50)})
    assert_comes_to_rest(descheduler, Strategy.HIGH_UTILIZATION, {"thresholds": {"cpu": 20}}, 1, {busy: 1})

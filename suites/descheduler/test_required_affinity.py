"""Upstream's six cases. After each cycle that evicts nothing, one condition changes and the pod does go."""

import pytest

from kubeplace.helpers.cluster import Need
from kubeplace.helpers.descheduler import Descheduler
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.suites.descheduler.cast import WANTED, indifferent, labelled, plain, requiring

pytestmark = [
    pytest.mark.core,
    pytest.mark.descheduler,
    pytest.mark.upstream("kubernetes-sigs/descheduler: pkg/descheduler/strategies/node_affinity_test.go"),
    pytest.mark.needs(Need.SYNTHETIC_NODES),
]

THREE_PODS = {"first": indifferent({"role": "first"}), "picky": requiring(), "last": indifferent()}


def test_strategy_off(sandbox: Sandbox, descheduler: Descheduler) -> None:
    """A pod that violates its affinity stays until the strategy is switched on."""
    source, _ = sandbox.nodes(plain(), labelled())
    descheduler.put(source, THREE_PODS)
    assert descheduler.cycle(enabled=False) == set()
    assert descheduler.cycle() == {"picky"}


def test_unknown_affinity_type(sandbox: Sandbox, descheduler: Descheduler) -> None:
    """A policy that names an unknown type of affinity evicts nothing, where the known type does."""
    source, _ = sandbox.nodes(plain(), labelled())
    descheduler.put(source, THREE_PODS)
    assert descheduler.cycle(["requiredDuringSchedulingRequiredDuringExecution"]) == set()
    assert descheduler.cycle() == {"picky"}


def test_affinity_met(sandbox: Sandbox, descheduler: Descheduler) -> None:
    """A pod stays on a node that meets its affinity, and goes once the node loses the label."""
    source, _ = sandbox.nodes(labelled(), labelled())
    descheduler.put(source, THREE_PODS)
    assert descheduler.cycle() == set()
    sandbox.synthetic.update(source, {"metadata": {"labels": dict.fromkeys(WANTED)}})
    assert descheduler.cycle() == {"picky"}


def test_affinity_violated(sandbox: Sandbox, descheduler: Descheduler) -> None:
    """With no cap, the pod that violates its affinity is evicted and its neighbours are not."""
    source, _ = sandbox.nodes(plain(), labelled())
    descheduler.put(source, THREE_PODS)
    assert descheduler.cycle() == {"picky"}


def test_violator_within_the_cap(sandbox: Sandbox, descheduler: Descheduler) -> None:
    """With a cap of one eviction a node, the one pod that violates its affinity is still evicted."""
    source, _ = sandbox.nodes(plain(), labelled())
    descheduler.put(source, THREE_PODS)
    assert descheduler.cycle(maxNoOfPodsToEvictPerNode=1) == {"picky"}


def test_matching_node_is_cordoned(sandbox: Sandbox, descheduler: Descheduler) -> None:
    """A pod stays while the only node that meets its affinity is unschedulable."""
    source, cordoned = sandbox.nodes(plain(), labelled(unschedulable=True))
    descheduler.put(source, THREE_PODS)
    assert descheduler.cycle() == set()
    descheduler.replace_node(cordoned, labelled())
    assert descheduler.cycle() == {"picky"}

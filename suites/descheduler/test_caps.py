"""Caps on evictions, and the filters that narrow a policy. The descheduler picks freely under a cap."""

from typing import Any

import pytest

from kubeplace.helpers.cluster import Need
from kubeplace.helpers.descheduler import Descheduler
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.suites.descheduler.cast import labelled, plain, violators

pytestmark = [pytest.mark.descheduler, pytest.mark.needs(Need.SYNTHETIC_NODES)]

# A pod's name gives its node, left or right, and its namespace, here or there.
EIGHT = {f"{node}-{home}-{i}" for node in ("left", "right") for home in ("here", "there") for i in (1, 2)}


def count(pods: set[str], word: str) -> int:
    return sum(word in name.split("-") for name in pods)


@pytest.fixture
def eight_violators(sandbox: Sandbox, descheduler: Descheduler) -> None:
    """Two on each of two nodes in each of two namespaces, so that no cap can pass for another."""
    left, right, _ = sandbox.nodes(plain(), plain(), labelled())
    for place, home in (("here", sandbox), ("there", descheduler.another_namespace())):
        for side, node in (("left", left), ("right", right)):
            descheduler.put(node, violators(f"{side}-{place}-1", f"{side}-{place}-2"), home=home)


@pytest.mark.usefixtures("eight_violators")
def test_cap_for_each_node(descheduler: Descheduler) -> None:
    """With more violators than the cap for a node, each node loses exactly that many."""
    evicted = descheduler.cycle(maxNoOfPodsToEvictPerNode=3)
    assert (count(evicted, "left"), count(evicted, "right")) == (3, 3)
    assert descheduler.cycle() == EIGHT - evicted


@pytest.mark.usefixtures("eight_violators")
def test_cap_for_each_namespace(descheduler: Descheduler) -> None:
    """With more violators than the cap for a namespace, each namespace loses exactly that many."""
    evicted = descheduler.cycle(maxNoOfPodsToEvictPerNamespace=3)
    assert (count(evicted, "here"), count(evicted, "there")) == (3, 3)
    assert descheduler.cycle() == EIGHT - evicted


@pytest.mark.usefixtures("eight_violators")
def test_total_cap(descheduler: Descheduler) -> None:
    """The total cap counts evictions across nodes and namespaces."""
    evicted = descheduler.cycle(maxNoOfPodsToEvictTotal=5)
    assert len(evicted) == 5
    assert descheduler.cycle() == EIGHT - evicted


@pytest.mark.parametrize("cap", ["PerNode", "PerNamespace", "Total"])
def test_cap_of_zero(sandbox: Sandbox, descheduler: Descheduler, cap: str) -> None:
    """A cap of 0 allows no eviction: it does not mean that there is no cap."""
    source, _ = sandbox.nodes(plain(), labelled())
    descheduler.put(source, violators("picky"))
    none: dict[str, Any] = {f"maxNoOfPodsToEvict{cap}": 0}
    assert descheduler.cycle(**none) == set()
    assert descheduler.cycle() == {"picky"}


@pytest.mark.usefixtures("eight_violators")
def test_included_namespace(sandbox: Sandbox, descheduler: Descheduler) -> None:
    """Only pods in the namespaces that the policy includes are evicted."""
    here = {name for name in EIGHT if "-here-" in name}
    assert descheduler.cycle(only_in=sandbox) == here
    assert descheduler.cycle() == EIGHT - here


def test_label_selector(sandbox: Sandbox, descheduler: Descheduler) -> None:
    """Only pods that the policy's label selector matches are evicted."""
    source, _ = sandbox.nodes(plain(), labelled())
    descheduler.put(source, violators("batch", labels={"tier": "batch"}) | violators("web"))
    assert descheduler.cycle(plugin={"labelSelector": {"matchLabels": {"tier": "batch"}}}) == {"batch"}
    assert descheduler.cycle() == {"web"}

"""RemovePodsViolatingInterPodAntiAffinity."""

from typing import Any

import pytest

from kubeplace.helpers.cluster import Need
from kubeplace.helpers.descheduler import Descheduler, Strategy
from kubeplace.helpers.kube.labels import own_key
from kubeplace.helpers.kube.manifests import Manifest, name_of
from kubeplace.helpers.objects import HOSTNAME, near, node, pod_affinity, priority_class
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.suites.descheduler.cast import ROOM, each, indifferent, plain, stems
from kubeplace.suites.descheduler.defects import assert_evicted, known_defect

pytestmark = [pytest.mark.descheduler, pytest.mark.needs(Need.SYNTHETIC_NODES)]

RACK = own_key("rack")
LONER = {"app": "loner"}


def loner(topology: str = HOSTNAME, cpu: str = "100m", **spec: Any) -> Manifest:
    """A pod that will not share a domain with its like."""
    return indifferent(LONER, cpu, affinity=pod_affinity(required=[near(LONER, topology)], anti=True), **spec)


def test_one_stays_on_each_node(sandbox: Sandbox, descheduler: Descheduler) -> None:
    """Of pods that exclude each other on a node, all but one go, and one that is alone stays."""
    crowded, single = sandbox.nodes(plain(), plain())
    descheduler.put(crowded, each(loner(), "crowded", 3) | {"bystander-0": indifferent()})
    descheduler.put(single, each(loner(), "single", 1))
    assert stems(descheduler.run(Strategy.POD_ANTI_AFFINITY)) == {"crowded": 2}


def test_domain_is_the_topology_key(sandbox: Sandbox, descheduler: Descheduler) -> None:
    """Pods on two nodes conflict if the nodes have one value for the term's topology key."""
    racks = ("shared", "shared", "own")
    for index, name in enumerate(sandbox.nodes(*(node({RACK: rack}, offers=ROOM) for rack in racks))):
        descheduler.put(name, {f"{racks[index]}-{index}": loner(RACK)})
    assert stems(descheduler.run(Strategy.POD_ANTI_AFFINITY)) == {"shared": 1}


def test_preference_and_other_namespace(sandbox: Sandbox, descheduler: Descheduler) -> None:
    """A mere preference is no conflict, and nor is a pod in a namespace that the term does not name."""
    first, second, third = sandbox.nodes(plain(), plain(), plain())
    shy = indifferent(LONER, affinity=pod_affinity(preferred=[(100, near(LONER))], anti=True))
    descheduler.put(first, each(shy, "shy", 2))
    descheduler.put(second, each(loner(), "here", 1))
    descheduler.put(second, each(loner(), "there", 1), home=descheduler.another_namespace())
    descheduler.put(third, each(loner(), "crowded", 2))
    assert stems(descheduler.run(Strategy.POD_ANTI_AFFINITY)) == {"crowded": 1}


def test_lower_priority_goes(sandbox: Sandbox, descheduler: Descheduler) -> None:
    """Of pods that exclude each other, the one of the highest priority stays."""
    source, _ = sandbox.nodes(plain(), plain())
    for name, value in (("middle", -21), ("top", -20), ("bottom", -22)):
        created = sandbox.create(priority_class(name, value))
        descheduler.put(source, {name: loner(priorityClassName=name_of(created))})
    assert descheduler.run(Strategy.POD_ANTI_AFFINITY) == {"bottom", "middle"}


# A LimitRange would change the pods' class.
@pytest.mark.needs(Need.DISPOSABLE)
def test_best_effort_goes(sandbox: Sandbox, descheduler: Descheduler) -> None:
    """At equal priority, pods with no requests go before one that has some."""
    source, _ = sandbox.nodes(plain(), plain())
    descheduler.put(source, {"a": loner(cpu="0"), "burstable": loner(), "c": loner(cpu="0")})
    assert descheduler.run(Strategy.POD_ANTI_AFFINITY) == {"a", "c"}


@known_defect("the pods that have the rule are evicted, where the manual evicts the one that they avoid")
def test_avoided_pod_goes(sandbox: Sandbox, descheduler: Descheduler) -> None:
    """A pod that two others on its node must avoid is evicted, so that those two can stay."""
    source, _ = sandbox.nodes(plain(), plain())
    avoiding = indifferent(affinity=pod_affinity(required=[near(LONER)], anti=True))
    descheduler.put(source, {"a": indifferent(LONER), "b": avoiding, "c": avoiding})
    assert_evicted(descheduler.run(Strategy.POD_ANTI_AFFINITY), {"a"}, by_defect={"b", "c"})

"""A pod is evicted only if it has somewhere better to go."""

import pytest

from kubeplace.helpers.cluster import Need
from kubeplace.helpers.descheduler import PREFERRED, Descheduler
from kubeplace.helpers.kube.labels import own_key
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.objects import having, merged, node, node_affinity, taint
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.suites.descheduler.cast import (
    ROOM,
    WANTED,
    indifferent,
    labelled,
    plain,
    preferring,
    requiring,
    violators,
)
from kubeplace.suites.descheduler.defects import assert_evicted, known_defect

pytestmark = [pytest.mark.descheduler, pytest.mark.needs(Need.SYNTHETIC_NODES)]

EVICTED_FOR_EVER = "a pod is evicted in every cycle although no better node can take it"
NOT_READY = {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}


@pytest.mark.parametrize(
    "unfit",
    [
        pytest.param(labelled(taints=[taint(own_key("busy"))]), id="tainted"),
        pytest.param(labelled(ROOM | {"cpu": "1400m"}), id="too-small"),
        # A cloud controller would delete such a node.
        pytest.param(merged(labelled(), NOT_READY), id="not-ready", marks=pytest.mark.needs(Need.DISPOSABLE)),
    ],
)
def test_matching_node_is_unfit(sandbox: Sandbox, descheduler: Descheduler, unfit: Manifest) -> None:
    """A pod stays while the only node that meets its affinity could not take it."""
    source, _, destination = sandbox.nodes(plain(), plain(), unfit)
    descheduler.put(source, {"picky": requiring(cpu="1500m")})
    assert descheduler.cycle() == set()
    descheduler.replace_node(destination, labelled(ROOM | {"cpu": "4"}))
    assert descheduler.cycle() == {"picky"}


def test_matching_node_is_full(sandbox: Sandbox, descheduler: Descheduler) -> None:
    """The requests of the pods on the matching node count against its room."""
    source, destination = sandbox.nodes(plain(), labelled())
    descheduler.put(destination, {"resident": indifferent(cpu="1950m")})
    descheduler.put(source, violators("picky"))
    assert descheduler.cycle() == set()
    descheduler.set_phase("Succeeded", "resident")
    assert descheduler.cycle() == {"picky"}


def test_pod_fills_its_matching_node(sandbox: Sandbox, descheduler: Descheduler) -> None:
    """A pod whose affinity is met stays, although its node has no room for a second copy of it."""
    source, _ = sandbox.nodes(labelled(), labelled(ROOM | {"cpu": "4"}))
    descheduler.put(source, {"large": requiring(cpu="2")})
    assert descheduler.cycle() == set()
    sandbox.synthetic.update(source, {"metadata": {"labels": dict.fromkeys(WANTED)}})
    assert descheduler.cycle() == {"large"}


def test_cordoned_source(sandbox: Sandbox, descheduler: Descheduler) -> None:
    """A cordon on the pod's own node does not protect it."""
    source, _ = sandbox.nodes(plain(unschedulable=True), labelled())
    descheduler.put(source, violators("picky") | {"other": indifferent()})
    assert descheduler.cycle() == {"picky"}


def test_node_selector_is_not_affinity(sandbox: Sandbox, descheduler: Descheduler) -> None:
    """A pod that violates only its `nodeSelector` stays, beside one that violates its affinity and goes."""
    source, _ = sandbox.nodes(plain(), labelled())
    descheduler.put(source, violators("picky") | {"selecting": indifferent(nodeSelector=WANTED)})
    assert descheduler.cycle() == {"picky"}


def test_each_type_evicts_its_own(sandbox: Sandbox, descheduler: Descheduler) -> None:
    """The required type passes over a mere preference, and the preferred type over a requirement."""
    source, _ = sandbox.nodes(plain(), labelled())
    descheduler.put(source, violators("picky") | {"hopeful": preferring()})
    assert descheduler.cycle() == {"picky"}
    descheduler.put(source, violators("also-picky"))
    assert descheduler.cycle([PREFERRED]) == {"hopeful"}


def test_preferred_weights_add_up(sandbox: Sandbox, descheduler: Descheduler) -> None:
    """A pod goes if another node has a greater sum of preferred weights, and stays on a best or tied one."""
    a, b, c = ({own_key(name): "yes"} for name in "abc")
    hopeful = indifferent(affinity=node_affinity(preferred=[(5, having(a)), (3, having(b)), (3, having(c))]))
    five, six, _ = sandbox.nodes(*(node(labels, offers=ROOM) for labels in (a, b | c, b | c)))
    descheduler.put(five, {"on-five": hopeful})
    descheduler.put(six, {"on-six": hopeful})
    assert descheduler.cycle([PREFERRED]) == {"on-five"}


def test_node_fit(sandbox: Sandbox, descheduler: Descheduler) -> None:
    """With `nodeFit`, a pod stays while the preferred node is cordoned, and goes once it is not."""
    source, preferred = sandbox.nodes(plain(), labelled(unschedulable=True))
    descheduler.put(source, {"hopeful": preferring()})
    assert descheduler.cycle([PREFERRED], evictor={"nodeFit": True}) == set()
    descheduler.replace_node(preferred, labelled())
    assert descheduler.cycle([PREFERRED], evictor={"nodeFit": True}) == {"hopeful"}


@known_defect(f"with nodeFit, {EVICTED_FOR_EVER}")
def test_node_fit_accepts_any_other_node(sandbox: Sandbox, descheduler: Descheduler) -> None:
    """With `nodeFit`, a pod stays if the only other node that fits is one that it likes no better."""
    assert_waits_for_a_better_node(sandbox, descheduler, {"nodeFit": True})


@known_defect(EVICTED_FOR_EVER)
def test_preferred_node_is_cordoned(sandbox: Sandbox, descheduler: Descheduler) -> None:
    """A pod goes for its preference only if it can be scheduled on a better node."""
    assert_waits_for_a_better_node(sandbox, descheduler, {})


def assert_waits_for_a_better_node(sandbox: Sandbox, descheduler: Descheduler, evictor: Manifest) -> None:
    source, preferred, _ = sandbox.nodes(plain(), labelled(), plain())
    descheduler.put(source, {"first": preferring(), "other": indifferent()})
    assert descheduler.cycle([PREFERRED], evictor=evictor) == {"first"}
    descheduler.replace_node(preferred, labelled(unschedulable=True))
    descheduler.put(source, {"hopeful": preferring()})
    assert_evicted(descheduler.cycle([PREFERRED], evictor=evictor), set(), by_defect={"hopeful"})

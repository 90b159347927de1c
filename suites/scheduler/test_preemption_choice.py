"""Pod preemption: which pods go, and from which node."""

from typing import NamedTuple

import pytest

from kubeplace.helpers.cluster import Need
from kubeplace.helpers.errors import KnownDefect
from kubeplace.helpers.objects import node, slots
from kubeplace.helpers.preemption import Contest, Outcome
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.suites.scheduler.marks import Defect

pytestmark = [pytest.mark.pod_preemption, pytest.mark.preemption, pytest.mark.needs(Need.SYNTHETIC_NODES)]

LOWEST, PREEMPTOR = -(2**31), 100
GUARDED = {"budget": "guarded"}
UNSORTED_VICTIMS = Defect(
    "kube-scheduler takes a victim that breaks a budget for its node's highest in priority",
    "1.29.0-1.29.10 1.30.0-1.30.6 1.31.0-1.31.2",
)


class Pod(NamedTuple):
    priority: int
    size: int = 1
    age: int = 0
    guarded: bool = False
    goes: bool = False


def victim(priority: int, size: int = 1, *, age: int = 9, guarded: bool = False) -> Pod:
    """Older than the others unless told, so that the last rule, on start times, would spare it."""
    return Pod(priority, size, age, guarded, goes=True)


def displace(
    sandbox: Sandbox, layout: list[list[Pod]], size: int, may_lose: int = 0
) -> tuple[Outcome, Outcome]:
    """Fill a node with each list of pods, and add one of that `size`: what happened, and what should have."""
    contest = Contest(sandbox)
    nodes = sandbox.nodes(*(node(offers=slots(sum(victim.size for victim in pods))) for pods in layout))
    victims, guarded = {}, 0
    for number, (host, pods) in enumerate(zip(nodes, layout, strict=True), 1):
        for index, victim in enumerate(pods, 1):
            name = f"node-{number}-pod-{index}"
            manifest = contest.pod(victim.priority, victim.size, GUARDED if victim.guarded else {})
            contest.add_running_pod(name, manifest, host, minutes_old=victim.age)
            guarded += victim.guarded
            if victim.goes:
                victims[name] = host
    if guarded:
        contest.add_pdb(GUARDED, healthy=guarded, keep=guarded - may_lose)
    [chosen] = set(victims.values())
    return contest.outcome(contest.pod(PREEMPTOR, size)), Outcome(chosen, set(victims))


def assert_victims(sandbox: Sandbox, layout: list[list[Pod]], size: int, may_lose: int = 0) -> None:
    observed, expected = displace(sandbox, layout, size, may_lose)
    assert observed == expected


@pytest.mark.parametrize(
    ("pods", "size"),
    [
        pytest.param([Pod(30), victim(10), Pod(40), victim(20)], 2, id="lowest-first"),
        pytest.param([Pod(10), victim(20, 3), Pod(30)], 3, id="no-needless-victim"),
        pytest.param([victim(10), victim(20), Pod(30, 2)], 2, id="two-low-before-one-high"),
        pytest.param([Pod(10, age=9), victim(10, age=1), Pod(10, age=5)], 1, id="youngest-of-equals"),
    ],
)
def test_victims_on_a_node(sandbox: Sandbox, pods: list[Pod], size: int) -> None:
    """From the highest priority and the oldest down, each pod is spared if the preemptor still fits."""
    assert_victims(sandbox, [pods], size)


# In each row, the rules after the one that it names would choose another node.
@pytest.mark.parametrize(
    "layout",
    [
        pytest.param([[Pod(30, 2)], [victim(20), victim(20)]], id="lowest-top-priority"),
        pytest.param([[Pod(30), Pod(20)], [victim(30), victim(10)]], id="lowest-sum"),
        pytest.param([[Pod(-10), Pod(-20)], [victim(-10, 2)]], id="negative-priorities-add-too"),
        # The lowest priority adds nothing to a sum, so only this way can the count decide.
        pytest.param([[Pod(30), Pod(LOWEST)], [victim(30, 2)]], id="fewest-victims"),
        pytest.param(
            [[Pod(30, 2, age=7)], [Pod(30, 2, age=5)], [victim(30, 2, age=3)], [Pod(30, 2, age=9)]],
            id="latest-start",
        ),
    ],
)
def test_choice_of_node(sandbox: Sandbox, layout: list[list[Pod]]) -> None:
    """The node is chosen by its victims: lowest top priority, then lowest sum, fewest, and latest start."""
    assert_victims(sandbox, layout, 2)


@pytest.mark.needs(Need.CONTROLLERS)
@pytest.mark.parametrize(
    ("layout", "size", "may_lose"),
    [
        pytest.param([[Pod(10, guarded=True), victim(20)]], 1, 0, id="spares-a-pod"),
        pytest.param([[Pod(10, guarded=True)], [victim(20)]], 1, 0, id="spares-a-node"),
        pytest.param([[victim(10, guarded=True)], [Pod(20)]], 1, 1, id="room-in-the-budget"),
        pytest.param([[Pod(10, guarded=True)] * 2, [victim(20, 2)]], 2, 1, id="too-little-room"),
        pytest.param(
            [[Pod(10, guarded=True)] * 2, [victim(20, 2, guarded=True)]], 2, 0, id="fewest-violations"
        ),
        pytest.param([[Pod(20, guarded=True)], [victim(10, guarded=True)]], 1, 0, id="no-way-round"),
    ],
)
def test_disruption_budgets(sandbox: Sandbox, layout: list[list[Pod]], size: int, may_lose: int) -> None:
    """Breaking a disruption budget least counts before priority, but a budget never prevents preemption."""
    assert_victims(sandbox, layout, size, may_lose)


@pytest.mark.needs(Need.CONTROLLERS)
def test_top_priority_decides_between_equal_violations(
    request: pytest.FixtureRequest, sandbox: Sandbox
) -> None:
    """Of nodes that break budgets equally, the one whose top victim, guarded or not, is lowest wins."""
    UNSORTED_VICTIMS.expect(request, sandbox.cluster.release)
    layout = [[Pod(10, guarded=True), Pod(40)], [victim(20, guarded=True), victim(30)]]
    observed, expected = displace(sandbox, layout, 2)
    if observed.victims == {"node-1-pod-1", "node-1-pod-2"}:
        raise KnownDefect("a pod of priority 40 was preempted, where one of 30 would have done")
    assert observed == expected

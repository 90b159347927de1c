"""LowNodeUtilization and HighNodeUtilization. Every amount is a percentage of a node."""

from collections.abc import Sequence

import pytest

from kubeplace.helpers.cluster import Need
from kubeplace.helpers.descheduler import Descheduler, Strategy
from kubeplace.helpers.kube.manifests import Manifest, name_of
from kubeplace.helpers.objects import priority_class
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.suites.descheduler.cast import each, machine, stems, using

# No policy can confine these two to a namespace.
pytestmark = [pytest.mark.descheduler, pytest.mark.needs(Need.SYNTHETIC_NODES, Need.DISPOSABLE)]

LOW, HIGH = Strategy.LOW_UTILIZATION, Strategy.HIGH_UTILIZATION
UNDER_20 = {"thresholds": {"cpu": 20}}


def between(low: int, target: int, resource: str = "cpu") -> Manifest:
    return {"thresholds": {resource: low}, "targetThresholds": {resource: target}}


def load(sandbox: Sandbox, descheduler: Descheduler, **pods: Sequence[Manifest]) -> list[str]:
    """A node for each keyword, with pods that are named after it."""
    nodes = sandbox.nodes(*(machine() for _ in pods))
    for node, (stem, own) in zip(nodes, pods.items(), strict=True):
        descheduler.put(node, {f"{stem}-{index}": manifest for index, manifest in enumerate(own)})
    return nodes


@pytest.mark.parametrize("resource", ["cpu", "memory", "pods"])
def test_target_threshold(sandbox: Sandbox, descheduler: Descheduler, resource: str) -> None:
    """A node at its target keeps its pods, and one just above it loses one."""
    load(sandbox, descheduler, busy=[using(5, 5)] * 4, idle=[])
    assert descheduler.run(LOW, between(10, 20, resource)) == set()
    assert stems(descheduler.run(LOW, between(10, 19, resource))) == {"busy": 1}


def test_some_node_must_be_underused(sandbox: Sandbox, descheduler: Descheduler) -> None:
    """Pods leave a busy node only if another is below the lower threshold, and until it is at its target."""
    load(sandbox, descheduler, busy=[using(20)] * 4, fair=[using(45)], idle=[using(10)])
    assert descheduler.run(LOW, between(9, 50)) == set()
    assert stems(descheduler.run(LOW, between(11, 50))) == {"busy": 2}


def test_under_in_all_and_over_in_any(sandbox: Sandbox, descheduler: Descheduler) -> None:
    """A node is underused if all its resources are, and overused if any one is."""
    load(sandbox, descheduler, busy=[using(1, 20)] * 3, idle=[using(1, 25)])
    target = {"targetThresholds": {"cpu": 50, "memory": 50}}
    assert descheduler.run(LOW, target | {"thresholds": {"cpu": 20, "memory": 20}}) == set()
    assert stems(descheduler.run(LOW, target | {"thresholds": {"cpu": 20, "memory": 30}})) == {"busy": 1}


def test_no_more_go_than_there_is_room_for(sandbox: Sandbox, descheduler: Descheduler) -> None:
    """Evictions end once they would fill the underused nodes to their target."""
    load(sandbox, descheduler, busy=[using(20)] * 5, idle=[using(10)])
    assert stems(descheduler.run(LOW, between(20, 30))) == {"busy": 1}


def test_cordoned_node_is_not_underused(sandbox: Sandbox, descheduler: Descheduler) -> None:
    """No pod is evicted for the sake of a node that could not take it."""
    load(sandbox, descheduler, busy=[using(20)] * 3)
    (idle,) = sandbox.nodes(machine(unschedulable=True))
    assert descheduler.run(LOW, between(20, 50)) == set()
    descheduler.replace_node(idle, machine())
    assert stems(descheduler.run(LOW, between(20, 50))) == {"busy": 1}


def test_deviation_from_the_mean(sandbox: Sandbox, descheduler: Descheduler) -> None:
    """With `useDeviationThresholds`, both thresholds are distances from the mean, here 40."""
    load(sandbox, descheduler, busy=[using(20)] * 3, idle=[using(20)])
    deviating = {"useDeviationThresholds": True}
    assert descheduler.run(LOW, deviating | between(21, 19)) == set()
    assert descheduler.run(LOW, deviating | between(19, 21)) == set()
    assert stems(descheduler.run(LOW, deviating | between(19, 19))) == {"busy": 1}


def test_eviction_limit_for_a_node(sandbox: Sandbox, descheduler: Descheduler) -> None:
    """`evictionLimits.node` caps what each busy node loses."""
    load(sandbox, descheduler, left=[using(10)] * 8, right=[using(10)] * 8, idle=[])
    limited = between(20, 50) | {"evictionLimits": {"node": 2}}
    assert stems(descheduler.run(LOW, limited)) == {"left": 2, "right": 2}


def test_lowest_priority_leaves_first(sandbox: Sandbox, descheduler: Descheduler) -> None:
    """A busy node loses its pods of the lowest priority."""
    classes = [name_of(sandbox.create(priority_class(f"rank{value}", value))) for value in (-20, -22, -21)]
    load(sandbox, descheduler, busy=[using(20, priorityClassName=name) for name in classes], idle=[])
    assert descheduler.run(LOW, between(20, 50)) == {"busy-1"}


def test_underused_node_is_emptied(sandbox: Sandbox, descheduler: Descheduler) -> None:
    """HighNodeUtilization empties a node just below the threshold, and spares one just above it."""
    load(sandbox, descheduler, under=[using(10), using(9)], over=[using(11), using(10)])
    assert descheduler.run(HIGH, UNDER_20) == {"under-0", "under-1"}


def test_every_node_is_underused(sandbox: Sandbox, descheduler: Descheduler) -> None:
    """No node is emptied until another is used well enough to take its pods."""
    _, second = load(sandbox, descheduler, first=[using(10)], second=[using(10)])
    assert descheduler.run(HIGH, UNDER_20) == set()
    descheduler.put(second, {"more": using(20)})
    assert descheduler.run(HIGH, UNDER_20) == {"first-0"}


def test_only_thresholding_resources(sandbox: Sandbox, descheduler: Descheduler) -> None:
    """In that mode, a pod that does not ask for the threshold's resource stays on an underused node."""
    under, _ = load(sandbox, descheduler, under=[using(10)], over=[using(50)])
    unasking = using(0, 10)
    del unasking["spec"]["containers"][0]["resources"]["requests"]["cpu"]
    descheduler.put(under, {"unasking": unasking})
    assert descheduler.run(HIGH, UNDER_20 | {"evictionModes": ["OnlyThresholdingResources"]}) == {"under-0"}
    assert descheduler.run(HIGH, UNDER_20) == {"unasking"}


each_strategy = pytest.mark.parametrize(
    ("strategy", "arguments", "evicted"),
    [
        pytest.param(LOW, between(20, 50), {"busy": 1}, id="low"),
        pytest.param(HIGH, UNDER_20, {"idle": 1}, id="high"),
    ],
)


@each_strategy
def test_number_of_nodes(
    sandbox: Sandbox, descheduler: Descheduler, strategy: Strategy, arguments: Manifest, evicted: Manifest
) -> None:
    """It acts only if more nodes are underused than `numberOfNodes`."""
    load(sandbox, descheduler, busy=[using(20)] * 3, idle=[using(10)], empty=[])
    assert descheduler.run(strategy, arguments | {"numberOfNodes": 2}) == set()
    assert stems(descheduler.run(strategy, arguments | {"numberOfNodes": 1})) == evicted


@each_strategy
def test_excluded_namespace(
    sandbox: Sandbox, descheduler: Descheduler, strategy: Strategy, arguments: Manifest, evicted: Manifest
) -> None:
    """The pods of an excluded namespace count towards a node's use, but are not evicted."""
    busy, idle = sandbox.nodes(machine(), machine())
    spared = descheduler.another_namespace()
    descheduler.put(busy, each(using(25), "spared", 2), home=spared)
    descheduler.put(idle, {"spared-idle": using(5)}, home=spared)
    descheduler.put(busy, each(using(5), "busy", 1))
    descheduler.put(idle, each(using(5), "idle", 1))
    excluding = {"evictableNamespaces": {"exclude": [spared.name]}}
    assert stems(descheduler.run(strategy, arguments | excluding)) == evicted

"""RemovePodsViolatingTopologySpreadConstraint and RemoveDuplicates."""

from collections.abc import Mapping, Sequence
from typing import Any

import pytest

from kubeplace.helpers.cluster import Need
from kubeplace.helpers.descheduler import Descheduler, Strategy
from kubeplace.helpers.kube.labels import own_key
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.objects import merged, node, spread, taint
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.suites.descheduler.cast import ROOM, WANTED, each, indifferent, stems
from kubeplace.suites.descheduler.defects import assert_evicted, known_defect

pytestmark = [pytest.mark.descheduler, pytest.mark.needs(Need.SYNTHETIC_NODES)]

RACK = own_key("rack")
WEB = {"app": "web"}
ANY_FIT = {"topologyBalanceNodeFit": False}


def rack(name: str, labels: Mapping[str, str] = WANTED, **spec: Any) -> Manifest:
    return node({RACK: name, **labels}, offers=ROOM, **spec)


def spreading(labels: Mapping[str, str] = WEB, **constraint: Any) -> Manifest:
    return indifferent(labels, topologySpreadConstraints=[spread(WEB, RACK, **constraint)])


def fill(sandbox: Sandbox, descheduler: Descheduler, manifest: Manifest, counts: Sequence[int]) -> list[str]:
    """Racks a, b and so on, of one node each. The pods are named after their rack."""
    names = "abcd"[: len(counts)]
    nodes = sandbox.nodes(*map(rack, names))
    for name, on, count in zip(names, nodes, counts, strict=True):
        descheduler.put(on, each(manifest, name, count))
    return nodes


@pytest.mark.parametrize("skew", [1, 2])
def test_skew_at_and_past_the_limit(sandbox: Sandbox, descheduler: Descheduler, skew: int) -> None:
    """A skew of exactly `maxSkew` is left alone, and one more costs the fuller domain a pod."""
    fuller, _ = fill(sandbox, descheduler, spreading(maxSkew=skew), [1 + skew, 1])
    assert descheduler.run(Strategy.TOPOLOGY_SPREAD) == set()
    descheduler.put(fuller, {"a-last": spreading(maxSkew=skew)})
    assert stems(descheduler.run(Strategy.TOPOLOGY_SPREAD)) == {"a": 1}


@pytest.mark.parametrize(
    ("counts", "skew", "evicted"),
    [
        pytest.param([5, 0], 1, {"a": 2}, id="5-0"),
        pytest.param([5, 0], 3, {"a": 1}, id="5-0-with-skew-3"),
        pytest.param([3, 0, 0], 1, {"a": 2}, id="3-0-0"),
        pytest.param([3, 3, 0], 1, {"a": 1, "b": 1}, id="3-3-0"),
    ],
)
def test_fewest_pods_go(
    sandbox: Sandbox, descheduler: Descheduler, counts: list[int], skew: int, evicted: dict[str, int]
) -> None:
    """No more pods go than it takes to bring the domains within `maxSkew`."""
    fill(sandbox, descheduler, spreading(maxSkew=skew), counts)
    assert stems(descheduler.run(Strategy.TOPOLOGY_SPREAD)) == evicted


@known_defect("one pod more is evicted than the least that balances three domains")
def test_fewest_pods_go_of_an_uneven_number(sandbox: Sandbox, descheduler: Descheduler) -> None:
    """Of four pods in one of three domains two go, since 2, 1 and 1 is within a skew of 1."""
    fill(sandbox, descheduler, spreading(), [4, 0, 0])
    assert_evicted(dict(stems(descheduler.run(Strategy.TOPOLOGY_SPREAD))), {"a": 2}, by_defect={"a": 3})


def test_soft_constraint(sandbox: Sandbox, descheduler: Descheduler) -> None:
    """A ScheduleAnyway constraint counts only if the policy lists that kind."""
    fill(sandbox, descheduler, spreading(whenUnsatisfiable="ScheduleAnyway"), [2, 0])
    assert descheduler.run(Strategy.TOPOLOGY_SPREAD) == set()
    both = {"constraints": ["DoNotSchedule", "ScheduleAnyway"]}
    assert stems(descheduler.run(Strategy.TOPOLOGY_SPREAD, both)) == {"a": 1}


def test_match_label_keys(sandbox: Sandbox, descheduler: Descheduler) -> None:
    """With `matchLabelKeys` each revision is spread on its own, although together they are even."""
    old, new = (spreading(WEB | {"revision": name}, matchLabelKeys=["revision"]) for name in ("old", "new"))
    _, second = fill(sandbox, descheduler, old, [2, 0])
    descheduler.put(second, each(new, "b", 2))
    assert stems(descheduler.run(Strategy.TOPOLOGY_SPREAD)) == {"a": 1, "b": 1}


def test_empty_domain_must_fit(sandbox: Sandbox, descheduler: Descheduler) -> None:
    """Nothing goes for a domain that could not take it, unless `topologyBalanceNodeFit` is off."""
    fill(sandbox, descheduler, spreading(), [2])
    sandbox.nodes(rack("cordoned", unschedulable=True))
    assert descheduler.run(Strategy.TOPOLOGY_SPREAD) == set()
    assert stems(descheduler.run(Strategy.TOPOLOGY_SPREAD, ANY_FIT)) == {"a": 1}


@pytest.mark.parametrize(
    ("policy", "barred"),
    [
        pytest.param("nodeAffinityPolicy", rack("barred", {}), id="affinity"),
        pytest.param("nodeTaintsPolicy", rack("barred", taints=[taint(own_key("busy"))]), id="taints"),
    ],
)
def test_inclusion_policy(sandbox: Sandbox, descheduler: Descheduler, policy: str, barred: Manifest) -> None:
    """A node that the pod may not use is a domain under `Ignore`, and none under `Honor`."""
    source, _ = sandbox.nodes(rack("a"), barred)
    for value, home in (("Honor", sandbox), ("Ignore", descheduler.another_namespace())):
        choice: dict[str, Any] = {policy: value}
        selecting = merged(spreading(**choice), {"spec": {"nodeSelector": WANTED}})
        descheduler.put(source, each(selecting, value.lower(), 2), home=home)
    assert stems(descheduler.run(Strategy.TOPOLOGY_SPREAD, ANY_FIT)) == {"ignore": 1}


@pytest.mark.parametrize(
    ("counts", "evicted"),
    [
        pytest.param([2, 0], {"a": 1}, id="2-0"),
        pytest.param([3, 0, 0], {"a": 2}, id="3-0-0"),
        pytest.param([2, 1, 0], {"a": 1}, id="2-1-0"),
        pytest.param([2, 2, 0, 0], {"a": 1, "b": 1}, id="2-2-0-0"),
    ],
)
def test_duplicates(
    sandbox: Sandbox, descheduler: Descheduler, counts: list[int], evicted: dict[str, int]
) -> None:
    """With a node for each of an owner's pods, every node keeps just one."""
    fill(sandbox, descheduler, indifferent(), counts)
    assert stems(descheduler.run(Strategy.DUPLICATES)) == evicted


def test_duplicates_that_could_not_spread_better(sandbox: Sandbox, descheduler: Descheduler) -> None:
    """With more pods than nodes, a node keeps its share, rounded up."""
    fuller, _ = fill(sandbox, descheduler, indifferent(), [2, 1])
    assert descheduler.run(Strategy.DUPLICATES) == set()
    descheduler.put(fuller, {"a-last": indifferent()})
    assert stems(descheduler.run(Strategy.DUPLICATES)) == {"a": 1}


def test_duplicates_have_one_owner(sandbox: Sandbox, descheduler: Descheduler) -> None:
    """Like pods of different owners are no duplicates, and the policy can exclude a kind of owner."""
    source, _ = fill(sandbox, descheduler, indifferent(), [2, 0])
    descheduler.put(source, each(indifferent(), "other", 1), owner_name="other")
    assert descheduler.run(Strategy.DUPLICATES, {"excludeOwnerKinds": ["ReplicaSet"]}) == set()
    assert stems(descheduler.run(Strategy.DUPLICATES, {"excludeOwnerKinds": ["Job"]})) == {"a": 1}

"""Which members get a workload: by name, label and field, in ordered groups, past taints, and spread."""

import pytest

from kubeplace.helpers.errors import KnownDefect
from kubeplace.helpers.karmada.members import Members
from kubeplace.helpers.karmada.placement import Placement
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.objects import rule, taint
from kubeplace.suites.karmada.strategies import TIER, in_order, in_tier

pytestmark = pytest.mark.karmada

TIERS = {1: {TIER: "gold"}, 2: {TIER: "silver"}}
PLACES = {
    1: {"provider": "acme", "region": "north", "zones": ["north-1"]},
    2: {"provider": "other", "region": "north", "zones": ["north-2"]},
    3: {"provider": "acme", "region": "south", "zones": ["south-1"]},
}


def by_label(operator: str, *values: str) -> Manifest:
    return {"labelSelector": {"matchExpressions": [rule(TIER, operator, *values)]}}


def by_field(*rules: Manifest) -> Manifest:
    return {"fieldSelector": {"matchExpressions": list(rules)}}


def groups_of(field: str, least: int, most: int) -> Manifest:
    return {"spreadByField": field, "minGroups": least, "maxGroups": most}


def test_names_and_exclusions(placement: Placement) -> None:
    """A workload goes to the members that are named, less those that are excluded."""
    both = placement.among(1, 2)
    policy = placement.propagate(clusterAffinity=both | {"exclude": placement.among(1)["clusterNames"]})
    assert placement.chosen() == {2}
    placement.amend(policy, placement={"clusterAffinity": both})
    placement.expect_replicas({1: 1, 2: 1})


@pytest.mark.parametrize(
    ("affinity", "chosen"),
    [
        pytest.param({}, {1, 2, 3}, id="none"),
        pytest.param(in_tier("gold"), {1}, id="label"),
        pytest.param(by_label("In", "gold", "silver"), {1, 2}, id="label-In"),
        pytest.param(by_label("NotIn", "gold"), {2, 3}, id="label-NotIn"),
        pytest.param(by_label("Exists"), {1, 2}, id="label-Exists"),
        pytest.param(by_label("DoesNotExist"), {3}, id="label-DoesNotExist"),
        pytest.param(by_field(rule("provider", "In", "acme")), {1, 3}, id="provider"),
        pytest.param(by_field(rule("region", "NotIn", "south")), {1, 2}, id="region"),
        pytest.param(by_field(rule("zone", "In", "north-2", "south-1")), {2, 3}, id="zone"),
        pytest.param(
            by_field(rule("provider", "In", "acme"), rule("region", "In", "north")), {1}, id="fields"
        ),
        pytest.param(
            by_label("Exists") | by_field(rule("provider", "NotIn", "acme")), {2}, id="label-and-field"
        ),
        pytest.param(in_tier("bronze"), set(), id="no-match"),
    ],
)
def test_selectors(members: Members, placement: Placement, affinity: Manifest, chosen: set[int]) -> None:
    """A workload goes to just the members that meet every part of its cluster affinity."""
    members.label(TIERS)
    members.specify(PLACES)
    placement.propagate(clusterAffinity=affinity)
    assert placement.chosen() == chosen


@pytest.mark.parametrize(
    ("tiers", "chosen"),
    [
        pytest.param(["silver", "gold"], {2}, id="first"),
        pytest.param(["bronze", "gold", "silver"], {1}, id="first-that-has-a-member"),
        pytest.param(["bronze", "tin"], set(), id="none"),
    ],
)
def test_ordered_groups(members: Members, placement: Placement, tiers: list[str], chosen: set[int]) -> None:
    """Of ordered groups, only the first that has a member gets the workload."""
    members.label(TIERS)
    placement.propagate(clusterAffinities=in_order(*map(in_tier, tiers)))
    assert placement.chosen() == chosen


@pytest.mark.parametrize(
    ("toleration", "chosen"),
    [
        pytest.param(None, {3}, id="none"),
        pytest.param({"key": TIER, "value": "gold", "effect": "NoSchedule"}, {1, 3}, id="exact"),
        pytest.param({"key": TIER, "operator": "Exists"}, {1, 2, 3}, id="any-value"),
        pytest.param({"key": TIER, "operator": "Exists", "effect": "NoExecute"}, {3}, id="other-effect"),
    ],
)
def test_tainted_members(
    members: Members, placement: Placement, toleration: Manifest | None, chosen: set[int]
) -> None:
    """A member with a NoSchedule taint gets a workload only if its policy tolerates that taint."""
    members.specify({number: {"taints": [taint(TIER, value=own[TIER])]} for number, own in TIERS.items()})
    placement.propagate(clusterTolerations=[toleration] if toleration else [])
    assert placement.chosen() == chosen


@pytest.mark.parametrize(("least", "most", "count"), [(1, 1, 1), (2, 2, 2), (3, 4, 3), (4, 4, 0)])
def test_spread_over_clusters(
    members: Members, placement: Placement, least: int, most: int, count: int
) -> None:
    """Of three members, a workload gets no more than `maxGroups`, and none unless it can have `minGroups`."""
    members.confirm()
    placement.propagate(spreadConstraints=[groups_of("cluster", least, most)])
    assert len(placement.chosen()) == count


@pytest.mark.parametrize(
    ("regions", "choices"),
    [
        pytest.param(1, [{1, 2}], id="one"),
        pytest.param(2, [{1, 3}, {2, 3}], id="two"),
        pytest.param(3, [set()], id="too-many"),
    ],
)
def test_spread_over_regions(
    members: Members, placement: Placement, regions: int, choices: list[set[int]]
) -> None:
    """Its members lie in as many regions as it asks for, where members 1 and 2 share one."""
    members.specify(PLACES)
    clusters = max(regions, 2)
    placement.propagate(
        spreadConstraints=[groups_of("region", regions, regions), groups_of("cluster", clusters, clusters)]
    )
    assert placement.chosen() in choices


@pytest.mark.xfail(
    raises=KnownDefect,
    strict=False,
    reason="Karmada accepts a spread constraint on providers or zones, and passes over it",
)
@pytest.mark.parametrize(
    ("field", "value"), [("provider", "acme"), ("zone", ["north-1"])], ids=["provider", "zone"]
)
def test_spread_over_too_few_groups(
    members: Members, placement: Placement, field: str, value: object
) -> None:
    """A workload that must lie in two providers, or zones, is not placed while all members share one."""
    members.specify({number: {"zones" if field == "zone" else field: value} for number in PLACES})
    placement.propagate(spreadConstraints=[groups_of(field, 2, 2), groups_of("cluster", 2, 2)])
    if len(chosen := placement.chosen()) == 2:
        raise KnownDefect(f"it was placed on two members of one {field}")
    assert chosen == set()

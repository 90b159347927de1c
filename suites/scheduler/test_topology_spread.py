"""The PodTopologySpread filter and score."""

from typing import Any

import pytest

from kubeplace.helpers.cluster import Need
from kubeplace.helpers.kube.labels import own_key
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.objects import HOSTNAME, merged, node, node_affinity, pod, rule, spread, taint, term
from kubeplace.helpers.sandbox import Sandbox

pytestmark = [pytest.mark.topology_spread, pytest.mark.needs(Need.SYNTHETIC_NODES)]

WEB = {"app": "web"}
ZONES = {"a1": "a", "a2": "a", "b": "b", "zoneless": None}
NOT_B = node_affinity(required=[term(rule("name", "NotIn", "b"))])


class Zones:
    """The nodes of ZONES, each holding so many `web` pods."""

    def __init__(self, sandbox: Sandbox, counts: list[int]) -> None:
        self._sandbox = sandbox
        # A key of the case's own, or other cases' nodes could count as domains.
        self.key = own_key(f"zone-of-{sandbox.name}")
        manifests = [
            node({"name": name} | ({self.key: zone} if zone else {}), offers=self._seat(name, 9))
            for name, zone in ZONES.items()
        ]
        self.nodes = dict(zip(ZONES, sandbox.nodes(*manifests), strict=True))
        for name, count in zip(self.nodes.values(), counts, strict=True):
            for _ in range(count):
                sandbox.place(pod(WEB | {"hash": "old"}), name)

    def admitting(self, labels: dict[str, str], **spec: Any) -> set[str]:
        """Copies go one at a time, steered by a resource: a selector would change which domains count."""
        admitted = set()
        for name in ZONES:
            decision = self._sandbox.schedule(pod(labels, requests=self._seat(name, 1), **spec))
            if decision.node:
                admitted.add(name)
                self._sandbox.remove(decision.pod)
            else:
                self._sandbox.pods.delete(decision.pod)
        return admitted

    @staticmethod
    def _seat(name: str, count: int) -> dict[str, str]:
        return {own_key(f"seat-{name}"): str(count)}


@pytest.mark.parametrize(
    ("counts", "constraint", "spec", "admitted"),
    [
        pytest.param([1, 0, 0, 0], {}, {}, "b", id="emptiest-zone"),
        pytest.param([1, 0, 1, 0], {}, {}, "a1 a2 b", id="level-zones"),
        pytest.param([1, 0, 0, 0], {"maxSkew": 2}, {}, "a1 a2 b", id="within-maxSkew"),
        pytest.param([1, 1, 0, 0], {"maxSkew": 2}, {}, "b", id="beyond-maxSkew"),
        pytest.param([1, 0, 1, 0], {"topologyKey": HOSTNAME}, {}, "a2 zoneless", id="by-node"),
        pytest.param([1, 0, 1, 0], {"minDomains": 3}, {}, "", id="minDomains"),
        pytest.param([1, 0, 0, 0], {"matchLabelKeys": ["hash"]}, {}, "a1 a2 b", id="matchLabelKeys"),
        pytest.param([1, 0, 0, 0], {}, {"affinity": NOT_B}, "a1 a2", id="node-affinity-honoured"),
        pytest.param(
            [1, 0, 0, 0],
            {"nodeAffinityPolicy": "Ignore"},
            {"affinity": NOT_B},
            "",
            id="node-affinity-ignored",
        ),
    ],
)
@pytest.mark.portable
def test_hard_constraint(
    sandbox: Sandbox, counts: list[int], constraint: Manifest, spec: Manifest, admitted: str
) -> None:
    """A pod goes only to a domain that would then be at most `maxSkew` pods ahead of the emptiest."""
    zones = Zones(sandbox, counts)
    constraints = [spread(WEB, zones.key) | constraint]
    found = zones.admitting(WEB | {"hash": "new"}, topologySpreadConstraints=constraints, **spec)
    assert found == set(admitted.split())


@pytest.mark.portable
def test_tainted_domain_counts_unless_taints_are_honoured(sandbox: Sandbox) -> None:
    """An empty domain with a forbidding taint blocks the others, unless `nodeTaintsPolicy` is `Honor`."""
    usable, _ = sandbox.nodes(node(), node(taints=[taint("closed")]))
    sandbox.place(pod(WEB), usable)
    blocked = sandbox.schedule(pod(WEB, topologySpreadConstraints=[spread(WEB)]))
    sandbox.assert_pending(blocked, "topology spread constraints")
    honouring = pod(WEB, topologySpreadConstraints=[spread(WEB, nodeTaintsPolicy="Honor")])
    assert sandbox.schedule(honouring).node == usable


@pytest.mark.parametrize(
    ("counts", "constraints", "scores"),
    [
        pytest.param([3, 1, 0, 2], [{"topologyKey": HOSTNAME}], [0, 60, 100, 20], id="by-node"),
        pytest.param(
            [3, 1, 0, 2], [{"topologyKey": HOSTNAME, "maxSkew": 3}], [28, 71, 100, 42], id="maxSkew"
        ),
        pytest.param([2, 1, 1, 0], [{}], [25, 25, 100, 0], id="by-zone"),
        pytest.param([2, 0, 1, 0], [{}, {"topologyKey": HOSTNAME}], [50, 100, 100, 0], id="two-constraints"),
    ],
)
def test_score_follows_crowding(
    sandbox: Sandbox, counts: list[int], constraints: list[Manifest], scores: list[int]
) -> None:
    """Under `ScheduleAnyway` the least crowded domain gets 100, and a node outside every domain gets 0."""
    zones = Zones(sandbox, counts)
    soft = [
        merged(spread(WEB, zones.key, whenUnsatisfiable="ScheduleAnyway"), constraint)
        for constraint in constraints
    ]
    expected = dict(zip(zones.nodes.values(), scores, strict=True))
    decision = sandbox.schedule(pod(WEB, topologySpreadConstraints=soft))
    sandbox.assert_ranking(decision, {"PodTopologySpread": expected})

"""Configurations whose scores were worked out from upstream's manual, each on a kube-scheduler of its own."""

import pytest

from kubeplace.helpers.cluster import Need
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.objects import SLOT, ZONE, having, merged, node, node_affinity, pod, replica_set, taint
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.helpers.scheduler.profile import BALANCE, FIT, SHAPED

pytestmark = [
    pytest.mark.profiles,
    pytest.mark.local_only,
    pytest.mark.needs(Need.SYNTHETIC_NODES, Need.OWN_SCHEDULER),
]

FAST, WEB = {"disk": "ssd"}, {"app": "web"}
WEIGHTED = [{"name": SLOT, "weight": 5}, {"name": "memory", "weight": 1}, {"name": "cpu", "weight": 3}]


def amounts(slots: int, memory: int, cpu: int) -> dict[str, str]:
    return {SLOT: str(slots), "memory": f"{memory}Mi", "cpu": str(cpu)}


def strategy(kind: str, *points: tuple[int, int], **fields: object) -> Manifest:
    shape = [{"utilization": used, "score": score} for used, score in points]
    ratio = {"requestedToCapacityRatio": {"shape": shape}} if points else {}
    return {"scoringStrategy": {"type": kind, **ratio, **fields}}


# With the pod on it, the first node is at 75%, 50% and 37% of slots, memory and CPU. The second is at 50%,
# 75% and 100%. These are the nodes of the example on upstream's page "Resource Bin Packing".
@pytest.mark.parametrize(
    ("plugin", "arguments", "scores"),
    [
        pytest.param(FIT, strategy("MostAllocated"), [43, 87], id="most-allocated"),
        pytest.param(FIT, strategy("MostAllocated", resources=WEIGHTED), [59, 69], id="most-weighted"),
        pytest.param(FIT, strategy("LeastAllocated", resources=WEIGHTED), [40, 30], id="least-weighted"),
        pytest.param(FIT, strategy(SHAPED, (0, 0), (100, 10), resources=WEIGHTED), [60, 69], id="rising"),
        pytest.param(FIT, strategy(SHAPED, (40, 2), (60, 10), (80, 4)), [40, 48], id="peak-and-plateaus"),
        pytest.param(BALANCE, {"resources": [{"name": SLOT}, {"name": "cpu"}]}, None, id="balance-of-two"),
        pytest.param(BALANCE, {"resources": [{"name": n} for n in amounts(0, 0, 0)]}, None, id="of-three"),
    ],
)
def test_resource_arguments(
    sandbox: Sandbox, plugin: str, arguments: Manifest, scores: list[int] | None
) -> None:
    """Nodes score by the configured strategy, over the configured resources with their weights."""
    sandbox.start_scheduler({"pluginConfig": [{"name": plugin, "args": arguments}]})
    nodes = sandbox.nodes(node(offers=amounts(4, 1024, 8)), node(offers=amounts(8, 1024, 8)))
    sandbox.place(pod(requests=amounts(1, 256, 1)), nodes[0])
    sandbox.place(pod(requests=amounts(2, 512, 6)), nodes[1])
    decision = sandbox.schedule(pod(requests=amounts(2, 256, 2)))
    if scores:  # balance differs between releases, and has its figures under `resources`
        sandbox.assert_scores(decision, {plugin: dict(zip(nodes, scores, strict=True))})
    sandbox.assert_ranking(decision)


def listed(*names: str, **weights: int) -> list[Manifest]:
    return [*({"name": name} for name in names), *({"name": n, "weight": w} for n, w in weights.items())]


@pytest.mark.parametrize(
    ("plugins", "weights"),
    [
        pytest.param(
            {"multiPoint": {"enabled": listed("TaintToleration", NodeAffinity=7)}}, (7, 1), id="anew"
        ),
        pytest.param(
            {"multiPoint": {"enabled": listed(NodeAffinity=7)}, "score": {"enabled": listed(NodeAffinity=4)}},
            (4, 3),
            id="score-overrides-multiPoint",
        ),
        pytest.param(
            {"score": {"disabled": listed("*"), "enabled": listed(NodeAffinity=5)}}, (5, 0), id="only"
        ),
    ],
)
def test_plugin_lists(sandbox: Sandbox, plugins: Manifest, weights: tuple[int, int]) -> None:
    """A plugin has the weight of its most specific entry, 1 if that gives none, unless it is disabled."""
    sandbox.start_scheduler({"plugins": plugins})
    preferred, plain = sandbox.nodes(node(FAST, taints=[taint("busy", "PreferNoSchedule")]), node())
    decision = sandbox.schedule(pod(affinity=node_affinity(preferred=[(1, having(FAST))])))
    logged = decision.weighted or {}
    observed = logged[preferred].get("NodeAffinity", 0), logged[plain].get("TaintToleration", 0)
    assert observed == (100 * weights[0], 100 * weights[1])
    sandbox.assert_ranking(decision)


@pytest.mark.parametrize(
    "ignored",
    [
        pytest.param({"ignoredResources": ["example.com/card"]}, id="by-name"),
        pytest.param({"ignoredResourceGroups": ["example.com"]}, id="by-group"),
    ],
)
def test_ignored_resources(sandbox: Sandbox, ignored: Manifest) -> None:
    """A resource that the profile leaves to an extender need not be on the node. Any other must."""
    sandbox.start_scheduler({"pluginConfig": [{"name": "NodeResourcesFit", "args": ignored}]})
    [only] = sandbox.nodes(node())
    assert sandbox.admitting(pod(requests={"example.com/card": "1"})) == {only}
    assert sandbox.admitting(pod(requests={"example.org/card": "1"})) == set()


@pytest.mark.topology_spread
@pytest.mark.parametrize("kind", ["ReplicaSet", "StatefulSet", "ReplicationController"])
def test_default_spreading_follows_the_owner(sandbox: Sandbox, kind: str) -> None:
    """Upstream's default constraints spread the pods of one controller over nodes and zones."""
    owner: Manifest = replica_set("owner", sandbox.pods.completed(pod()), WEB, replicas=0) | {"kind": kind}
    if kind == "ReplicationController":
        owner = owner | {"apiVersion": "v1", "spec": owner["spec"] | {"selector": WEB}}
    owner["spec"] |= {"serviceName": "none"} if kind == "StatefulSet" else {}
    sandbox.create(owner)  # a scheduler reads all that is there before it starts
    sandbox.start_scheduler({})
    crowded, beside, apart = sandbox.nodes(*(node({ZONE: zone}) for zone in "aab"))
    # The scheduler goes by the name. With another UID, the real controller leaves these pods alone.
    reference = {
        "apiVersion": owner["apiVersion"],
        "kind": kind,
        "name": "owner",
        "uid": "none",
        "controller": True,
    }
    member = merged(pod(WEB), {"metadata": {"ownerReferences": [reference]}})
    sandbox.put([(crowded, member)] * 2)
    sandbox.assert_scores(
        sandbox.schedule(member), {"PodTopologySpread": {crowded: 50, beside: 75, apart: 100}}
    )


def test_scores_need_no_preparation(sandbox: Sandbox) -> None:
    """Plugins that do not depend on `preScore` give the same scores when the profile leaves that step out."""
    unprepared = listed("NodeAffinity", FIT, BALANCE)
    sandbox.start_scheduler(
        {"plugins": {"preScore": {"disabled": unprepared}, "score": {"enabled": listed(NodeAffinity=3)}}}
    )
    sandbox.nodes(node(FAST, offers=amounts(4, 1024, 8)), node(offers=amounts(8, 512, 16)))
    affinity = node_affinity(preferred=[(1, having(FAST))])
    sandbox.assert_ranking(sandbox.schedule(pod(requests=amounts(1, 256, 3), affinity=affinity)))

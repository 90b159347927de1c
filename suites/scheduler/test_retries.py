"""Each kind of event that must make the scheduler try a pending pod again, plugin by plugin."""

from collections.abc import Callable
from dataclasses import dataclass

import pytest

from kubeplace.helpers.admission import skip_if_forbidden
from kubeplace.helpers.cluster import Need
from kubeplace.helpers.kube.labels import own_key
from kubeplace.helpers.kube.manifests import Manifest, path_of
from kubeplace.helpers.kube.version import Release
from kubeplace.helpers.objects import (
    container,
    merged,
    near,
    node,
    node_affinity,
    pod,
    pod_affinity,
    rule,
    slots,
    spread,
    taint,
    term,
)
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.suites.scheduler.marks import Defect

pytestmark = [pytest.mark.queueing, pytest.mark.needs(Need.SYNTHETIC_NODES)]

RACK = own_key("rack")
A, B, WEB, DB = {RACK: "a"}, {RACK: "b"}, {"app": "web"}, {"app": "db"}
CLOSED = [taint("closed")]
LISTENING = [container(ports=[{"containerPort": 80, "hostPort": 54330}])]
NO_RETRY = "kube-scheduler does not retry a pod"


@dataclass
class Stuck:
    sandbox: Sandbox
    nodes: list[str]
    residents: list[Manifest]
    pod: Manifest


type Change = Callable[[Stuck], object]


def joins(manifest: Manifest) -> Change:
    return lambda stuck: stuck.nodes.extend(stuck.sandbox.nodes(manifest))


def leaves(index: int) -> Change:
    return lambda stuck: stuck.sandbox.synthetic.remove(stuck.nodes[index])


def patched(index: int, change: Manifest) -> Change:
    return lambda stuck: stuck.sandbox.synthetic.update(stuck.nodes[index], change)


def labelled(index: int, labels: dict[str, str] | dict[str, None]) -> Change:
    return patched(index, {"metadata": {"labels": labels}})


def offering(**amounts: str) -> Change:
    named = {name.replace("_", "-"): amount for name, amount in amounts.items()}
    return patched(0, {"status": {"capacity": named, "allocatable": named}})


def arrives(index: int, manifest: Manifest) -> Change:
    # Bound from its creation, and with no probe after it, whose own events could cause the retry.
    return lambda stuck: stuck.sandbox.put([(stuck.nodes[index], manifest)], settle=False)


def resident_becomes(labels: dict[str, str]) -> Change:
    return lambda stuck: stuck.sandbox.api.patch(
        path_of(stuck.residents[0]), {"metadata": {"labels": labels}}
    )


def pod_becomes(labels: dict[str, str]) -> Change:
    return lambda stuck: stuck.sandbox.api.patch(path_of(stuck.pod), {"metadata": {"labels": labels}})


def tolerates(key: str) -> Change:
    added = {"op": "add", "path": "/spec/tolerations/-", "value": {"key": key, "operator": "Exists"}}
    return lambda stuck: stuck.sandbox.api.patch(path_of(stuck.pod), [added])


def resident_goes(stuck: Stuck) -> None:
    stuck.sandbox.pods.delete(stuck.residents[0])


def with_(labels: dict[str, str], own: dict[str, str] | None = None) -> Manifest:
    return pod(own, affinity=pod_affinity(required=[near(labels, RACK)]))


def without(labels: dict[str, str], own: dict[str, str] | None = None) -> Manifest:
    return pod(own, affinity=pod_affinity(required=[near(labels, RACK)], anti=True))


def spreading(**fields: object) -> Manifest:
    """It needs a slot, which only the first node has."""
    return pod(WEB, requests=slots(1), topologySpreadConstraints=[spread(WEB, RACK, **fields)])


def row(
    name: str,
    nodes: list[Manifest],
    manifest: Manifest,
    reason: str,
    change: Change,
    *,
    resident: Manifest | None = None,
    lands_on: int = 0,
    defect: Defect | None = None,
) -> object:
    return pytest.param(
        nodes,
        resident,
        manifest,
        reason,
        change,
        lands_on,
        defect,
        id=name,
        marks=[pytest.mark.local_only] if defect else [],
    )


TWO_RACKS = [node(A, offers=slots(9)), node(B)]
SKEWED, AVOIDED, OBJECTED = "topology spread constraints", "pod anti-affinity", "existing pods anti-affinity"
NOT_IN_A_RACK = pod(affinity=node_affinity(required=[term(rule(RACK, "DoesNotExist"))]))
UNHEEDED_NODE = Defect(
    f"{NO_RETRY} that another's anti-affinity keeps out when a node joins or is relabelled", "1.32-1.37"
)
UNHEEDED_PEER = Defect(f"{NO_RETRY} when a pod that it spreads with comes or is relabelled", "1.29-1.30")
UNHEEDED_DOMAIN = Defect(f"{NO_RETRY} when a node that it cannot use changes the skew", "1.29-1.31")
UNHEEDED_KEYLESS_NODE = Defect(f"{NO_RETRY} with anti-affinity for a node outside every domain", "1.32-1.32")
ROWS = [
    row("selector-node-joins", [node()], pod(nodeSelector=A), "selector", joins(node(A)), lands_on=-1),
    row("affinity-label-removed", [node(A)], NOT_IN_A_RACK, "selector", labelled(0, {RACK: None})),
    row("taint-node-joins", [node(taints=CLOSED)], pod(), "taint", joins(node()), lands_on=-1),
    row("cordon-node-joins", [node(unschedulable=True)], pod(), "unschedulable", joins(node()), lands_on=-1),
    row(
        "cordon-tolerated",
        [node(unschedulable=True)],
        pod(),
        "unschedulable",
        tolerates("node.kubernetes.io/unschedulable"),
    ),
    row(
        "port-node-joins",
        [node()],
        pod(containers=LISTENING),
        "free ports",
        joins(node()),
        resident=pod(containers=LISTENING),
        lands_on=-1,
    ),
    row("more-pods", [node(offers={"pods": "0"})], pod(), "Too many pods", offering(pods="9")),
    row("more-cpu", [node(offers={"cpu": "40"})], pod(requests={"cpu": "50"}), "cpu", offering(cpu="60")),
    row(
        "more-memory",
        [node(offers={"memory": "40Gi"})],
        pod(requests={"memory": "50Gi"}),
        "memory",
        offering(memory="60Gi"),
    ),
    row(
        "more-storage",
        [node(offers={"ephemeral-storage": "40Gi"})],
        pod(requests={"ephemeral-storage": "50Gi"}),
        "storage",
        offering(ephemeral_storage="60Gi"),
    ),
    row("partner-relabelled", [node(A)], with_(DB), "pod affinity", resident_becomes(DB), resident=pod(WEB)),
    row("partner-gains-a-domain", [node()], with_(DB), "pod affinity", labelled(0, A), resident=pod(DB)),
    row("first-of-its-kind-node-joins", [node()], with_(DB, DB), "pod affinity", joins(node(A)), lands_on=-1),
    row(
        "becomes-first-of-its-kind",
        [node(A)],
        with_(DB, WEB),
        "pod affinity",
        pod_becomes(DB),
        defect=Defect(f"{NO_RETRY} that is relabelled to suit its own affinity", "1.32-1.35"),
    ),
    row("rival-node-joins", [node(A)], without(DB), AVOIDED, joins(node(B)), resident=pod(DB), lands_on=-1),
    row(
        "rival-node-without-domain-joins",
        [node(A)],
        without(DB),
        AVOIDED,
        joins(node()),
        resident=pod(DB),
        defect=UNHEEDED_KEYLESS_NODE,
        lands_on=-1,
    ),
    row(
        "rival-loses-its-domain",
        [node(A)],
        without(DB),
        AVOIDED,
        labelled(0, {RACK: None}),
        resident=pod(DB),
        defect=UNHEEDED_KEYLESS_NODE,
    ),
    row(
        "objector-loses-its-domain",
        [node(A)],
        pod(WEB),
        OBJECTED,
        labelled(0, {RACK: None}),
        resident=without(WEB),
        defect=UNHEEDED_NODE,
    ),
    row(
        "objector-node-joins",
        [node(A)],
        pod(WEB),
        OBJECTED,
        joins(node(B)),
        resident=without(WEB),
        defect=UNHEEDED_NODE,
        lands_on=-1,
    ),
    row(
        "no-longer-objected-to",
        [node(A)],
        pod(WEB),
        OBJECTED,
        pod_becomes(DB),
        resident=without(WEB),
        defect=Defect(f"{NO_RETRY} that is relabelled out of another's anti-affinity", "1.32-1.35"),
    ),
    row(
        "skew-peer-arrives",
        TWO_RACKS,
        spreading(),
        SKEWED,
        arrives(1, pod(WEB)),
        resident=pod(WEB),
        defect=UNHEEDED_PEER,
    ),
    row(
        "skew-peer-relabelled",
        TWO_RACKS,
        spreading(),
        SKEWED,
        resident_becomes(DB),
        resident=pod(WEB),
        defect=UNHEEDED_PEER,
    ),
    row("skew-pod-relabelled", TWO_RACKS, spreading(), SKEWED, pod_becomes(DB), resident=pod(WEB)),
    row(
        "skew-domain-leaves",
        TWO_RACKS,
        spreading(),
        SKEWED,
        leaves(1),
        resident=pod(WEB),
        defect=UNHEEDED_DOMAIN,
    ),
    row(
        "skew-domains-merge",
        TWO_RACKS,
        spreading(),
        SKEWED,
        labelled(1, A),
        resident=pod(WEB),
        defect=UNHEEDED_DOMAIN,
    ),
    row(
        "skew-domain-tainted",
        TWO_RACKS,
        spreading(nodeTaintsPolicy="Honor"),
        SKEWED,
        patched(1, {"spec": {"taints": CLOSED}}),
        resident=pod(WEB),
        defect=UNHEEDED_DOMAIN,
    ),
    row(
        "skew-node-joins",
        TWO_RACKS,
        spreading(),
        SKEWED,
        joins(node(B, offers=slots(1))),
        resident=pod(WEB),
        lands_on=-1,
    ),
    row(
        "skew-taint-tolerated",
        [node(A, offers=slots(9)), node(B, offers=slots(9), taints=CLOSED)],
        spreading(nodeTaintsPolicy="Honor", minDomains=2),
        SKEWED,
        tolerates("closed"),
        resident=pod(WEB),
        lands_on=1,
    ),
    row("skew-node-gains-the-key", [node(offers=slots(1))], spreading(), SKEWED, labelled(0, A)),
]


def make_noise(stuck: Stuck) -> None:
    """Changes of each kind that are of no help to the pod."""
    sandbox, noise = stuck.sandbox, {"metadata": {"labels": {"noise": "yes"}}}
    [bystander] = sandbox.put([(stuck.nodes[0], pod())], settle=False)
    for changed in (bystander, stuck.pod):
        sandbox.api.patch(path_of(changed), noise)
    sandbox.synthetic.update(stuck.nodes[0], noise)
    sandbox.remove(bystander)
    assert sandbox.api.get(path_of(stuck.pod))["spec"].get("nodeName") is None


@pytest.mark.parametrize(("nodes", "resident", "manifest", "reason", "change", "lands_on", "defect"), ROWS)
def test_retried(
    request: pytest.FixtureRequest,
    sandbox: Sandbox,
    nodes: list[Manifest],
    resident: Manifest | None,
    manifest: Manifest,
    reason: str,
    change: Change,
    lands_on: int,
    defect: Defect | None,
) -> None:
    """A pending pod stays so through changes that do not help it, and is placed after the one that does."""
    defective = defect and defect.affects(sandbox.cluster.release)
    if defect:
        defect.skip_if_hidden(sandbox)
    names = sandbox.nodes(*nodes)
    with skip_if_forbidden("host ports"):
        residents = sandbox.put([(names[0], resident)] if resident else [])
    waiting = sandbox.schedule(manifest)
    sandbox.assert_pending(waiting, reason, exactly=False)
    stuck = Stuck(sandbox, names, residents, waiting.pod)
    # Older releases try the pod after most changes, and its back-off would then hide a missed retry.
    if sandbox.cluster.release >= Release(1, 33) and not defective:
        make_noise(stuck)
    change(stuck)
    placed = (
        defect.wait_until_bound(request, sandbox, waiting.name)
        if defect
        else sandbox.wait_until_bound(waiting.name)
    )
    assert placed.node == names[lands_on]


@pytest.mark.since("1.36", "a pod can need a feature that its node must declare")
@pytest.mark.feature_gate("NodeDeclaredFeatures", since="1.35", on_since="1.36")
@pytest.mark.parametrize("how", ["node-declares", "node-joins"])
def test_node_must_declare_the_feature(sandbox: Sandbox, how: str) -> None:
    """A pod that needs a kubelet's feature goes only to a node that declares it, as soon as one does."""
    declaring = {"status": {"declaredFeatures": ["RestartAllContainersOnContainerExits"]}}
    rules = [{"action": "RestartAllContainers", "exitCodes": {"operator": "In", "values": [1]}}]
    [name] = sandbox.nodes(node())
    waiting = sandbox.schedule(pod(containers=[container(restartPolicy="Never", restartPolicyRules=rules)]))
    sandbox.assert_pending(waiting, "required features")
    make_noise(Stuck(sandbox, [name], [], waiting.pod))
    if how == "node-joins":
        [name] = sandbox.nodes(merged(node(), declaring))
    else:
        sandbox.synthetic.update(name, declaring)
    assert sandbox.wait_until_bound(waiting.name).node == name

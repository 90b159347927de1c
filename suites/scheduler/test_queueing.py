"""When the scheduler looks at a pod: once its gates are lifted, and again once its obstacle goes."""

from collections.abc import Callable

import pytest

from kubeplace.helpers.cluster import Need
from kubeplace.helpers.errors import KnownDefect, Unavailable
from kubeplace.helpers.kube.labels import own_key
from kubeplace.helpers.kube.manifests import Manifest, name_of, path_of
from kubeplace.helpers.objects import SLOT, condition, near, node, pod, pod_affinity, slots, spread, taint
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.helpers.scheduler.decision import Decision
from kubeplace.helpers.util.deadlines import RETRY
from kubeplace.suites.scheduler.marks import Defect

pytestmark = [pytest.mark.queueing, pytest.mark.needs(Need.SYNTHETIC_NODES)]

type Change = Callable[[Sandbox, Manifest], None]
DB, RETIRED = {"app": "db"}, {"app": "retired"}
SSD = {"disk": "ssd"}


@pytest.mark.portable
def test_gates_hold_a_pod_back(sandbox: Sandbox) -> None:
    """A pod is passed over while it has any scheduling gate, and placed once the last is removed."""
    [only] = sandbox.nodes(node(offers=slots(1)))
    gates = [{"name": own_key("first")}, {"name": own_key("second")}]
    gated = sandbox.submit(pod(requests=slots(1), schedulingGates=gates))
    for remaining in (gates[1:], []):
        # Pods of one priority are tried in order, so an ungated first pod would have had the slot.
        later = sandbox.schedule(pod(requests=slots(1)))
        assert later.node == only
        assert condition(sandbox.api.get(path_of(gated)), "PodScheduled").get("reason") == "SchedulingGated"
        sandbox.remove(later.pod)
        sandbox.api.patch(path_of(gated), {"spec": {"schedulingGates": remaining}})
    assert sandbox.wait_until_bound(name_of(gated)).node == only


@pytest.mark.parametrize(
    ("before", "manifest", "reason", "change"),
    [
        pytest.param(
            node(taints=[taint("closed")]), pod(), "taint", {"spec": {"taints": []}}, id="untainted"
        ),
        pytest.param(
            node(unschedulable=True),
            pod(),
            "unschedulable",
            {"spec": {"unschedulable": False}},
            id="uncordoned",
        ),
        pytest.param(node(), pod(nodeSelector=SSD), "selector", {"metadata": {"labels": SSD}}, id="labelled"),
        pytest.param(
            node(offers=slots(1)),
            pod(requests=slots(2)),
            SLOT,
            {"status": {"capacity": slots(2), "allocatable": slots(2)}},
            id="enlarged",
        ),
    ],
)
@pytest.mark.portable
def test_placed_once_the_node_changes(
    sandbox: Sandbox, before: Manifest, manifest: Manifest, reason: str, change: Manifest
) -> None:
    """A pending pod is placed once the node that refused it changes to suit it."""
    [only] = sandbox.nodes(before)
    waiting = sandbox.schedule(manifest)
    sandbox.assert_pending(waiting, reason, exactly=False)
    sandbox.synthetic.update(only, change)
    assert sandbox.wait_until_bound(waiting.name).node == only


@pytest.mark.portable
def test_placed_once_a_node_joins(sandbox: Sandbox) -> None:
    """A pod that fits on no node is placed on one that joins later."""
    sandbox.nodes(node())
    waiting = sandbox.schedule(pod(requests=slots(1)))
    sandbox.assert_pending(waiting, SLOT)
    [joined] = sandbox.nodes(node(offers=slots(1)))
    assert sandbox.wait_until_bound(waiting.name).node == joined


def delete(sandbox: Sandbox, resident: Manifest) -> None:
    sandbox.pods.delete(resident)


def relabel(sandbox: Sandbox, resident: Manifest) -> None:
    sandbox.api.patch(path_of(resident), {"metadata": {"labels": RETIRED}})


def add_partner(sandbox: Sandbox, _: Manifest) -> None:
    sandbox.submit(pod(DB))


def avoiding(*labels: dict[str, str]) -> Manifest:
    return pod_affinity(required=[near(selected) for selected in labels], anti=True)


@pytest.mark.parametrize(
    ("resident", "manifest", "reason", "change"),
    [
        pytest.param(pod(requests=slots(1)), pod(requests=slots(1)), SLOT, delete, id="room-freed"),
        pytest.param(pod(DB), pod(affinity=avoiding(DB)), "anti-affinity", delete, id="rival-deleted"),
        pytest.param(
            pod(),
            pod(affinity=pod_affinity(required=[near(DB)])),
            "pod affinity",
            add_partner,
            id="partner-added",
        ),
        pytest.param(
            pod(DB),
            pod(DB, topologySpreadConstraints=[spread(DB, minDomains=2)]),
            "spread",
            delete,
            id="skew-gone",
        ),
    ],
)
@pytest.mark.portable
def test_placed_once_other_pods_change(
    sandbox: Sandbox,
    resident: Manifest,
    manifest: Manifest,
    reason: str,
    change: Change,
) -> None:
    """A pending pod is placed once the pods on a node change to suit it."""
    [only] = sandbox.nodes(node(offers=slots(1)))
    placed = sandbox.place(resident, only)
    waiting = sandbox.schedule(manifest)
    sandbox.assert_pending(waiting, reason)
    change(sandbox, placed)
    assert sandbox.wait_until_bound(waiting.name).node == only


SEAT = {own_key("seat"): "1"}
NO_RETRY = "kube-scheduler does not retry a pod"


@pytest.mark.parametrize(
    ("resident", "manifest", "change", "defect"),
    [
        pytest.param(
            pod(requests=slots(1), affinity=avoiding(DB)),
            pod(DB, requests=SEAT),
            delete,
            Defect(f"{NO_RETRY} when the pod whose anti-affinity kept it out is deleted", "1.32-1.35"),
            id="objector-deleted",
        ),
        pytest.param(
            pod(DB, requests=slots(1)),
            pod(requests=SEAT, affinity=avoiding(DB, {"app": "cache"})),
            delete,
            Defect(
                f"{NO_RETRY} when a deleted pod matched only one of its anti-affinity terms",
                "1.32-1.36",
            ),
            id="one-of-two-terms",
            marks=pytest.mark.alone,
        ),
        pytest.param(
            pod(DB),
            pod(requests=SEAT, affinity=avoiding(DB)),
            relabel,
            Defect(f"{NO_RETRY} when the pod that it avoids is relabelled", "1.29-1.31"),
            id="rival-relabelled",
            marks=pytest.mark.local_only,
        ),
    ],
)
def test_placed_once_anti_affinity_lifts(
    request: pytest.FixtureRequest,
    sandbox: Sandbox,
    resident: Manifest,
    manifest: Manifest,
    change: Change,
    defect: Defect,
) -> None:
    """A pod that anti-affinity keeps pending is placed as soon as the conflict ends."""
    defective = defect.expect(request, sandbox.cluster.release)
    # Any pod's deletion hides the missed relabelling, and any new node the missed term.
    nodes_may_join = not sandbox.cluster.offers(Need.DISPOSABLE) and "affinity" in manifest["spec"]
    if defective and sandbox.cluster.shared and (change is relabel or nodes_may_join):
        raise Unavailable(f"needs --target local: changes to other pods or nodes hide that {defect.summary}")
    [only] = sandbox.nodes(node(offers=slots(1) | SEAT))
    placed = sandbox.place(resident, only)
    waiting = sandbox.schedule(manifest)
    sandbox.assert_pending(waiting, "anti-affinity")
    # The same change frees a witness that queues behind the pod, and so is seated only if the pod is missed.
    follower = pod(requests=SEAT, affinity=pod_affinity(required=[near(RETIRED)]))
    witness = sandbox.schedule(follower if change is relabel else pod(requests=slots(1) | SEAT))
    assert witness.node is None
    change(sandbox, placed)
    seated = sandbox.pods.watch.until(
        lambda pods: [name for name in (waiting.name, witness.name) if Decision(pods[name]).node],
        what="either pod to be bound",
        within=RETRY,
    )
    if defective and seated == [witness.name]:
        raise KnownDefect("a pod that had waited less long was placed instead")
    # Back-off can reorder the two. The witness must not go before the retry, which its going could cause.
    sandbox.pods.watch.until(
        lambda pods: Decision(pods[waiting.name]),
        lambda seen: seen.node or seen.ruled_out(*SEAT),
        what="the pod to be tried again",
        within=RETRY,
    )
    sandbox.pods.delete(witness.pod)
    assert sandbox.wait_until_bound(waiting.name).node == only


@pytest.mark.portable
def test_placed_once_it_gains_a_toleration(sandbox: Sandbox) -> None:
    """A pod that a taint keeps pending is placed once it is given the toleration."""
    [only] = sandbox.nodes(node(taints=[taint("closed")]))
    waiting = sandbox.schedule(pod())
    sandbox.assert_pending(waiting, "taint", exactly=False)
    added = {"op": "add", "path": "/spec/tolerations/-", "value": {"key": "closed", "operator": "Exists"}}
    sandbox.api.patch(path_of(waiting.pod), [added])
    assert sandbox.wait_until_bound(waiting.name).node == only

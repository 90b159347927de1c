"""How the scheduler counts a pod that is being resized, or is terminating."""

import pytest

from kubeplace.helpers.cluster import Need
from kubeplace.helpers.kube.manifests import Manifest, path_of
from kubeplace.helpers.objects import near, node, pod, pod_affinity, slots, spread
from kubeplace.helpers.preemption import Contest
from kubeplace.helpers.sandbox import Sandbox

pytestmark = [pytest.mark.resources, pytest.mark.needs(Need.SYNTHETIC_NODES)]
resizing = pytest.mark.since("1.33", "pods can be resized in place")

WEB = {"app": "web"}


def cpus(number: int) -> dict[str, str]:
    return {"cpu": str(number)}


def report(sandbox: Sandbox, resident: Manifest, has: int, pending: str | None = None) -> None:
    """Say, as its kubelet would, what the pod's container has, and why it has not got what it asks for."""
    [own] = resident["spec"]["containers"]
    amounts = own["resources"]["requests"] | cpus(has)
    status = {"name": own["name"], "image": own["image"], "imageID": "", "ready": True, "restartCount": 0}
    held = {"allocatedResources": amounts, "resources": {"requests": amounts}, "state": {"running": {}}}
    conditions = [{"type": "PodResizePending", "status": "True", "reason": pending}] if pending else []
    change = {"phase": "Running", "containerStatuses": [status | held], "conditions": conditions}
    sandbox.api.patch(f"{path_of(resident)}/status", {"status": change})


@resizing
@pytest.mark.parametrize(
    ("asks", "has", "pending", "counted"),
    [
        pytest.param(20, 60, None, 60, id="shrinking"),
        pytest.param(60, 20, "Deferred", 60, id="growing"),
        pytest.param(60, 20, "Infeasible", 20, id="infeasible"),
    ],
)
def test_resized_pod_counts_its_larger_size(
    sandbox: Sandbox, asks: int, has: int, pending: str | None, counted: int
) -> None:
    """During a resize a pod counts the more of what it has and asks for, unless the kubelet has said no."""
    # The margin leaves room for the pods of DaemonSets.
    short, enough = sandbox.nodes(node(offers=cpus(counted + 29)), node(offers=cpus(counted + 35)))
    for resident in sandbox.put((name, pod(requests=cpus(asks))) for name in (short, enough)):
        report(sandbox, resident, has, pending)
    sandbox.settle()
    assert sandbox.admitting(pod(requests=cpus(30))) == {enough}


@resizing
@pytest.mark.queueing
@pytest.mark.parametrize("who", ["resident", "pending-pod"])
def test_placed_once_a_pod_shrinks(sandbox: Sandbox, who: str) -> None:
    """A pod that lacks room is placed once a resident has shrunk, or it asks for less itself."""
    sandbox.cluster.require_role("workloads")
    [only] = sandbox.nodes(node(offers=cpus(100)))
    [resident] = sandbox.put([(only, pod(requests=cpus(20)))])
    report(sandbox, resident, 60)
    sandbox.settle()
    waiting = sandbox.schedule(pod(requests=cpus(50)))
    sandbox.assert_pending(waiting, "Insufficient cpu")
    if who == "resident":
        report(sandbox, resident, 20)
    else:
        less = {"op": "replace", "path": "/spec/containers/0/resources/requests/cpu", "value": "30"}
        sandbox.api.patch(f"{path_of(waiting.pod)}/resize", [less])
    assert sandbox.wait_until_bound(waiting.name).node == only


@pytest.mark.preemption
@pytest.mark.feature_gate("InPlacePodVerticalScalingSchedulerPreemption", since="1.37")
def test_deferred_resize_preempts(sandbox: Sandbox) -> None:
    """A pod whose growth is deferred preempts a lower one on its own node, and none on another."""
    contest = Contest(sandbox)
    own, other = sandbox.nodes(*[node(offers=cpus(100))] * 2)
    contest.add_running_pod("elsewhere", contest.pod(5, requests=cpus(90)), other)
    contest.add_running_pod("small", contest.pod(5, requests=cpus(10)), own)
    contest.add_running_pod("large", contest.pod(10, requests=cpus(50)), own)
    [growing] = sandbox.put([(own, contest.pod(20, requests=cpus(70)))])
    report(sandbox, growing, 20, "Deferred")
    contest.wait_for_victims(["elsewhere", "small", "large"], 1)
    assert contest.victims() == {"large"}


@pytest.mark.parametrize(
    ("manifest", "counts"),
    [
        pytest.param(pod(requests=slots(1)), True, id="requests"),
        pytest.param(pod(affinity=pod_affinity(required=[near(WEB)], anti=True)), True, id="anti-affinity"),
        pytest.param(pod(WEB, topologySpreadConstraints=[spread(WEB, minDomains=2)]), False, id="spread"),
    ],
)
def test_terminating_pod(sandbox: Sandbox, manifest: Manifest, counts: bool) -> None:
    """A terminating pod keeps its room and its effect on affinity, but no longer counts for spreading."""
    [only] = sandbox.nodes(node(offers=slots(1)))
    resident = sandbox.place(pod(WEB, requests=slots(1)), only)
    assert sandbox.admitting(manifest) == set()
    sandbox.api.request("DELETE", path_of(resident), {"gracePeriodSeconds": 3600})
    sandbox.settle()
    assert sandbox.admitting(manifest) == (set() if counts else {only})

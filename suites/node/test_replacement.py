"""The descheduler from end to end: the eviction, the controller's new pod, and a kubelet that runs it."""

import pytest

from kubeplace.helpers.cluster import Need
from kubeplace.helpers.descheduler import Descheduler
from kubeplace.helpers.errors import EnvironmentFault
from kubeplace.helpers.kube.labels import SANDBOX_LABEL, own_key
from kubeplace.helpers.kube.manifests import Manifest, name_of, path_of
from kubeplace.helpers.objects import condition, having, node_affinity, pod, replica_set
from kubeplace.helpers.realnodes import RealNodes
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.helpers.util.deadlines import POD_START, SCHEDULING
from kubeplace.helpers.waiting import eventually

pytestmark = [
    pytest.mark.descheduler,
    # It labels real nodes as its own, and a node has room for one such label.
    pytest.mark.alone,
    pytest.mark.needs(Need.KUBELETS, Need.CONTROLLERS, Need.DISPOSABLE),
]

WANTED = own_key("wanted")
REPLICA = {"app": "replica"}
EVICTED = "EvictionByEvictionAPI"


def test_replacement_runs_on_the_right_node(sandbox: Sandbox, descheduler: Descheduler) -> None:
    """When a required label moves to another node, the pod is evicted and its replacement runs there."""
    real = RealNodes(sandbox)
    old, new = map(name_of, real.at_least(2)[:2])
    for worker in (old, new):
        real.label(worker, SANDBOX_LABEL, sandbox.name)  # which lets the case's descheduler see it
    template = real.confined(pod(affinity=node_affinity(required=[having({WANTED: sandbox.name})])))

    real.label(old, WANTED, sandbox.name)
    wait_until_the_scheduler_chooses(sandbox, template, old)
    sandbox.create(replica_set("replica", template, REPLICA))
    original = running_pod(sandbox)
    assert original["spec"]["nodeName"] == old
    descheduler.cycle()
    assert sandbox.api.find(path_of(original)), "the pod was evicted from a node that suits it"

    real.label(old, WANTED, None)
    real.label(new, WANTED, sandbox.name)
    wait_until_the_scheduler_chooses(sandbox, template, new)
    descheduler.cycle()
    watch = sandbox.pods.watch
    watch.until(lambda _: name_of(original) in watch.deleted, what="the pod's eviction", within=SCHEDULING)
    assert condition(watch.deleted[name_of(original)], "DisruptionTarget").get("reason") == EVICTED
    assert running_pod(sandbox)["spec"]["nodeName"] == new


def wait_until_the_scheduler_chooses(sandbox: Sandbox, template: Manifest, node: str) -> None:
    """Else a scheduler that has not yet heard of the labels would rightly choose by the old ones."""
    eventually(
        lambda: sandbox.pods.trial(template, "trial"),
        lambda decision: decision.node == node,
        what=f"the scheduler to follow the label to {node}",
        within=SCHEDULING,
    )


def running_pod(sandbox: Sandbox) -> Manifest:
    def replicas(pods: dict[str, Manifest]) -> dict[str, object]:
        return {name: progress_of(replica) for name, replica in pods.items() if name.startswith("replica-")}

    watch = sandbox.pods.watch
    seen = watch.until(
        replicas,
        lambda progress: "running" in progress.values(),
        what="a replica to run",
        within=POD_START,
        blame=EnvironmentFault,
    )
    return watch.current()[next(name for name, progress in seen.items() if progress == "running")]


def progress_of(replica: Manifest) -> object:
    statuses = replica["status"].get("containerStatuses") or [{"state": {}}]
    return "running" if "running" in statuses[0]["state"] else statuses[0]["state"]

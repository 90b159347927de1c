"""Each of Volcano's published departures, shown with plain manifests and none of the cases' helpers."""

from contextlib import closing

import pytest

from kubeplace.clusters.local.target import LocalTarget
from kubeplace.clusters.settings import Settings
from kubeplace.helpers.waiting import eventually
from kubeplace.runner.plugin.expected_failures import read

from driving import CHECKOUT, PATIENCE

pytestmark = pytest.mark.nightly


def asking(name, cpus):
    return {"name": name, "image": "none", "resources": {"requests": {"cpu": cpus}}}


# Each needs 5 CPUs.
DEPARTURES = {
    "test_overhead_adds_to_the_request": {
        "containers": [asking("main", "1")],
        "initContainers": [asking("init", "3")],
        "runtimeClassName": "heavy",
    },
    "test_pod_level_request": {"containers": [asking("main", "1")], "resources": {"requests": {"cpu": "5"}}},
}


def test_every_published_departure_is_confirmed_here():
    published = read(CHECKOUT / "examples/volcano/departures.yaml")
    assert {entry.removeprefix("*::") for entry in published} == DEPARTURES.keys()
    assert all(f"`{case}`" in (CHECKOUT / "docs/other-schedulers.md").read_text() for case in DEPARTURES)


@pytest.mark.parametrize("spec", DEPARTURES.values(), ids=DEPARTURES)
@pytest.mark.parametrize("scheduler", ["volcano", "default-scheduler"])
def test_only_volcano_puts_five_cpus_on_four(scheduler, spec):
    with closing(LocalTarget(Settings(scheduler_name=scheduler))) as target:
        api = target.connect().api
        # The other node makes the cluster as a whole large enough for Volcano's queue.
        for name, cpus, taints in (
            ("small", "4", []),
            ("closed", "99", [{"key": "a", "effect": "NoSchedule"}]),
        ):
            offers = {"cpu": cpus, "memory": "1Gi", "pods": "9"}
            status = {"allocatable": offers, "conditions": [{"type": "Ready", "status": "True"}]}
            node = {"metadata": {"name": name}, "spec": {"taints": taints}, "status": status}
            api.request("POST", "/api/v1/nodes", node)
        heavy = {"metadata": {"name": "heavy"}, "handler": "heavy", "overhead": {"podFixed": {"cpu": "2"}}}
        api.request("POST", "/apis/node.k8s.io/v1/runtimeclasses", heavy)
        pods = "/api/v1/namespaces/kube-system/pods"
        api.request("POST", pods, {"metadata": {"name": "big"}, "spec": spec | {"schedulerName": scheduler}})

        def answer():
            seen = api.get(f"{pods}/big")
            refused = scheduler != "volcano" and "1 Insufficient cpu" in str(seen["status"])
            return seen["spec"].get("nodeName") or (refused and "refused")

        wanted = "small" if scheduler == "volcano" else "refused"
        assert eventually(answer, what="an answer", within=PATIENCE) == wanted

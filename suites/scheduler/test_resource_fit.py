"""The NodeResourcesFit filter: what a pod needs in all, and what a node has left."""

import pytest

from kubeplace.helpers.cluster import Need
from kubeplace.helpers.kube.manifests import Manifest, name_of
from kubeplace.helpers.objects import SLOT, container, merged, node, pod, slots
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.suites.scheduler.marks import conformance_marks

pytestmark = [pytest.mark.resources, pytest.mark.portable, pytest.mark.needs(Need.SYNTHETIC_NODES)]


def asking(main: list[int], init: list[Manifest] | None = None, **spec: object) -> Manifest:
    containers = [container(f"main-{index}", requests=slots(size)) for index, size in enumerate(main)]
    return merged(pod(containers=containers, initContainers=init or []), {"spec": spec})


def step(size: int) -> Manifest:
    return container(f"step-{size}", requests=slots(size))


def sidecar(size: int) -> Manifest:
    return container(f"sidecar-{size}", requests=slots(size), restartPolicy="Always")


def assert_needs(sandbox: Sandbox, manifest: Manifest, needed: int) -> None:
    _, enough = sandbox.nodes(node(offers=slots(needed - 1)), node(offers=slots(needed)))
    assert sandbox.admitting(manifest) == {enough}


@pytest.mark.parametrize(
    ("manifest", "needed"),
    [
        pytest.param(asking([1]), 1, id="extended-resource"),
        pytest.param(asking([2, 3]), 5, id="containers-add-up"),
        pytest.param(asking([2], [step(5), step(4)]), 5, id="largest-init-container"),
        pytest.param(asking([2, 3], [step(4)]), 5, id="smaller-init-container"),
        pytest.param(asking([2], [sidecar(3)]), 5, id="sidecar"),
        pytest.param(asking([1], [sidecar(3), step(4)]), 7, id="init-container-after-sidecar"),
        pytest.param(asking([1], [step(5), sidecar(3)]), 5, id="init-container-before-sidecar"),
        pytest.param(pod(containers=[container(resources={"limits": slots(3)})]), 3, id="limit-alone"),
    ],
)
def test_pod_needs_its_peak_request(sandbox: Sandbox, manifest: Manifest, needed: int) -> None:
    """A node takes a pod only if it has the most that the pod's containers ask for at any one time."""
    assert_needs(sandbox, manifest, needed)


def test_overhead_adds_to_the_request(sandbox: Sandbox) -> None:
    """A RuntimeClass's overhead comes on top of what the containers ask for."""
    runtime = sandbox.create(
        {
            "apiVersion": "node.k8s.io/v1",
            "kind": "RuntimeClass",
            "metadata": {"name": "heavy"},
            "handler": "kubeplace",
            "overhead": {"podFixed": slots(2)},
        }
    )
    assert_needs(sandbox, asking([1], [step(3)], runtimeClassName=name_of(runtime)), 5)


@pytest.mark.parametrize(
    ("resource", "unit"),
    [
        pytest.param(
            "cpu",
            "",
            marks=conformance_marks(
                "predicates.go", "validates resource limits of pods that are allowed to run"
            ),
        ),
        ("memory", "Gi"),
        ("ephemeral-storage", "Gi"),
        (SLOT, ""),
        ("hugepages-2Mi", "Gi"),
    ],
    ids=["cpu", "memory", "ephemeral-storage", "extended", "huge-pages"],
)
def test_requests_use_up_what_is_allocatable(sandbox: Sandbox, resource: str, unit: str) -> None:
    """A pod gets only what other pods leave of a node's allocatable amount, whatever its capacity."""

    def amount(number: int) -> dict[str, str]:
        return {"memory": "0", resource: f"{number}{unit}"}  # huge pages cannot be asked for alone

    # The margins leave room for the pods of DaemonSets.
    [only] = sandbox.nodes(merged(node(offers=amount(100)), {"status": {"capacity": amount(200)}}))
    sandbox.place(pod(requests=amount(60)), only)
    too_large = sandbox.schedule(pod(requests=amount(41)))
    sandbox.assert_pending(too_large, f"Insufficient {resource}")
    assert sandbox.schedule(pod(requests=amount(30))).node == only


@pytest.mark.feature_gate("PodLevelResources", since="1.32", on_since="1.34")
def test_pod_level_request(sandbox: Sandbox) -> None:
    """A request for the whole pod counts in place of its containers' requests."""
    _, enough = sandbox.nodes(node(offers={"cpu": "49"}), node(offers={"cpu": "60"}))
    assert sandbox.admitting(pod(requests={"cpu": "20"}, resources={"requests": {"cpu": "50"}})) == {enough}


def test_pod_count(sandbox: Sandbox) -> None:
    """A node with no room for another pod refuses even one that asks for nothing."""
    _, roomy = sandbox.nodes(node(offers={"pods": "0"}), node())
    assert sandbox.admitting(pod()) == {roomy}


def test_finished_pod_frees_its_request(sandbox: Sandbox) -> None:
    """A pod that has succeeded no longer counts against its node."""
    [only] = sandbox.nodes(node(offers=slots(1)))
    job = sandbox.place(asking([1], restartPolicy="Never"), only)
    waiting = sandbox.schedule(asking([1]))
    sandbox.assert_pending(waiting, f"Insufficient {SLOT}")
    sandbox.api.patch(f"{sandbox.pods.path}/{name_of(job)}/status", {"status": {"phase": "Succeeded"}})
    assert sandbox.wait_until_bound(waiting.name).node == only


def test_pod_with_no_requests_needs_no_room(sandbox: Sandbox) -> None:
    """A pod that asks for nothing fits on a node whose CPU and memory are all taken, unlike one that asks."""
    everything = {"cpu": "50", "memory": "50Gi"}
    [full] = sandbox.nodes(node(offers=everything))
    sandbox.put([(full, pod(requests=everything))])
    assert sandbox.admitting(pod(requests={"cpu": "1m", "memory": "0"})) == set()
    assert sandbox.admitting(pod(requests={})) == {full}

"""Devices that stand for resources: for an extended resource, or for some of a node's CPU and memory."""

import pytest

from kubeplace.helpers.cluster import Need
from kubeplace.helpers.devices import Devices, claiming, device
from kubeplace.helpers.devices import request as asking
from kubeplace.helpers.errors import ClusterDown, WrongBehaviour
from kubeplace.helpers.kube.labels import SANDBOX_LABEL, own_key
from kubeplace.helpers.kube.manifests import Manifest, path_of
from kubeplace.helpers.objects import container, having, merged, node, pinned, pod
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.helpers.scheduler.profile import BALANCE, FIT
from kubeplace.suites.scheduler.marks import Defect

pytestmark = [pytest.mark.devices, pytest.mark.needs(Need.SYNTHETIC_NODES, Need.CONTROLLERS)]
extended = pytest.mark.feature_gate("DRAExtendedResource", since="1.34", on_since="1.36")
allocatable = pytest.mark.feature_gate("DRANodeAllocatableResources", since="1.37")


def cards(number: int, **fields: object) -> list[Manifest]:
    return [device(f"card-{index}") | fields for index in range(number)]


@extended
@pytest.mark.since("1.35", "init containers reuse the devices of an extended resource")
@pytest.mark.parametrize(
    ("main", "init", "sidecar", "needed"),
    [
        pytest.param([2], [], None, 2, id="one-container"),
        pytest.param([1, 2], [], None, 3, id="containers-add-up"),
        pytest.param([1, 2], [2], None, 3, id="smaller-init-container"),
        pytest.param([1], [3, 2], None, 3, id="larger-init-container"),
        pytest.param([1], [1, 2], 0, 3, id="init-container-after-sidecar"),
    ],
)
def test_extended_resource(
    sandbox: Sandbox, devices: Devices, main: list[int], init: list[int], sidecar: int | None, needed: int
) -> None:
    """Asking for a class's extended resource makes a claim, for the most devices needed at once."""
    resource = own_key(f"card-of-{sandbox.name}")
    short, enough = sandbox.nodes(node(), node())
    devices.add_class(extendedResourceName=resource)
    devices.publish(short, *cards(needed - 1))
    devices.publish(enough, *cards(needed))
    devices.confirm()
    manifest = pod(
        containers=[container(f"main-{i}", requests={resource: str(n)}) for i, n in enumerate(main)],
        initContainers=[
            container(
                f"init-{i}", requests={resource: str(n)}, restartPolicy="Always" if i == sidecar else None
            )
            for i, n in enumerate(init)
        ],
    )
    assert sandbox.ask_each({short: pinned(manifest, short)})[short].node is None
    placed = sandbox.schedule(manifest)
    assert placed.node == enough
    status = placed.pod["status"]["extendedResourceClaimStatus"]
    allocated, mapped = devices.allocated(status["resourceClaimName"]), status["requestMappings"]
    assert len({*names for names in allocated.values()}) == needed
    for own in (*placed.pod["spec"]["containers"], *placed.pod["spec"].get("initContainers", [])):
        given = {
            *allocated[entry["requestName"]] for entry in mapped if entry["containerName"] == own["name"]
        }
        asked = int(own["resources"]["requests"][resource])
        borrows = own["name"].startswith("init") and not own.get("restartPolicy")  # whole requests of others
        assert len(given) == asked or (borrows and len(given) > asked)


@extended
@pytest.mark.since("1.35", "a device class has an extended resource named after it")
def test_device_plugin_or_class(sandbox: Sandbox, devices: Devices) -> None:
    """A node that offers the resource itself needs no claim. Any class can be asked for by its own name."""
    resource = own_key(f"card-of-{sandbox.name}")
    with_plugin, with_devices, bare = sandbox.nodes(node(offers={resource: "1"}), node(), node())
    created = devices.add_class(extendedResourceName=resource)
    devices.publish(with_devices, *cards(1))
    devices.confirm()
    plain = sandbox.place(pod(requests={resource: "1"}), with_plugin)
    assert "extendedResourceClaimStatus" not in plain["status"]
    by_name = pod(requests={f"deviceclass.resource.kubernetes.io/{created['metadata']['name']}": "1"})
    first, second = sandbox.schedule(by_name), sandbox.schedule(pod(requests={resource: "1"}))
    assert (first.node, second.node) == (with_devices, None)
    devices.publish(bare, *cards(1))
    assert sandbox.wait_until_bound(second.name).node == bare


@extended
@pytest.mark.queueing
@pytest.mark.since("1.36", "a class that comes to stand for a resource ends a pod's wait")
@pytest.mark.parametrize("how", ["class-arrives", "class-changed"])
def test_placed_once_a_class_has_the_resource(sandbox: Sandbox, devices: Devices, how: str) -> None:
    """A pod whose extended resource no node offers is placed once a device class stands for it."""
    resource = own_key(f"card-of-{sandbox.name}")
    [only] = sandbox.nodes(node())
    devices.publish(only, *cards(1))
    plain = devices.add_class("plain")
    waiting = sandbox.schedule(pod(requests={resource: "1"}))
    sandbox.assert_pending(waiting, f"Insufficient {resource}")
    sandbox.api.patch(path_of(plain), {"metadata": {"labels": {"seen": "yes"}}})  # which is of no help
    if how == "class-arrives":
        devices.add_class(extendedResourceName=resource)
    else:
        sandbox.api.patch(path_of(plain), {"spec": {"extendedResourceName": resource}})
    assert sandbox.wait_until_bound(waiting.name).node == only


@extended
@pytest.mark.since("1.35", "devices count in the resource scores")
@pytest.mark.local_only
@pytest.mark.needs(Need.OWN_SCHEDULER)
def test_devices_count_in_resource_scores(sandbox: Sandbox, devices: Devices) -> None:
    """For a scored extended resource, a node's devices are its capacity, and the allocated ones its use."""
    resource = own_key(f"card-of-{sandbox.name}")
    scored = [{"name": resource, "weight": 1}]
    fit = {"name": FIT, "args": {"scoringStrategy": {"type": "MostAllocated", "resources": scored}}}
    sandbox.start_scheduler({"pluginConfig": [fit]})
    used, idle, racked, picked = sandbox.nodes(node(), node(), node({"rack": "a"}), node({"rack": "b"}))
    devices.add_class(extendedResourceName=resource)
    devices.publish(used, *cards(4))
    devices.publish(idle, *cards(4))
    rack_a, rack_b = ({"nodeSelectorTerms": [having({"rack": r, SANDBOX_LABEL: sandbox.name})]} for r in "ab")
    devices.publish(None, *cards(5), nodeSelector=rack_a)
    each = [*cards(9, nodeSelector=rack_b), device("own", nodeName=picked)]
    devices.publish(None, *each, perDeviceNodeSelection=True)
    devices.confirm()
    sandbox.place(pod(requests={resource: "2"}), used)
    decision = sandbox.schedule(pod(requests={resource: "1"}))
    sandbox.assert_scores(decision, {FIT: {used: 75, idle: 25, racked: 20, picked: 10}})


BALANCE_CRASH = Defect(
    "kube-scheduler crashes if BalancedAllocation weighs a device class's resource", "1.35-1.37"
)


@extended
@pytest.mark.since("1.35", "devices count in the resource scores")
@pytest.mark.local_only
@pytest.mark.needs(Need.OWN_SCHEDULER)
def test_devices_count_in_balance(request: pytest.FixtureRequest, sandbox: Sandbox, devices: Devices) -> None:
    """If an extended resource is to be balanced, the node whose devices keep pace with its CPU wins."""
    resource = own_key(f"card-of-{sandbox.name}")
    stop = sandbox.start_scheduler(
        {"pluginConfig": [{"name": BALANCE, "args": {"resources": [{"name": "cpu"}, {"name": resource}]}}]}
    )
    lopsided, even = sandbox.nodes(*[node(offers={"cpu": "4"})] * 2)
    devices.add_class(extendedResourceName=resource)
    devices.publish(lopsided, *cards(1))
    devices.publish(even, *cards(4))
    devices.confirm()
    try:
        assert sandbox.schedule(pod(requests={"cpu": "1", resource: "1"})).node == even
    except ClusterDown as crash:
        stop()  # it was the case's own scheduler, so the run can go on
        BALANCE_CRASH.check(request, sandbox, seen="panic" in str(crash))
        raise WrongBehaviour(str(crash)) from None


CORES = own_key("cores")
SOCKET = {"allowMultipleAllocations": True, "capacity": {CORES: {"value": "99"}}}


def declaring(cpus: str) -> Manifest:
    return merged(
        node(offers={"cpu": cpus}), {"status": {"declaredFeatures": ["DRANodeAllocatableResources"]}}
    )


@allocatable
@pytest.mark.parametrize(
    ("resource", "fields", "asked"),
    [
        pytest.param({"mapping": {"deviceMultiplier": "20"}}, {}, {"count": 2}, id="for-each-device"),
        pytest.param(
            {"mapping": {"capacityKey": CORES, "capacityMultiplier": "2"}},
            SOCKET,
            {"capacity": {"requests": {CORES: "20"}}},
            id="by-capacity",
        ),
        pytest.param({"overhead": {"perPod": "15", "perContainer": "5"}}, {}, {"count": 2}, id="overhead"),
    ],
)
def test_device_takes_the_nodes_cpu(
    sandbox: Sandbox, devices: Devices, resource: Manifest, fields: Manifest, asked: Manifest
) -> None:
    """The CPU that a claim's devices stand for adds to the pod's own request, and then counts on its node."""
    short, enough = sandbox.nodes(declaring("49"), declaring("55"))
    devices.add_class()
    for name in (short, enough):
        devices.publish(name, *cards(2, nodeAllocatableResources={"cpu": resource}, **fields))
    devices.add_claim("claim", asking(**asked))
    devices.confirm()
    own = container(resources={"requests": {"cpu": "10"}, "claims": [{"name": "claim"}]})
    manifest = claiming("claim", containers=[own])
    assert "Insufficient cpu" in sandbox.ask_each({short: pinned(manifest, short)})[short].message
    assert sandbox.schedule(manifest).node == enough
    sandbox.settle()
    assert sandbox.admitting(pod(requests={"cpu": "6"})) == {short}


@allocatable
def test_mapped_device_is_not_shared(sandbox: Sandbox, devices: Devices) -> None:
    """A claim that stands for CPUs serves one pod, whose overall request and limit must cover them."""
    [only] = sandbox.nodes(declaring("100"))
    devices.add_class()
    devices.publish(
        only, *cards(1, nodeAllocatableResources={"cpu": {"mapping": {"deviceMultiplier": "20"}}})
    )
    devices.add_claim("claim")
    devices.confirm()

    def whole(cpus: str, limit: str = "30") -> Manifest:
        own = container(
            resources={"claims": [{"name": "claim"}], "requests": {"cpu": "0"}, "limits": {"cpu": "10"}}
        )
        return claiming(
            "claim", containers=[own], resources={"requests": {"cpu": cpus}, "limits": {"cpu": limit}}
        )

    for kind, manifest in (("request", whole("19")), ("limit", whole("20", "29"))):
        sandbox.assert_pending(sandbox.ask_each({only: manifest})[only], f"pod level {kind} for cpu")
    assert sandbox.schedule(whole("20")).node == only
    sandbox.assert_pending(sandbox.schedule(whole("20")), "cannot be shared")

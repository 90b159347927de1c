"""A pod that waits for a device: for its claim, its class, its slice, or the device's own readiness."""

from collections.abc import Callable

import pytest

from kubeplace.helpers.cluster import Need
from kubeplace.helpers.devices import Devices, claiming, device, request, where
from kubeplace.helpers.kube.labels import SANDBOX_LABEL
from kubeplace.helpers.kube.manifests import Manifest, name_of, path_of
from kubeplace.helpers.objects import having, node, pod
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.helpers.util.deadlines import RETRY
from kubeplace.helpers.waiting import eventually

pytestmark = [
    pytest.mark.devices,
    pytest.mark.queueing,
    pytest.mark.needs(Need.SYNTHETIC_NODES, Need.CONTROLLERS),
]

type Remedy = Callable[[], object]
type Obstacle = Callable[[Sandbox, Devices, str], Remedy]
"""Keeps a claim for the class `main` from getting the device `one`, and returns what would end that."""

ONE = device("one", {"ready": True})


def no_class(_: Sandbox, devices: Devices, name: str) -> Remedy:
    devices.publish(name, ONE)
    return devices.add_class


def narrow_class(sandbox: Sandbox, devices: Devices, name: str) -> Remedy:
    devices.publish(name, ONE)
    created = devices.add_class("main", where("!own.ready"))
    return lambda: sandbox.api.patch(
        path_of(created), {"spec": {"selectors": created["spec"]["selectors"][:1]}}
    )


def no_slice(_: Sandbox, devices: Devices, name: str) -> Remedy:
    devices.add_class()
    return lambda: devices.publish(name, ONE)


def unready_device(sandbox: Sandbox, devices: Devices, name: str) -> Remedy:
    devices.add_class("main", where("own.ready"))
    created = devices.publish(name, device("one", {"ready": False}))
    return lambda: sandbox.api.patch(path_of(created), {"spec": {"devices": [ONE]}})


def unlabelled_node(sandbox: Sandbox, devices: Devices, name: str) -> Remedy:
    devices.add_class()
    devices.publish(
        None, ONE, nodeSelector={"nodeSelectorTerms": [having({"rack": "a", SANDBOX_LABEL: sandbox.name})]}
    )
    return lambda: sandbox.synthetic.update(name, {"metadata": {"labels": {"rack": "a"}}})


def device_in_use(sandbox: Sandbox, devices: Devices, name: str) -> Remedy:
    devices.add_class()
    devices.publish(name, ONE)
    devices.add_claim("theirs")
    user = sandbox.wait_until_bound(name_of(sandbox.submit(claiming("theirs"))))
    return lambda: sandbox.pods.delete(user.pod)


@pytest.mark.parametrize(
    "obstacle",
    [
        pytest.param(no_class, id="class-arrives"),
        pytest.param(narrow_class, id="class-widened"),
        pytest.param(no_slice, id="slice-arrives"),
        pytest.param(unready_device, id="slice-changed"),
        pytest.param(unlabelled_node, id="node-labelled"),
        pytest.param(device_in_use, id="device-freed"),
    ],
)
def test_retried_once_devices_change(sandbox: Sandbox, devices: Devices, obstacle: Obstacle) -> None:
    """A pod that finds no device is placed once a class, a slice, a node or another claim suits it."""
    [only] = sandbox.nodes(node())
    remedy = obstacle(sandbox, devices, only)
    claim = devices.add_claim("claim")
    devices.confirm()
    waiting = sandbox.schedule(claiming("claim"))
    assert waiting.node is None
    # None of this helps it.
    sandbox.api.patch(path_of(claim), {"metadata": {"labels": {"seen": "yes"}}})
    sandbox.api.delete(path_of(devices.add_claim("unrelated")))
    remedy()
    assert (sandbox.wait_until_bound(waiting.name).node, devices.allocated("claim")) == (
        only,
        {"one": {"one"}},
    )


@pytest.mark.parametrize("source", ["claim", "template"])
def test_held_back_until_its_claim_exists(sandbox: Sandbox, devices: Devices, source: str) -> None:
    """A pod is passed over until its claim is there, and is then placed."""
    [only] = sandbox.nodes(node())
    devices.add_class()
    devices.publish(only, ONE)
    waiting = sandbox.submit(claiming("late") if source == "claim" else claiming(templates=["late"]))
    assert sandbox.schedule(pod()).node == only  # pods of one priority are tried in order
    assert "nodeName" not in sandbox.api.get(path_of(waiting))["spec"]
    (devices.add_claim if source == "claim" else devices.add_template)("late")
    assert sandbox.wait_until_bound(name_of(waiting)).node == only


def test_unused_allocation_is_given_up(sandbox: Sandbox, devices: Devices) -> None:
    """A claim that nobody uses, allocated where its pod cannot go, is allocated anew."""
    closed, open_ = sandbox.nodes(node(), node({"rack": "a"}))
    devices.add_class()
    pool = devices.publish(closed, ONE)["spec"]["pool"]["name"]
    devices.publish(open_, device("other"))
    devices.add_claim("claim")
    results = [{"request": "one", "driver": devices.driver, "pool": pool, "device": "one"}]
    there = {
        "nodeSelectorTerms": [
            {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [closed]}]}
        ]
    }
    devices.report("claim", {"allocation": {"devices": {"results": results}, "nodeSelector": there}})
    devices.confirm()
    waiting = sandbox.submit(claiming("claim", nodeSelector={"rack": "a"}))
    assert (sandbox.wait_until_bound(name_of(waiting)).node, devices.allocated("claim")) == (
        open_,
        {"one": {"other"}},
    )


# The scheduler looks at binding conditions only every five seconds.
@pytest.mark.slow
@pytest.mark.needs(Need.DISPOSABLE)
@pytest.mark.feature_gate("DRADeviceBindingConditions", since="1.34", on_since="1.36")
def test_binding_conditions(sandbox: Sandbox, devices: Devices) -> None:
    """A pod is bound only once its device reports each binding condition; after a failure it gets another."""
    [only] = sandbox.nodes(node())
    devices.add_class()
    slow = {"bindingConditions": ["Attached"], "bindingFailureConditions": ["Broken"]}
    published = {
        name: devices.publish(only, device(name, {"name": name}, **slow)) for name in ("good", "bad")
    }
    for name in published:
        devices.add_claim(name, request(selectors=where(f'own.name == "{name}"')))
    devices.confirm()
    waiting = {name: sandbox.submit(claiming(name)) for name in published}
    for name, reported in (("good", "Attached"), ("bad", "Broken")):
        eventually(lambda name=name: devices.allocated(name), what=f"{name} to be allocated", within=RETRY)  # type: ignore[misc]
        assert "nodeName" not in sandbox.api.get(path_of(waiting[name]))["spec"]
        state: Manifest = {"type": reported, "status": "True", "reason": "Simulated", "message": ""}
        own = {"driver": devices.driver, "pool": published[name]["spec"]["pool"]["name"], "device": name}
        devices.report(
            name,
            {"devices": [own | {"conditions": [state | {"lastTransitionTime": "2020-01-01T00:00:00Z"}]}]},
        )
    sandbox.api.patch(path_of(published["bad"]), {"spec": {"devices": [device("spare", {"name": "bad"})]}})
    assert [sandbox.wait_until_bound(name_of(created)).node for created in waiting.values()] == [only, only]
    assert (devices.allocated("good"), devices.allocated("bad")) == ({"one": {"good"}}, {"one": {"spare"}})

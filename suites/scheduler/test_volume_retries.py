"""A pod that its volumes keep pending is placed once the obstacle goes, whichever object that takes."""

from collections.abc import Callable
from contextlib import nullcontext

import pytest

from kubeplace.helpers.cluster import Need
from kubeplace.helpers.kube.labels import own_key
from kubeplace.helpers.kube.manifests import Manifest, path_of
from kubeplace.helpers.objects import ZONE, having, node
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.helpers.util.deadlines import NEW_OBJECT, RETRY
from kubeplace.helpers.volumes import Storage, mounting
from kubeplace.suites.scheduler.marks import Defect

pytestmark = [
    pytest.mark.volumes,
    pytest.mark.queueing,
    pytest.mark.needs(Need.SYNTHETIC_NODES, Need.CONTROLLERS),
]

type Remedy = Callable[[], object]
type Obstacle = Callable[[Sandbox, Storage, str], Remedy]
"""Keeps a pod with the claim `data` off the node, and returns what would end that."""

RACK = {"rack": "a"}
STALE_RETRY = Defect(
    "kube-scheduler now and then retries a pod before its cache has the new volume", "1.29-1.34"
)


def no_claim(_: Sandbox, storage: Storage, __: str) -> Remedy:
    return lambda: storage.add_bound_claim("data")


def unbound_claim(_: Sandbox, storage: Storage, __: str) -> Remedy:
    claim = storage.add_claim("data")
    return lambda: storage.provision(claim)


def no_volume(_: Sandbox, storage: Storage, __: str) -> Remedy:
    storage.add_class()
    storage.add_claim("data")
    return lambda: storage.add_volume("late")


def no_class(_: Sandbox, storage: Storage, __: str) -> Remedy:
    storage.add_claim("data")
    return lambda: storage.add_class(dynamic=True)


def narrow_class(_: Sandbox, storage: Storage, __: str) -> Remedy:
    elsewhere = [{"matchLabelExpressions": [{"key": "rack", "values": ["b"]}]}]
    created = storage.add_class(dynamic=True, allowedTopologies=elsewhere)
    storage.add_claim("data")
    return lambda: storage.change(created, {"allowedTopologies": None})


def unlabelled_node(sandbox: Sandbox, storage: Storage, name: str) -> Remedy:
    storage.add_bound_claim("data", terms=[having({"shelf": "top"})])
    return lambda: sandbox.synthetic.update(name, {"metadata": {"labels": {"shelf": "top"}}})


def other_zone(sandbox: Sandbox, storage: Storage, name: str) -> Remedy:
    sandbox.cluster.require(Need.DISPOSABLE)
    sandbox.synthetic.update(name, {"metadata": {"labels": {ZONE: "here"}}})
    volume = storage.add_bound_claim("data", labels={ZONE: "there"})
    return lambda: storage.change(volume, {"metadata": {"labels": {ZONE: "here__there"}}})


def no_capacity(_: Sandbox, storage: Storage, __: str) -> Remedy:
    storage.add_driver(storageCapacity=True)
    storage.add_class(dynamic=True)
    storage.add_claim("data", 5)
    return lambda: storage.add_capacity("new", RACK, capacity="5Gi")


def little_capacity(sandbox: Sandbox, storage: Storage, name: str) -> Remedy:
    no_capacity(sandbox, storage, name)
    little = storage.add_capacity("little", RACK, capacity="4Gi")
    return lambda: storage.change(little, {"capacity": "5Gi"})


def capacity_checked(sandbox: Sandbox, storage: Storage, name: str) -> Remedy:
    no_capacity(sandbox, storage, name)
    driver = next(created for created in sandbox.created if created["kind"] == "CSIDriver")
    return lambda: storage.change(driver, {"spec": {"storageCapacity": False}})


def claim_in_use(sandbox: Sandbox, storage: Storage, name: str) -> Remedy:
    storage.add_bound_claim("data", "ReadWriteOncePod")
    [user] = sandbox.put([(name, mounting("data"))])
    return lambda: sandbox.pods.delete(user)


def last_attachment_used(sandbox: Sandbox, storage: Storage, name: str) -> Remedy:
    storage.install_driver(name, 1)
    for claim in ("theirs", "data"):
        storage.add_bound_claim(claim)
    [user] = sandbox.put([(name, mounting("theirs"))])
    return lambda: sandbox.pods.delete(user)


def still_attached(sandbox: Sandbox, storage: Storage, name: str) -> Remedy:
    storage.install_driver(name, 1)
    attachment = storage.attach(storage.add_bound_claim("theirs"), name)
    storage.add_bound_claim("data")
    return lambda: sandbox.api.delete(path_of(attachment))


def low_limit(_: Sandbox, storage: Storage, name: str) -> Remedy:
    installed = storage.install_driver(name, 0)
    storage.add_bound_claim("data")
    raised: Manifest = installed["spec"]["drivers"][0] | {"allocatable": {"count": 1}}
    return lambda: storage.change(installed, {"spec": {"drivers": [raised]}})


@pytest.mark.parametrize(
    ("obstacle", "reason"),
    [
        pytest.param(no_claim, "not found", id="claim-arrives"),
        pytest.param(unbound_claim, "unbound immediate", id="claim-bound"),
        pytest.param(no_volume, "didn't find available", id="volume-arrives"),
        pytest.param(no_class, "unbound immediate", id="class-arrives"),
        pytest.param(narrow_class, "didn't find available", id="class-widened"),
        pytest.param(unlabelled_node, "affinity conflict|Volume's node affinity", id="node-labelled"),
        pytest.param(other_zone, "volume zone", id="volume-relabelled"),
        pytest.param(no_capacity, "free storage", id="capacity-arrives"),
        pytest.param(little_capacity, "free storage", id="capacity-grows"),
        pytest.param(claim_in_use, "ReadWriteOncePod", id="sole-user-deleted"),
        pytest.param(last_attachment_used, "volume count", id="attachment-freed"),
        pytest.param(
            still_attached,
            "volume count",
            id="volume-detached",
            marks=pytest.mark.since("1.32", "attached volumes count towards the limit"),
        ),
        pytest.param(
            low_limit,
            "volume count",
            id="limit-raised",
            marks=pytest.mark.feature_gate("MutableCSINodeAllocatableCount", since="1.33", on_since="1.35"),
        ),
    ],
)
def test_retried_once_storage_changes(
    request: pytest.FixtureRequest, sandbox: Sandbox, storage: Storage, obstacle: Obstacle, reason: str
) -> None:
    """A pod that its volumes keep pending gets a node once the claim, volume, class or node suits it."""
    [only] = sandbox.nodes(node(RACK))
    remedy = obstacle(sandbox, storage, only)
    storage.assert_answers(mounting("data"), {only: reason})
    waiting = sandbox.schedule(mounting("data"))
    assert waiting.node is None
    storage.add_unrelated(only)
    remedy()
    racy = obstacle in (no_claim, unbound_claim, no_volume)
    with (
        STALE_RETRY.as_a_timeout(request, sandbox, RETRY, NEW_OBJECT)
        if racy
        else nullcontext(RETRY) as deadline
    ):
        assert storage.wait_for_node(waiting.name, "data", deadline) == only


UNHEEDED_DRIVER = Defect(
    "kube-scheduler does not retry a pod when its claim's driver stops reporting capacity", "1.32-1.37"
)


@pytest.mark.local_only
def test_retried_once_capacity_no_longer_counts(
    request: pytest.FixtureRequest, sandbox: Sandbox, storage: Storage
) -> None:
    """A pod that finds no storage capacity gets a node once its driver turns `storageCapacity` off."""
    UNHEEDED_DRIVER.skip_if_hidden(sandbox)
    [only] = sandbox.nodes(node(RACK))
    remedy = capacity_checked(sandbox, storage, only)
    storage.assert_answers(mounting("data"), {only: "free storage"})
    waiting = sandbox.schedule(mounting("data"))
    sandbox.assert_pending(waiting, "free storage")
    remedy()
    with UNHEEDED_DRIVER.as_a_timeout(request, sandbox, RETRY) as deadline:
        assert storage.wait_for_node(waiting.name, "data", deadline) == only


@pytest.mark.needs(Need.DISPOSABLE)
def test_retried_once_the_node_has_migrated(sandbox: Sandbox, storage: Storage) -> None:
    """A pod whose in-tree volume names a zone is placed once a node with only the driver's label migrates."""
    [only] = sandbox.nodes(node({"topology.gke.io/zone": "a"}))
    installed = storage.install_driver(only, 9, "pd.csi.storage.gke.io")
    storage.add_bound_claim(
        "data", csi=None, terms=[having({ZONE: "a"})], gcePersistentDisk={"pdName": "disk"}
    )
    storage.assert_answers(mounting("data"), {only: "affinity conflict|Volume's node affinity"})
    waiting = sandbox.schedule(mounting("data"))
    assert waiting.node is None
    for annotation in (own_key("unrelated"), "storage.alpha.kubernetes.io/migrated-plugins"):
        storage.change(installed, {"metadata": {"annotations": {annotation: "kubernetes.io/gce-pd"}}})
    assert sandbox.wait_until_bound(waiting.name).node == only

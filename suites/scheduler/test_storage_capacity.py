"""Storage capacity: what a driver says that it has left, as a filter and as a score."""

import pytest

from kubeplace.helpers.cluster import Need
from kubeplace.helpers.errors import Unavailable
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.objects import having, node
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.helpers.volumes import FITS, Storage, mounting

pytestmark = [pytest.mark.volumes, pytest.mark.needs(Need.SYNTHETIC_NODES, Need.CONTROLLERS)]

FULL = "not have enough free storage"
A, B = {"rack": "a"}, {"rack": "b"}


@pytest.mark.parametrize(
    ("too_little", "enough"),
    [
        pytest.param({"capacity": "4Gi"}, {"capacity": "5Gi"}, id="capacity"),
        pytest.param(
            {"capacity": "9Gi", "maximumVolumeSize": "4Gi"},
            {"capacity": "1Gi", "maximumVolumeSize": "5Gi"},
            id="maximumVolumeSize",
        ),
        pytest.param({}, {"capacity": "5Gi"}, id="no-figure"),
        pytest.param({"capacity": "9Gi", "of": "other"}, {"capacity": "5Gi"}, id="other-class"),
        pytest.param({"capacity": "9Gi", "nodes": None}, {"capacity": "5Gi"}, id="no-topology"),
    ],
)
def test_room_for_a_new_volume(
    sandbox: Sandbox, storage: Storage, too_little: Manifest, enough: Manifest
) -> None:
    """With a driver that reports capacity, a node takes the pod only if it has room for the claim's class."""
    short, roomy, unreported = sandbox.nodes(node(A), node(B), node())
    storage.add_driver(storageCapacity=True)
    storage.add_class(dynamic=True)
    fields: Manifest = {"nodes": A} | too_little
    storage.add_capacity("short", **fields)
    storage.add_capacity("roomy", B, **enough)
    storage.add_claim("data", 5)
    storage.assert_answers(mounting("data"), {short: FULL, roomy: FITS, unreported: FULL})


def test_capacity_counts_only_if_the_driver_says_so(sandbox: Sandbox, storage: Storage) -> None:
    """Capacity is checked exactly while the CSIDriver has `storageCapacity`."""
    [only] = sandbox.nodes(node())
    driver = storage.add_driver(storageCapacity=True)
    storage.add_class(dynamic=True)
    storage.add_claim("data")
    storage.assert_answers(mounting("data"), {only: FULL})
    storage.change(driver, {"spec": {"storageCapacity": False}})
    storage.assert_answers(mounting("data"), {only: FITS})


@pytest.mark.feature_gate("StorageCapacityScoring", since="1.33", on_since="1.37")
@pytest.mark.parametrize(
    "dynamic", [pytest.param(True, id="to-provision"), pytest.param(False, id="existing")]
)
def test_score_follows_the_share_left(sandbox: Sandbox, storage: Storage, dynamic: bool) -> None:
    """A node scores the share of its storage that the claim would leave free, and the best one wins."""
    tight, roomy = sandbox.nodes(node(A), node(B))
    storage.add_driver(storageCapacity=True)
    storage.add_class(dynamic=dynamic)
    for name, labels, gib in (("tight", A, 10), ("roomy", B, 40)):
        if dynamic:
            storage.add_capacity(name, labels, capacity=f"{gib}Gi")
        else:
            storage.add_volume(name, gib, terms=[having(labels)])
    claim = storage.add_claim("data", 8)
    storage.assert_answers(mounting("data"), {tight: FITS, roomy: FITS})
    if not sandbox.cluster.profile.is_stock_for("VolumeBinding"):
        raise Unavailable(
            "needs a profile that leaves VolumeBinding's score, and what it competes with, alone"
        )
    waiting = sandbox.submit(mounting("data"))
    if dynamic:
        assert storage.wait_for_selected_node(claim) == roomy
        storage.provision(claim)
    decision = sandbox.wait_until_bound(waiting["metadata"]["name"])
    assert decision.node == roomy
    if decision.weighted is not None:
        assert {name: given.get("VolumeBinding") for name, given in decision.weighted.items()} == {
            tight: 20,
            roomy: 80,
        }

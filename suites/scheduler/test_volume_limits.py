"""NodeVolumeLimits and VolumeRestrictions: how many volumes a node takes, and which pods may share one."""

import pytest

from kubeplace.helpers.cluster import Need
from kubeplace.helpers.kube.manifests import Manifest, name_of
from kubeplace.helpers.objects import ZONE, node, pinned
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.helpers.volumes import FITS, Storage, mounting
from kubeplace.suites.scheduler.marks import Defect

pytestmark = [pytest.mark.volumes, pytest.mark.needs(Need.SYNTHETIC_NODES, Need.CONTROLLERS)]

TOO_MANY, IN_USE = "exceed max volume count", "ReadWriteOncePod"
EBS_DRIVER, EBS_PLUGIN = "ebs.csi.aws.com", "kubernetes.io/aws-ebs"


def limited(sandbox: Sandbox, storage: Storage, needed: int, driver: str | None = None) -> dict[str, str]:
    """A node with one attachment too few and one with just enough, each with its expected answer."""
    nodes = sandbox.nodes(node(), node())
    for name, limit in zip(nodes, (needed - 1, needed), strict=True):
        storage.install_driver(name, limit, driver)
    return dict(zip(nodes, (TOO_MANY, FITS), strict=True))


@pytest.mark.parametrize(
    ("residents", "claims", "needed"),
    [
        pytest.param([], "a b", 2, id="own-volumes"),
        pytest.param(["a", "b"], "c", 3, id="residents-volumes"),
        pytest.param(["a", "a"], "b", 2, id="shared-by-residents"),
        pytest.param(["a"], "a b", 2, id="shared-with-a-resident"),
        pytest.param(["foreign"], "a", 1, id="other-driver"),
        pytest.param(["a", "absent"], "b", 2, id="residents-claim-missing"),
        pytest.param(["a"], "unbound", 2, id="yet-to-be-provisioned"),
    ],
)
def test_attach_limit(
    sandbox: Sandbox, storage: Storage, residents: list[str], claims: str, needed: int
) -> None:
    """A node takes a pod only if the distinct volumes of each driver stay within the CSINode's count."""
    expected = limited(sandbox, storage, needed)
    storage.add_class(dynamic=True)
    for claim in sorted({*residents, *claims.split()} - {"absent", "unbound"}):
        driver = "other.kubeplace.test" if claim == "foreign" else storage.driver
        storage.add_bound_claim(claim, "ReadWriteMany", csi={"driver": driver, "volumeHandle": claim})
    storage.add_claim("unbound")
    sandbox.put([(name, mounting(claim)) for name in expected for claim in residents])
    storage.assert_answers(mounting(*claims.split()), expected)


def test_no_count_is_no_limit(sandbox: Sandbox, storage: Storage) -> None:
    """A node whose CSINode gives no count for the driver, or that has no CSINode, takes any number."""
    uncounted, unknown, full = sandbox.nodes(node(), node(), node())
    storage.install_driver(uncounted, None)
    storage.install_driver(full, 0)
    storage.add_bound_claim("data")
    storage.assert_answers(mounting("data"), {uncounted: FITS, unknown: FITS, full: TOO_MANY})


def test_ephemeral_volume_counts(sandbox: Sandbox, storage: Storage) -> None:
    """A running pod's generic ephemeral volume takes one of its node's attachments."""
    expected = limited(sandbox, storage, 2)
    storage.add_class(dynamic=True)
    scratch = mounting(volumes=[{"ephemeral": {"volumeClaimTemplate": {"spec": storage.claim_spec()}}}])
    for resident in sandbox.put([(name, scratch) for name in expected]):
        storage.wait_for_claim(f"{name_of(resident)}-volume-0")
    storage.add_bound_claim("data")
    storage.assert_answers(mounting("data"), expected)


UNCOUNTED_ATTACHMENTS = Defect("kube-scheduler does not count a volume that is still attached", "1.29-1.31")


def test_detaching_volume_counts(request: pytest.FixtureRequest, sandbox: Sandbox, storage: Storage) -> None:
    """A volume counts until its VolumeAttachment has gone, and only once while its pod is there too."""
    expected = limited(sandbox, storage, 3)
    for claim in ("used", "detaching"):
        volume = storage.add_bound_claim(claim, "ReadWriteMany")
        for name in expected:
            storage.attach(volume, name)
    sandbox.put([(name, mounting("used")) for name in expected])
    storage.add_bound_claim("data")
    wrong = (
        dict.fromkeys(expected, FITS)
        if UNCOUNTED_ATTACHMENTS.expect(request, sandbox.cluster.release)
        else None
    )
    storage.assert_answers(mounting("data"), expected, known_defect=wrong)


def ebs(number: int) -> Manifest:
    return {"awsElasticBlockStore": {"volumeID": f"vol-{number:08}"}}


# In somebody's cluster, the real driver of that name might act on these.
@pytest.mark.needs(Need.DISPOSABLE)
def test_migrated_volumes_count(sandbox: Sandbox, storage: Storage) -> None:
    """In-tree volumes count against their CSI driver's limit: inline, bound, or yet to be provisioned."""
    expected = limited(sandbox, storage, 3, EBS_DRIVER)
    storage.add_class(provisioner=EBS_PLUGIN)
    storage.add_bound_claim("bound", csi=None, **ebs(1))
    storage.add_claim("unbound")
    storage.assert_answers(mounting("bound", "unbound", volumes=[ebs(2)]), expected)


@pytest.mark.needs(Need.DISPOSABLE)
def test_migrated_volume_follows_the_drivers_topology(sandbox: Sandbox, storage: Storage) -> None:
    """On a node that has migrated its plugin, an in-tree volume's zone is matched by the driver's label."""
    own_label = f"topology.{EBS_DRIVER}/zone"
    inside, outside = sandbox.nodes(node({own_label: "a"}), node({own_label: "b"}))
    for name in (inside, outside):
        storage.install_driver(
            name, 9, EBS_DRIVER, **{"storage.alpha.kubernetes.io/migrated-plugins": EBS_PLUGIN}
        )
    storage.add_bound_claim("data", csi=None, labels={ZONE: "a"}, **ebs(1))
    storage.assert_answers(
        mounting("data"), {inside: FITS, outside: "node affinity conflict|Volume's node affinity"}
    )


@pytest.mark.since("1.37", "a driver can keep pods off nodes that lack it")
@pytest.mark.feature_gate("VolumeLimitScaling", since="1.35", on_since="1.37")
def test_driver_must_be_installed_if_it_says_so(sandbox: Sandbox, storage: Storage) -> None:
    """With `preventPodSchedulingIfMissing`, only a node whose CSINode lists the driver takes its volumes."""
    with_driver, with_another, with_none = sandbox.nodes(node(), node(), node())
    storage.install_driver(with_another, None, "other.kubeplace.test")
    storage.install_driver(with_driver, None)
    driver = storage.add_driver(preventPodSchedulingIfMissing=True)
    storage.add_bound_claim("data")
    expected = {with_driver: FITS, with_another: "not installed", with_none: "not installed"}
    storage.assert_answers(mounting("data"), expected)
    storage.change(driver, {"spec": {"preventPodSchedulingIfMissing": False}})
    storage.assert_answers(mounting("data"), dict.fromkeys(expected, FITS))


@pytest.mark.parametrize(
    ("access", "answer"), [("ReadWriteOncePod", IN_USE), ("ReadWriteOnce", FITS)], ids=["pod", "node"]
)
def test_read_write_once_pod(sandbox: Sandbox, storage: Storage, access: str, answer: str) -> None:
    """A `ReadWriteOncePod` claim that a pod uses is closed to every other pod, on any node."""
    nodes = sandbox.nodes(node(), node())
    storage.add_bound_claim("data", access)
    storage.assert_answers(mounting("data"), dict.fromkeys(nodes, FITS))
    assert sandbox.schedule(pinned(mounting("data"), nodes[0])).node == nodes[0]
    storage.assert_answers(mounting("data"), dict.fromkeys(nodes, answer))


def iscsi(name: str, read_only: bool = False) -> Manifest:
    target = {"targetPortal": "127.0.0.1:3260", "iqn": f"iqn.2001-04.test.kubeplace:{name}", "lun": 0}
    return {"iscsi": target | {"readOnly": read_only}}


def rbd(image: str, monitors: str, read_only: bool = False, pool: str = "rbd") -> Manifest:
    return {"rbd": {"monitors": monitors.split(), "image": image, "pool": pool, "readOnly": read_only}}


def gce(name: str, read_only: bool = False) -> Manifest:
    return {"gcePersistentDisk": {"pdName": name, "readOnly": read_only}}


@pytest.mark.needs(Need.DISPOSABLE)
@pytest.mark.parametrize(
    ("wanted", "conflicting", "harmless"),
    [
        pytest.param(iscsi("a"), [iscsi("a", True)], [iscsi("b"), gce("a")], id="iscsi"),
        pytest.param(iscsi("a", True), [iscsi("a")], [iscsi("a", True)], id="iscsi-read-only"),
        pytest.param(gce("a", True), [gce("a")], [gce("a", True), gce("b")], id="gce"),
        pytest.param(ebs(1), [ebs(1)], [ebs(2)], id="ebs"),
        pytest.param(
            rbd("a", "m1 m2", True),
            [rbd("a", "m2")],
            [rbd("a", "m1", True), rbd("b", "m1"), rbd("a", "m3 m4 m5"), rbd("a", "m1", pool="other")],
            id="rbd",
        ),
    ],
)
def test_inline_disks_conflict(
    sandbox: Sandbox, wanted: Manifest, conflicting: list[Manifest], harmless: list[Manifest]
) -> None:
    """Two pods on a node cannot name the same disk, unless its kind can be shared and both only read."""
    taken, shared = sandbox.nodes(node(), node())
    sandbox.put(
        [(taken, mounting(volumes=conflicting)), *((shared, mounting(volumes=[own])) for own in harmless)]
    )
    assert sandbox.admitting(mounting(volumes=[wanted])) == {shared}

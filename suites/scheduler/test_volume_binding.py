"""VolumeBinding and VolumeZone: where a volume can be reached, and which volume a claim gets."""

import pytest

from kubeplace.helpers.cluster import Need
from kubeplace.helpers.errors import Unavailable
from kubeplace.helpers.kube.manifests import Manifest, name_of, path_of
from kubeplace.helpers.objects import HOSTNAME, ZONE, having, node, pinned, pod, rule, slots, term
from kubeplace.helpers.preemption import Contest, is_spared
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.helpers.sandbox.topology import two_domains
from kubeplace.helpers.util.deadlines import RETRY
from kubeplace.helpers.volumes import FITS, SELECTED_NODE, Storage, mounting
from kubeplace.suites.scheduler.marks import Defect

pytestmark = [pytest.mark.volumes, pytest.mark.needs(Need.SYNTHETIC_NODES, Need.CONTROLLERS)]

OUT_OF_REACH = "volume node affinity conflict|PersistentVolume's node affinity"
NO_VOLUME, OTHER_ZONE = "didn't find available persistent volumes", "no available volume zone"
RACKS: tuple[dict[str, str], ...] = ({"rack": "a"}, {"rack": "b"}, {})
A, B = having(RACKS[0]), having(RACKS[1])
REGION, OLD_ZONE = "topology.kubernetes.io/region", "failure-domain.beta.kubernetes.io/zone"


@pytest.fixture
def racks(sandbox: Sandbox) -> list[str]:
    return sandbox.nodes(*map(node, RACKS))


def answers(nodes: list[str], fitting: str, otherwise: str) -> dict[str, str]:
    """`fitting` has a + for each node that takes the pod, and a - for each that does not."""
    return {name: FITS if sign == "+" else otherwise for name, sign in zip(nodes, fitting, strict=True)}


@pytest.mark.parametrize(
    ("volumes", "fitting"),
    [
        pytest.param([[A]], "+--", id="one-term"),
        pytest.param([[A, B]], "++-", id="one-term-suffices"),
        pytest.param([[]], "+++", id="no-affinity"),
        pytest.param([[A, B], [term(rule("rack", "NotIn", "a"))]], "-+-", id="every-volume"),
    ],
)
def test_node_affinity_of_a_bound_volume(
    sandbox: Sandbox, storage: Storage, racks: list[str], volumes: list[list[Manifest]], fitting: str
) -> None:
    """A pod goes only to a node that matches the node affinity of each of its volumes."""
    claims = [f"data-{index}" for index in range(len(volumes))]
    for claim, terms in zip(claims, volumes, strict=True):
        storage.add_bound_claim(claim, terms=terms)
    storage.assert_answers(mounting(*claims), answers(racks, fitting, OUT_OF_REACH))
    assert answers(racks, fitting, OUT_OF_REACH).get(sandbox.schedule(mounting(*claims)).node or "") == FITS


HOST_NAME_FOR_NODE_NAME = Defect(
    "kube-scheduler takes a local volume's host name for a node's name",
    "1.29.0-1.29.10 1.30.0-1.30.6 1.31.0-1.31.2",
)


# On a defective release this pod names a node that is missing, which crashes some.
@pytest.mark.needs(Need.DISPOSABLE)
def test_local_volume_goes_by_the_label(
    request: pytest.FixtureRequest, sandbox: Sandbox, storage: Storage
) -> None:
    """A local volume's host name is matched against the node's label, which need not be the node's name."""
    [other, host], label = sandbox.nodes(node(), node()), f"{sandbox.name}-host"
    sandbox.synthetic.update(host, {"metadata": {"labels": {HOSTNAME: label}}})
    terms = [term(rule(HOSTNAME, "In", label)), term(rule(HOSTNAME, "In", other), rule("rack", "Exists"))]
    storage.add_bound_claim("data", terms=terms, csi=None, local={"path": "/mnt/data"})
    storage.add_bound_claim("later")  # once the scheduler knows this one, it knows both
    storage.assert_answers(mounting("later"), {other: FITS})
    pending = name_of(sandbox.submit(mounting("data")))
    assert HOST_NAME_FOR_NODE_NAME.wait_until_bound(request, sandbox, pending).node == host


@pytest.mark.parametrize(
    ("labels", "fitting"),
    [
        pytest.param({ZONE: "{0}"}, "+-+", id="zone"),
        pytest.param({ZONE: "{1}__elsewhere"}, "-++", id="several-zones"),
        pytest.param({OLD_ZONE: "{1}"}, "-++", id="deprecated-label"),
        pytest.param({ZONE: "{0}", REGION: "elsewhere"}, "--+", id="region-too"),
    ],
)
def test_zone_labels(sandbox: Sandbox, storage: Storage, labels: dict[str, str], fitting: str) -> None:
    """A volume's zone and region labels keep its pod off nodes elsewhere, but not off an unlabelled one."""
    one, other = two_domains(sandbox.cluster, [ZONE])
    if one == other:
        raise Unavailable("needs a cluster with no zone or several: a new one would hold up other pods")
    nodes = sandbox.nodes(node(one), node(other), node())
    storage.add_bound_claim(
        "data", labels={key: text.format(one[ZONE], other[ZONE]) for key, text in labels.items()}
    )
    storage.assert_answers(mounting("data"), answers(nodes, fitting, OTHER_ZONE))


def test_immediate_binding(sandbox: Sandbox, storage: Storage, racks: list[str]) -> None:
    """Under `Immediate` the controller binds the smallest volume that will do, and the pod must follow it."""
    storage.add_class(late=False)
    for name, gib, terms in (("small", 4, [A]), ("enough", 5, [B]), ("large", 6, [A])):
        storage.add_volume(name, gib, terms=terms)
    assert storage.volume_of(storage.add_claim("data", 5)) == "enough"
    storage.assert_answers(mounting("data"), answers(racks, "-+-", OUT_OF_REACH))
    storage.add_claim("huge", 7)
    storage.assert_answers(mounting("huge"), dict.fromkeys(racks, "unbound immediate"))


@pytest.mark.parametrize(
    ("claim", "unsuitable"),
    [
        pytest.param({}, {"gib": 4}, id="size"),
        pytest.param({}, {"of": "other"}, id="class"),
        pytest.param({}, {"volumeMode": "Block"}, id="volume-mode"),
        pytest.param({}, {"accessModes": ["ReadOnlyMany"]}, id="access-mode"),
        pytest.param(
            {"selector": {"matchLabels": {"tier": "fast"}}}, {"labels": {"tier": "slow"}}, id="selector"
        ),
        pytest.param({}, {"claimRef": {"namespace": "kubeplace-none", "name": "theirs"}}, id="reserved"),
    ],
)
def test_first_consumer_needs_a_suitable_volume(
    storage: Storage, racks: list[str], claim: Manifest, unsuitable: Manifest
) -> None:
    """Under `WaitForFirstConsumer` a pod goes only where a free volume suits its claim in every way."""
    storage.add_class()
    suitable: Manifest = {"gib": 5, "labels": {"tier": "fast"}}
    storage.add_volume("unsuitable", terms=[A], **suitable | unsuitable)
    storage.add_volume("suitable", terms=[B], **suitable)
    storage.add_claim("data", 5, **claim)
    storage.assert_answers(mounting("data"), answers(racks, "-+-", NO_VOLUME))


def test_first_consumer_gets_the_smallest_volumes(
    sandbox: Sandbox, storage: Storage, racks: list[str]
) -> None:
    """Each claim gets the smallest volume of its own on the pod's node, which no later pod can have."""
    storage.add_class()
    for name, gib, terms in (("alone", 3, [A]), ("large", 9, [B]), ("medium", 6, [B]), ("small", 4, [B])):
        storage.add_volume(name, gib, terms=terms)
    claims = [storage.add_claim(name, gib) for name, gib in (("logs", 3), ("data", 2), ("next", 4))]
    storage.assert_answers(mounting("logs", "data"), answers(racks, "-+-", NO_VOLUME))
    both, following = (name_of(sandbox.submit(mounting(*names))) for names in (["logs", "data"], ["next"]))
    assert [sandbox.wait_until_bound(name).node for name in (both, following)] == [racks[1]] * 2
    assert list(map(storage.volume_of, claims)) == ["medium", "small", "large"]


def allowing(*racks: str) -> list[Manifest]:
    return [{"matchLabelExpressions": [{"key": "rack", "values": [rack]}]} for rack in racks]


@pytest.mark.parametrize(
    ("topologies", "fitting"),
    [
        pytest.param([], "+++", id="anywhere"),
        pytest.param(allowing("b"), "-+-", id="one-term"),
        pytest.param(allowing("a", "b"), "++-", id="one-term-suffices"),
    ],
)
def test_allowed_topologies(
    storage: Storage, racks: list[str], topologies: list[Manifest], fitting: str
) -> None:
    """A volume is provisioned only for a node within its class's `allowedTopologies`, if it has any."""
    storage.add_class(dynamic=True, allowedTopologies=topologies)
    storage.add_claim("data")
    storage.assert_answers(mounting("data"), answers(racks, fitting, NO_VOLUME))


def test_pod_waits_for_its_new_volume(sandbox: Sandbox, storage: Storage, racks: list[str]) -> None:
    """The scheduler names a node in the claim, holds other pods to it, and binds once the volume is there."""
    storage.add_class(dynamic=True)
    claim = storage.add_claim("data")
    waiting = sandbox.submit(pinned(mounting("data"), racks[1]))
    assert storage.wait_for_selected_node(claim) == racks[1]
    storage.assert_answers(mounting("data"), answers(racks, "-+-", NO_VOLUME))
    assert "nodeName" not in sandbox.api.get(path_of(waiting))["spec"]
    storage.provision(claim, terms=[B])
    assert sandbox.wait_until_bound(name_of(waiting)).node == racks[1]


@pytest.mark.slow
def test_failed_provisioning_is_tried_elsewhere(sandbox: Sandbox, storage: Storage, racks: list[str]) -> None:
    """When the driver gives the claim back, the scheduler chooses a node anew."""
    created = storage.add_class(dynamic=True, allowedTopologies=allowing("a"))
    claim = storage.add_claim("data")
    waiting = sandbox.submit(mounting("data"))
    assert storage.wait_for_selected_node(claim) == racks[0]
    sandbox.api.patch(path_of(created), {"allowedTopologies": allowing("b")})
    storage.add_claim("trial")
    storage.assert_answers(mounting("trial"), answers(racks, "-+-", NO_VOLUME))
    sandbox.api.patch(path_of(claim), {"metadata": {"annotations": {SELECTED_NODE: None}}})
    assert storage.wait_for_selected_node(claim) == racks[1]
    storage.provision(claim, terms=[B])
    assert sandbox.wait_until_bound(name_of(waiting)).node == racks[1]


@pytest.mark.slow
def test_new_volume_must_be_within_reach(sandbox: Sandbox, storage: Storage, racks: list[str]) -> None:
    """If the driver makes the volume elsewhere than it was asked to, the pod follows the volume."""
    storage.add_class(dynamic=True, allowedTopologies=allowing("a"))
    claim = storage.add_claim("data")
    waiting = name_of(sandbox.submit(mounting("data")))
    assert storage.wait_for_selected_node(claim) == racks[0]
    storage.provision(claim, terms=[B])
    assert sandbox.wait_until_bound(waiting).node == racks[1]


@pytest.mark.preemption
@pytest.mark.since("1.36", "preemption puts a pod that is not yet bound back in the queue")
def test_preempted_while_it_waits_for_a_volume(sandbox: Sandbox, storage: Storage) -> None:
    """A pod that holds room while its volume is made gives way to a higher one, and is not deleted."""
    contest = Contest(sandbox)
    [only] = sandbox.nodes(node(offers=slots(1)))
    storage.add_class(dynamic=True)
    claim = storage.add_claim("data")
    waiting = sandbox.submit(contest.pod(10, volumes=mounting("data")["spec"]["volumes"]))
    assert storage.wait_for_selected_node(claim) == only
    sandbox.pods.until(
        name_of(waiting), lambda seen: seen.nominated, "the pod to say where it will go", RETRY
    )
    assert contest.outcome(contest.pod(20)).node == only
    assert is_spared(sandbox.wait_until_refused(name_of(waiting), "Insufficient").pod)


ROOM_KEPT = Defect(
    "a pod that is deleted while it waits for a volume keeps its room for a while", "1.29-1.34"
)


def test_pod_deleted_while_waiting_frees_its_room(
    request: pytest.FixtureRequest, sandbox: Sandbox, storage: Storage
) -> None:
    """A pod holds its room on a node while its volume is made, and gives it up as soon as it is deleted."""
    [only] = sandbox.nodes(node(offers=slots(1)))
    storage.add_class(dynamic=True)
    claim = storage.add_claim("data")
    waiting = sandbox.submit(mounting("data", requests=slots(1)))
    assert storage.wait_for_selected_node(claim) == only
    assert sandbox.admitting(pod(requests=slots(1))) == set()
    sandbox.remove(waiting)
    placed = sandbox.schedule(pod(requests=slots(1)))
    ROOM_KEPT.check(request, sandbox, seen=placed.node is None)
    assert placed.node == only


def test_claim_must_be_usable(sandbox: Sandbox, storage: Storage) -> None:
    """A pod is refused while its claim is missing, is being deleted, or has lost its volume."""
    [only] = sandbox.nodes(node())
    storage.assert_answers(mounting("absent"), {only: '"absent" not found'})
    lost = storage.add_bound_claim("lost")
    storage.add_bound_claim("going")
    storage.assert_answers(mounting("lost", "going"), {only: FITS})
    sandbox.place(mounting("going"), only)  # which keeps the claim until the pod has gone
    storage.delete_claim("going")
    storage.assert_answers(mounting("going"), {only: '"going" is being deleted'})
    sandbox.api.delete(path_of(lost))
    sandbox.api.patch(path_of(lost), {"metadata": {"finalizers": None}})
    storage.assert_answers(mounting("lost"), {only: "bound to non-existent persistentvolume"})


def test_ephemeral_volume(sandbox: Sandbox, storage: Storage, racks: list[str]) -> None:
    """A pod waits for the claim that the controller makes for it, and never uses another's of that name."""
    storage.add_class()
    storage.add_volume("only", terms=[B])
    storage.add_claim("usurped-volume-0", 9)
    scratch = mounting(volumes=[{"ephemeral": {"volumeClaimTemplate": {"spec": storage.claim_spec()}}}])
    usurped = sandbox.submit(scratch | {"metadata": {"name": "usurped"}})
    assert sandbox.wait_until_bound(name_of(sandbox.submit(scratch))).node == racks[1]
    sandbox.wait_until_refused(name_of(usurped), "was not created for pod")

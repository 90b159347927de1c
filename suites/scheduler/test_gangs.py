"""Gang scheduling: a PodGroup's pods are placed together, or not at all."""

import pytest

from kubeplace.helpers.cluster import Need
from kubeplace.helpers.devices import Devices, claiming, device
from kubeplace.helpers.gangs import Gangs
from kubeplace.helpers.kube.manifests import Manifest, path_of
from kubeplace.helpers.objects import named, near, node, pod, pod_affinity, slots
from kubeplace.helpers.preemption import Contest, is_spared
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.helpers.util.deadlines import RETRY

pytestmark = [
    pytest.mark.gangs,
    pytest.mark.needs(Need.SYNTHETIC_NODES),
    pytest.mark.since("1.37", "gangs have this API"),
    pytest.mark.feature_gate("GenericWorkload", since="1.35"),
]
composite = pytest.mark.feature_gate("CompositePodGroup", since="1.37")

MEMBER, CREW = pod(requests=slots(1)), {"app": "crew"}
LOW, MEDIUM, HIGH = 10, 20, 30


@pytest.mark.parametrize("last", ["pod", "group", "lower-minimum"])
def test_nothing_is_placed_short_of_the_quorum(sandbox: Sandbox, gangs: Gangs, last: str) -> None:
    """A gang's pods wait until the group and `minCount` of them exist, and are then all placed."""
    [only] = sandbox.nodes(node(offers=slots(3)))
    group = {} if last == "group" else gangs.add_group("gang", 3)
    members = gangs.submit("gang", *[MEMBER] * (3 if last == "group" else 2))
    gangs.add_group("other", 2)
    gangs.submit("other", pod())
    assert gangs.nodes_of(members) == []
    if last == "pod":
        members += gangs.submit("gang", MEMBER)
    elif last == "group":
        gangs.add_group("gang", 3)
    else:
        sandbox.api.patch(path_of(group), {"spec": {"schedulingPolicy": {"gang": {"minCount": 2}}}})
    assert gangs.wait_until_bound(members) == [only] * len(members)


def test_all_or_nothing(sandbox: Sandbox, gangs: Gangs) -> None:
    """A gang that fits only in part is refused whole and holds no room, and is placed once all of it fits."""
    [first] = sandbox.nodes(node(offers=slots(2)))
    gangs.add_group("gang", 3)
    members = gangs.submit("gang", *[MEMBER] * 3)
    gangs.assert_refused(members)
    assert sandbox.admitting(pod(requests=slots(2))) == {first}
    [second] = sandbox.nodes(node(offers=slots(1)))
    assert gangs.wait_until_bound(members) == [first, first, second]


@pytest.mark.parametrize(
    ("minimum", "room"), [pytest.param(2, 2, id="quorum"), pytest.param(None, 1, id="basic")]
)
def test_pods_beyond_the_minimum_may_wait(
    sandbox: Sandbox, gangs: Gangs, minimum: int | None, room: int
) -> None:
    """Once `minCount` pods fit, they are placed, and the rest one by one. A `basic` group has no minimum."""
    [only] = sandbox.nodes(node(offers=slots(room)))
    members = gangs.submit("gang", *[MEMBER] * (room + 1))
    gangs.add_group("gang", minimum)
    assert gangs.wait_until_bound(members, room) == gangs.nodes_of(members) == [only] * room
    [joined] = sandbox.nodes(node(offers=slots(1)))
    assert gangs.wait_until_bound(members) == [*[only] * room, joined]


def test_members_see_each_other(sandbox: Sandbox, gangs: Gangs) -> None:
    """Anti-affinity holds between the members of a gang, although none of them is bound yet."""
    nodes = sandbox.nodes(node(), node())
    gangs.add_group("gang", 3)
    members = gangs.submit("gang", *[pod(CREW, affinity=pod_affinity(required=[near(CREW)], anti=True))] * 3)
    gangs.assert_refused(members)
    nodes += sandbox.nodes(node())
    assert gangs.wait_until_bound(members) == nodes


def add_ranked(gangs: Gangs, name: str, member: Manifest, size: int, **spec: object) -> list[str]:
    gangs.add_group(name, size, priorityClassName=member["spec"]["priorityClassName"], **spec)
    return gangs.submit(name, *[member] * size)


@pytest.mark.preemption
@pytest.mark.parametrize(
    ("layout", "victims"),
    [
        pytest.param([[LOW], [HIGH], [MEDIUM]], {"0-0", "2-0"}, id="on-several-nodes"),
        pytest.param([[LOW, MEDIUM, LOW]], {"0-0", "0-2"}, id="no-needless-victim"),
        pytest.param([[LOW], [HIGH], [HIGH]], set(), id="none-unless-all-fit"),
    ],
)
def test_gang_preempts_as_one(
    sandbox: Sandbox, gangs: Gangs, layout: list[list[int]], victims: set[str]
) -> None:
    """A gang preempts lower pods if that lets all of it in, and spares the highest that can stay."""
    contest = Contest(sandbox)
    nodes = sandbox.nodes(*(node(offers=slots(len(priorities))) for priorities in layout))
    for number, priorities in enumerate(layout):
        for index, priority in enumerate(priorities):
            contest.add_running_pod(f"{number}-{index}", contest.pod(priority), nodes[number])
    sandbox.settle()
    members = add_ranked(gangs, "gang", contest.pod(HIGH), 2)
    if victims:
        assert gangs.wait_until_bound(members) == sorted(nodes[int(victim[0])] for victim in victims)
    else:
        gangs.assert_refused(members)
    assert contest.victims() == victims


@pytest.mark.preemption
@pytest.mark.needs(Need.CONTROLLERS)
def test_gang_spares_what_a_budget_guards(sandbox: Sandbox, gangs: Gangs) -> None:
    """A gang preempts a pod of higher priority before one whose disruption budget has no room."""
    contest = Contest(sandbox)
    [only] = sandbox.nodes(node(offers=slots(2)))
    contest.add_running_pod("guarded", contest.pod(LOW, labels=CREW), only)
    contest.add_running_pod("other", contest.pod(MEDIUM), only)
    contest.add_pdb(CREW, healthy=1, keep=1)
    assert gangs.wait_until_bound(add_ranked(gangs, "gang", contest.pod(HIGH), 1)) == [only]
    assert contest.victims() == {"other"}


@pytest.mark.preemption
def test_gang_keeps_its_nomination(sandbox: Sandbox, gangs: Gangs) -> None:
    """While its victim stops, a gang is nominated to the node, and preempts nobody else."""
    contest = Contest(sandbox)
    [first] = sandbox.nodes(node(offers=slots(2)))
    victim = contest.add_running_pod(
        "victim", contest.pod(MEDIUM, 2, terminationGracePeriodSeconds=3600), first
    )
    sandbox.settle()
    members = add_ranked(gangs, "gang", contest.pod(HIGH), 2)
    contest.wait_for_victims(["victim"], 1)
    for name in members:
        sandbox.pods.until(name, lambda seen: seen.nominated == first, "the gang to be nominated", RETRY)
    [second] = sandbox.nodes(node())
    sandbox.put([(second, named(contest.pod(LOW, 2), "cheaper"))])
    sandbox.synthetic.update(second, {"status": {"capacity": slots(2), "allocatable": slots(2)}})
    assert (gangs.nodes_of(members), is_spared(sandbox.pods.watch.current()["cheaper"])) == ([], True)
    sandbox.pods.delete(victim)
    assert gangs.wait_until_bound(members) == [first] * 2


@pytest.mark.preemption
@pytest.mark.parametrize("preemptor", ["pod", "gang"])
@pytest.mark.parametrize(("mode", "survivors"), [("single", 1), ("all", 0)], ids=["single", "all"])
def test_disruption_mode(sandbox: Sandbox, gangs: Gangs, mode: str, survivors: int, preemptor: str) -> None:
    """Under `disruptionMode: all`, preempting one of a group's pods takes them all, on every node."""
    contest = Contest(sandbox)
    sandbox.nodes(*[node(offers=slots(1))] * 2)
    members = add_ranked(gangs, "victims", contest.pod(LOW), 2, disruptionMode={mode: {}})
    gangs.wait_until_bound(members)
    sandbox.settle()
    if preemptor == "gang":
        gangs.wait_until_bound(add_ranked(gangs, "gang", contest.pod(HIGH), 1))
    else:
        assert contest.outcome(contest.pod(HIGH)).node
    contest.wait_for_victims(members, len(members) - survivors)


@pytest.mark.devices
@pytest.mark.needs(Need.CONTROLLERS)
def test_members_share_a_claim(sandbox: Sandbox, gangs: Gangs, devices: Devices) -> None:
    """Members that share a claim all go to its device's node, and it is allocated only once they all fit."""
    [first, second] = sandbox.nodes(*[node(offers=slots(1))] * 2)
    devices.add_class()
    for name in (first, second):
        devices.publish(name, device("one"))
    devices.add_claim("shared")
    devices.confirm()
    gangs.add_group("gang", 2)
    members = gangs.submit("gang", *[claiming("shared", requests=slots(1))] * 2)
    gangs.assert_refused(members)
    assert devices.allocated("shared") == {}
    for name in (first, second):
        sandbox.synthetic.update(name, {"status": {"capacity": slots(2), "allocatable": slots(2)}})
    assert gangs.wait_until_bound(members) in ([first] * 2, [second] * 2)
    assert devices.allocated("shared") == {"one": {"one"}}


@pytest.mark.devices
@pytest.mark.needs(Need.CONTROLLERS)
@pytest.mark.feature_gate("DRAWorkloadResourceClaims", since="1.36")
def test_claim_is_reserved_for_the_group(sandbox: Sandbox, gangs: Gangs, devices: Devices) -> None:
    """A claim that the group names too is reserved once, for the group, and given up when out of reach."""
    closed, open_ = sandbox.nodes(node(offers=slots(2)), node(offers=slots(0)))
    devices.add_class()
    devices.publish(closed, device("first"))
    devices.publish(open_, device("second"))
    devices.add_claim("shared")
    devices.confirm()
    member = claiming("shared", requests=slots(1))
    group = gangs.add_group("gang", 2, resourceClaims=member["spec"]["resourceClaims"])
    members = gangs.submit("gang", member, member)
    assert gangs.wait_until_bound(members) == [closed] * 2
    assert [user["uid"] for user in devices.status("shared")["reservedFor"]] == [group["metadata"]["uid"]]
    sandbox.remove(*(sandbox.pods.watch.current()[name] for name in members))
    for name, room in ((closed, 0), (open_, 2)):
        sandbox.synthetic.update(name, {"status": {"capacity": slots(room), "allocatable": slots(room)}})
    assert gangs.wait_until_bound(gangs.submit("gang", member, member)) == [open_] * 2
    assert devices.allocated("shared") == {"one": {"second"}}


@pytest.mark.feature_gate("TopologyAwareWorkloadScheduling", since="1.36")
def test_gang_stays_in_one_domain(sandbox: Sandbox, gangs: Gangs) -> None:
    """Under a topology constraint, a gang goes only to a domain that has room for all of it."""
    racks = [node({"rack": rack}, offers=slots(1)) for rack in "abb"]
    _, *together = sandbox.nodes(*racks)
    gangs.add_group("gang", 2, schedulingConstraints={"topology": [{"key": "rack"}]})
    assert gangs.wait_until_bound(gangs.submit("gang", MEMBER, MEMBER)) == together


@pytest.mark.feature_gate("TopologyAwareWorkloadScheduling", since="1.36")
def test_gang_goes_to_the_fuller_domain(sandbox: Sandbox, gangs: Gangs) -> None:
    """Of the domains that have room for a gang, it gets the one that it leaves fullest."""
    _, snug, _ = sandbox.nodes(
        *(node({"rack": str(cpus)}, offers={"cpu": str(cpus)}) for cpus in (200, 100, 400))
    )
    gangs.add_group("gang", 2, schedulingConstraints={"topology": [{"key": "rack"}]})
    assert gangs.wait_until_bound(gangs.submit("gang", *[pod(requests={"cpu": "40"})] * 2)) == [snug] * 2


WORKLOAD = {"workloadRef": {"workloadName": "job", "templateName": "part"}}


@composite
@pytest.mark.parametrize("last", ["pod", "composite", "node"])
def test_gang_of_gangs(sandbox: Sandbox, gangs: Gangs, last: str) -> None:
    """No group of a composite gang is placed until `minGroupCount` of them exist and fit, at any depth."""
    nodes = sandbox.nodes(node(offers=slots(2 if last == "node" else 3)))
    if last != "composite":
        gangs.add_composite("root", 2, **WORKLOAD)
    gangs.add_composite("inner", 1, parentCompositePodGroupName="root", **WORKLOAD)
    gangs.add_group("leader", 1, parentCompositePodGroupName="root", **WORKLOAD)
    gangs.add_group("workers", 2, parentCompositePodGroupName="inner", **WORKLOAD)
    members = gangs.submit("leader", MEMBER) + gangs.submit(
        "workers", *[MEMBER] * (1 if last == "pod" else 2)
    )
    if last == "node":
        gangs.assert_refused(members)
    assert gangs.nodes_of(members) == []
    if last == "pod":
        members += gangs.submit("workers", MEMBER)
    elif last == "composite":
        gangs.add_composite("root", 2, **WORKLOAD)
    else:
        nodes += sandbox.nodes(node(offers=slots(1)))
    assert sorted({*gangs.wait_until_bound(members)}) == nodes


@composite
@pytest.mark.preemption
def test_composite_is_preempted_whole(sandbox: Sandbox, gangs: Gangs) -> None:
    """Under a composite's `disruptionMode: all`, preempting one pod takes those of all its groups."""
    contest = Contest(sandbox)
    sandbox.nodes(*[node(offers=slots(1))] * 2)
    member = contest.pod(LOW)
    shared: Manifest = {
        **WORKLOAD,
        "disruptionMode": {"all": {}},
        "priorityClassName": member["spec"]["priorityClassName"],
    }
    gangs.add_composite("root", 2, **shared)
    members = []
    for name in ("leader", "worker"):
        gangs.add_group(name, 1, parentCompositePodGroupName="root", **shared)
        members += gangs.submit(name, member)
    gangs.wait_until_bound(members)
    assert contest.outcome(contest.pod(HIGH)).node
    contest.wait_for_victims(members, 2)

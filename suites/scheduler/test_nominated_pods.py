"""Preemption together with the other filters, and how they see a pod that is nominated but not yet bound."""

from typing import Any

import pytest

from kubeplace.helpers.admission import skip_if_forbidden
from kubeplace.helpers.cluster import Need
from kubeplace.helpers.kube.labels import own_key
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.objects import (
    container,
    merged,
    named,
    near,
    node,
    pod_affinity,
    slots,
    spread,
)
from kubeplace.helpers.preemption import Contest, is_spared
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.helpers.scheduler.decision import Decision
from kubeplace.helpers.util.deadlines import SCHEDULING
from kubeplace.helpers.volumes import FITS, Storage, mounting
from kubeplace.suites.scheduler.marks import Defect

pytestmark = [pytest.mark.pod_preemption, pytest.mark.preemption, pytest.mark.needs(Need.SYNTHETIC_NODES)]

LOW, MEDIUM, HIGH, TOP = 10, 20, 30, 40
RACK = own_key("rack")
WEB = {"app": "web"}
SEAT = {own_key("seat"): "1"}
SEATS = {own_key("seat"): "9"}
# Keywords for `Contest.pod`.
PORT: Manifest = {"containers": [container(requests=SEAT, ports=[{"containerPort": 80, "hostPort": 54331}])]}
IS_WEB: Manifest = {"labels": WEB}
SHUNS_WEB: Manifest = {"affinity": pod_affinity(required=[near(WEB, RACK)], anti=True)}
NEEDS_WEB: Manifest = {"affinity": pod_affinity(required=[near(WEB, RACK)])}
SPREADS: Manifest = IS_WEB | {"topologySpreadConstraints": [spread(WEB, RACK)]}


@pytest.mark.parametrize(
    ("here", "next_door", "preemptor", "victims"),
    [
        pytest.param([{}, PORT], [], PORT, {"here-1"}, id="host-port"),
        pytest.param([{}, SHUNS_WEB], [], IS_WEB, {"here-1"}, id="residents-anti-affinity"),
        pytest.param([IS_WEB, {}, IS_WEB], [], SPREADS, {"here-0", "here-2"}, id="spread"),
        pytest.param([IS_WEB, {}, {}, {}], [IS_WEB], NEEDS_WEB, {"here-0"}, id="partner-next-door"),
        pytest.param([IS_WEB, {}, {}, {}], [], NEEDS_WEB, None, id="partner-would-go"),
        pytest.param([{}], [IS_WEB], SHUNS_WEB, None, id="rival-next-door"),
    ],
)
def test_victims_follow_the_filters(
    sandbox: Sandbox,
    here: list[Manifest],
    next_door: list[Manifest],
    preemptor: Manifest,
    victims: set[str] | None,
) -> None:
    """A pod preempts just those that keep it off a node, never on another node, nor its only partners."""
    contest = Contest(sandbox)
    # Only the first has slots. The second shares its rack, and the third is an empty one.
    host, neighbour, _ = sandbox.nodes(
        node({RACK: "a"}, offers=slots(4) | SEATS), node({RACK: "a"}), node({RACK: "b"})
    )
    with skip_if_forbidden("host ports"):
        for index, fields in enumerate(here):
            contest.add_running_pod(f"here-{index}", contest.pod(LOW + index, **fields), host)
    for index, fields in enumerate(next_door):
        contest.add_running_pod(f"next-door-{index}", contest.pod(LOW, 0, **fields), neighbour)
    assert contest.outcome(contest.pod(HIGH, **preemptor)) == (host if victims else None, victims or set())


@pytest.mark.volumes
@pytest.mark.needs(Need.CONTROLLERS)
@pytest.mark.parametrize(
    ("access", "wanted", "reason"),
    [
        pytest.param("ReadWriteOncePod", "theirs", "ReadWriteOncePod", id="sole-user"),
        pytest.param("ReadWriteOnce", "ours", "volume count", id="attach-limit"),
    ],
)
def test_volumes_are_a_reason_to_preempt(
    sandbox: Sandbox, storage: Storage, access: str, wanted: str, reason: str
) -> None:
    """A pod preempts the one that has its `ReadWriteOncePod` claim, or its node's last attachment."""
    contest = Contest(sandbox)
    [only] = sandbox.nodes(node(offers=slots(9)))
    storage.install_driver(only, 1)
    for claim in ("theirs", "ours"):
        storage.add_bound_claim(claim, access)
    storage.assert_answers(mounting("theirs"), {only: FITS})
    contest.add_running_pod(
        "bystander", contest.pod(LOW, volumes=[{"name": "scratch", "emptyDir": {}}]), only
    )
    contest.add_running_pod("user", contest.pod(MEDIUM, volumes=mounting("theirs")["spec"]["volumes"]), only)
    storage.assert_answers(mounting(wanted), {only: reason})
    assert contest.outcome(contest.pod(HIGH, volumes=mounting(wanted)["spec"]["volumes"])) == (only, {"user"})


def nominate(sandbox: Sandbox, contest: Contest, on: str, priority: int = HIGH, **fields: Any) -> Decision:
    """A pod that has preempted another, which with no kubelet stays terminating. The node needs 10 slots."""
    contest.add_running_pod("victim", contest.pod(LOW, 5, terminationGracePeriodSeconds=3600), on)
    large: Manifest = {"containers": [container("large", requests=slots(6))]}
    with skip_if_forbidden("host ports"):
        nominee = contest.enter(merged(contest.pod(priority, **fields), {"spec": large}))
    assert (nominee.node, nominee.nominated) == (None, on)
    sandbox.pods.until(
        "victim",
        lambda seen: "deletionTimestamp" in seen.pod["metadata"],
        "the victim to be told to stop",
        SCHEDULING,
    )
    return nominee


UNSEEN_OBJECTION = Defect(
    "a nominated pod's anti-affinity does not keep out a pod that has none", "1.29-1.37"
)
KEPT_NOMINATION = Defect(
    "a pod stays nominated to a node that a higher preemptor has taken over", "1.35-1.37"
)
UNHEEDED_NOMINEE = Defect(
    "kube-scheduler does not retry a pod when the nominated pod in its way is deleted", "1.29-1.32"
)


@pytest.mark.parametrize(
    ("nominee", "newcomer", "reason"),
    [
        pytest.param(PORT, PORT, "free ports", id="host-port"),
        pytest.param(IS_WEB, SHUNS_WEB, "anti-affinity", id="shunned"),
        pytest.param(SHUNS_WEB, IS_WEB, "anti-affinity", id="shunning"),
        pytest.param(IS_WEB, SPREADS, "spread", id="spread"),
    ],
)
@pytest.mark.local_only
def test_nominated_pod_is_in_the_way(
    request: pytest.FixtureRequest,
    sandbox: Sandbox,
    nominee: Manifest,
    newcomer: Manifest,
    reason: str,
) -> None:
    """A nominated pod counts in each filter for pods of its priority or less, until it is deleted."""
    contest = Contest(sandbox)
    host, _ = sandbox.nodes(node({RACK: "a"}, offers=slots(10) | SEATS), node({RACK: "b"}))
    nominated = nominate(sandbox, contest, host, **nominee)
    [higher] = sandbox.ask_each({host: contest.pod(TOP, policy="Never", requests=SEAT, **newcomer)}).values()
    assert higher.node == host
    sandbox.settle()
    waiting = sandbox.schedule(contest.pod(HIGH, policy="Never", requests=SEAT, **newcomer))
    UNSEEN_OBJECTION.check(request, sandbox, seen=nominee is SHUNS_WEB and waiting.node == host)
    sandbox.assert_pending(waiting, reason)
    UNHEEDED_NOMINEE.skip_if_hidden(sandbox)
    sandbox.pods.delete(nominated.pod)
    assert UNHEEDED_NOMINEE.wait_until_bound(request, sandbox, waiting.name).node == host


def test_nominated_pod_is_no_partner(sandbox: Sandbox) -> None:
    """Affinity is not met by a pod that is only nominated, since it may yet go elsewhere."""
    contest = Contest(sandbox)
    [only] = sandbox.nodes(node({RACK: "a"}, offers=slots(10)))
    nominate(sandbox, contest, only, **IS_WEB)
    waiting = sandbox.schedule(contest.pod(MEDIUM, 0, **NEEDS_WEB))
    sandbox.assert_pending(waiting, "pod affinity")
    sandbox.pods.delete(sandbox.pods.watch.current()["victim"])
    assert sandbox.wait_until_bound(waiting.name).node == only


def test_no_second_victim_while_the_first_stops(sandbox: Sandbox) -> None:
    """A preemptor whose victim is still terminating keeps its nomination, and preempts nobody else."""
    contest = Contest(sandbox)
    [first] = sandbox.nodes(node(offers=slots(10)))
    nominee = nominate(sandbox, contest, first)
    [second] = sandbox.nodes(node())
    sandbox.put([(second, named(contest.pod(LOW - 1, 5), "cheaper"))])
    sandbox.synthetic.update(second, {"status": {"capacity": slots(10), "allocatable": slots(10)}})
    again = sandbox.wait_until_refused(nominee.name, "terminating pod on the nominated node")
    assert (again.nominated, is_spared(sandbox.pods.watch.current()["cheaper"])) == (first, True)


def test_higher_preemptor_takes_over_the_nomination(request: pytest.FixtureRequest, sandbox: Sandbox) -> None:
    """A pod of higher priority that preempts on the same node ends the lower one's nomination."""
    contest = Contest(sandbox)
    [only] = sandbox.nodes(node(offers=slots(10)))
    lower = nominate(sandbox, contest, only, MEDIUM)
    higher = contest.enter(contest.pod(HIGH, 6))
    assert higher.nominated == only
    with KEPT_NOMINATION.as_a_timeout(request, sandbox, SCHEDULING) as deadline:
        sandbox.pods.until(lower.name, lambda seen: not seen.nominated, "its nomination to end", deadline)
    sandbox.pods.delete(sandbox.pods.watch.current()["victim"])
    assert sandbox.wait_until_bound(higher.name).node == only

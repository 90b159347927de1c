"""Pod preemption: who may preempt, and what happens to the preemptor and its victim."""

import pytest

from kubeplace.helpers.admission import skip_if_forbidden
from kubeplace.helpers.cluster import Need
from kubeplace.helpers.errors import EnvironmentFault, KnownDefect
from kubeplace.helpers.kube.manifests import Manifest, name_of, path_of
from kubeplace.helpers.objects import (
    SLOT,
    condition,
    near,
    node,
    pod,
    pod_affinity,
    replica_set,
    slots,
    taint,
)
from kubeplace.helpers.preemption import Contest
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.helpers.scheduler.decision import Decision, is_decided
from kubeplace.helpers.util.deadlines import SCHEDULING
from kubeplace.suites.scheduler.marks import Defect, conformance

pytestmark = [pytest.mark.pod_preemption, pytest.mark.preemption, pytest.mark.needs(Need.SYNTHETIC_NODES)]

LOW, MEDIUM, HIGH = 10, 20, 30
STATUS_OVERWRITTEN = Defect(
    "kube-scheduler writes the preemptor's status over its victim's",
    "1.29.0-1.29.8 1.30.0-1.30.4 1.31.0-1.31.0",
)


@conformance("preemption.go", "validates basic preemption works")
def test_lowest_priority_makes_way(sandbox: Sandbox) -> None:
    """With every node full, a pod of high priority takes the place of the one pod of the lowest."""
    contest = Contest(sandbox)
    first, second = sandbox.nodes(node(offers=slots(2)), node(offers=slots(2)))
    contest.add_running_pod("low", contest.pod(LOW), first, minutes_old=9)
    for index, name in enumerate([first, second, second]):
        contest.add_running_pod(f"medium-{index}", contest.pod(MEDIUM), name)
    assert contest.outcome(contest.pod(HIGH)) == (first, {"low"})


@conformance("preemption.go", "validates lower priority pod preemption by critical pod")
def test_critical_pod_outranks_every_user(sandbox: Sandbox) -> None:
    """A `system-cluster-critical` pod preempts even a pod of the highest priority that users can have."""
    contest = Contest(sandbox)
    [only] = sandbox.nodes(node(offers=slots(1)))
    contest.add_running_pod("highest", contest.pod(10**9), only)
    # Harmless anywhere: it is confined to the case's node, and no other has slots to free.
    critical = pod(requests=slots(1), priorityClassName="system-cluster-critical")
    with skip_if_forbidden("critical pods outside kube-system"):
        assert contest.outcome(critical) == (only, {"highest"})


@pytest.mark.parametrize(
    ("priority", "size", "policy"),
    [
        pytest.param(MEDIUM, 1, "Never", id="policy-Never"),
        pytest.param(LOW, 1, "PreemptLowerPriority", id="equal-priority"),
        pytest.param(MEDIUM, 2, "PreemptLowerPriority", id="not-enough-to-gain"),
    ],
)
def test_no_preemption(sandbox: Sandbox, priority: int, size: int, policy: str) -> None:
    """A pod preempts nothing if its policy is `Never`, or if the pods below it hold too little."""
    contest = Contest(sandbox)
    [only] = sandbox.nodes(node(offers=slots(2)))
    contest.add_running_pod("low", contest.pod(LOW), only)
    contest.add_running_pod("high", contest.pod(HIGH), only)
    assert contest.outcome(contest.pod(priority, size, policy=policy)) == (None, set())
    sandbox.pods.delete(sandbox.record.decisions[-1].pod)
    # The control: with that one condition changed, the pod does preempt.
    assert contest.outcome(contest.pod(MEDIUM)) == (only, {"low"})


def test_only_where_it_helps(sandbox: Sandbox) -> None:
    """A cheaper victim is spared if its node would refuse the preemptor anyway."""
    contest = Contest(sandbox)
    closed, open_ = sandbox.nodes(node(offers=slots(1), taints=[taint("closed")]), node(offers=slots(1)))
    contest.add_running_pod(
        "low", contest.pod(LOW, tolerations=[{"key": "closed", "operator": "Exists"}]), closed
    )
    contest.add_running_pod("medium", contest.pod(MEDIUM), open_)
    assert contest.outcome(contest.pod(HIGH)) == (open_, {"medium"})


def test_anti_affinity_is_a_reason_to_preempt(sandbox: Sandbox) -> None:
    """A pod preempts the one that its anti-affinity forbids, and no other."""
    contest, rival = Contest(sandbox), {"app": "rival"}
    [only] = sandbox.nodes(node(offers=slots(3)))
    contest.add_running_pod("bystander", contest.pod(LOW), only)
    contest.add_running_pod("rival", contest.pod(MEDIUM, labels=rival), only)
    preemptor = contest.pod(HIGH, affinity=pod_affinity(required=[near(rival)], anti=True))
    assert contest.outcome(preemptor) == (only, {"rival"})


def preempt_slow_victim(sandbox: Sandbox, contest: Contest, on: str) -> tuple[Manifest, Manifest, Decision]:
    """The victim before and after, and the preemptor. With no kubelet, the victim stays terminating."""
    before = contest.add_running_pod("victim", contest.pod(LOW, terminationGracePeriodSeconds=3600), on)
    preemptor = contest.enter(contest.pod(HIGH, 2))
    assert (preemptor.node, preemptor.nominated) == (None, on)
    after = sandbox.pods.watch.until(
        lambda pods: pods.get("victim") or sandbox.pods.watch.deleted["victim"],
        lambda victim: "deletionTimestamp" in victim["metadata"],
        what="the victim to be told to stop",
        within=SCHEDULING,
    )
    return before, after, preemptor


def test_nominated_node_is_kept_for_the_preemptor(sandbox: Sandbox) -> None:
    """While its victim stops, a preemptor is nominated to the node, whose room no lesser pod may take."""
    contest = Contest(sandbox)
    [only] = sandbox.nodes(node(offers=slots(2)))
    _, victim, preemptor = preempt_slow_victim(sandbox, contest, only)
    lesser = sandbox.schedule(contest.pod(LOW))
    assert lesser.ruled_out(SLOT) == 1
    sandbox.pods.delete(victim)
    assert sandbox.wait_until_bound(preemptor.name).node == only


@conformance("preemption.go", "validates pod disruption condition is added to the preempted pod")
def test_victim_is_told_why(sandbox: Sandbox) -> None:
    """A victim gets its whole grace period, and a `DisruptionTarget` condition that names preemption."""
    [only] = sandbox.nodes(node(offers=slots(2)))
    _, victim, _ = preempt_slow_victim(sandbox, Contest(sandbox), only)
    told = condition(victim, "DisruptionTarget")
    assert (told.get("status"), told.get("reason")) == ("True", "PreemptionByScheduler")
    assert victim["metadata"]["deletionGracePeriodSeconds"] == 3600


def test_victim_keeps_its_own_status(request: pytest.FixtureRequest, sandbox: Sandbox) -> None:
    """Apart from a `DisruptionTarget` condition, preemption changes nothing in the victim's status."""
    STATUS_OVERWRITTEN.expect(request, sandbox.cluster.release)
    [only] = sandbox.nodes(node(offers=slots(2)))
    before, after, _ = preempt_slow_victim(sandbox, Contest(sandbox), only)
    kept = [state for state in after["status"].get("conditions", []) if state["type"] != "DisruptionTarget"]
    if after["status"] | {"conditions": kept} == {
        "phase": "Pending",
        "qosClass": "BestEffort",
        "conditions": [],
    }:
        raise KnownDefect("the running victim now has the status of a new pod")
    assert after["status"] | {"conditions": kept} == before["status"]


@conformance("preemption.go", "runs ReplicaSets to verify preemption running path")
@pytest.mark.needs(Need.CONTROLLERS)
def test_replica_sets(sandbox: Sandbox) -> None:
    """One ReplicaSet's pod displaces the lowest one's, whose replacements wait until there is room again."""
    contest, watch = Contest(sandbox), sandbox.pods.watch
    [only] = sandbox.nodes(node(offers=slots(4)))
    sandbox.synthetic.confirm()

    def start(name: str, priority: int, replicas: int, size: int) -> Manifest:
        template = sandbox.confined(contest.pod(priority, size))
        return sandbox.create(replica_set(name, template, {"set": name}, replicas))

    def decided(name: str, replicas: int) -> list[Decision]:
        return watch.until(
            lambda pods: [
                Decision(seen)
                for seen in pods.values()
                if seen["metadata"]["labels"].get("set") == name and is_decided(seen)
            ],
            lambda found: len(found) == replicas,
            what=f"the {replicas} pods of {name} to be made and decided on",
            within=SCHEDULING,
            blame=EnvironmentFault,
        )

    start("low", LOW, 2, 1)
    start("medium", MEDIUM, 2, 1)
    low, medium = decided("low", 2), decided("medium", 2)
    assert [decision.node for decision in low + medium] == [only] * 4
    high = start("high", HIGH, 1, 2)
    [preemptor] = decided("high", 1)
    assert (preemptor.node or preemptor.nominated) == only
    assert sandbox.wait_until_bound(preemptor.name).node == only
    assert {seen.name for seen in low + medium} & watch.deleted.keys() == {seen.name for seen in low}
    replacements = decided("low", 2)
    assert [replacement.ruled_out(SLOT) for replacement in replacements] == [1, 1]
    sandbox.api.patch(path_of(high), {"spec": {"replicas": 0}})
    assert [sandbox.wait_until_bound(name_of(replacement.pod)).node for replacement in replacements] == [
        only,
        only,
    ]

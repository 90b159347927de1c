"""The settings of the profile under test that no other subject shows, down to one changed number."""

from contextlib import suppress
from itertools import pairwise

import pytest

from kubeplace.helpers.cluster import Need
from kubeplace.helpers.kube.manifests import name_of
from kubeplace.helpers.objects import (
    having,
    near,
    node,
    node_affinity,
    pod,
    pod_affinity,
    priority_class,
    service,
    slots,
)
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.helpers.sandbox.survey import assert_weights
from kubeplace.helpers.sandbox.topology import two_domains
from kubeplace.helpers.scheduler.added_affinity import labels_to_meet, labels_to_miss, ways_to_meet
from kubeplace.helpers.scheduler.reference_models.spread import default_constraints
from kubeplace.helpers.util.deadlines import NEW_OBJECT
from kubeplace.helpers.waiting import eventually

pytestmark = [pytest.mark.profiles, pytest.mark.needs(Need.SYNTHETIC_NODES)]

WEB, DB = {"app": "web"}, {"app": "db"}
USUAL = ("cpu", "memory", "ephemeral-storage")


def share(resource: str, percent: float) -> dict[str, str]:
    """Of a node so large, with figures so far from a rounding, that DaemonSets' pods change no score."""
    in_bytes = resource != "cpu" and "/" not in resource
    return {resource: f"{int(percent * 40)}Gi" if in_bytes else str(int(percent * 10))}


def requestable(*resources: str) -> list[str]:
    return [name for name in dict.fromkeys(resources) if name in USUAL or "/" in name or "hugepages-" in name]


def test_weights(sandbox: Sandbox) -> None:
    """Each score plugin gives a node the lead that its weight says, and none if it is disabled."""
    assert_weights(sandbox)


def test_score_at_each_utilization(sandbox: Sandbox) -> None:
    """From an empty node to a full one, NodeResourcesFit scores as the profile's strategy and shape say."""
    strategy = sandbox.cluster.profile.strategy
    resource = requestable(*strategy.resources, "cpu")[0]
    corners = {used + step for used, _ in strategy.shape for step in (-1, 0, 1) if 0 <= used + step < 100}
    nodes = sandbox.nodes(*[node(offers=share(resource, 100))] * 2)
    held = dict.fromkeys(nodes, 0)
    # The nodes overtake each other, which keeps their scores close enough to compare by placements.
    for _, used in pairwise(sorted({0, 15, 35, 50, 65, 85, 99} | corners)):
        emptier = min(held, key=held.__getitem__)
        sandbox.place(pod(requests=share(resource, used - held[emptier])), emptier)
        held[emptier] = used
        decision = sandbox.schedule(pod(requests=share(resource, 0.5)))
        sandbox.assert_ranking(decision)
        sandbox.remove(decision.pod)


def test_each_resource_counts_as_stated(sandbox: Sandbox) -> None:
    """A node that is short of one resource loses what the profile's resource lists and weights say."""
    profile = sandbox.cluster.profile
    resources = requestable(*USUAL, *profile.strategy.resources, *profile.balanced)

    def shares(percents: dict[str, float], otherwise: float) -> dict[str, str]:
        return {**share(name, percents.get(name, otherwise)) for name in resources}

    nodes = sandbox.nodes(*[node(offers=shares({}, 100))] * len(resources))
    base: dict[str, float] = {"cpu": 1, "memory": 2}
    for name, scarce in zip(nodes, resources, strict=True):
        sandbox.place(pod(requests=shares(base | {scarce: base.get(scarce, 3) + 70}, 3)), name)
    sandbox.assert_ranking(sandbox.schedule(pod(requests=shares({"cpu": 0.5, "memory": 20.5}, 8.5))))


def test_hard_pod_affinity_weight(sandbox: Sandbox) -> None:
    """A resident that requires the pod's company draws it with exactly `hardPodAffinityWeight`."""
    weight = sandbox.cluster.profile.hard_pod_affinity_weight
    requiring, preferring, _ = sandbox.nodes(node(), node(), node())
    sandbox.place(pod(WEB, affinity=pod_affinity(required=[near(WEB)])), requiring)
    sandbox.place(pod(DB), preferring)
    one_more = pod_affinity(preferred=[(part, near(DB)) for part in (weight, 1) if part])
    sandbox.assert_ranking(sandbox.schedule(pod(WEB, affinity=one_more)))


def test_added_requirement(sandbox: Sandbox) -> None:
    """A node takes pods if it meets a required term of `addedAffinity`, and only then, if there is any."""
    terms = sandbox.cluster.profile.required_terms
    other, *meeting = sandbox.nodes(node(), node(), *map(node, ways_to_meet(terms)))
    changes = labels_to_miss(terms, sandbox.synthetic.written[other])
    sandbox.synthetic.update(other, {"metadata": {"labels": changes or {}}})
    sandbox.synthetic.update(meeting[0], {})  # a probe can reach this one, and so prove both changes
    assert sandbox.admitting(pod()) == {*meeting, *([] if changes else [other])}


def test_added_preference(sandbox: Sandbox) -> None:
    """The preferred terms of `addedAffinity` count with their weights, beside the pod's own."""
    profile = sandbox.cluster.profile
    terms = [term["preference"] for term in profile.preferred_terms]
    missing = (labels_to_miss([term], node()) or {} for term in terms)
    kinds = [*ways_to_meet(terms), *({key: value for key, value in own.items() if value} for own in missing)]
    usable = [labels for labels in kinds if labels_to_meet(profile.required_terms, node(labels)) is not None]
    sandbox.nodes(node(WEB), node({"foo": "bar"}), *map(node, usable))
    sandbox.assert_ranking(sandbox.schedule(pod(affinity=node_affinity(preferred=[(100, having(WEB))]))))


def test_default_spread_constraints(sandbox: Sandbox) -> None:
    """A Service's pod that has no spread constraint of its own is spread by the profile's default ones."""
    sandbox.cluster.require_role("workloads")
    constraints = default_constraints(sandbox.cluster.profile)
    for labels in (DB, WEB):
        sandbox.create(service(labels["app"], labels))
    one, other = two_domains(sandbox.cluster, [constraint["topologyKey"] for constraint in constraints])
    _, crowded, beside = sandbox.nodes(node(one), node(other, offers=slots(1000)), node(other))
    sandbox.put((name, pod(WEB)) for name in (crowded, crowded, crowded, beside))

    def is_spread() -> None:
        decision = sandbox.schedule(pod(WEB))
        try:
            sandbox.assert_ranking(decision)
        finally:
            sandbox.remove(decision.pod)

    # Nothing else shows that the scheduler has heard of a Service. The pod after this one gives the verdict.
    with suppress(TimeoutError):
        eventually(is_spread, what="", within=NEW_OBJECT, blame=TimeoutError)
    del sandbox.record.decisions[:]
    is_spread()
    hard = [rule["maxSkew"] for rule in constraints if rule["whenUnsatisfiable"] == "DoNotSchedule"]
    for _ in range(min(max(hard, default=1), 100) + 1):
        sandbox.assert_ranking(sandbox.schedule(pod(DB, requests=slots(1))))


def test_preempts_unless_disabled(sandbox: Sandbox) -> None:
    """A pod makes room for itself exactly if the profile has DefaultPreemption."""
    [only] = sandbox.nodes(node(offers=slots(1)))
    low, high = (name_of(sandbox.create(priority_class(f"of-{value}", value))) for value in (10, 20))
    sandbox.place(pod(requests=slots(1), priorityClassName=low), only)
    sandbox.settle()
    decision = sandbox.schedule(pod(requests=slots(1), priorityClassName=high))
    assert (decision.node or decision.nominated) == (only if sandbox.cluster.profile.preempts else None)

"""An extender's say in filtering, scoring and preemption, on a kube-scheduler of the case's own."""

from collections.abc import Callable

import pytest

from kubeplace.helpers.cluster import Need
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.objects import SLOT, having, node, node_affinity, pod, slots
from kubeplace.helpers.preemption import Contest
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.helpers.scheduler.extender import ExtenderServer

pytestmark = [
    pytest.mark.profiles,
    pytest.mark.local_only,
    pytest.mark.needs(Need.SYNTHETIC_NODES, Need.OWN_SCHEDULER),
]

# The extenders favour the second node, which the scheduler itself would not choose.
SECOND = "-node-2"


def extend(sandbox: Sandbox, fields: Manifest, **verbs: Callable[[Manifest], object]) -> None:
    server = sandbox.cleanup.enter_context(ExtenderServer(**verbs))
    sandbox.start_scheduler({}, extenders=[server.configuration | fields])


def preferring_the_first(lead: int) -> Manifest:
    return pod(
        affinity=node_affinity(
            preferred=[(100, having({"rank": "first"})), (100 - lead, having({"rank": "second"}))]
        )
    )


def test_extender_filters_the_pods_that_it_manages(sandbox: Sandbox) -> None:
    """A pod that asks for an extender's resource goes only where it allows. Other pods go anywhere."""
    extend(
        sandbox,
        {"managedResources": [{"name": SLOT}]},
        filter=lambda asked: {"NodeNames": [name for name in asked["NodeNames"] if name.endswith(SECOND)]},
    )
    first, second = sandbox.nodes(*[node(offers=slots(9))] * 2)
    assert (sandbox.admitting(pod(requests=slots(1))), sandbox.admitting(pod())) == (
        {second},
        {first, second},
    )


def test_extenders_score_counts_ten_times_its_weight(sandbox: Sandbox) -> None:
    """An extender's score, from 0 to 10, adds ten times that for each unit of its weight."""
    extend(
        sandbox,
        {"weight": 3},
        prioritize=lambda asked: [
            {"Host": name, "Score": 2 * name.endswith(SECOND)} for name in asked["NodeNames"]
        ],
    )
    first, second = sandbox.nodes(node({"rank": "first"}), node({"rank": "second"}))
    # Its 60 points are worth 30 of NodeAffinity's.
    assert [sandbox.schedule(preferring_the_first(lead)).node for lead in (29, 31)] == [second, first]


@pytest.mark.preemption
def test_extender_chooses_among_nodes_to_preempt_on(sandbox: Sandbox) -> None:
    """The scheduler preempts only on a node that the extender has left among the candidates."""

    def only_the_second(asked: Manifest) -> Manifest:
        kept = {name: own for name, own in asked["NodeNameToMetaVictims"].items() if name.endswith(SECOND)}
        return {"NodeNameToMetaVictims": kept}

    extend(sandbox, {}, preempt=only_the_second)
    contest = Contest(sandbox)
    first, second = sandbox.nodes(*[node(offers=slots(1))] * 2)
    contest.add_running_pod("low", contest.pod(10), first)
    contest.add_running_pod("medium", contest.pod(20), second)
    assert contest.outcome(contest.pod(30)) == (second, {"medium"})

"""Placement among more nodes than the scheduler scores for one pod."""

import pytest

from kubeplace.helpers.cluster import Need
from kubeplace.helpers.errors import Unavailable
from kubeplace.helpers.objects import having, node, node_affinity, pod, rule, term
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.helpers.sandbox.score_checks import skip_if_unmodelled

pytestmark = [
    pytest.mark.large_clusters,
    pytest.mark.slow,
    pytest.mark.alone,
    pytest.mark.needs(Need.SYNTHETIC_NODES, Need.DISPOSABLE),
]


def numbered(sandbox: Sandbox, numbers: range) -> list[str]:
    return sandbox.nodes(*(node({"number": str(number)}) for number in numbers))


def test_right_node_among_a_thousand(sandbox: Sandbox) -> None:
    """Among 1,000 nodes a pod finds the only one that fits, and the best of the 99 that do."""
    nodes = numbered(sandbox, range(1000))
    for number in (0, 499, 999):
        assert sandbox.schedule(pod(nodeSelector={"number": str(number)})).node == nodes[number]
    for number in (901, 950, 999):
        affinity = node_affinity(
            required=[term(rule("number", "Gt", "900"))], preferred=[(1, having({"number": str(number)}))]
        )
        sandbox.assert_ranking(sandbox.schedule(pod(affinity=affinity)), infer=False)


@pytest.mark.needs(Need.SCHEDULER_LOG)
def test_only_a_share_of_nodes_is_scored(sandbox: Sandbox) -> None:
    """The search stops at the profile's share of nodes, by default 50% less 1% for each 125, or at 100."""
    others, profile = sandbox.synthetic.hold_count(), sandbox.cluster.profile
    if not profile.weights["NodeAffinity"] or profile.preferred_terms:
        raise Unavailable("needs a profile in which only a pod's own preferences give NodeAffinity scores")
    nodes: list[str] = []
    # A small percentage shows only where it comes to more than 100 nodes.
    telling = min(10_500 // (profile.percentage_to_score or 50), 1000)
    for size in (99, 150, 250, *[telling] * (telling > 250)):
        nodes += numbered(sandbox, range(len(nodes), size))
        enough = profile.nodes_to_score(others + size)
        for _ in range(3):  # each search starts where the last one stopped
            decision = sandbox.schedule(pod(affinity=node_affinity(preferred=[(1, having({"number": "0"}))])))
            scored = decision.weighted or {}
            assert len(scored) == min(size, enough)
            skip_if_unmodelled(decision, profile)
            assert (decision.node == nodes[0]) == (nodes[0] in scored)
        sandbox.record.figures[f"scored of {size}"] = len(scored)

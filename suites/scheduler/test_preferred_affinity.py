"""The NodeAffinity score: preferred terms."""

import pytest

from kubeplace.helpers.cluster import Need
from kubeplace.helpers.objects import having, node, node_affinity, pod, rule, term
from kubeplace.helpers.sandbox import Sandbox

pytestmark = [pytest.mark.node_affinity, pytest.mark.needs(Need.SYNTHETIC_NODES)]

type Labels = dict[str, str]
A, B, C, D = {"foo": "bar"}, {"key": "value"}, {"az": "az1"}, {"abc": "az11", "def": "az22"}


@pytest.mark.core
@pytest.mark.upstream("kubernetes/kubernetes: pkg/scheduler/algorithm/priorities/node_affinity_test.go")
@pytest.mark.parametrize(
    ("terms", "labels", "scores"),
    [
        pytest.param([], [A, B, C], [0, 0, 0], id="no-affinity"),
        pytest.param([(2, A)], [D, B, C], [0, 0, 0], id="no-node-matches"),
        pytest.param([(2, A)], [A, B, C], [100, 0, 0], id="one-node-matches"),
        pytest.param([(2, A), (4, B), (5, A | B | C)], [A, A | B | C, B], [18, 100, 36], id="weights-add-up"),
    ],
)
def test_score_follows_matching_weights(
    sandbox: Sandbox, terms: list[tuple[int, Labels]], labels: list[Labels], scores: list[int]
) -> None:
    """A node scores the weights of the preferred terms that it matches, rescaled so the best gets 100."""
    nodes = sandbox.nodes(*map(node, labels))
    expected = dict(zip(nodes, scores, strict=True))
    preferred = [(weight, having(needed)) for weight, needed in terms]
    decision = sandbox.schedule(pod(affinity=node_affinity(preferred=preferred)))
    sandbox.assert_ranking(decision, {"NodeAffinity": expected})


def test_only_feasible_nodes_set_the_scale(sandbox: Sandbox) -> None:
    """A node that a required term rules out does not lower the others' scores, however well it matches."""
    lesser, better, _ = sandbox.nodes(node(A), node(B), node(A | B | C))
    affinity = node_affinity(
        required=[term(rule("az", "DoesNotExist"))],
        preferred=[(10, having(A)), (30, having(B)), (60, having(C))],
    )
    decision = sandbox.schedule(pod(affinity=affinity))
    sandbox.assert_ranking(decision, {"NodeAffinity": {lesser: 33, better: 100}})

"""Reading scores from simulated log lines, and the arithmetic of weighing."""

import random

import pytest

from kubeplace.helpers.decision import DEFAULT_WEIGHTS, Decision
from kubeplace.helpers.errors import EnvironmentFault
from kubeplace.helpers.scorelog import ScoreLog
from kubeplace.helpers.weighing import counterweights, tries_needed

ATTEMPT = 'I0101 schedule_one.go:1] "Attempting to schedule pod" pod="ns/p"'
BOUND = 'I0101 schedule_one.go:3] "Successfully bound pod to node" pod="ns/p" node="a" feasibleNodes=2'


def scored(node, score, pod="ns/p"):
    return f'"Plugin scored node for pod" pod="{pod}" plugin="ImageLocality" node="{node}" score={score}'


def scores_in(*lines):
    unread = iter(lines)
    return ScoreLog(lambda: unread).scores("ns", "p")


def test_only_the_attempt_that_bound_the_pod_counts():
    lines = (
        ATTEMPT,
        scored("gone", 9),
        ATTEMPT,
        scored("a", 5),
        scored("a", 7, "ns/p2"),
        scored("b", 0),
        BOUND,
    )
    assert scores_in(*lines) == {"a": {"ImageLocality": 5}, "b": {"ImageLocality": 0}}


@pytest.mark.parametrize(
    "lines",
    [
        (scored("a", 5), scored("b", 0), BOUND),
        (ATTEMPT, scored("a", 5), BOUND),
        (ATTEMPT, scored("a", 5), scored("a", 1).replace("Image", "Other"), scored("b", 0), BOUND),
    ],
)
def test_lost_lines_are_an_error_not_a_score(lines):
    with pytest.raises(EnvironmentFault, match="missing"):
        scores_in(*lines)


def test_a_refusal_is_counted_without_the_preemption_part():
    message = (
        "0/5 nodes are available: 1 Insufficient a.test/gpu, 1 node(s) had untolerated taint {a.b/c: d}, "
        "3 node(s) didn't match Pod's node affinity/selector. preemption: 0/5 nodes are available: "
        "1 Insufficient a.test/gpu, 4 Preemption is not helpful for scheduling."
    )
    decision = Decision({"status": {"conditions": [{"type": "PodScheduled", "message": message}]}})
    assert decision.nodes_considered == 5
    assert [decision.ruled_out(each) for each in ("a.test/gpu", "taint", "affinity", "helpful")] == [
        1,
        1,
        3,
        0,
    ]


@pytest.mark.parametrize("plugin", ["ImageLocality", "NodeAffinity", "TaintToleration"])
def test_counterweights_level_any_scores(plugin):
    chance = random.Random(7)
    free = [each for each in ("NodeAffinity", "TaintToleration", "ImageLocality") if each != plugin]
    for _ in range(60):
        expected = {plugin: {node: chance.randint(0, 100) for node in "abc"[: chance.randint(2, 3)]}}
        everything = expected | counterweights(expected, free)
        totals = {
            sum(scores[node] * DEFAULT_WEIGHTS[name] for name, scores in everything.items())
            for node in expected[plugin]
        }
        assert len(totals) == 1, everything


@pytest.mark.parametrize("nodes", [2, 3, 5, 10])
def test_a_tie_goes_unseen_less_than_once_in_ten_million(nodes):
    assert nodes * (1 - 1 / nodes) ** tries_needed(nodes) < 1e-7

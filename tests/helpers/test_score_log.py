"""Reading scores from simulated log lines."""

import pytest

from kubeplace.helpers.errors import EnvironmentFault
from kubeplace.helpers.scheduler.decision import Decision
from kubeplace.helpers.scheduler.score_log import ScoreLog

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
    assert [decision.ruled_out(reason) for reason in ("a.test/gpu", "taint", "affinity", "helpful")] == [
        1,
        1,
        3,
        0,
    ]

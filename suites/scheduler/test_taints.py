"""Taints, tolerations and cordons: the TaintToleration filter and score, and NodeUnschedulable."""

import pytest

from kubeplace.helpers.cluster import Need
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.objects import node, pod, taint
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.suites.scheduler.marks import Defect

pytestmark = [pytest.mark.taints, pytest.mark.needs(Need.SYNTHETIC_NODES)]

TAINTS = {
    "red": [taint("team", "NoSchedule", "red")],
    "blue": [taint("team", "NoSchedule", "blue")],
    "evicting": [taint("team", "NoExecute", "red")],
    "twice": [taint("team", "NoSchedule", "red"), taint("gpu")],
    "reluctant": [taint("team", "PreferNoSchedule", "red")],
}
RED = {"key": "team", "value": "red"}


def any_value(key: str, **fields: str) -> Manifest:
    return {"key": key, "operator": "Exists", **fields}


@pytest.mark.parametrize(
    ("tolerations", "admitted"),
    [
        pytest.param([], "reluctant", id="none"),
        pytest.param([RED | {"effect": "NoSchedule"}], "red reluctant", id="NoSchedule"),
        pytest.param([RED | {"effect": "NoExecute"}], "evicting reluctant", id="NoExecute"),
        pytest.param([RED], "red evicting reluctant", id="any-effect"),
        pytest.param([any_value("team", effect="NoSchedule")], "red blue reluctant", id="any-value"),
        pytest.param([RED, any_value("gpu")], "red evicting twice reluctant", id="every-taint"),
        pytest.param([any_value("", effect="NoSchedule")], "red blue twice reluctant", id="any-key"),
    ],
)
@pytest.mark.portable
def test_tolerations(sandbox: Sandbox, tolerations: list[Manifest], admitted: str) -> None:
    """A node takes a pod only if the pod tolerates each of its `NoSchedule` and `NoExecute` taints."""
    nodes = dict(
        zip(TAINTS, sandbox.nodes(*(node(taints=taints) for taints in TAINTS.values())), strict=True)
    )
    assert sandbox.admitting(pod(tolerations=tolerations)) == {nodes[name] for name in admitted.split()}


@pytest.mark.portable
def test_cordon(sandbox: Sandbox) -> None:
    """A cordoned node takes only pods that tolerate `node.kubernetes.io/unschedulable`."""
    cordoned, open_ = sandbox.nodes(node(unschedulable=True), node())
    assert sandbox.admitting(pod()) == {open_}
    tolerant = pod(tolerations=[any_value("node.kubernetes.io/unschedulable", effect="NoSchedule")])
    assert sandbox.admitting(tolerant) == {cordoned, open_}


@pytest.mark.parametrize(
    ("keys", "tolerations", "scores"),
    [
        pytest.param(["", "a", "abc"], [], [100, 67, 0], id="fewer-taints"),
        pytest.param(["a", "ab", "abcd"], [], [75, 50, 0], id="all-tainted"),
        pytest.param(["ab", "c", "acd"], [any_value("a"), any_value("b")], [100, 50, 0], id="tolerated"),
        pytest.param(["", "a"], [any_value("a", effect="NoSchedule")], [100, 0], id="other-effect"),
    ],
)
def test_score_follows_untolerated_taints(
    sandbox: Sandbox, keys: list[str], tolerations: list[Manifest], scores: list[int]
) -> None:
    """A node loses points for each `PreferNoSchedule` taint that is not tolerated; the worst gets 0."""
    nodes = sandbox.nodes(
        *(node(taints=[taint(key, "PreferNoSchedule") for key in letters]) for letters in keys)
    )
    decision = sandbox.schedule(pod(tolerations=tolerations))
    sandbox.assert_ranking(decision, {"TaintToleration": dict(zip(nodes, scores, strict=True))})


TAINTS_TOLD = Defect(
    "a refused pod's status tells the keys and values of nodes' taints", "1.29-1.33 1.34.0-1.34.1"
)


def test_refusal_names_no_taint(request: pytest.FixtureRequest, sandbox: Sandbox) -> None:
    """A pod's owner, who may not read nodes, does not learn their taints from the pod's status."""
    sandbox.nodes(node(taints=[taint("customer", "NoSchedule", "secret")]))
    refusal = sandbox.schedule(pod())
    sandbox.assert_pending(refusal, "untolerated taint", exactly=False)
    TAINTS_TOLD.check(request, sandbox, seen="{customer: secret}" in refusal.message)
    assert "secret" not in refusal.message

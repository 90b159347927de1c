"""The NodeAffinity filter: required terms and `nodeSelector`."""

import pytest

from kubeplace.helpers.cluster import Need
from kubeplace.helpers.objects import having, node, node_affinity, pod, rule, term
from kubeplace.helpers.paths import Manifest
from kubeplace.helpers.sandbox import Sandbox

pytestmark = [pytest.mark.node_affinity, pytest.mark.needs(Need.SYNTHETIC_NODES)]

LABELS = {
    "small": {"cores": "4", "disk": "hdd"},
    "medium": {"cores": "16", "disk": "ssd"},
    "large": {"cores": "128", "disk": "ssd", "gpu": ""},
    "odd": {"cores": "many"},
    "bare": {},
}
SSD, HDD = having({"disk": "ssd"}), having({"disk": "hdd"})


@pytest.fixture
def nodes(sandbox: Sandbox) -> dict[str, str]:
    """The real name of each node in LABELS."""
    return dict(zip(LABELS, sandbox.nodes(*map(node, LABELS.values())), strict=True))


def named(name: str, operator: str = "In") -> Manifest:
    return rule("metadata.name", operator, name)


@pytest.mark.parametrize(
    ("terms", "admitted"),
    [
        pytest.param([term(rule("cores", "In", "4", "many"))], "small odd", id="In"),
        pytest.param([term(rule("cores", "NotIn", "4", "many"))], "medium large bare", id="NotIn"),
        pytest.param([term(rule("gpu", "Exists"))], "large", id="Exists"),
        pytest.param([term(rule("disk", "DoesNotExist"))], "odd bare", id="DoesNotExist"),
        pytest.param([term(rule("cores", "Gt", "16"))], "large", id="Gt"),
        pytest.param([term(rule("cores", "Lt", "16"))], "small", id="Lt"),
        pytest.param(
            [term(rule("disk", "In", "ssd"), rule("cores", "Lt", "100"))], "medium", id="rules-all-hold"
        ),
        pytest.param([HDD, term(rule("gpu", "Exists"))], "small large", id="one-term-suffices"),
        pytest.param([term(), HDD], "small", id="empty-term-matches-nothing"),
        pytest.param(
            [term(rule("gpu", "Exists"), rule("gpu", "DoesNotExist")), HDD], "small", id="contradiction"
        ),
    ],
)
def test_required_terms(
    sandbox: Sandbox, nodes: dict[str, str], terms: list[Manifest], admitted: str
) -> None:
    """Exactly the nodes that match every rule of some required term take the pod."""
    wanted = {nodes[name] for name in admitted.split()}
    assert sandbox.admitting(pod(affinity=node_affinity(required=terms))) == wanted


def test_node_selector_and_affinity_both_hold(sandbox: Sandbox, nodes: dict[str, str]) -> None:
    """A pod with a `nodeSelector` and required affinity goes only where both are met."""
    affinity = node_affinity(required=[term(rule("cores", "Lt", "100"))])
    assert sandbox.admitting(pod(nodeSelector={"disk": "ssd"}, affinity=affinity)) == {nodes["medium"]}


def test_no_matching_node_leaves_the_pod_pending(sandbox: Sandbox, nodes: dict[str, str]) -> None:
    """With no node that matches, the scheduler leaves the pod pending and blames its affinity."""
    decision = sandbox.schedule(pod(affinity=node_affinity(required=[having({"disk": "tape"})])))
    assert decision.node is None
    assert decision.ruled_out("node affinity/selector") >= len(nodes)


def test_match_fields(sandbox: Sandbox, nodes: dict[str, str]) -> None:
    """`matchFields` picks or avoids a node by name, together with the term's other rules."""

    def admitting(*terms: Manifest) -> set[str]:
        admitted = sandbox.admitting(pod(affinity=node_affinity(required=terms)))
        return {short for short, name in nodes.items() if name in admitted}

    assert admitting(term(fields=[named(nodes["odd"])])) == {"odd"}
    assert admitting(term(fields=[named(nodes["odd"])]), HDD) == {"odd", "small"}
    assert admitting(SSD | {"matchFields": [named(nodes["large"], "NotIn")]}) == {"medium"}
    assert admitting(SSD | {"matchFields": [named(nodes["small"])]}) == set()

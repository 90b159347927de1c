"""The NodeAffinity filter: required terms and `nodeSelector`."""

import pytest

from kubeplace.helpers.cluster import Need
from kubeplace.helpers.errors import EnvironmentFault, KnownDefect
from kubeplace.helpers.kube.manifests import Manifest, name_of
from kubeplace.helpers.objects import condition, having, named, node, node_affinity, pod, rule, term
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.helpers.scheduler.decision import Decision
from kubeplace.helpers.util.deadlines import SCHEDULING
from kubeplace.suites.scheduler.marks import Defect, conformance, conformance_marks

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


def by_name(name: str, operator: str = "In") -> Manifest:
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
@pytest.mark.portable
def test_required_terms(
    sandbox: Sandbox, nodes: dict[str, str], terms: list[Manifest], admitted: str
) -> None:
    """Exactly the nodes that match every rule of some required term take the pod."""
    wanted = {nodes[name] for name in admitted.split()}
    assert sandbox.admitting(pod(affinity=node_affinity(required=terms))) == wanted


@conformance("predicates.go", "validates that NodeSelector is respected if matching")
@pytest.mark.portable
def test_node_selector(sandbox: Sandbox, nodes: dict[str, str]) -> None:
    """Exactly the nodes that have every label of a `nodeSelector` take the pod."""
    assert sandbox.admitting(pod(nodeSelector={"disk": "ssd", "cores": "16"})) == {nodes["medium"]}
    assert sandbox.admitting(pod(nodeSelector={"disk": "hdd", "cores": "16"})) == set()


@pytest.mark.portable
def test_node_selector_and_affinity_both_hold(sandbox: Sandbox, nodes: dict[str, str]) -> None:
    """A pod with a `nodeSelector` and required affinity goes only where both are met."""
    affinity = node_affinity(required=[term(rule("cores", "Lt", "100"))])
    assert sandbox.admitting(pod(nodeSelector={"disk": "ssd"}, affinity=affinity)) == {nodes["medium"]}


@pytest.mark.parametrize(
    "manifest",
    [
        pytest.param(
            pod(nodeSelector={"disk": "tape"}),
            id="selector",
            marks=conformance_marks(
                "predicates.go", "validates that NodeSelector is respected if not matching"
            ),
        ),
        pytest.param(pod(affinity=node_affinity(required=[having({"disk": "tape"})])), id="affinity"),
    ],
)
@pytest.mark.portable
def test_no_matching_node_leaves_the_pod_pending(
    sandbox: Sandbox, nodes: dict[str, str], manifest: Manifest
) -> None:
    """With no node that matches, the scheduler leaves the pod pending and blames its affinity."""
    decision = sandbox.schedule(manifest)
    sandbox.assert_pending(decision, "node affinity/selector", len(nodes), exactly=False)


@pytest.mark.portable
def test_match_fields(sandbox: Sandbox, nodes: dict[str, str]) -> None:
    """`matchFields` picks or avoids a node by name, together with the term's other rules."""

    def admitting(*terms: Manifest) -> set[str]:
        admitted = sandbox.admitting(pod(affinity=node_affinity(required=terms)))
        return {short for short, name in nodes.items() if name in admitted}

    assert admitting(term(fields=[by_name(nodes["odd"])])) == {"odd"}
    assert admitting(term(fields=[by_name(nodes["odd"])]), HDD) == {"odd", "small"}
    assert admitting(SSD | {"matchFields": [by_name(nodes["large"], "NotIn")]}) == {"medium"}
    assert admitting(SSD | {"matchFields": [by_name(nodes["small"])]}) == set()


MISSING_NODE = Defect(
    "a term that names a missing node makes kube-scheduler give up on the pod", "1.29.0-1.29.4"
)


def first_answer(request: pytest.FixtureRequest, sandbox: Sandbox, *terms: Manifest) -> Decision:
    """Unlike `schedule`, this does not wait for the scheduler to get over an error."""
    MISSING_NODE.expect(request, sandbox.cluster.release)
    name = name_of(sandbox.submit(pod(affinity=node_affinity(required=terms))))
    answered = sandbox.pods.watch.until(
        lambda pods: pods.get(name),
        lambda seen: seen and condition(seen, "PodScheduled"),
        what=f"the scheduler to answer for {name}",
        within=SCHEDULING,
        blame=EnvironmentFault,
    )
    assert answered is not None
    if "nodeinfo not found" in Decision(answered).message:
        raise KnownDefect(f"the scheduler gave up: {Decision(answered).message}")
    return sandbox.noted(sandbox.pods.answer(answered))


def test_term_for_a_missing_node_spoils_no_other(request: pytest.FixtureRequest, sandbox: Sandbox) -> None:
    """A pod whose terms name a missing node and a real one goes to the real one."""
    _, real = sandbox.nodes(node(), node())
    missing = term(fields=[by_name(f"{sandbox.name}-missing")])
    assert first_answer(request, sandbox, missing, term(fields=[by_name(real)])).node == real


# This pod crashes some schedulers.
@pytest.mark.needs(Need.DISPOSABLE)
def test_only_a_missing_node(request: pytest.FixtureRequest, sandbox: Sandbox) -> None:
    """A pod that names only a missing node is unschedulable, and is placed once that node joins."""
    sandbox.nodes(node())
    waiting = first_answer(request, sandbox, term(fields=[by_name(f"{sandbox.name}-late")]))
    assert waiting.node is None
    [late] = sandbox.nodes(named(node(), "late"))
    assert sandbox.wait_until_bound(waiting.name).node == late

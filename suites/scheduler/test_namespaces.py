"""Which namespaces' pods count for affinity and for spreading."""

from collections.abc import Iterator

import pytest

from kubeplace.helpers.admission import skip_if_forbidden
from kubeplace.helpers.cluster import Need
from kubeplace.helpers.kube.labels import SANDBOX_LABEL
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.objects import merged, near, node, pod, pod_affinity, spread
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.helpers.util.deadlines import NEW_OBJECT
from kubeplace.helpers.waiting import eventually

pytestmark = [pytest.mark.pod_affinity, pytest.mark.needs(Need.SYNTHETIC_NODES)]

DB = {"app": "db"}


@pytest.fixture
def other(sandbox: Sandbox) -> Iterator[Sandbox]:
    """A second namespace."""
    with Sandbox(sandbox.cluster) as opened:
        yield opened


def put_foreign(sandbox: Sandbox, other: Sandbox, manifest: Manifest, on: str) -> None:
    other.pods.create(merged(manifest, {"spec": {"nodeName": on, "tolerations": [{"operator": "Exists"}]}}))
    sandbox.settle()


def scope(kind: str, sandbox: Sandbox) -> Manifest:
    """The fields of a term that name this sandbox's namespace, or every one, in that way."""
    scopes: dict[str, Manifest] = {
        "own": {},
        "listed": {"namespaces": [sandbox.name]},
        "selected": {"namespaceSelector": {"matchLabels": {SANDBOX_LABEL: sandbox.name}}},
        "every": {"namespaceSelector": {}},
    }
    return scopes[kind]


def assert_comes_to_admit(sandbox: Sandbox, manifest: Manifest, nodes: set[str]) -> None:
    """Only its answers show that the scheduler has heard of a namespace's labels."""
    with skip_if_forbidden("affinity across namespaces"):
        what = f"exactly {sorted(nodes)} to take the pod"
        eventually(lambda: sandbox.admitting(manifest), nodes.__eq__, what=what, within=NEW_OBJECT)


@pytest.mark.parametrize("anti", [False, True], ids=["affinity", "anti-affinity"])
@pytest.mark.parametrize(
    ("kind", "counted"),
    [("own", "ours"), ("listed", "theirs"), ("selected", "theirs"), ("every", "ours theirs")],
    ids=["own", "listed", "selected", "every"],
)
def test_term_sees_its_namespaces(
    sandbox: Sandbox, other: Sandbox, kind: str, counted: str, anti: bool
) -> None:
    """A term sees the pods of the namespaces that it lists or selects, or else those of the pod's own."""
    nodes = dict(zip(("ours", "theirs", "empty"), sandbox.nodes(node(), node(), node()), strict=True))
    sandbox.place(pod(DB), nodes["ours"])
    put_foreign(sandbox, other, pod(DB), nodes["theirs"])
    manifest = pod(affinity=pod_affinity(required=[near(DB, **scope(kind, other))], anti=anti))
    matching = {nodes[name] for name in counted.split()}
    assert_comes_to_admit(sandbox, manifest, {*nodes.values()} - matching if anti else matching)


def test_residents_term_sees_its_namespaces(sandbox: Sandbox, other: Sandbox) -> None:
    """Another namespace's pod objects to a newcomer only if its term takes in the newcomer's namespace."""
    nodes = dict(zip(("own", "listed", "selected", "every"), sandbox.nodes(*[node()] * 4), strict=True))
    for kind, name in nodes.items():
        objecting = pod_affinity(required=[near(DB, **scope(kind, sandbox))], anti=True)
        with skip_if_forbidden("affinity across namespaces"):
            put_foreign(sandbox, other, pod(affinity=objecting), name)
    assert_comes_to_admit(sandbox, pod(DB), {nodes["own"]})


def test_preference_sees_its_namespaces(sandbox: Sandbox, other: Sandbox) -> None:
    """A preferred term counts the pods of the namespaces that it selects, for or against."""
    ours, theirs, empty = sandbox.nodes(node(), node(), node())
    sandbox.place(pod(DB), ours)
    put_foreign(sandbox, other, pod(DB), theirs)
    there = near(DB, **scope("selected", other))
    assert_comes_to_admit(sandbox, pod(affinity=pod_affinity(required=[there])), {theirs})
    drawn = pod_affinity(preferred=[(40, there)])
    repelled = pod_affinity(preferred=[(10, near(DB, **scope("selected", sandbox)))], anti=True)
    decision = sandbox.schedule(pod(affinity=drawn | repelled))
    sandbox.assert_scores(decision, {"InterPodAffinity": {ours: 0, theirs: 100, empty: 20}})


@pytest.mark.topology_spread
def test_spreading_ignores_other_namespaces(sandbox: Sandbox, other: Sandbox) -> None:
    """A spread constraint counts only the pods of the pod's own namespace."""
    ours, theirs = sandbox.nodes(node(), node())
    sandbox.place(pod(DB), ours)
    put_foreign(sandbox, other, pod(DB), theirs)
    assert sandbox.admitting(pod(DB, topologySpreadConstraints=[spread(DB, minDomains=2)])) == {theirs}

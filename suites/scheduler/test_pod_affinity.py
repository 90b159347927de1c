"""The InterPodAffinity filter and score."""

import pytest

from kubeplace.helpers.cluster import Need
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.objects import near, node, pod, pod_affinity
from kubeplace.helpers.sandbox import Sandbox

pytestmark = [pytest.mark.pod_affinity, pytest.mark.needs(Need.SYNTHETIC_NODES)]

LABELS = {"a1": {"zone": "a"}, "a2": {"zone": "a"}, "b": {"zone": "b"}, "zoneless": {}}
DB, CACHE, WEB = {"app": "db"}, {"app": "cache"}, {"app": "web"}
type Residents = list[tuple[str, Manifest]]


def populate(sandbox: Sandbox, residents: Residents) -> dict[str, str]:
    """The real name of each node in LABELS, once the residents are on them."""
    nodes = dict(zip(LABELS, sandbox.nodes(*map(node, LABELS.values())), strict=True))
    for name, resident in residents:
        sandbox.place(resident, nodes[name])
    return nodes


def requiring(*terms: Manifest, anti: bool = False, labels: dict[str, str] | None = None) -> Manifest:
    return pod(labels, affinity=pod_affinity(required=terms, anti=anti))


def preferring(*terms: tuple[int, Manifest], anti: bool = False) -> Manifest:
    return pod(affinity=pod_affinity(preferred=terms, anti=anti))


@pytest.mark.parametrize(
    ("residents", "manifest", "admitted"),
    [
        pytest.param([("a1", pod(DB)), ("b", pod(CACHE))], requiring(near(DB)), "a1", id="same-node"),
        pytest.param([("a1", pod(DB))], requiring(near(DB, "zone")), "a1 a2", id="same-zone"),
        pytest.param([("a1", pod(CACHE))], requiring(near(DB, "zone")), "", id="no-such-pod"),
        pytest.param(
            [("a1", pod(DB))], requiring(near(DB, namespaces=["kubeplace-none"])), "", id="other-namespace"
        ),
        pytest.param([("a1", pod(DB))], requiring(near(DB), anti=True), "a2 b zoneless", id="other-node"),
        pytest.param(
            [("a1", pod(DB))], requiring(near(DB, "zone"), anti=True), "b zoneless", id="other-zone"
        ),
        pytest.param(
            [("a1", pod(DB)), ("b", pod(CACHE))],
            requiring(near(DB), near(CACHE), anti=True),
            "a2 zoneless",
            id="every-term",
        ),
        pytest.param(
            [("a1", requiring(near(WEB, "zone"), anti=True))], pod(WEB), "b zoneless", id="resident-objects"
        ),
        pytest.param(
            [("a1", pod(DB | {"hash": "old"})), ("b", pod(DB | {"hash": "new"}))],
            requiring(near(DB, matchLabelKeys=["hash"]), labels={"hash": "new"}),
            "b",
            id="matchLabelKeys",
            marks=pytest.mark.feature_gate("MatchLabelKeysInPodAffinity", since="1.29", on_since="1.31"),
        ),
        pytest.param(
            [("a1", pod(DB | {"tenant": "ours"})), ("b", pod(DB | {"tenant": "theirs"}))],
            requiring(near(DB, mismatchLabelKeys=["tenant"]), anti=True, labels={"tenant": "ours"}),
            "a1 a2 zoneless",
            id="mismatchLabelKeys",
            marks=pytest.mark.feature_gate("MatchLabelKeysInPodAffinity", since="1.29", on_since="1.31"),
        ),
        pytest.param([("zoneless", pod(DB))], requiring(near(DB, "zone")), "", id="partner-in-no-zone"),
        pytest.param(
            [("a1", pod(DB | {"tier": "gold"})), ("b", pod(DB))],
            requiring(near(DB, "zone"), near({"tier": "gold"})),
            "a1",
            id="two-topologies",
        ),
    ],
)
@pytest.mark.portable
def test_required_terms(sandbox: Sandbox, residents: Residents, manifest: Manifest, admitted: str) -> None:
    """Affinity keeps a pod in a matching pod's domain, and either one's anti-affinity keeps it out."""
    nodes = populate(sandbox, residents)
    assert sandbox.admitting(manifest) == {nodes[name] for name in admitted.split()}


@pytest.mark.portable
def test_first_of_a_group_may_go_anywhere(sandbox: Sandbox) -> None:
    """A pod with affinity only to its own kind is placed when there is none yet, and the rest follow it."""
    nodes = populate(sandbox, [])
    member = requiring(near(WEB, "zone"), labels=WEB)
    sandbox.place(member, nodes["b"])
    assert sandbox.admitting(member) == {nodes["b"]}


@pytest.mark.parametrize(
    ("residents", "manifest", "scores"),
    [
        pytest.param(
            [("a1", pod(DB)), *[("b", pod(DB))] * 3], preferring((7, near(DB))), [33, 0, 100, 0], id="per-pod"
        ),
        pytest.param(
            [("a1", pod(DB)), ("a2", pod(CACHE)), ("b", pod(CACHE))],
            preferring((10, near(DB, "zone")), (30, near(CACHE))),
            [25, 100, 75, 0],
            id="weights-add-up",
        ),
        pytest.param(
            [("a1", pod(DB)), ("b", pod(CACHE))],
            preferring((40, near(DB, "zone")), (10, near(CACHE)), anti=True),
            [0, 0, 75, 100],
            id="anti-affinity",
        ),
        pytest.param(
            [("a1", preferring((30, near(WEB)))), ("b", preferring((10, near(WEB)), anti=True))],
            pod(WEB),
            [100, 25, 0, 25],
            id="residents-prefer",
        ),
        pytest.param(
            [("a1", requiring(near(WEB), labels=WEB)), ("b", preferring((4, near(WEB))))],
            pod(WEB),
            [25, 0, 100, 0],
            id="resident-requires",
        ),
    ],
)
def test_score_follows_preferences(
    sandbox: Sandbox, residents: Residents, manifest: Manifest, scores: list[int]
) -> None:
    """A node sums the weights between the pod and each pod in its domain; the worst gets 0, the best 100."""
    expected = dict(zip(populate(sandbox, residents).values(), scores, strict=True))
    decision = sandbox.schedule(manifest)
    sandbox.assert_ranking(decision, {"InterPodAffinity": expected})

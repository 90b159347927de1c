"""The scheduler against reference models, on generated nodes and pods."""

import pytest
from hypothesis import strategies as st
from hypothesis.strategies import SearchStrategy

from kubeplace.helpers.cluster import Need
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.kube.version import Release
from kubeplace.helpers.objects import node, node_affinity, pod, rule, term
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.helpers.sandbox.generated import Example, Explorer
from kubeplace.helpers.scheduler.reference_models import image_locality, node_affinity_scores

pytestmark = [pytest.mark.generated, pytest.mark.needs(Need.SYNTHETIC_NODES)]

# `{}` stands for a name of the example's own. Some names on each side match none on the other.
LISTED = ["{}/a:latest", "{}/a:v1", "host:5000/{}:latest", f"{{}}/b@sha256:{'5e' * 32}", "{}/a"]
NAMED = ["{}/a", "{}/a:v1", "host:5000/{}", LISTED[3], "{}/a:latest", "{}/b"]
KEYS, VALUES = ["a", "b", "c"], ["1", "2", "10", "x", ""]
# Enough for all of an example's pods on one node, beside any DaemonSet's.
ROOM = {"pods": "250"}


def assert_predicted(sandbox: Sandbox, manifest: Manifest, plugin: str, scores: dict[str, int]) -> None:
    """`scores` has exactly the nodes on which the pod fits."""
    decision = sandbox.schedule(manifest)
    if len(scores) > 1:  # with fewer, the scheduler scores nothing
        sandbox.assert_scores(decision, {plugin: scores}, may_skip=True)
    else:
        assert not decision.weighted, f"the pod fits on {len(scores)} nodes, but several were scored"
    best = [name for name, score in scores.items() if score == max(scores.values())]
    assert decision.node in best if best else decision.node is None


def many(pods: SearchStrategy[Example]) -> SearchStrategy[list[Example]]:
    """Nodes cost more than pods, so this is longer than a plain list, yet shrinks as well as one."""
    batches = st.lists(st.lists(pods, min_size=1, max_size=10), min_size=1, max_size=10)
    return batches.map(lambda drawn: [*batch for batch in drawn])


def image_examples() -> SearchStrategy[Example]:
    def some(names: list[str], least: int) -> SearchStrategy[list[str]]:
        return st.lists(st.sampled_from(names), min_size=least, max_size=3)

    # Most sizes fall where a score moves, and some beyond each end.
    mib = st.one_of(st.integers(100, 1500), st.integers(1, 100), st.integers(1500, 9000))
    pods = st.fixed_dictionaries({"images": some(NAMED, 1), "init": some(NAMED, 0)})
    return st.fixed_dictionaries(
        {
            "mib": st.lists(mib, min_size=len(LISTED), max_size=len(LISTED)),
            "nodes": st.lists(some(LISTED, 0), min_size=2, max_size=5),
            "pods": many(pods),
        }
    )


def check_images(sandbox: Sandbox, example: Example) -> None:
    def own(names: list[str]) -> list[str]:
        return [name.replace("{}", sandbox.name) for name in names]

    mib = dict(zip(own(LISTED), example["mib"], strict=True))
    sandbox.nodes(
        *(node(offers=ROOM, holding={name: mib[name] for name in own(names)}) for names in example["nodes"])
    )
    held = {
        name: {image["names"][0]: image["sizeBytes"] for image in written["status"].get("images", [])}
        for name, written in sandbox.synthetic.written.items()
    }
    for drawn in example["pods"]:
        images, init = own(drawn["images"]), own(drawn["init"])
        counted = images + init if sandbox.cluster.release >= Release(1, 30) else images
        scores = image_locality(counted, held, sandbox.synthetic.hold_count())
        assert_predicted(sandbox, pod(images=images, init_images=init), "ImageLocality", scores)


@pytest.mark.image_locality
def test_image_scores_match_the_model(explorer: Explorer) -> None:
    """For any nodes and images, ImageLocality gives the reference model's scores."""
    explorer.explore("images", image_examples, check_images)


def affinity_examples() -> SearchStrategy[Example]:
    key, value = st.sampled_from(KEYS), st.sampled_from(VALUES)
    rules = st.one_of(
        st.tuples(key, st.sampled_from(["Exists", "DoesNotExist"])),
        st.tuples(key, st.sampled_from(["In", "NotIn"]), value, value),
        st.tuples(key, st.sampled_from(["Gt", "Lt"]), st.sampled_from(["1", "2", "9"])),
    )
    # A term with few rules matches more often, and so tells more.
    terms = st.one_of(st.tuples(rules), st.lists(rules, max_size=3))
    preferred = st.lists(st.tuples(st.integers(1, 100), terms), max_size=5)
    pods = st.fixed_dictionaries({"required": st.lists(terms, max_size=3), "preferred": preferred})
    return st.fixed_dictionaries(
        {
            "nodes": st.lists(st.dictionaries(key, value), min_size=2, max_size=5),
            "pods": many(pods),
        }
    )


def check_affinity(sandbox: Sandbox, example: Example) -> None:
    def built(rules: list[list[str]]) -> Manifest:
        return term(*(rule(*parts) for parts in rules))

    nodes = sandbox.nodes(*(node(given, offers=ROOM) for given in example["nodes"]))
    labels = dict(zip(nodes, example["nodes"], strict=True))
    for drawn in example["pods"]:
        required = [built(rules) for rules in drawn["required"]]
        preferred = [(weight, built(rules)) for weight, rules in drawn["preferred"]]
        manifest = pod(affinity=node_affinity(required=required, preferred=preferred))
        assert_predicted(sandbox, manifest, "NodeAffinity", node_affinity_scores(required, preferred, labels))


@pytest.mark.node_affinity
def test_node_affinity_matches_the_model(explorer: Explorer) -> None:
    """For any labels and terms, NodeAffinity admits the reference model's nodes and gives its scores."""
    explorer.explore("affinity", affinity_examples, check_affinity)

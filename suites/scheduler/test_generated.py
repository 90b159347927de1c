"""The scheduler against reference models, on generated nodes and pods."""

import json

import pytest
from hypothesis import strategies as st
from hypothesis.strategies import SearchStrategy

from kubeplace.helpers.cluster import Need
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.objects import container, node, node_affinity, pod, rule, service, term
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.helpers.sandbox.generated import Example, Explorer
from kubeplace.suites.scheduler import examples
from kubeplace.suites.scheduler.marks import UNCOUNTED_SIDECARS

pytestmark = [pytest.mark.generated, pytest.mark.needs(Need.SYNTHETIC_NODES)]

# `{}` stands for a name of the example's own. Some names on each side match none on the other.
LISTED = ["{}/a:latest", "{}/a:v1", "host:5000/{}:latest", f"{{}}/b@sha256:{'5e' * 32}", "{}/a"]
NAMED = ["{}/a", "{}/a:v1", "host:5000/{}", LISTED[3], "{}/a:latest", "{}/b"]
KEYS, VALUES = ["a", "b", "c"], ["1", "2", "10", "x", ""]
# Enough for all of an example's pods on one node, beside any DaemonSet's.
ROOM = {"pods": "250"}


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
    for drawn in example["pods"]:
        manifest = pod(images=own(drawn["images"]), init_images=own(drawn["init"]))
        sandbox.assert_ranking(sandbox.schedule(manifest))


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

    sandbox.nodes(*(node(given, offers=ROOM) for given in example["nodes"]))
    for drawn in example["pods"]:
        required = [built(rules) for rules in drawn["required"]]
        preferred = [(weight, built(rules)) for weight, rules in drawn["preferred"]]
        manifest = pod(affinity=node_affinity(required=required, preferred=preferred))
        sandbox.assert_ranking(sandbox.schedule(manifest))


@pytest.mark.node_affinity
def test_node_affinity_matches_the_model(explorer: Explorer) -> None:
    """For any labels and terms, NodeAffinity admits the reference model's nodes and gives its scores."""
    explorer.explore("affinity", affinity_examples, check_affinity)


def mixed_examples(**more: SearchStrategy[Manifest]) -> SearchStrategy[Example]:
    nodes, pods = st.lists(examples.nodes(), min_size=3, max_size=5), st.lists(examples.pods(), min_size=1)
    # The first examples are the least that the strategy allows, and with one pod there is no resident.
    crowd = st.lists(pods.map(lambda drawn: drawn[:4]), min_size=1, max_size=6)
    return st.fixed_dictionaries(
        {"nodes": nodes, "pods": crowd.map(lambda drawn: [*part for part in drawn]), **more}
    )


def check_mixed(sandbox: Sandbox, example: Example) -> None:
    """Each pod that lands stays, as a resident for the rest."""
    example = json.loads(json.dumps(example).replace(examples.OWN, sandbox.name))
    if "profile" in example:
        sandbox.create(
            service("web", examples.APPS[0])
        )  # a scheduler reads all that is there before it starts
        sandbox.start_scheduler(example["profile"])

    def fitting(amounts: dict[str, str]) -> dict[str, str]:
        """A DaemonSet's pod that is tried on a node could tip a rounding."""
        return {name: amount for name, amount in amounts.items() if "/" in name or not sandbox.cluster.shared}

    def built(drawn: Manifest) -> Manifest:
        ports = drawn.get("ports", []) if sandbox.cluster.offers(Need.DISPOSABLE) else []
        fields: Manifest = drawn | {"requests": fitting(drawn["requests"]), "ports": ports}
        if UNCOUNTED_SIDECARS.affects(sandbox.cluster.release):  # which has a case of its own
            fields.pop("restartPolicy", None)
        return container(**fields)

    sandbox.nodes(*(node(**drawn | {"offers": fitting(drawn["offers"])}) for drawn in example["nodes"]))
    for drawn in example["pods"]:
        groups = {group: list(map(built, drawn.get(group, []))) for group in ("containers", "initContainers")}
        decision = sandbox.schedule(pod(**drawn | groups))
        sandbox.assert_ranking(decision, infer=False)
        if decision.node is None:
            sandbox.pods.delete(decision.pod)


@pytest.mark.profiles
def test_all_plugins_match_the_models(explorer: Explorer) -> None:
    """With every filter and score in play at once, the scheduler does what the reference models say."""
    explorer.explore("mixed", mixed_examples, check_mixed)


@pytest.mark.profiles
@pytest.mark.local_only
@pytest.mark.needs(Need.OWN_SCHEDULER)
def test_any_profile_matches_the_models(explorer: Explorer) -> None:
    """For any weights and plugin arguments, kube-scheduler does what the reference models say."""
    explorer.explore("profile", lambda: mixed_examples(profile=examples.profiles()), check_mixed)

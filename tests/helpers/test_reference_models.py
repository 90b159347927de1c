"""The reference models give upstream's published figures, and the search around them can be trusted."""

import json
import re
import shlex

import pytest

from kubeplace.helpers.kube.version import Release
from kubeplace.helpers.objects import having, node, node_affinity, pod, rule, term
from kubeplace.helpers.scheduler.profile import Profile
from kubeplace.helpers.scheduler.reference_models import Ranking
from kubeplace.helpers.scheduler.reference_models.scene import Scene

from driving import scheduler_config

A, B, C, D = {"foo": "bar"}, {"key": "value"}, {"az": "az1"}, {"abc": "az11", "def": "az22"}


def ranking(manifest, nodes):
    return Ranking.of(Scene(Release(1, 34), manifest, nodes), Profile())


@pytest.mark.parametrize(
    ("images", "held", "scores"),
    [
        ([40, 250], [[40, 300, 2000], [250, 10]], [0, 5]),
        ([40, 300], [[40, 300, 2000], [250, 10]], [7, 0]),
        ([10, 4000], [[4000, 30], [250, 10]], [100, 0]),
        ([10, 4000], [[4000, 30], [250, 10], []], [66, 0, 0]),
        ([300, 600, 900], [[600, 40, 900], [300, 600, 900], []], [32, 36, 0]),
        ([30, 40], [[20, 30, 40], [4000, 30]], [1, 0]),
        ([30, 300], [[40, 300, 2000], [20, 30, 40]], [6, 0]),
    ],
)
def test_image_model_gives_upstreams_scores(images, held, scores):
    nodes = {index: node(holding={f"{mib}:latest": mib for mib in sizes}) for index, sizes in enumerate(held)}
    assert [*ranking(pod(images=list(map(str, images))), nodes).scores["ImageLocality"].values()] == scores


@pytest.mark.parametrize(
    ("pod_says", "match", "near_miss"),
    [
        ("name", "name:latest", "name"),
        ("host:5000/name", "host:5000/name:latest", "host:5000/name"),
        ("name:tag", "name:tag", "name:latest"),
        ("name@sha256:5e", "name@sha256:5e", "name@sha256:5e:latest"),
    ],
)
def test_image_model_matches_names(pod_says, match, near_miss):
    nodes = {"match": node(holding={match: 1000}), "miss": node(holding={near_miss: 1000})}
    assert ranking(pod(images=[pod_says]), nodes).scores["ImageLocality"] == {"match": 48, "miss": 0}


@pytest.mark.parametrize(
    ("terms", "labels", "scores"),
    [
        ([], [A, B, C], [0, 0, 0]),
        ([(2, A)], [D, B, C], [0, 0, 0]),
        ([(2, A)], [A, B, C], [100, 0, 0]),
        ([(2, A), (4, B), (5, A | B | C)], [A, A | B | C, B], [18, 100, 36]),
    ],
)
def test_affinity_model_gives_upstreams_scores(terms, labels, scores):
    preferred = [(weight, having(needed)) for weight, needed in terms]
    found = ranking(
        pod(images=["a"], affinity=node_affinity(preferred=preferred)), dict(enumerate(map(node, labels)))
    )
    assert [found.scores["NodeAffinity"].get(index, 0) for index in range(3)] == scores


@pytest.mark.parametrize(
    ("required", "allowed"),
    [
        (term(rule("n", "In", "2", "x")), "two word"),
        (term(rule("n", "NotIn", "2")), "ten word bare"),
        (term(rule("n", "Exists")), "two ten word"),
        (term(rule("n", "DoesNotExist")), "bare"),
        (term(rule("n", "Gt", "2")), "ten"),
        (term(rule("n", "Lt", "10")), "two"),
        (term(), ""),
    ],
)
def test_affinity_model_filters(required, allowed):
    labels = {"two": {"n": "2"}, "ten": {"n": "10"}, "word": {"n": "x"}, "bare": {}}
    manifest = pod(images=["a"], affinity=node_affinity(required=[required]))
    assert ranking(manifest, {name: node(own) for name, own in labels.items()}).feasible == allowed.split()


def test_a_difference_shrinks_to_an_example_that_replays(kubeplace):
    light = scheduler_config(multiPoint={"enabled": [{"name": "NodeAffinity", "weight": 1}]})
    broken = f"--expect-config={kubeplace.write('light.json', light)}"
    case = "suites/scheduler/test_generated.py::test_node_affinity_matches_the_model"
    found = kubeplace.run(case, broken, "--no-survey")
    assert found.status == 1, found.output
    [option] = shlex.split(re.search(r"smallest example alone, add ('.*?')", found.output)[1])
    example = json.loads(option.removeprefix("--only-example="))["affinity"]
    [only_pod] = example["pods"]
    assert (len(example["nodes"]), len(only_pod["preferred"]), only_pod["required"]) == (2, 1, [])
    assert kubeplace.run(case, broken, option, "--no-survey").status == 1
    assert kubeplace.run(case, option).status == 0
    assert [path.name for path in kubeplace.cwd.iterdir()] == ["light.json"]


@pytest.mark.parametrize("option", ["--examples=0", "--seed=soon", "--only-example=[]"])
def test_bad_options_are_named(kubeplace, option):
    result = kubeplace.run(option)
    assert result.status == 4
    assert f"argument {option.partition('=')[0]}: " in result.stderr

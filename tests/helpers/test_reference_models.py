"""The reference models give upstream's published figures, and the search around them can be trusted."""

import json
import re
import shlex

import pytest

from kubeplace.helpers.objects import MIB, having, rule, term
from kubeplace.helpers.scheduler.reference_models import image_locality, node_affinity_scores

from driving import scheduler_config

A, B, C, D = {"foo": "bar"}, {"key": "value"}, {"az": "az1"}, {"abc": "az11", "def": "az22"}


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
    nodes = {index: {f"{mib}:latest": mib * MIB for mib in sizes} for index, sizes in enumerate(held)}
    assert list(image_locality(list(map(str, images)), nodes, len(held)).values()) == scores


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
    held = {"match": {match: 1000 * MIB}, "miss": {near_miss: 1000 * MIB}}
    assert image_locality([pod_says], held, 2) == {"match": 48, "miss": 0}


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
    assert list(node_affinity_scores([], preferred, dict(enumerate(labels))).values()) == scores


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
    assert list(node_affinity_scores([required], [], labels)) == allowed.split()


def test_a_difference_shrinks_to_an_example_that_replays(kubeplace):
    light = scheduler_config(multiPoint={"enabled": [{"name": "NodeAffinity", "weight": 1}]})
    broken = f"--scheduler-config={kubeplace.write('light.json', light)}"
    case = "suites/scheduler/test_generated.py::test_node_affinity_matches_the_model"
    found = kubeplace.run(case, broken)
    assert found.status == 1, found.output
    [option] = shlex.split(re.search(r"smallest example alone, add ('.*?')", found.output)[1])
    example = json.loads(option.removeprefix("--only-example="))["affinity"]
    [only_pod] = example["pods"]
    assert (len(example["nodes"]), len(only_pod["preferred"]), only_pod["required"]) == (2, 1, [])
    assert kubeplace.run(case, broken, option).status == 1
    assert kubeplace.run(case, option).status == 0
    assert [path.name for path in kubeplace.cwd.iterdir()] == ["light.json"]


@pytest.mark.parametrize("option", ["--examples=0", "--seed=soon", "--only-example=[]"])
def test_bad_options_are_named(kubeplace, option):
    result = kubeplace.run(option)
    assert result.status == 4
    assert f"argument {option.partition('=')[0]}: " in result.stderr

"""Scenario files: the format in-process, and whole runs against the real scheduler."""

import json
import re
import shutil
import sys
from contextlib import nullcontext

import pytest

from kubeplace.explain.scenarios.expectations import judge
from kubeplace.explain.scenarios.format import Scenario, is_scenario, read_scenarios
from kubeplace.explain.scenarios.question import question_of
from kubeplace.helpers.errors import BadInput, WrongBehaviour
from kubeplace.helpers.objects import named, node, pod, priority_class

import given
from driving import CHECKOUT, scheduler_config

FROZEN = (CHECKOUT / "tests/samples/scenario-v1.frozen").read_text()
HEAVY_AFFINITY = scheduler_config(score={"enabled": [{"name": "NodeAffinity", "weight": 5}]})


def test_the_published_schema_is_the_one_that_is_enforced():
    assert json.loads((CHECKOUT / "runner/scenario.schema.json").read_text()) == Scenario.model_json_schema()


@pytest.mark.parametrize(
    ("right", "wrong", "said"),
    [
        ("node: a,", "nod: a,", "line 24: expect[0].nod: unknown key; did you mean node?"),
        ("expect:", "expects:", "line 23: expects: unknown key; did you mean expect?"),
        ("node: a,", "node: ,", "line 24: expect[0].node: Input should be a valid string"),
        ("node: a,", "node: c,", "line 24: expect[0].node: no node is called 'c'"),
        ("pod: big", "pod: bog", "line 26: expect[2].pod: nothing under pods is called 'bog'"),
        (", oneOf: [a, b]", "", "line 25: expect[1]: it expects nothing"),
        ("oneOf: [a, b]", "oneOf: [a], pending: true", "line 25: expect[1]: node, oneOf and pending exclude"),
        ("version: 1", "version: 2\nnew: 1", "line 3: version: this release of kubeplace reads `version: 1`"),
        ("KubeplaceScenario", "Scenaro", "line 2: kind: Input should be 'KubeplaceScenario'"),
        ("running:", "running:\n- gone.yaml", "line 11: running[0]: there is no file"),
        ("name: every key", "name: [", "line 6, column 16"),
    ],
)
def test_a_mistake_gets_the_file_the_place_and_the_cause(tmp_path, right, wrong, said):
    path = tmp_path / "mine.yaml"
    path.write_text(FROZEN.replace(right, wrong))
    assert is_scenario(path)
    with pytest.raises(BadInput, match=re.escape(f"{path}, {said}")):
        question_of(*read_scenarios(path))


def test_a_directory_of_scenarios_runs_from_anywhere_and_every_kind_of_expectation_can_fail(kubeplace):
    shutil.copytree(CHECKOUT / "examples", kubeplace.cwd / "mine", ignore=shutil.ignore_patterns("other-*"))
    kubeplace.write("mine/scheduler.yaml", HEAVY_AFFINITY)
    kubeplace.write("mine/template.yaml", "{{ if .Values.broken }}: [")
    kubeplace.write("mine/frozen.yaml", "").write_text(FROZEN, encoding="utf-16", newline="\r\n")
    kubeplace.write("mine/misspelt.yaml", FROZEN.replace("oneOf", "oneof"))
    wrong = """expect:
- {pod: keen, node: b, scores: {a: {NodeAffinity: 200}}, preempts: [old], ruledOut: {b: taint}}
- {pod: keen, pending: true}
- {pod: big, pending: false, oneOf: [a, b]}
"""
    kubeplace.write("mine/wrong.yaml", FROZEN.partition("expect:")[0].replace("every key", "wrong") + wrong)
    tied = (kubeplace.cwd / "mine/scenarios/one-replica-a-zone.yaml").read_text()
    kubeplace.write("mine/scenarios/tied.yaml", tied.replace("oneOf: [general-a, ", "oneOf: ["))

    result = kubeplace.run("mine/", "-n", "2")

    examples = {path.stem for path in (CHECKOUT / "examples/scenarios").iterdir()}
    assert result.having("passed") == {"every-key", *examples}, result.output
    assert result.having("failure") == {"wrong", "tied"}
    assert result.having("error") == {"misspelt"}
    assert result.status == 4
    for said in (
        "FAILED mine/wrong.yaml::wrong",
        "keen should land on b, but lands on a",
        "should score 200 for NodeAffinity on a, but has 500",
        "should preempt old, but preempts nothing",
        "should have b ruled out for 'taint', but it fits",
        "should stay Pending, but lands on a",
        "should be placed, but stays Pending",
        "should land on a or b, but stays Pending",
        "but can land on general-a, by a tie",
    ):
        assert said in result.output
    report = kubeplace.junit.with_name("report.json").read_text()
    assert '"mine/frozen.yaml::every-key"' in report
    assert "Version 1 still reads." in report
    kubeplace.assert_nothing_left()


def scenario(running=(), kind="KubeplaceScenario", **pod_spec):
    return {
        "kind": kind,
        "version": 1,
        "nodes": [named(node(), "only")],
        "running": list(running),
        "pods": [named(pod(images=["a"], **pod_spec), "new")],
        "expect": [{"pod": "new", "node": "only"}],
    }


def test_nothing_misspelt_passes_and_no_scenario_is_passed_over(kubeplace):
    high = priority_class("high", 5)
    runtime = {
        "apiVersion": "node.k8s.io/v1",
        "kind": "RuntimeClass",
        "metadata": {"name": "a"},
        "handler": "a",
    }
    mistakes = {
        "class-key": (scenario([high | {"valeu": 9}]), 'unknown field "valeu"'),
        "class-name": (scenario([high], priorityClassName="hihg"), "no PriorityClass is called 'hihg'"),
        "runtime-key": (scenario([runtime | {"overhead": {"podFix": {}}}]), '"overhead.podFix"'),
        "node-key": (scenario([named(pod(images=["a"], nodename="only"), "old")]), "this has nodename"),
        "node-name": (
            scenario([named(pod(images=["a"], nodeName="onyl"), "old")]),
            "no node is called 'onyl'",
        ),
        "kind": (scenario(kind="KubeplaceScenaro"), "kind: Input should be"),
        "other-kind": (scenario(kind="Scenario"), "kind: Input should be"),
        "list": ([scenario()], "a scenario is a mapping"),
    }
    for name, (content, _) in mistakes.items():
        kubeplace.write(f"mine/{name}.json", json.dumps(content))
    kubeplace.write("mine/build/right.json", json.dumps(scenario([high, runtime], priorityClassName="high")))
    kubeplace.write("mine/unrelated.json", json.dumps({"steps": [{"expect": 1, "pods": 2}]}))
    # Root may read any file, but nobody can read this one.
    (kubeplace.cwd / "mine/unreadable.yaml").symlink_to("/proc/self/mem")
    mistakes["unreadable"] = None, "cannot read"
    result = kubeplace.run("mine")
    assert result.outcomes == dict.fromkeys(mistakes, "error") | {"right": "passed"}, result.output
    for case in result.report["cases"]:
        assert mistakes.get(case["id"].rpartition("::")[2], (None, ""))[1] in case["message"]
    assert (result.status, "Traceback" in result.output) == (4, False)


def test_scenarios_whose_names_make_one_id_all_run(kubeplace):
    kubeplace.write("scheduler.yaml", HEAVY_AFFINITY)
    right = FROZEN.replace("every key", "cpu > 2")
    wrong = FROZEN.replace("every key", "cpu < 2").replace("node: a,", "node: b,")
    result = kubeplace.run(kubeplace.write("both.yaml", f"{right}\n---\n{wrong}"), "-n1")
    assert result.outcomes == {"cpu-2": "passed", "cpu-2.2": "failure"}, result.output


def test_scenarios_use_the_release_that_kind_was_asked_for(kubeplace):
    warm = CHECKOUT / "examples/scenarios/warm-image.yaml"
    result = kubeplace.run(warm, "--target=kind", "--kubernetes-version=1.29")
    assert (result.status, result.report["versions"]["kube-scheduler"]) == (0, "v1.29.4"), result.output


def test_a_file_that_is_no_scenario_is_no_pass(kubeplace):
    assert kubeplace.run(CHECKOUT / "examples/manifests/nodes.yaml").status == 5


def test_the_example_of_another_project_passes(kubeplace):
    project = shutil.copytree(CHECKOUT / "examples/other-project", kubeplace.cwd / "project")
    result = kubeplace(f"--junitxml={kubeplace.junit}", program=[sys.executable, "-m", "pytest"], cwd=project)
    assert result.outcomes == {"test_batch_work_prefers_spot_nodes": "passed"}, result.output


@pytest.mark.parametrize(
    ("expected", "said"),
    [
        ({"pod": "api", "node": "b"}, None),
        ({"pod": "api", "node": "c"}, "should be on c, but stays on b"),
        ({"pod": "web-abc-0", "oneOf": ["b", "c"]}, None),
        ({"pod": "web-abc-0", "node": "a"}, "should land on a"),
        ({"pod": "bare", "pending": True}, None),
        ({"pod": "web-7", "blocked": False}, "is no pod"),
    ],
)
def test_a_claim_about_a_running_pod_is_never_passed_over(simulator, tmp_path, expected, said):
    own = [*given.running("Deployment/web", "a"), *given.running("Deployment/api", "b")]
    cluster = {"nodes": list(map(given.node, "abc")), "running": [*own, given.pod("bare", nodeName="a")]}
    content = {"kind": "KubeplaceScenario", "version": 1, **cluster, "drain": ["a"], "expect": [expected]}
    (tmp_path / "drain.json").write_text(json.dumps(content))
    (source,) = read_scenarios(tmp_path / "drain.json")
    question = question_of(source)
    with pytest.raises(WrongBehaviour, match=said) if said else nullcontext():
        judge(source, question.snapshot, simulator.answer(question))

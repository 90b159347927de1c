"""--scheduler-config, --expect-config and --scheduler-name, against real schedulers."""

import json
import shlex
from contextlib import closing

import pytest

from kubeplace.clusters.binaries.finder import Binaries
from kubeplace.clusters.settings import Settings
from kubeplace.helpers.objects import having, node_affinity
from kubeplace.helpers.scheduler.profile import CONFIG_KIND

from tenants import TenantsCluster, existing

SCORES = "-k", "resource_scores and (left and emptier) or test_weights or one-node-matches"
PACKING = {
    "plugins": {"score": {"enabled": [{"name": "NodeResourcesFit", "weight": 5}]}},
    "pluginConfig": [{"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}],
}
LINUX = node_affinity(required=[having({"kubernetes.io/os": "linux"})])["nodeAffinity"]
ONLY_LINUX = {"pluginConfig": [{"name": "NodeAffinity", "args": {"addedAffinity": LINUX}}]}


def config(kubeplace, name, *profiles, **fields):
    return kubeplace.write(name, json.dumps({**CONFIG_KIND, "profiles": profiles, **fields}))


def test_a_scheduler_that_obeys_its_file_passes_and_the_suggested_file_is_that_file(kubeplace):
    running = f"--scheduler-config={config(kubeplace, 'packing.json', PACKING)}"
    assert kubeplace.run(*SCORES, running).status == 0
    result = kubeplace.run(*SCORES, running, "--expect-config=default", "-n2")
    cause = "these 2 failures are consistent with NodeResourcesFit at weight 5 and MostAllocated"
    assert (result.status, result.stdout.partition("= kubeplace =")[2].splitlines()[1]) == (1, cause), (
        result.output
    )
    assert cause[1:] in result.junit.with_name("report.html").read_text()
    assert result.junit.read_text().count('message="consistent with NodeResourcesFit') == 2
    suggested = kubeplace.write("suggested.yaml", result.report["expect_config"])
    assert kubeplace.run(*SCORES, running, f"--expect-config={suggested}").status == 0
    lost = kubeplace.run(*SCORES, f"--expect-config={suggested}", "--no-survey")
    assert (lost.status, len(lost.having("failure")), "consistent" in lost.stdout) == (1, 2, False)


def test_every_profile_is_tested_and_a_disabled_filter_fails(kubeplace):
    careless = {
        "schedulerName": "batch",
        "plugins": {"multiPoint": {"disabled": [{"name": "TaintToleration"}]}},
    }
    two = config(kubeplace, "two.json", careless, {"schedulerName": "default-scheduler"})
    running = f"--scheduler-config={two}"
    result = kubeplace.run(
        "-k", "test_tolerations and none or fewer-taints or test_cordon and taints", running
    )
    assert result.outcomes == {
        "test_tolerations[none]": "passed",
        "test_tolerations[none-profile=batch]": "failure",
        "test_cordon": "passed",
        "test_cordon[profile=batch]": "passed",
        "test_score_follows_untolerated_taints[fewer-taints]": "passed",
        "test_score_follows_untolerated_taints[fewer-taints-profile=batch]": "passed",
    }
    [failed] = (case for case in result.report["cases"] if case["verdict"] == "failed")
    assert failed["profile"] == "batch"
    assert kubeplace.run(failed["id"], running).outcomes == {
        "test_tolerations[none-profile=batch]": "failure"
    }
    assert kubeplace.run("-k", "test_cordon and taints", running, "--scheduler-name=batch").outcomes == {
        "test_cordon": "passed"
    }


def test_nodes_get_the_labels_that_a_profile_demands_only_if_it_is_expected(kubeplace, tmp_path):
    linux, cases = (
        config(kubeplace, "linux.json", ONLY_LINUX),
        ("-k", "test_cordon and taints or added_requirement"),
    )
    assert kubeplace.run(*cases, f"--scheduler-config={linux}").status == 0
    with closing(TenantsCluster(tmp_path, linux)) as theirs:
        assert kubeplace.run(*existing(theirs.consenting), *cases, f"--expect-config={linux}").status == 0
        hidden = kubeplace.run(*existing(theirs.consenting), *cases)
        theirs.assert_as_before()
    for result in (hidden, kubeplace.run(*cases, f"--scheduler-config={linux}", "--expect-config=default")):
        assert result.status == 1
        assert "these 2 failures are consistent with a required addedAffinity" in result.stdout


@pytest.mark.parametrize(
    ("extender", "outcome"),
    [({}, "skipped"), ({"managedResources": [{"name": "example.com/gpu"}]}, "passed")],
    ids=["for-every-pod", "for-other-pods"],
)
def test_an_extender_skips_only_the_score_cases_that_it_could_change(kubeplace, extender, outcome):
    nobody = {"urlPrefix": "http://127.0.0.1:1", "prioritizeVerb": "score", "weight": 1, "ignorable": True}
    running = config(kubeplace, "extended.json", {}, extenders=[nobody | extender])
    result = kubeplace.run(
        "-k", "one-node-matches or test_cordon and taints", f"--scheduler-config={running}"
    )
    assert sorted(result.outcomes.values()) == ["passed", outcome]
    assert ("an extender scores nodes" in result.stdout) == (outcome == "skipped")


def own_scheduler(name):
    """A command that starts kube-scheduler under that name, with no log for kubeplace to read."""
    fields = {"profiles": [{"schedulerName": name}], "leaderElection": {"leaderElect": False}}
    text = json.dumps(
        {**CONFIG_KIND, **fields, "clientConnection": {"kubeconfig": "{kubeconfig}", "qps": 999}}
    )
    script = 'echo "$1" >"$KUBECONFIG.config" && exec "$0" --config="$KUBECONFIG.config" --secure-port=0'
    return shlex.join(["sh", "-c", script, str(Binaries(Settings()).path("kube-scheduler")), text])


def test_an_unknown_plugin_skips_a_score_case_unless_the_log_shows_that_it_had_no_say(kubeplace):
    unknown = config(kubeplace, "unknown.json", {"plugins": {"multiPoint": {"enabled": [{"name": "Mine"}]}}})
    options = "-k", "one-node-matches", f"--expect-config={unknown}"
    assert kubeplace.run(*options).status == 0
    logless = kubeplace.run(*options, f"--scheduler-command={own_scheduler('default-scheduler')}")
    assert (logless.status, "they do not know Mine" in logless.stdout) == (5, True), logless.output


def test_portable_cases_run_against_the_users_own_command(kubeplace):
    options = "--scheduler-name=renamed", f"--scheduler-command={own_scheduler('renamed')}"
    result = kubeplace.run("-m", "portable", "-k", "cordon or gates or room-freed or emptiest-zone", *options)
    assert (result.status, len(result.having("passed"))) == (0, 5), result.output
    assert {case["profile"] for case in result.report["cases"]} == {"renamed"}
    kubeplace.assert_nothing_left()


def test_a_scheduler_that_never_answers_gives_no_verdict(kubeplace):
    options = "--scheduler-name=mute", "--scheduler-command=sleep 600", "--timeout-scale=0.1"
    result = kubeplace.run("-m", "portable", *options)
    assert (result.status, result.having("passed"), result.having("failure")) == (3, set(), set())
    assert "no scheduler called mute answers" in result.stdout


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--expect-config=absent.yaml"], "cannot read the scheduler configuration"),
        (["--expect-config=batch.json"], "batch.json has no profile default-scheduler, only batch"),
        (["--expect-config=plain.json", "--scheduler-config=batch.json"], "plain.json has no profile batch"),
        (["--scheduler-name=other"], "the local scheduler has no profile other"),
        (["--scheduler-name="], "--scheduler-name takes"),
        (["--scheduler-command=no-such-program"], "must start with an executable file"),
        (["--scheduler-command=sh 'open"], "cannot be split into words"),
        (["--scheduler-command=sh", "--scheduler-config=plain.json"], "is not passed to"),
    ],
)
def test_bad_options_are_named(kubeplace, options, cause):
    config(kubeplace, "plain.json")
    config(kubeplace, "batch.json", {"schedulerName": "batch"})
    result = kubeplace.run(*options)
    assert (result.status, cause in result.stderr) == (4, True), result.output

"""The local target, end to end: verdicts, bad input, privacy, and nothing left behind."""

import signal
import stat
import sys

import psutil
import pytest

from kubeplace.clusters.binaries.finder import Binaries
from kubeplace.clusters.settings import Settings

from driving import CHECKOUT, scheduler_config
from endless import under_way

CORE = ("-m", "core and (image_locality or node_affinity)")
ONE_CASE = "suites/scheduler/test_preferred_affinity.py::test_score_follows_matching_weights[weights-add-up]"
KIND = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"


def test_a_checkout_and_the_command_give_the_same_cases_despite_a_proxy(kubeplace):
    proxies = dict.fromkeys(("HTTPS_PROXY", "https_proxy", "ALL_PROXY"), "http://127.0.0.1:1")
    kubeplace.write("conftest.py", "raise SystemExit('the current directory is not ours to load')")
    kubeplace.write("pytest.ini", "[pytest]\naddopts = --no-such-option\n")
    command = kubeplace.run(*CORE, "-n2", **proxies)
    assert (command.status, len(command.having("passed"))) == (0, 15), command.output
    from_command = {case["id"] for case in command.report["cases"]}
    assert ONE_CASE in from_command

    pytest_itself = [sys.executable, "-m", "pytest"]
    checkout = kubeplace(*CORE, f"--report-dir={kubeplace.junit.parent}", program=pytest_itself, cwd=CHECKOUT)
    assert checkout.status == 0, checkout.output
    assert {case["id"] for case in checkout.report["cases"]} == from_command
    assert sorted(path.name for path in kubeplace.cwd.iterdir()) == ["conftest.py", "pytest.ini"]
    kubeplace.assert_nothing_left()


@pytest.mark.parametrize(
    ("plugin", "marker", "failures"),
    [("ImageLocality", "image_locality", 11), ("NodeAffinity", "node_affinity", 3)],
)
def test_cases_fail_with_scoring_turned_off(kubeplace, plugin, marker, failures):
    config = kubeplace.write("off.json", scheduler_config(score={"disabled": [{"name": plugin}]}))
    # The path as a word of its own, which pytest alone would take for a test path.
    result = kubeplace.run(
        "--scheduler-config", config, "--expect-config=default", "--no-survey", "-m", f"core and {marker}"
    )
    assert (result.status, len(result.having("failure"))) == (1, failures), result.output
    assert "- (EXPECTED " in result.stdout


def test_the_known_defect_accepts_no_other_wrong_score(kubeplace):
    config = kubeplace.write(
        "doubled.json", scheduler_config(score={"enabled": [{"name": "ImageLocality", "weight": 2}]})
    )
    result = kubeplace.run(f"--scheduler-config={config}", "--expect-config=default", "-k", "equal_holders")
    assert "1 failure is consistent with ImageLocality at weight 2" in result.stdout
    assert (result.status, [*result.outcomes.values()]) == (1, ["failure"])


def test_behaviour_newer_than_the_release_skips_even_when_required(kubeplace):
    result = kubeplace.run("--kubernetes-version=1.29", *CORE, "--require=core")
    assert result.status == 0, result.output
    assert result.having("skipped") == {"test_score_follows_bytes_held[init-container]"}
    assert "from Kubernetes 1.30; this is 1.29.4" in result.stdout


def test_a_profile_under_another_name_is_used(kubeplace):
    config = kubeplace.cwd / "windows.yaml"
    config.write_text(f"{KIND}profiles:\n- schedulerName: mine\n", encoding="utf-16", newline="\r\n")
    assert kubeplace.run(f"--scheduler-config={config}", ONE_CASE).status == 0


@pytest.mark.parametrize("listing", ["--collect-only", "--help", "--fixtures", "--setup-plan"])
def test_listing_starts_and_fetches_nothing(kubeplace, listing):
    result = kubeplace(
        "run", listing, KUBEPLACE_CACHE=kubeplace.cwd, KUBEPLACE_CONDA_MIRROR="http://127.0.0.1:1"
    )
    assert result.status == 0, result.output
    assert not (kubeplace.cwd / "programs").exists()


@pytest.mark.parametrize(
    ("arguments", "config", "complaint"),
    [
        (["--kubernetes-version=1.12"], None, "kubeplace starts 1.29 and later"),
        (["--kubernetes-version=1.99"], None, "name the patch too"),
        (["--feature-gates=ImageVolume"], None, "takes NAME=true or NAME=false"),
        (["--feature-gates=Nope=true"], None, "unrecognized feature gate: Nope"),
        (["--feature-gates=ImageVolume=true", "--target=existing"], None, "is for --target local or kind"),
        (["--kubernetes-version=latest"], None, "takes X.Y or X.Y.Z"),
        (["--bin-dir=absent"], None, "is not a directory"),
        (["--kubeconfig=theirs"], None, "--kubeconfig is for --target existing"),
        (["--target=existing", "--kubeconfig="], None, "empty path"),
        (["--target=existing", "--kubeconfig=absent"], None, "cannot read the kubeconfig"),
        (["--node-selector=pool"], None, "takes KEY=VALUE"),
        (["--scheduler-config=config"], None, "No such file"),
        (["--scheduler-config=config"], "", "its kind must be"),
        (["--scheduler-config=config"], "a: [", "not valid YAML: line"),
        (["--scheduler-config=config"], f"{KIND}percentageOfNodesToScore: 500", "not in valid range"),
        (["--scheduler-config=config"], f"{KIND}profils: []", 'unknown field \\"profils'),
        (["--scheduler-config=config"], f"{KIND}profiles: [5]", "cannot unmarshal"),
        (
            ["--scheduler-config=config"],
            scheduler_config(score={"enabled": [{"name": "Nope"}]}),
            "does not exist",
        ),
    ],
)
def test_bad_input_gets_one_line(kubeplace, arguments, config, complaint):
    if config is not None:
        kubeplace.write("config", config)
    result = kubeplace("run", *arguments)
    assert result.status == 4, result.output
    (line,) = result.output.strip().splitlines()
    assert complaint in line
    kubeplace.assert_nothing_left()


@pytest.mark.parametrize("workers", ["0", "2"])
def test_a_required_marker_that_selects_nothing_is_refused(kubeplace, workers):
    result = kubeplace.run(ONE_CASE, "--require=image_locality", "-n", workers)
    assert result.status == 4, result.output
    assert "no selected case has that marker" in result.stderr


@pytest.mark.parametrize(
    ("program", "content", "complaint"),
    [
        (
            "kube-apiserver",
            "#!/bin/sh\necho 'Error: no luck' >&2; exit 9",
            "kube-apiserver exited with status 9: Error: no luck",
        ),
        ("etcd", "not a program", "etcd would not start"),
        ("kube-scheduler", "#!/bin/sh\nexit 1", "kube-scheduler"),
    ],
)
def test_a_program_that_will_not_start_is_named(kubeplace, program, content, complaint):
    kubeplace.write(f"bin/{program}", content).chmod(0o755)
    result = kubeplace.run("--bin-dir=bin", *CORE)
    assert result.status == 3
    assert complaint in result.output
    assert "Traceback" not in result.output
    assert len(result.having("error")) == 1
    kubeplace.assert_nothing_left()


@pytest.mark.parametrize(
    ("number", "workers"), [(signal.SIGKILL, "0"), (signal.SIGKILL, "1"), (signal.SIGTERM, "0")]
)
def test_no_child_outlives_the_run(kubeplace, number, workers):
    process = under_way(kubeplace, "-n", workers)
    assert kubeplace.programs().keys() == {"etcd", "kube-apiserver", "kube-scheduler"}
    process.send_signal(number)
    process.wait()
    kubeplace.assert_nothing_left()


ASKS_LATE = """
import psutil
from kubeplace.helpers.objects import node, pod

def test_asks_late(request):
    assert psutil.Process().children() == []
    sandbox = request.getfixturevalue("sandbox")
    [only] = sandbox.nodes(node())
    assert sandbox.schedule(pod()).node == only
"""


def test_a_control_plane_that_no_case_declares_stops_until_one_asks(kubeplace):
    result = kubeplace.run(ONE_CASE, kubeplace.write("test_late.py", ASKS_LATE), "-k", "asks_late")
    assert "1 passed, 1 deselected" in result.stdout, result.output
    kubeplace.assert_nothing_left()


def test_other_users_find_no_open_door(kubeplace):
    under_way(kubeplace)
    programs = kubeplace.programs()
    listening = {
        name: [
            connection.laddr.ip
            for connection in process.net_connections()
            if connection.status == psutil.CONN_LISTEN
        ]
        for name, process in programs.items()
    }
    assert listening == {"etcd": [], "kube-apiserver": ["127.0.0.1"], "kube-scheduler": []}
    (directory,) = kubeplace.temp.glob("kubeplace-*")
    assert stat.S_IMODE(directory.stat().st_mode) == 0o700
    token = (directory / "kube-apiserver.tokens").read_text().partition(",")[0]
    assert not any(token in word for process in programs.values() for word in process.cmdline())


def test_fetched_programs_run_with_no_cache_and_no_network(kubeplace):
    names = ["etcd", "kube-apiserver", "kube-scheduler"]
    assert kubeplace("fetch", "bin", f"--only={','.join(names)}").status == 0
    assert (kubeplace.cwd / "bin/etcd").read_bytes() == Binaries(Settings()).path("etcd").read_bytes()
    offline = {"KUBEPLACE_CACHE": kubeplace.cwd / "cache", "KUBEPLACE_CONDA_MIRROR": "http://127.0.0.1:1"}
    result = kubeplace.run("--bin-dir", "bin", ONE_CASE, **offline)
    assert result.status == 0, result.output
    assert result.report["versions"]["kube-scheduler"].startswith("v1.34.")

    cold = kubeplace.run(ONE_CASE, **offline, GOPROXY="off", GOMODCACHE=kubeplace.cwd / "modules")
    tried, gave_up = cold.output.strip().splitlines()
    assert cold.status == 3
    assert "cannot download etcd" in tried
    assert "kubeplace fetch DIR" in gave_up

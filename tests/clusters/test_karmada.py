"""Starting Karmada for its cases, and its options."""

import psutil
import pytest

from kubeplace.clusters.binaries.catalogue import KARMADA
from kubeplace.clusters.binaries.finder import Binaries
from kubeplace.clusters.settings import Settings
from kubeplace.helpers.waiting import eventually

from driving import PATIENCE

CORE = ("-m", "core and karmada")


def wrapped(kubeplace, name, first):
    """--bin-dir with the real program behind a line of shell."""
    real = Binaries(Settings()).path(name)
    script = kubeplace.write(f"bin/{name}", f'#!/bin/sh\n[ "$1" = version ] || {first}\nexec "{real}" "$@"\n')
    script.chmod(0o755)
    return f"--bin-dir={script.parent}"


def test_every_core_case_fails_with_the_gate_off_and_says_why(kubeplace):
    result = kubeplace.run(*CORE, "--karmada-feature-gates=PropagationPolicyPreemption=false")
    assert list(result.outcomes.values()) == ["failure"] * 5
    assert result.status == 1
    assert result.stdout.count("lacks --feature-gates=PropagationPolicyPreemption=true") >= 5
    assert "timed out" not in result.stdout
    kept = {file.name for file in result.junit.parent.rglob("*")}
    assert {"karmada-controller-manager.log", "karmada.yaml", "member-1.yaml"} <= kept
    kubeplace.assert_nothing_left()


def test_of_two_workers_one_starts_karmada_and_only_on_loopback(kubeplace):
    starts = kubeplace.cwd / "starts"
    own = wrapped(kubeplace, "karmada-scheduler", f'echo started >> "{starts}"')
    running = kubeplace.start_run("-m", "core and (karmada or descheduler)", "-n2", own)
    eventually(starts.exists, what="Karmada to start", within=PATIENCE)
    programs = kubeplace.programs()
    listeners = {
        connection.laddr.ip
        for name, process in programs.items()
        if name.startswith("karmada")
        for connection in process.net_connections()
        if connection.status == psutil.CONN_LISTEN
    }
    result = kubeplace.finish(running)
    assert list(result.outcomes.values()) == ["passed"] * 11, result.output
    assert starts.read_text() == "started\n"
    assert listeners == {"127.0.0.1"}
    assert (
        f'"karmada-scheduler": "{KARMADA.default_version}"'
        in result.junit.with_name("report.json").read_text()
    )


def test_a_component_that_dies_at_start_is_one_error_for_its_cases_and_none_for_others(kubeplace):
    starts = kubeplace.cwd / "starts"
    own = wrapped(kubeplace, "karmada-webhook", f'{{ echo >> "{starts}"; echo "Error: no luck"; exit 7; }}')
    assert kubeplace.run("-k", "test_strategy_off", own).status == 0
    assert not starts.exists()

    result = kubeplace.run("-k", "test_strategy_off or test_higher_priority_preempts", own)
    assert result.status == 3
    assert result.having("passed") == {"test_strategy_off"}
    assert "karmada-webhook exited with status 7: Error: no luck" in result.stdout
    assert starts.read_text() == "\n"


def test_cases_that_may_need_a_build_come_last_and_the_race_is_opt_in(kubeplace):
    def collected(*options):
        return [
            line for line in kubeplace("run", "--collect-only", "-q", *options).stdout.split() if "::" in line
        ]

    default = collected()
    subjects = [case.split("/")[1] for case in default]
    assert "scheduler" in subjects
    assert "scheduler" not in subjects[subjects.index("descheduler") :]
    assert set(subjects[subjects.index("karmada") :]) == {"karmada"}
    probes = set(collected("--karmada-race=3")) - set(default)
    assert {case.partition("::")[0] for case in probes} == {"suites/karmada/test_lost_preemption.py"}


EXISTING = ("--target=existing", "--kubeconfig=kubeconfig")


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--karmada-context=a", "--karmada-members=b,c"], "are for --target existing"),
        ([*EXISTING, "--karmada-context=a"], "two different members, as A,B"),
        ([*EXISTING, "--karmada-context=a", "--karmada-members=b,b"], "two different members, as A,B"),
        ([*EXISTING, "--karmada-members=b,c"], "needs --karmada-context"),
        ([*EXISTING, "--karmada-context=a", "--karmada-members=b,c"], "no context 'b'"),
        ([*EXISTING, "--karmada-version=1.19.2"], "--karmada-version is for the Karmada that"),
        (["--karmada-feature-gates=Failover"], "takes NAME=true or NAME=false"),
        (["--karmada-race=0"], "above 0"),
    ],
)
def test_bad_options_get_one_line(kubeplace, options, complaint):
    kubeplace.write(
        "kubeconfig",
        "current-context: a\ncontexts: [{name: a, context: {cluster: a}}]\n"
        "clusters: [{name: a, cluster: {server: 'https://127.0.0.1:1'}}]",
    )
    result = kubeplace("run", *options)
    assert result.status == 4
    assert complaint in result.stderr
    assert len(result.stderr.strip().splitlines()) == 1

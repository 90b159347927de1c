"""`kubeplace prove` counts only wrong behaviour, and says so when a proof has a hole."""

import pytest

from kubeplace.clusters.processes import ProcessGroup
from kubeplace.runner.commands import prove
from kubeplace.runner.prove.trials import Proof, Result, Trials, having
from kubeplace.runner.reports.model import Verdict

GATES = "suites/scheduler/test_queueing.py::test_gates_hold_a_pod_back"


def results(**verdicts):
    return {case: Result(Verdict(verdict), "because") for case, verdict in verdicts.items()}


@pytest.mark.parametrize("verdict", ["passed", "error", "skipped", "expected failure"])
def test_only_a_failure_catches(verdict):
    proof = Proof(results(a="passed", b="passed"), {"x": results(a=verdict), "y": results(b="failed")})
    assert (proof.survivors, proof.unproved) == (["x"], ["a"])


@pytest.mark.parametrize(
    ("baseline", "mutated", "status", "said"),
    [
        (results(a="passed", b="skipped"), results(a="failed"), 0, "b: not proved, as it cannot run here"),
        (results(a="passed", b="passed"), results(a="failed"), 1, "b: NOTHING MADE IT FAIL"),
        (results(a="passed"), results(a="error"), 1, "SURVIVED"),
        (results(a="failed"), results(a="failed"), 1, "must pass with nothing broken"),
        (results(a="error"), results(a="failed"), 3, "must pass with nothing broken"),
        (results(a="skipped"), results(a="failed"), 5, "no selected case can run"),
    ],
)
def test_exit_status_of_simulated_runs(monkeypatch, capsys, baseline, mutated, status, said):
    monkeypatch.setattr(Trials, "run", lambda _, cases, mutation=None: mutated if mutation else baseline)
    assert prove.main([]) == status
    assert said in capsys.readouterr().out


def test_only_mutations_that_meet_a_runnable_case_get_a_run(monkeypatch):
    baseline = {
        "a": Result(Verdict.PASSED, "", ["no-gates"]),
        "b": Result(Verdict.SKIPPED, "", ["no-sidecars"]),
    }
    tried = []

    def simulated(_, cases, mutation=None):
        tried.append(mutation and mutation.name)
        return results(a="failed") if mutation else baseline

    monkeypatch.setattr(Trials, "run", simulated)
    assert prove.main(["-k", "a or b"]) == 0
    assert tried == [None, "no-gates"]


def test_a_baseline_on_workers_has_each_verdict():
    """The whole suite has workers by default."""
    with ProcessGroup() as group:
        baseline = Trials(group, ["-n2"]).run("test_queueing or test_host_ports")
    assert len(having(baseline, Verdict.PASSED)) >= 20
    assert "no-gates" in baseline[GATES].meets
    assert "no-sidecars" not in baseline[GATES].meets


def test_a_real_mutation_is_caught_and_one_out_of_sight_survives(kubeplace):
    # No pod in the one-container row has a sidecar.
    result = kubeplace("prove", "--only=no-gates,no-sidecars", "-k", "gates_hold or extended-resource")
    assert result.status == 1, result.output
    assert f"{GATES}: caught no-gates\n" in result.stdout
    assert result.stdout.endswith("not proved: nothing caught no-sidecars\n")
    kubeplace.assert_nothing_left()


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--only=no-such"], "no mutation called 'no-such'"),
        (["--only=no-cpu-limits"], "--target local has no mutation called 'no-cpu-limits'"),
        (["--target=existing"], "invalid choice: 'existing'"),
        (["--jobs=0"], "--jobs takes a number above 0"),
        (["--kubernetes-version=1.2"], "Kubernetes 1.2 is too old"),
    ],
)
def test_bad_input_gets_one_line(kubeplace, arguments, said):
    result = kubeplace("prove", *arguments)
    assert result.status == 4
    [line] = result.stderr.splitlines()
    assert said in line

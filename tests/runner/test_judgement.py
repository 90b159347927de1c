"""The verdict, the JUnit file and the exit status tell one story, however a run ends."""

import signal
import sys

import pytest

from kubeplace.helpers.waiting import eventually

from driving import CHECKOUT, KUBEPLACE, PATIENCE

CASES = """
import pathlib, time, pytest
from kubeplace.helpers.errors import BadInput, EnvironmentFault, KnownDefect, Unavailable

def test_passes(case_record): pass
def test_fails(case_record): assert False
def test_errs(case_record): raise EnvironmentFault("down")
def test_skips(case_record): raise Unavailable("needs a moon")
def test_slips(case_record): {}["key"]
def test_plain_is_wrong(): assert 1 == 2
def test_plain_is_right(): pass
def test_leaves(case_record): pytest.exit("enough")
def test_waits(case_record):
    pathlib.Path("waiting").touch()
    time.sleep(100)

@pytest.mark.xfail(raises=KnownDefect, reason="it miscounts")
def test_mended(case_record): pass
"""
ONE_CASE = "suites/scheduler/test_taints.py::test_cordon"


def selecting(kubeplace, *names):
    return [f"{kubeplace.write('test_mine.py', CASES)}::test_{name}" for name in names]


def assert_agreed(result, status):
    assert (result.status, result.report["exit_status"]) == (status, status), result.output
    assert (result.report["verdict"] == "failure") == bool(status)
    assert bool(result.having("failure") or result.having("error") or result.faults) == bool(status)
    assert "Traceback" not in result.output


@pytest.mark.parametrize(
    ("names", "options", "status", "said"),
    [
        ("passes plain_is_right skips", "", 0, "verdict: partial"),
        ("plain_is_right", "", 0, "verdict: success"),
        ("passes plain_is_wrong", "", 1, "verdict: failure (1 failed)"),
        ("passes plain_is_wrong", "-n2", 1, "verdict: failure (1 failed)"),
        ("fails passes", "-x -n2", 1, "verdict: failure (1 failed"),
        ("errs passes", "-x -n2", 3, "the environment failed"),
        ("errs passes", "-x", 3, "the environment failed"),
        ("slips passes", "", 4, "a mistake in the case"),
        ("skips", "", 5, "no selected case could run"),
        ("passes leaves", "", 2, "verdict: failure"),
        ("mended", "-n1", 0, "a known defect is gone: it miscounts"),
    ],
)
def test_each_ending(kubeplace, names, options, status, said):
    result = kubeplace.run(*selecting(kubeplace, *names.split()), *options.split())
    assert_agreed(result, status)
    assert said in result.stdout


@pytest.mark.parametrize("workers", ["0", "2"])
def test_a_file_that_cannot_be_collected(kubeplace, workers):
    assert_agreed(kubeplace.run(kubeplace.write("test_broken.py", "def ("), "-n", workers), 2)


def test_an_interrupt(kubeplace):
    running = kubeplace.start_run(*selecting(kubeplace, "passes", "waits"))
    eventually((kubeplace.cwd / "waiting").exists, what="the case to begin", within=PATIENCE)
    running.send_signal(signal.SIGINT)
    assert_agreed(result := kubeplace.finish(running), 2)
    assert result.faults == ["interrupted"]


@pytest.mark.parametrize(
    ("bad", "named"),
    [
        ("--no-such-option", "--no-such-option"),
        ("--expected-failures=absent.yaml", "absent.yaml"),
        ("--target=nowhere", "nowhere"),
        ("--kubernetes-version=1.2", "too old"),
        ("absent.py", "absent.py"),
    ],
)
@pytest.mark.parametrize("command", ["kubeplace", "pytest"])
def test_a_refused_run_replaces_the_last_report(kubeplace, command, bad, named):
    assert_agreed(kubeplace.run(*selecting(kubeplace, "passes")), 0)
    if command == "kubeplace":
        result = kubeplace.run(bad)
    else:
        report = f"--report-dir={kubeplace.junit.parent}"
        result = kubeplace(report, bad, program=[sys.executable, "-m", "pytest"], cwd=CHECKOUT)
    assert_agreed(result, 4)
    assert named in result.report["problems"][0]


@pytest.mark.parametrize("bad", ["-Wbad", "--rootdir=absent", "-ominversion=99"])
def test_so_does_one_that_pytest_refuses_before_any_plugin(kubeplace, bad):
    kubeplace.run(*selecting(kubeplace, "passes"))
    assert_agreed(kubeplace.run(bad), 4)


def test_the_report_knows_that_the_output_could_not_be_written(kubeplace):
    report = f"--report-dir={kubeplace.junit.parent}"
    assert_agreed(result := shell(kubeplace, ">/dev/full", "run", report, *selecting(kubeplace, "passes")), 3)
    assert result.faults == ["cannot write the output: No space left on device"]


def test_listing_the_cases_leaves_the_last_report(kubeplace):
    kubeplace.run(*selecting(kubeplace, "passes"))
    for listing in ("--collect-only", "--help"):
        assert kubeplace.run(listing).report["verdict"] == "success"


def test_a_full_disk(kubeplace):
    fill = f"import os\ndef test_fills(case_record): os.symlink('/dev/full', '{kubeplace.junit}')"
    result = kubeplace.run(kubeplace.write("test_full.py", fill))
    assert result.status == 3
    assert "verdict: failure (cannot write the report" in result.stdout
    assert "No space left on device" in result.stdout
    assert "Traceback" not in result.output
    assert list(kubeplace.junit.parent.iterdir()) == []


def shell(kubeplace, redirection, *arguments):
    return kubeplace(
        *arguments, program=["bash", "-c", f'"$@" {redirection}; exit $PIPESTATUS', "-", *KUBEPLACE]
    )


@pytest.mark.parametrize("workers", ["0", "2"])
def test_a_reader_that_leaves_stops_the_run_quietly(kubeplace, workers):
    result = shell(kubeplace, "| head -1", "run", "suites/scheduler", "-n", workers)
    assert (result.status, result.stderr) == (2, "")
    kubeplace.assert_nothing_left()


@pytest.mark.parametrize(
    "arguments",
    [
        [
            "explain",
            CHECKOUT / "examples/manifests/checkout.yaml",
            f"--nodes={CHECKOUT}/examples/manifests/nodes.yaml",
        ],
        ["rbac", "basic"],
        ["run", ONE_CASE],
    ],
    ids=["explain", "rbac", "run"],
)
def test_output_that_cannot_be_written_is_one_line(kubeplace, arguments):
    result = shell(kubeplace, ">/dev/full", *arguments)
    assert (result.status, result.stderr) == (
        3,
        "kubeplace: cannot write the output: No space left on device\n",
    )


def test_a_build_that_lacks_a_known_defect_passes_and_says_so(kubeplace):
    """The real scheduler: without queueing hints it retries the pod."""
    gate = "--feature-gates=SchedulerQueueingHints=false"
    result = kubeplace.run("--kubernetes-version=1.33", gate, "-k", "objector-deleted")
    assert_agreed(result, 0)
    assert "a known defect is gone: kube-scheduler does not retry" in result.stdout


def test_no_case_fails_for_behaving_rightly():
    sources = (CHECKOUT / "suites").rglob("*.py")
    assert [
        path for path in sources if "xfail" in (text := path.read_text()) and "strict=True,\n" in text
    ] == []


@pytest.mark.parametrize("when", ["from the start", "mid-case"])
def test_a_frozen_scheduler_stops_the_run_after_one_case(kubeplace, when):
    case = f"""
import psutil, pytest
from kubeplace.helpers.objects import node, pod, slots

@pytest.mark.parametrize("number", range(3))
def test_mine(sandbox, number):
    (scheduler,) = (child for child in psutil.Process().children() if child.name() == "kube-scheduler")
    if {when == "from the start"}:
        scheduler.suspend()
    sandbox.nodes(node())
    waiting = sandbox.schedule(pod(requests=slots(1)))
    scheduler.suspend()
    sandbox.nodes(node(offers=slots(1)))
    sandbox.wait_until_bound(waiting.name)
"""
    result = kubeplace.run(kubeplace.write("test_frozen.py", case), "--timeout-scale=0.15")
    assert_agreed(result, 3)
    assert [case["verdict"] for case in result.report["cases"]] == ["error", "not run", "not run"]
    assert "default-scheduler answers no pod" in result.stdout

"""What a person reads in the terminal: the help, a failure, and a long wait."""

import os

import pytest

from kubeplace.runner.plugin.workers import MOST_WORKERS
from kubeplace.suites.markers import SUBJECTS

from driving import scheduler_config

WRONG_WEIGHT = ("-m", "core and node_affinity", "--scheduler-config=heavy.json", "--expect-config=default")
WAITING = """
from kubeplace.helpers.waiting import eventually
from kubeplace.runner.plugin import progress
from pathlib import Path

progress.FIRST_AFTER = 0.05

def test_first(case_record):
    assert case_record

def test_waits(case_record):
    eventually(Path("go").exists, what="a sign", within=100)
"""


def test_the_help_is_short_and_leads_to_pytests(kubeplace):
    result = kubeplace("run", "--help", COLUMNS=80)
    assert (result.status, result.stdout.startswith("usage: kubeplace run")) == (0, True), result.output
    assert len(result.stdout.splitlines()) <= 100
    assert [
        word for word in (*SUBJECTS, "--expect-config", "--keep-cluster") if word not in result.stdout
    ] == []
    assert "--last-failed" in kubeplace("run", "--help-pytest").stdout


def test_failures_with_one_cause_are_folded_and_have_no_traceback(kubeplace):
    kubeplace.write(
        "heavy.json", scheduler_config(score={"enabled": [{"name": "NodeAffinity", "weight": 5}]})
    )
    result = kubeplace.run(*WRONG_WEIGHT)
    assert len(result.output.splitlines()) < 60, result.output
    for once in (
        "A node scores the weights of the preferred terms",
        "500 (EXPECTED 200)",
        "likely cause: NodeAffinity at weight 5",
        "rerun: kubeplace run 'suites/scheduler/test_preferred_affinity.py::",
        "[weights-add-up]",
        "2 failed, 2 passed",
    ):
        assert result.stdout.count(once) == 1, once
    assert "def test_" not in result.stdout
    assert "def test_" in kubeplace.run(*WRONG_WEIGHT, "--tb=long", "--no-survey").stdout


def test_failures_with_one_message_are_folded(kubeplace):
    result = kubeplace.run("-m", "windows", "--require=windows")
    for once in ("FAILED suites", "allows no skip", "with the same message:", "::test_windows_briefly"):
        assert result.stdout.count(once) == 1, result.output


def test_a_users_own_case_keeps_its_traceback(kubeplace):
    result = kubeplace.run(kubeplace.write("test_mine.py", "def test_mine(case_record):\n    assert 1 == 2"))
    assert ">       assert 1 == 2" in result.stdout


def test_a_long_wait_says_what_it_is_for(kubeplace):
    running = kubeplace.start_run(kubeplace.write("test_slow.py", WAITING))
    told = next(line for line in running.stderr if b"waiting" in line)
    kubeplace.write("go", "")
    assert b"case 2 of 2, test_slow.py::test_waits, is waiting for a sign" in told
    assert kubeplace.finish(running).status == 0


@pytest.mark.parametrize(
    ("options", "is_parallel"),
    [
        ([], True),
        (["--target=kind"], True),
        (["--target=existing"], False),
        (["-n0"], False),
        (["-m", "core"], False),
        (["--pdb"], False),
    ],
)
def test_only_the_whole_suite_on_a_cluster_of_its_own_gets_workers_unasked(kubeplace, options, is_parallel):
    kubeplace.write(
        "telling.py", "def pytest_configure(config): print('workers', config.option.numprocesses)"
    )
    told = kubeplace("run", "-p", "telling", "--markers", *options, PYTHONPATH=kubeplace.cwd).stdout
    workers = min(os.process_cpu_count() + 1, MOST_WORKERS)
    assert (f"workers {workers}" in told) == is_parallel, told

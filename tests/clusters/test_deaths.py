"""Each real program, killed in the middle of a case."""

from pathlib import Path

import psutil
import pytest

from endless import under_way

# With deadlines this long, only a run that notices the death ends in time.
PATIENT = "--timeout-scale=100"
REST_OF_KARMADA = [
    *("etcd", "karmada-apiserver", "member1", "member2"),
    *(f"karmada-{part}" for part in ("aggregated-apiserver", "controller-manager", "webhook")),
]


def writer_of_log(process, name):
    (found,) = (
        child
        for child in psutil.Process(process.pid).children(recursive=True)
        if any(Path(file.path).name == f"{name}.log" and file.fd == 2 for file in child.open_files())
    )
    return found


@pytest.mark.parametrize(
    ("victim", "work", "workers"),
    [
        ("etcd", "place", "0"),
        ("kube-apiserver", "place", "1"),
        ("kube-scheduler", "place", "0"),
        ("kube-controller-manager", "guard", "0"),
        ("karmada-scheduler", "propagate", "0"),
        *(pytest.param(name, "propagate", "0", marks=pytest.mark.nightly) for name in REST_OF_KARMADA),
    ],
)
def test_a_program_that_dies_ends_the_run_with_its_name(kubeplace, victim, work, workers):
    process = under_way(kubeplace, "-n", workers, PATIENT, work=work)
    writer_of_log(process, victim).kill()
    process.wait(timeout=45)
    result = kubeplace.finish(process)
    assert result.status == 3, result.output
    assert [(case["verdict"], case["message"]) for case in result.report["cases"]] == [
        ("error", f"{victim} was killed by signal 9"),
        ("not run", ""),
    ]
    kubeplace.assert_nothing_left()

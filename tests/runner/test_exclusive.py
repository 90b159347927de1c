"""The `alone` marker under xdist."""

import re
from contextlib import closing
from itertools import combinations

from kubeplace.clusters.local.target import LocalTarget
from kubeplace.clusters.settings import Settings

CASES = """
import time
import pytest

ALONE = pytest.param("alone", marks=pytest.mark.alone)

@pytest.mark.parametrize("name", ["any", "any", ALONE, "any", "partly", "any"] * 4)
def test_work(name, go_on_alone):
    if name == "partly":
        go_on_alone()
    started = time.monotonic()
    time.sleep(0.1)  # the work
    with open("spans", "a") as spans:
        print(name, started, time.monotonic(), file=spans)
"""


def test_only_unmarked_cases_overlap(kubeplace):
    cases = kubeplace.write("test_work.py", CASES)
    with closing(LocalTarget(Settings())) as target:
        result = kubeplace.run(
            cases, "-n2", "--target=existing", f"--kubeconfig={target.connect().kubeconfig}"
        )
    assert result.status == 0, result.output
    spans = [line.split() for line in (kubeplace.cwd / "spans").read_text().splitlines()]
    overlapping = {
        name
        for one, other in combinations(spans, 2)
        if float(one[1]) < float(other[2]) and float(other[1]) < float(one[2])
        for name in (one[0], other[0])
    }
    assert (len(spans), overlapping) == (24, {"any"})
    order = " ".join(name for name, *_ in sorted(spans, key=lambda span: float(span[1])))
    assert "alone alone alone alone" in order, "no other case may get in between"
    kubeplace.assert_nothing_left()


def test_a_stop_among_them_frees_the_other_workers(kubeplace):
    cases = kubeplace.write("test_work.py", f"{CASES}    assert name != 'alone'\n")
    with closing(LocalTarget(Settings())) as target:
        kubeconfig = f"--kubeconfig={target.connect().kubeconfig}"
        result = kubeplace.run(cases, "-n2", "-x", "--target=existing", kubeconfig)
    assert (result.status, "1 failed" in result.stdout) == (1, True), result.output
    kubeplace.assert_nothing_left()


def test_a_users_own_group_stays_whole(kubeplace):
    cases = kubeplace.write("test_work.py", f"{CASES}\npytestmark = pytest.mark.xdist_group('mine')")
    result = kubeplace.run(cases, "-n2", "-v")
    assert len(set(re.findall(r"\[(gw\d)\].* PASSED", result.stdout))) == 1, result.output

"""The `alone` marker under xdist."""

from contextlib import closing
from itertools import combinations

from kubeplace.clusters.local.target import LocalTarget
from kubeplace.clusters.settings import Settings

CASES = """
import time
import pytest

ALONE = pytest.param("alone", marks=pytest.mark.alone)

@pytest.mark.parametrize("name", ["any", "any", ALONE, "any", "any"] * 4)
def test_work(name):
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
    assert (len(spans), overlapping) == (20, {"any"})
    kubeplace.assert_nothing_left()

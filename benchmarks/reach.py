"""The statements of each scheduler plugin that the suite reaches. Run `python benchmarks/reach.py`."""

import argparse
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from instrumented import FRAMEWORK, PACKAGES, RUNS, VERSION, build, run_suite, source, standing_in

from kubeplace.clusters.binaries.cache import cache_dir
from kubeplace.clusters.binaries.catalogue import KUBERNETES

ROOT = f"{KUBERNETES.module}/{FRAMEWORK}/"


def counting_scheduler() -> Path:
    binary = cache_dir() / "benchmarks" / f"counting-kube-scheduler-{VERSION}"
    if not binary.exists():
        # With no counter in the main package, nothing would be written at the end.
        counted = [f"{KUBERNETES.module}/cmd/kube-scheduler", *(f"{ROOT}{name}" for name in PACKAGES)]
        with source() as module:
            build(module, binary, ["-cover", f"-coverpkg={','.join(counted)}"])
    return binary


def blocks(profile: str) -> dict[tuple[str, str], tuple[int, bool]]:
    """By file and span, the number of statements and whether they ran."""
    found: dict[tuple[str, str], tuple[int, bool]] = {}
    for line in profile.splitlines():
        if line.startswith(ROOT):
            place, statements, count = line.removeprefix(ROOT).split()
            file, _, span = place.partition(":")
            found[file, span] = int(statements), count != "0" or found.get((file, span), (0, False))[1]
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to `kubeplace run`.")
    parser.add_argument("--profile", type=Path, help="save Go's profile here, for `go tool cover`")
    options, passed_on = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as name:
        directory, counters = Path(name), Path(name, "counters")
        counters.mkdir()
        with standing_in(counting_scheduler(), directory, GOCOVERDIR=counters):
            runs = [run_suite(directory, *own, *passed_on) for own in RUNS]
        profile = options.profile or directory / "profile"
        subprocess.run(["go", "tool", "covdata", "textfmt", f"-i={counters}", f"-o={profile}"], check=True)
        found = blocks(profile.read_text())
    counts: dict[str, Counter[bool]] = defaultdict(Counter)
    for (file, _), (statements, reached) in found.items():
        for row in (Path(file).parent.name, "all"):
            counts[row][reached] += statements
    for ran in runs:
        print(ran.stdout + ran.stderr if ran.returncode else ran.stdout.splitlines()[-1])
    print("| Package | Statements | Reached |\n|---|---|---|")
    for row in sorted(counts, key=lambda row: (row == "all", row)):
        print(f"| {row} | {counts[row].total()} | {counts[row][True] / counts[row].total():.1%} |")
    return max(ran.returncode for ran in runs)


if __name__ == "__main__":
    sys.exit(main())

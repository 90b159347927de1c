"""How many faults, planted one at a time in the real scheduler's plugins, the suite notices.

A fault negates one `if`. Checks of an error value are left out, since any case would notice those, and so is
logging. One build holds them all, and an environment variable chooses.
"""

import argparse
import json
import os
import random
import re
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from instrumented import FRAMEWORK, PACKAGES, VERSION, WITH_GATES, build, run_suite, source, standing_in

from kubeplace.clusters.binaries.cache import cache_dir

_IF = re.compile(r"^(\s*(?:\} else )?if (?:.*; )?)(.+) \{$")
_DULL = re.compile(r"\berr\b|\.Enabled\(\)|IsSuccess\(\)|status != nil|func\(")
_SWITCH = '\nimport "os"\n\nvar plantedFault = os.Getenv("PLANTED_FAULT")\n'
# The cases that could notice, by a word in the package's name. Any other package gets the default.
_SUBJECTS = {
    "volume": "volumes",
    "dynamicresources": "devices",
    "gang": "gangs",
    "preemption": "preemption",
    "interpodaffinity": "pod_affinity or queueing and not (volumes or devices) or pod_preemption",
    "topologyspread": "topology_spread or queueing and not (volumes or devices) or pod_preemption",
    "noderesources": "resources or profiles or devices or gangs or queueing and not volumes",
    "": "not (volumes or devices or gangs or slow or generated)",
}
_VERDICTS = {0: "missed", 1: "failed a case"}


def plant(root: Path) -> list[str]:
    """Put a switch on each condition under `root`, and return their places."""
    places = []
    for package in PACKAGES:
        for file in sorted((root / FRAMEWORK / package).glob("*.go")):
            if re.search("_test|test_utils|fake_", file.name):
                continue
            lines = file.read_text().split("\n")
            for index, line in enumerate(lines):
                if (found := _IF.match(line)) and not _DULL.search(found[2]):
                    places.append(place := f"{file.parent.name}/{file.name}:{index + 1}")
                    lines[index] = f'{found[1]}(plantedFault == "{place}") != ({found[2]}) {{'
            file.write_text("\n".join(lines))
            declaration = next(line for line in lines if line.startswith("package "))
            file.with_name("planted.go").write_text(f"{declaration}\n{_SWITCH}")
    return places


def faulty_scheduler() -> tuple[Path, list[str]]:
    binary = cache_dir() / "benchmarks" / f"faulty-kube-scheduler-{VERSION}"
    listing = binary.with_name(f"{binary.name}.json")
    if not listing.exists():
        with source() as module:
            places = plant(module.editable_copy())
            build(module, binary)
        listing.write_text(json.dumps(places))
    return binary, json.loads(listing.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", type=int, default=80)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--only", metavar="PLACE", action="append", help="a fault as a line of output names it"
    )
    options = parser.parse_args()
    binary, places = faulty_scheduler()

    def attempt(place: str) -> str:
        subjects = next(cases for word, cases in _SUBJECTS.items() if word in place.partition("/")[0])
        with tempfile.TemporaryDirectory() as name, standing_in(binary, Path(name), PLANTED_FAULT=place):
            ran = run_suite(
                Path(name), WITH_GATES, f"-m={subjects}", "-x", "--no-shrink", "--timeout-scale=0.25"
            )
        verdict = _VERDICTS.get(ran.returncode, "ended a case in an error")
        case = re.search(r"^(?:FAILED|ERROR) \S+::(\S+)", ran.stdout, re.MULTILINE)
        print(f"{place}: {verdict} {case[1] if case else ''}", flush=True)
        return verdict

    if attempt("none") != "missed":
        raise SystemExit("the cases must pass with no fault")
    with ThreadPoolExecutor(os.process_cpu_count()) as pool:
        sample = options.only or random.Random(options.seed).sample(places, options.sample)
        verdicts = Counter(pool.map(attempt, sample))
    print(f"of {len(sample)} among {len(places)} faults: {dict(verdicts.most_common())}")


if __name__ == "__main__":
    main()

"""Times every subject and command beside its floor, and prints the table of docs/figures.md.

The floor is the real programs' own start-up and work, driven by a bare script. A row and its floor
take turns, and each figure is a median. Rows on kind need a Docker engine and `--kind`.
"""

import argparse
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import inputs
from timing import Timing, timed

from kubeplace.clusters.programs import Programs
from kubeplace.clusters.settings import Settings
from kubeplace.suites.markers import SUBJECTS

HERE = Path(__file__).resolve().parent
KUBEPLACE = (sys.executable, "-m", "kubeplace.runner")
RUN, PYTEST = (*KUBEPLACE, "run", "-q"), (sys.executable, "-m", "pytest", "-q")
SCHEDULER_CORE = "core and (image_locality or node_affinity)"
WITH_OWN_FLOOR = ("descheduler", "karmada")
NOT_ON_LOCAL = ("cpu_limits", "scenario")

Measure = Callable[[], Timing]


@dataclass(frozen=True)
class Row:
    name: str
    measure: Measure
    floor: Measure | None = None


class Rows:
    def __init__(self, folder: Path, seed: int) -> None:
        self.folder, self.programs, self.seed = folder, folder / "programs", seed
        timed([*KUBEPLACE, "fetch", self.programs])

    def local(self) -> Iterator[Row]:
        core_floor = self.scheduler_floor(SCHEDULER_CORE)
        yield from self.each_way("15 scheduler core cases", SCHEDULER_CORE, core_floor)
        plain = self.scheduler_floor(SCHEDULER_CORE, "--plain")
        yield Row("the same, against a floor that waits for all of /readyz", self.run(SCHEDULER_CORE), plain)
        yield Row("the same, cold cache", partial(self.cold, *RUN, "-m", SCHEDULER_CORE), core_floor)
        for subject in (*SUBJECTS, "conformance", "generated"):
            if subject not in (*WITH_OWN_FLOOR, *NOT_ON_LOCAL):
                yield from self.each_way(subject, subject, self.scheduler_floor(subject))
        floors = {subject: self.script(f"floor_{subject}.py", self.programs) for subject in WITH_OWN_FLOOR}
        for subject, floor in floors.items():
            yield from self.each_way(f"{subject} core cases", f"core and {subject}", floor)
            yield Row(f"{subject}, all cases", self.run(subject))
        yield Row(
            "karmada core cases, already running",
            self.karmada_cases,
            lambda: _as_printed(floors["karmada"]()),
        )
        yield from self.each_way("26 core cases", "core and not windows", None)
        yield from self.each_way("the default run", "", None)

    def commands(self) -> Iterator[Row]:
        start_up = partial(timed, [sys.executable, "-c", "import argparse"])
        yield Row("`kubeplace --help`", partial(timed, [*KUBEPLACE, "--help"]), start_up)
        for count in (10, 1000, 5000):
            floor = self.script("floor_explain.py", self.programs, count)
            yield Row(f"`kubeplace explain`, {count} nodes", partial(self.explain, count), floor)
        yield Row("`kubeplace run examples/scenarios`", partial(timed, [*RUN, "examples/scenarios"]))
        yield Row("`kubeplace diff` of two default runs", self.diff, start_up)
        copy = partial(timed, ["cp", "-rT", self.programs, self.folder / "copied"])
        yield Row(
            "`kubeplace fetch`, warm", partial(timed, [*KUBEPLACE, "fetch", self.folder / "fetched"]), copy
        )
        yield Row("`kubeplace prove --quick`", partial(timed, [*KUBEPLACE, "prove", "--quick"]))

    def kind(self) -> Iterator[Row]:
        yield Row("kind, new cluster: 15 scheduler core cases", self.run(SCHEDULER_CORE, "--target=kind"))
        program, name, kubeconfig = (
            Programs(Settings()).path("kind"),
            "kubeplace-benchmark",
            self.folder / "kind",
        )
        kept = ("--target=kind", f"--cluster-name={name}", "--keep-cluster")
        try:
            self.run(SCHEDULER_CORE, *kept)()
            kubeconfig.write_bytes(subprocess.check_output([program, "get", "kubeconfig", f"--name={name}"]))
            floor = self.script("floor_scheduler.py", kubeconfig, *self.tally(SCHEDULER_CORE))
            yield from self.each_way("kind, kept: 15 scheduler core cases", SCHEDULER_CORE, floor, *kept)
            yield Row("kind, kept: descheduler", self.run("descheduler", *kept))
            yield Row("kind, kept: conformance", self.run("conformance", *kept))
            yield Row(
                "kind, kept: short CPU case", self.run("cpu_limits and not slow and not windows", *kept)
            )
            yield Row(
                "`kubeplace clean`", partial(timed, [*KUBEPLACE, "clean", f"--kubeconfig={kubeconfig}"])
            )
        finally:
            timed([program, "delete", "cluster", f"--name={name}", f"--kubeconfig={kubeconfig}"])

    def each_way(self, name: str, markers: str, floor: Measure | None, *options: str) -> Iterator[Row]:
        yield Row(f"{name}: `kubeplace run`", self.run(markers, *options), floor)
        yield Row(f"{name}: `pytest`", partial(timed, [*PYTEST, "-m", markers, *options]), floor)
        yield Row(f"{name}: `-n 2`", self.run(markers, "-n2", *options), floor)

    def run(self, markers: str, *options: str) -> Measure:
        return partial(timed, [*RUN, "-m", markers, *options])

    def script(self, name: str, *arguments: object) -> Measure:
        return partial(timed, [sys.executable, HERE / name, *arguments])

    def scheduler_floor(self, markers: str, *flags: str) -> Measure:
        return lambda: self.script("floor_scheduler.py", *flags, self.programs, *self.tally(markers))()

    @staticmethod
    @cache
    def tally(markers: str) -> list[str]:
        output = timed([*RUN, "-p", "tally", "-m", markers], {"PYTHONPATH": str(HERE)}).output
        return output.partition("tally: ")[2].split()[:3]

    def cold(self, *command: str) -> Timing:
        with tempfile.TemporaryDirectory() as empty:
            return timed(command, {"KUBEPLACE_CACHE": empty})

    def karmada_cases(self) -> Timing:
        """The cases' own time: bodies and clean-up, with the control plane's start and end left out."""
        whole = self.run("core and karmada", "--durations=0", "--durations-min=0")()
        phases = re.findall(r"^([\d.]+)s (setup|call|teardown) ", whole.output, re.MULTILINE)
        times = {phase: sorted(float(took) for took, seen in phases if seen == phase) for _, phase in phases}
        seconds = sum(times["call"]) + sum(sum(times[phase][:-1]) * 5 / 4 for phase in ("setup", "teardown"))
        return Timing(seconds, whole.mebibytes, "")

    def explain(self, count: int) -> Timing:
        folder = self.folder / f"nodes-{count}"
        if not folder.exists():
            folder.mkdir()
            inputs.write(folder, count, self.seed)
        return timed([*KUBEPLACE, "explain", folder / "pod.yaml", "--nodes", folder / "nodes.yaml"])

    def diff(self) -> Timing:
        report = self.folder / "report/report.json"
        if not report.exists():
            self.run("", f"--report-dir={report.parent}")()
        return timed([*KUBEPLACE, "diff", report, report])


def _as_printed(floor: Timing) -> Timing:
    return Timing(float(floor.output.split()[-1]), floor.mebibytes, "")


def line_for(row: Row, repeats: int) -> str:
    ours, floors = [], []
    for _ in range(repeats):
        ours.append(row.measure())
        floors += [row.floor().seconds] if row.floor else []
    seconds = statistics.median(each.seconds for each in ours)
    compared = (
        f"{statistics.median(floors):.2f} | {seconds / statistics.median(floors):.1f}" if floors else " | "
    )
    return f"| {row.name} | {seconds:.2f} | {max(each.mebibytes for each in ours)} | {compared} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="the rows whose names match")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--seed", type=int, default=2027, help="for the generated node dumps")
    parser.add_argument("--kind", action="store_true", help="the rows on kind, in place of the others")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        rows = Rows(Path(folder), options.seed)
        print("| What | Seconds | Peak MiB | Floor, seconds | Ratio |\n|---|---|---|---|---|")
        for group in [rows.kind] if options.kind else [rows.local, rows.commands]:
            for row in group():
                if re.search(options.only, row.name):
                    print(line_for(row, options.repeats), flush=True)


if __name__ == "__main__":
    main()

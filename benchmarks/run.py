"""Times every subject and command beside its floor, for docs/figures.md.

The floor is the real programs' own start-up and work, driven by a bare script. A row and its floor
take turns, and each figure is a median. Rows on kind need a Docker engine and `--kind`.
"""

import argparse
import json
import re
import shlex
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import inputs
from timing import Timing, timed

from kubeplace.clusters.binaries.finder import Binaries
from kubeplace.clusters.kind.config import Recipe
from kubeplace.clusters.settings import Settings
from kubeplace.suites.markers import SUBJECTS

HERE = Path(__file__).resolve().parent
KUBEPLACE = (sys.executable, "-m", "kubeplace.runner")
RUN, PYTEST = (*KUBEPLACE, "run", "-q"), (sys.executable, "-m", "pytest", "-q")
SCHEDULER_CORE = "core and (image_locality or node_affinity)"
NOT_ON_LOCAL = ("cpu_limits", "scenario")

type Measure = Callable[[], Timing]
type Command = list[object]
type Floor = Callable[[int], list[Command]]
"""Given a number of workers, the commands that do their work side by side."""


@dataclass(frozen=True)
class Row:
    name: str
    measure: Measure
    floor: Measure | None = None


class Rows:
    def __init__(self, directory: Path, seed: int) -> None:
        self.directory, self.programs, self.seed = directory, directory / "programs", seed
        timed([*KUBEPLACE, "fetch", self.programs])

    def local(self) -> Iterator[Row]:
        yield from self.replayed("15 scheduler core cases", SCHEDULER_CORE)
        yield Row("15 scheduler core cases, empty cache", partial(self.cold, *RUN, "-m", SCHEDULER_CORE))
        for subject in (*SUBJECTS, "conformance", "generated"):
            if subject not in ("karmada", *NOT_ON_LOCAL):
                yield from self.replayed(subject, subject)
        yield from self.replayed("6 descheduler core cases", "core and descheduler")
        karmada = self.script("floor_karmada.py", self.programs)
        yield from self.each_way("5 Karmada core cases", "core and karmada", lambda _: [karmada])
        yield Row(
            "5 Karmada core cases, already running", self.karmada_cases, lambda: _as_printed(timed(karmada))
        )
        yield from self.each_way("karmada", "karmada", None)
        yield from self.each_way(
            "26 core cases",
            "core and not windows",
            lambda shares: [karmada, *self.replays("core and not karmada", self.programs, shares)],
        )
        yield from self.each_way("the default run", "", None)

    def commands(self) -> Iterator[Row]:
        start_up = partial(timed, [sys.executable, "-c", "import argparse"])
        yield Row("`kubeplace --help`", partial(timed, [*KUBEPLACE, "--help"]), start_up)
        for count in (10, 1000, 5000):
            floor = self.script(
                "floor_explain.py", self.programs, self.directory / f"nodes-{count}/bare.json"
            )
            yield Row(
                f"`kubeplace explain`, {count} nodes", partial(self.explain, count), partial(timed, floor)
            )
        yield Row("`kubeplace run examples/scenarios`", partial(timed, [*RUN, "examples/scenarios"]))
        yield Row("`kubeplace diff` of two large reports", self.diff)
        copy = partial(timed, ["cp", "-rT", self.programs, self.directory / "copied"])
        yield Row(
            "`kubeplace fetch`, warm", partial(timed, [*KUBEPLACE, "fetch", self.directory / "fetched"]), copy
        )
        yield Row("`kubeplace prove --quick`", partial(timed, [*KUBEPLACE, "prove", "--quick"]))

    def kind(self) -> Iterator[Row]:
        program, kubeconfig = Binaries(Settings()).path("kind"), self.directory / "kind"
        own = ("--name=kubeplace-benchmark", f"--kubeconfig={kubeconfig}")
        delete = [program, "delete", "cluster", *own]
        recipe, config = Recipe.chosen(Settings()), self.directory / "kind.json"
        config.write_text(json.dumps(recipe.config))
        create = [program, "create", "cluster", *own, f"--image={recipe.image}", f"--config={config}"]
        kept = ("--target=kind", "--cluster-name=kubeplace-benchmark", "--keep-cluster")

        def from_nothing() -> Timing:
            steps = [create, *self.replays(SCHEDULER_CORE, kubeconfig, 1), delete]
            return timed(["sh", "-c", " && ".join(map(_in_shell, steps))])

        try:
            new = self.run(SCHEDULER_CORE, "--target=kind")
            yield Row("kind, new: 15 scheduler core cases", new, from_nothing)
            self.run(SCHEDULER_CORE, *kept)()
            timed([program, "export", "kubeconfig", *own])
            for name, markers in (
                ("15 scheduler core cases", SCHEDULER_CORE),
                ("conformance", "conformance"),
            ):
                floor = partial(self.replays, markers, kubeconfig)
                yield from self.each_way(f"kind, kept: {name}", markers, floor, *kept)
            yield Row("kind, kept: descheduler", self.run("descheduler", *kept))
            yield Row(
                "kind, kept: short CPU case", self.run("cpu_limits and not slow and not windows", *kept)
            )
            yield Row(
                "`kubeplace clean`", partial(timed, [*KUBEPLACE, "clean", f"--kubeconfig={kubeconfig}"])
            )
        finally:
            timed(delete)

    def replayed(self, name: str, markers: str) -> Iterator[Row]:
        return self.each_way(name, markers, partial(self.replays, markers, self.programs))

    def each_way(self, name: str, markers: str, floor: Floor | None, *options: str) -> Iterator[Row]:
        def shared_by(workers: int) -> Measure | None:
            return floor and (lambda: _side_by_side(floor(workers)))

        yield Row(f"{name}: `kubeplace run`", self.run(markers, *options), shared_by(1))
        yield Row(f"{name}: `pytest`", partial(timed, [*PYTEST, "-m", markers, *options]), shared_by(1))
        yield Row(f"{name}: `-n 2`", self.run(markers, "-n2", *options), shared_by(2))

    def run(self, markers: str, *options: str) -> Measure:
        return partial(timed, [*RUN, "-m", markers, *options])

    def script(self, name: str, *arguments: object) -> Command:
        return [sys.executable, HERE / name, *arguments]

    def replays(self, markers: str, source: Path, shares: int) -> list[Command]:
        trace = self.directory / f"trace of {markers}.json"
        if not trace.exists():
            timed([*RUN, "-p", "tracing", f"--trace-file={trace}", "-m", markers], {"PYTHONPATH": str(HERE)})
        return [self.script("floor_replay.py", source, trace, share, shares) for share in range(shares)]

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
        directory = self.directory / f"nodes-{count}"
        if not directory.exists():
            inputs.write(directory, count, self.seed)
        return timed([*KUBEPLACE, "explain", directory / "pod.yaml", "--nodes", directory / "nodes.yaml"])

    def diff(self) -> Timing:
        report = self.directory / "report/report.json"
        if not report.exists():
            self.run("not karmada", f"--report-dir={report.parent}")()
        return timed([*KUBEPLACE, "diff", report, report])


def _in_shell(command: Command) -> str:
    return shlex.join(map(str, command))


def _side_by_side(commands: list[Command]) -> Timing:
    with ThreadPoolExecutor(len(commands)) as pool:
        return max(pool.map(timed, commands), key=lambda each: each.seconds)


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
    with tempfile.TemporaryDirectory() as directory:
        rows = Rows(Path(directory), options.seed)
        print("| What | Seconds | Peak MiB | Floor, seconds | Ratio |\n|---|---|---|---|---|")
        for group in [rows.kind] if options.kind else [rows.local, rows.commands]:
            for row in group():
                if re.search(options.only, row.name):
                    print(line_for(row, options.repeats), flush=True)


if __name__ == "__main__":
    main()

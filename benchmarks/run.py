"""Times what people wait for, for docs/figures.md. Each figure is a median."""

import argparse
import os
import re
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path

import inputs
from timing import CHECKOUT, Timing, timed

from kubeplace.clusters.binaries.catalogue import BINARIES
from kubeplace.clusters.binaries.finder import Binaries
from kubeplace.clusters.binaries.images import MIRROR_VARIABLE
from kubeplace.clusters.binaries.releases import NEWEST_MINOR
from kubeplace.clusters.settings import Settings

sys.path.append(str(CHECKOUT / "tests/support"))
from registry import NATIVE, ImageRegistry

SCHEDULER_CORE = ("run", "-q", "-m", "core and (image_locality or node_affinity)")
CORE = ("run", "-q", "-m", "core and not windows")

DEFAULT_RUN = "the default run"
_MOST_NODES_AS_YAML = 500

type Row = tuple[str, Callable[[str], Timing]]
"""A name, and what times it under a given Python."""


def kubeplace(*arguments: object, **env: str) -> Callable[[str], Timing]:
    return lambda python: timed([python, "-P", "-m", "kubeplace.runner", *arguments], env)


def with_empty_caches(python: str, *arguments: str, **env: str) -> Timing:
    with tempfile.TemporaryDirectory() as empty:
        caches = {"KUBEPLACE_CACHE": f"{empty}/kubeplace", "GOMODCACHE": f"{empty}/modules"}
        return kubeplace(*arguments, **caches, **env)(python)


def local_rows(cleanup: ExitStack) -> Iterator[Row]:
    newest = f"--kubernetes-version={NEWEST_MINOR}"

    @cache
    def mirror() -> dict[str, str]:
        """A registry on loopback that holds the real binaries."""
        registry = cleanup.enter_context(closing(ImageRegistry()))
        binaries = Binaries(Settings(kubernetes_version=NEWEST_MINOR))
        for name, binary in BINARIES.items():
            if binary.image and name != "etcd":
                image = binary.image.format(version=binaries.wanted_version(binary.project))
                layer = {f"{binary.directory_in_image}/{name}": binaries.path(name).read_bytes()}
                registry.publish(image.partition("/")[2], **{NATIVE: [layer]})
        return {MIRROR_VARIABLE: registry.address}

    yield "15 scheduler core cases", kubeplace(*SCHEDULER_CORE)
    yield "15 scheduler core cases, first run", lambda python: with_empty_caches(python, *SCHEDULER_CORE)
    yield "26 core cases", kubeplace(*CORE)
    yield f"26 core cases on {NEWEST_MINOR}", kubeplace(*CORE, newest)
    yield (
        f"26 core cases on {NEWEST_MINOR}, first run with a registry",
        lambda python: with_empty_caches(python, *CORE, newest, **mirror()),
    )
    yield DEFAULT_RUN, kubeplace("run", "-q")
    yield f"{DEFAULT_RUN} with -n2", kubeplace("run", "-q", "-n2")


def explain_rows(directory: Path, seed: int, nodes: int) -> Iterator[Row]:
    """On a cluster with 30 pods a node."""
    place, size = directory / str(nodes), f"{nodes:,} nodes"

    def once_written(measure: Callable[[str], Timing]) -> Callable[[str], Timing]:
        def written_and_timed(python: str) -> Timing:
            if not place.exists():
                inputs.write(place, nodes, 30, seed, as_yaml=nodes <= _MOST_NODES_AS_YAML)
            return measure(python)

        return written_and_timed

    def explain(*question: object, form: str = "json") -> Callable[[str], Timing]:
        cluster = ("--nodes", place / f"nodes.{form}", "--pods", place / f"running.{form}")
        return once_written(kubeplace("explain", *question, *cluster))

    def bare(count: int) -> Callable[[str], Timing]:
        files = [place / f"{name}.json" for name in ("nodes", "running", "pod")]
        return once_written(
            lambda python: timed([python, Path(__file__).with_name("bare.py"), *files, count])
        )

    for what, name, count in (("one pod", "pod", 1), ("200 replicas", "replicas", 200)):
        yield f"bare script, {size}, {what}", bare(count)
        yield f"explain, {size}, {what}", explain(place / f"{name}.json")
        yield f"scenario, {size}, {what}", once_written(kubeplace("run", place / f"{name}.scenario.json"))
    yield f"explain, {size}, a drain", explain("--drain", inputs.node_name(3))
    if nodes <= _MOST_NODES_AS_YAML:
        yield f"explain, {size} as YAML, one pod", explain(place / "pod.json", form="yaml")


def line_for(row: Row, pythons: list[str], repeats: int) -> str:
    """The Pythons take turns, so that a noisy minute falls on them alike."""
    name, measure = row
    ours, *others = zip(*([measure(python) for python in pythons] for _ in range(repeats)), strict=True)
    cells = [name, f"{median_seconds(ours):.1f}", max(timing.mebibytes for timing in ours)]
    if name.startswith(DEFAULT_RUN):  # another release has other cases
        cells += [
            f"{runs[0].cases / median_seconds(runs):.2f} a second of {runs[0].cases}"
            for runs in (ours, *others)
        ]
    else:
        cells += [f"{median_seconds(ours) / median_seconds(other):.2f}" for other in others]
    return f"| {' | '.join(map(str, cells))} |"


def median_seconds(timings: Iterable[Timing]) -> float:
    return statistics.median(timing.seconds for timing in timings)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="the rows whose names match")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--seed", type=int, default=2027, help="for the generated clusters")
    parser.add_argument("--kind", action="store_true", help="the row on kind, in place of the others")
    parser.add_argument(
        "--against", metavar="PYTHON", action="append", default=[], help="add the ratio to its kubeplace"
    )
    options = parser.parse_args()
    os.environ[MIRROR_VARIABLE] = "off"
    with ExitStack() as cleanup:
        directory = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        on_kind = [(f"{DEFAULT_RUN} on kind", kubeplace("run", "-q", "--target=kind"))]
        local = [
            *local_rows(cleanup),
            *(*explain_rows(directory, options.seed, nodes) for nodes in (500, 5000)),
        ]
        for row in on_kind if options.kind else local:
            if re.search(options.only, row[0]):
                print(line_for(row, [sys.executable, *options.against], options.repeats), flush=True)


if __name__ == "__main__":
    main()

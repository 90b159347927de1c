"""`kubeplace explain`: where the real scheduler puts a user's pods among their nodes, and why."""

import argparse
import json
from contextlib import closing

from kubeplace.explain.inputs.manifests import STANDARD_INPUT, WORKLOADS, read_manifests, source_name
from kubeplace.explain.inputs.snapshot import ClusterSnapshot, snapshot_of
from kubeplace.explain.notes import MOST_LISTED
from kubeplace.explain.render import as_json, as_text
from kubeplace.explain.simulation.simulator import Simulator
from kubeplace.helpers.errors import BadInput
from kubeplace.helpers.util.deadlines import Deadline
from kubeplace.helpers.util.text import printable
from kubeplace.runner.cli import parser_for
from kubeplace.runner.options import (
    add_binary_options,
    add_scheduler_options,
    add_timeout_option,
    settings_from,
)

FORMAT_VERSION = 1


def main(arguments: list[str]) -> int:
    options = _options(arguments)
    Deadline.scale = options.timeout_scale
    with closing(Simulator(settings_from(options))) as simulator:
        simulator.prepare()
        simulator.start()
        snapshot = _read(options)
        placements, versions = simulator.run(snapshot), simulator.versions
    if options.output == "json":
        pods = [as_json(placement) for placement in placements]
        answer = {"formatVersion": FORMAT_VERSION, "versions": versions, "pods": pods}
        print(json.dumps(answer | {"notes": snapshot.notes.lines()}, indent=2))
        return 0
    print("\n\n".join(as_text(placement, None if options.all else MOST_LISTED) for placement in placements))
    if notes := snapshot.notes.lines():
        print("\nYour cluster may answer differently:", *(f"  - {note}" for note in notes), sep="\n")
    return 0


def _options(arguments: list[str]) -> argparse.Namespace:
    parser = parser_for("explain")
    add = parser.add_argument
    add(
        "files",
        metavar="POD.yaml",
        nargs="+",
        help="pods or workloads to place, in turn; - is standard input",
    )
    add("--nodes", metavar="FILE", action="append", required=True, help="the whole cluster's nodes")
    add("--pods", metavar="FILE", action="append", default=[], help="what already runs there")
    add("-n", "--namespace", help="for objects that name none (default: default)")
    add("-o", "--output", choices=["text", "json"], default="text")
    add("--all", action="store_true", help=f"show every node, not the first {MOST_LISTED} of each list")
    add_scheduler_options(add)
    add_binary_options(add)
    add_timeout_option(add)
    return parser.parse_intermixed_args(arguments)


def _read(options: argparse.Namespace) -> ClusterSnapshot:
    sources = [*options.files, *options.nodes, *options.pods]
    if sources.count(STANDARD_INPUT) > 1:
        raise BadInput("only one file can be standard input")
    entries = {source: read_manifests(source) for source in dict.fromkeys(sources)}
    for given, kinds in ((options.files, WORKLOADS), (options.nodes, ["Node"])):
        found = {entry.kind for source in given for entry in entries[source]}
        if found.isdisjoint(kinds):
            names = ", ".join(map(source_name, given))
            instead = f"only {', '.join(sorted(found))}" if found else "nor any other object"
            raise BadInput(printable(f"{names} holds no {' or '.join(kinds)}, {instead}"))
    incoming, existing = (
        [
            entry.identified(namespace=options.namespace)
            if entry.has_no_namespace and options.namespace
            else entry
            for source in given
            for entry in entries[source]
        ]
        for given in (options.files, [*options.nodes, *options.pods])
    )
    snapshot = snapshot_of(incoming, existing)
    if not snapshot.running and not options.pods:
        snapshot.notes.add("no running pods were given with --pods, so every node counts as empty")
    if not options.namespace and any(pod.namespace != "default" for pod in snapshot.running):
        for name in (
            to_place.workload.name
            for to_place in snapshot.pods_to_place
            if to_place.workload.has_no_namespace
        ):
            snapshot.notes.add("workloads that name no namespace went to `default` (see --namespace)", name)
    return snapshot

"""`kubeplace explain`: where the real programs put a user's pods in their cluster, and why."""

import argparse
import json
from collections.abc import Sequence
from contextlib import closing
from copy import replace

from kubeplace.explain.inputs.documents import Document
from kubeplace.explain.inputs.kinds import WORKLOADS, workload_kind
from kubeplace.explain.inputs.manifests import (
    STANDARD_INPUT,
    Entry,
    entries_at,
    path_from,
    read_manifests,
    source_name,
)
from kubeplace.explain.inputs.snapshot import ClusterSnapshot, snapshot_of
from kubeplace.explain.inputs.what_if import FIT_LIMIT, WhatIf, fittable, select_nodes
from kubeplace.explain.json_format import answer_as_json
from kubeplace.explain.notes import MOST_LISTED, listed
from kubeplace.explain.simulation.simulation import Question
from kubeplace.explain.simulation.simulator import Simulator
from kubeplace.explain.summary import answer_as_text
from kubeplace.helpers.errors import BadInput
from kubeplace.helpers.util.deadlines import Deadline
from kubeplace.helpers.util.text import printable
from kubeplace.runner.cli import parser_for
from kubeplace.runner.options import (
    add_binary_options,
    add_cluster_options,
    add_scheduler_options,
    add_timeout_option,
    kubeconfig_from,
    settings_from,
)
from kubeplace.runner.status import Status
lazy from kubeplace.explain.inputs.live import live_cluster


def main(arguments: list[str]) -> int:
    options = _options(arguments)
    Deadline.scale = options.timeout_scale
    settings = settings_from(argparse.Namespace(**vars(options) | {"kubeconfig": None, "kube_context": None}))
    snapshot = _read(options)
    nodes = snapshot.nodes
    fit = dict.fromkeys(fittable(snapshot.workloads), options.fit_limit) if options.fit else {}
    what_if = WhatIf(select_nodes(options.drain, nodes), select_nodes(options.lose, nodes), fit)
    plugins = sorted({name.strip() for text in options.admission_plugins for name in text.split(",")} - {""})
    settings = replace(settings, kubernetes_version=settings.kubernetes_version or snapshot.release)
    with closing(Simulator(settings)) as simulator:
        simulator.prepare()
        answer = simulator.answer(Question(snapshot, what_if, admission_plugins=plugins))
        versions = simulator.versions
    tied = (result for result in answer.pods[:-1] if len(result.winners) > 1)
    for result in tied:
        answer.notes.add(
            "later pods were placed after the first tied node by name for", "/".join(result.workload[1:])
        )
    if options.output == "json":
        print(json.dumps(answer_as_json(answer, versions), indent=2))
    else:
        print(answer_as_text(answer, everything=options.all))
    return Status.WRONG_BEHAVIOUR if options.fail_on_pending and not answer.is_clean else Status.OK


def _options(arguments: list[str]) -> argparse.Namespace:
    parser = parser_for("explain")
    add = parser.add_argument
    add(
        "workloads",
        metavar="FILE|[KIND/]NAME",
        nargs="*",
        help="pods or workloads to apply in turn, or the cluster's own by name; - is standard input",
    )
    add(
        "-n",
        "--namespace",
        help="for names, and for objects that name none (default: the context's, or default)",
    )
    add = parser.add_argument_group("the cluster: from files, or live").add_argument
    add("--nodes", metavar="FILE", action="append", default=[], help="the whole cluster's nodes")
    add("--pods", metavar="FILE", action="append", default=[], help="what already runs there")
    add("--snapshot", metavar="FILE", help="both, as `kubeplace snapshot` saved them")
    add_cluster_options(add)
    add(
        "--admission-plugins",
        metavar="NAME[,...]",
        action="append",
        default=[],
        help="those that its API server runs beside the default ones",
    )
    add_scheduler_options(add)
    add_binary_options(add)
    add = parser.add_argument_group("what if").add_argument
    add("--drain", metavar="NODE|SELECTOR", action="append", default=[], help="these nodes are drained")
    add("--lose", metavar="NODE|SELECTOR", action="append", default=[], help="these nodes fail")
    add("--fit", action="store_true", help="find how many more replicas of each workload fit")
    add("--fit-limit", metavar="N", type=int, default=FIT_LIMIT, help=f"try at most N (default: {FIT_LIMIT})")
    add = parser.add_argument_group("the answer").add_argument
    add("-o", "--output", choices=["text", "json"], default="text")
    add(
        "--all", action="store_true", help=f"show every pod, and every node where lists stop at {MOST_LISTED}"
    )
    add(
        "--fail-on-pending",
        action="store_true",
        help="exit with 1 unless every pod runs and nothing is held up",
    )
    add_timeout_option(add)
    options = parser.parse_intermixed_args(arguments)
    options.is_live = options.kubeconfig is not None or options.kube_context is not None
    if not (options.is_live or options.nodes or options.snapshot):
        parser.error("name the cluster with --nodes, --snapshot, --kubeconfig or --kube-context")
    if options.is_live and options.snapshot:
        parser.error("--snapshot stands in for a live cluster, so give only one of them")
    if not (options.workloads or options.drain or options.lose) or (options.fit and not options.workloads):
        parser.error("name a pod or a workload" + ("" if options.fit else ", or nodes to --drain or --lose"))
    if options.fit_limit < 1:
        parser.error("--fit-limit takes a number above 0")
    return options


def _read(options: argparse.Namespace) -> ClusterSnapshot:
    dumps = [*filter(None, [options.snapshot]), *options.nodes]
    names = [text for text in options.workloads if _is_name(text)]
    files = [text for text in options.workloads if text not in names]
    sources = [*files, *dumps, *options.pods]
    if sources.count(STANDARD_INPUT) > 1:
        raise BadInput("only one file can be standard input")
    entries = {source: read_manifests(source) for source in dict.fromkeys(sources)}
    for given, kinds in ((files, WORKLOADS), ([] if options.is_live else dumps, ("Node",))):
        found = {entry.kind for source in given for entry in entries[source]}
        if given and found.isdisjoint(kinds):
            instead = f"only {', '.join(sorted(found))}" if found else "nor any other object"
            raise BadInput(
                printable(f"{', '.join(map(source_name, given))} holds no {' or '.join(kinds)}, {instead}")
            )
    namespace, existing, forbidden = options.namespace, list[Entry](), list[str]()
    if options.is_live:
        with live_cluster(kubeconfig_from(options), options.kube_context) as cluster:
            existing += [
                *entries_at(Document(manifest, {}), (), cluster.name) for manifest in cluster.objects()
            ]
        namespace, forbidden = namespace or cluster.namespace, cluster.forbidden

    def read(source: str) -> list[Entry]:
        return [
            entry.identified(namespace=namespace) if entry.has_no_namespace and namespace else entry
            for entry in entries[source]
        ]

    existing += [*read(source) for source in (*dumps, *options.pods)]
    incoming = [
        *([_named(text, namespace or "default", existing)] if text in names else read(text))
        for text in options.workloads
    ]
    snapshot = snapshot_of(incoming, existing)
    notes, pods = snapshot.notes, snapshot.of_kind("Pod")
    if forbidden:
        notes.add("you may not list these (`kubeplace rbac explain` prints the role)", *forbidden)
    if not (pods or options.pods or snapshot.release):
        notes.add("no running pods were given with --pods, so every node counts as empty")
    for source in (source for source in sources if not entries[source]):
        notes.add("these files hold no object, as after an export that failed", source_name(source))
    if not namespace and any(pod.namespace != "default" for pod in pods):
        for name in (workload.name for workload in snapshot.workloads if workload.has_no_namespace):
            notes.add("workloads that name no namespace went to `default` (see --namespace)", name)
    return snapshot


def _is_name(text: str) -> bool:
    """A file of that name wins, and so does what can only be meant as one. A directory does not."""
    kind, _, name = text.rpartition("/")
    path = path_from(text)
    is_file = (
        text == STANDARD_INPUT
        or (path.exists() and not path.is_dir())
        or name.endswith((".yaml", ".yml", ".json"))
    )
    return not is_file and (workload_kind(kind) is not None or text == name)


def _named(text: str, namespace: str, existing: Sequence[Entry]) -> Entry:
    word, _, name = text.rpartition("/")
    kinds = [workload_kind(word)] if word else WORKLOADS
    namesakes = [entry for entry in existing if entry.name == name and entry.kind in kinds]
    found = {entry.key: entry for entry in namesakes if entry.namespace == namespace}
    if len(found) == 1:
        return next(iter(found.values()))
    if found:
        raise BadInput(
            printable(f"{name} may mean {' or '.join(f'{key[0].lower()}/{name}' for key in found)}")
        )
    elsewhere = (
        f"; see --namespace: there is one in {listed({entry.namespace: 0 for entry in namesakes})}"
        if namesakes
        else ""
    )
    raise BadInput(
        printable(f"there is no file {text}, and no such pod or workload in {namespace}{elsewhere}")
    )

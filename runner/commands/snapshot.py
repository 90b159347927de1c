"""`kubeplace snapshot`: what `explain` would read from a live cluster, in one file that can be shared."""

import json
import sys
from pathlib import Path

from kubeplace.explain.inputs.live import live_cluster
from kubeplace.explain.inputs.manifests import path_from
from kubeplace.explain.inputs.redaction import Redactor
from kubeplace.helpers.errors import BadInput
from kubeplace.helpers.util.deadlines import Deadline
from kubeplace.helpers.util.text import printable
from kubeplace.runner.cli import parser_for
from kubeplace.runner.options import add_cluster_options, add_timeout_option, kubeconfig_from


def main(arguments: list[str]) -> int:
    parser = parser_for("snapshot")
    parser.add_argument("file", metavar="FILE", help="where to save it, as JSON; - is standard output")
    add_cluster_options(parser.add_argument)
    add_timeout_option(parser.add_argument)
    options = parser.parse_args(arguments)
    if options.kubeconfig is None and options.kube_context is None:
        parser.error("name the cluster with --kubeconfig or --kube-context")
    Deadline.scale = options.timeout_scale
    with live_cluster(kubeconfig_from(options), options.kube_context) as cluster:
        *objects, header = map(Redactor(), cluster.objects())
    # One object a line, so that two snapshots can be compared.
    items = ",\n".join(json.dumps(manifest, separators=(",", ":")) for manifest in (header, *objects))
    text = f'{{"apiVersion":"v1","kind":"List","items":[\n{items}\n]}}\n'
    if options.file == "-":
        print(text, end="")
    else:
        _save(path_from(options.file), text)
    if cluster.forbidden:
        print(
            f"kubeplace: left out, since you may not list them: {', '.join(cluster.forbidden)}",
            file=sys.stderr,
        )
    print(f"kubeplace: saved {len(objects):,} objects of Kubernetes {cluster.release}", file=sys.stderr)
    return 0


def _save(path: Path, text: str) -> None:
    """A failure leaves an earlier snapshot as it was."""
    is_plain = path.is_file() or not path.exists()
    draft = path.resolve().with_name(f".{path.name}.part") if is_plain else path
    try:
        draft.write_text(text)
        if is_plain:
            draft.replace(path.resolve())
    except OSError as error:
        if is_plain and draft.is_file():
            draft.unlink()
        raise BadInput(printable(f"cannot write {path}: {error.strerror}")) from None

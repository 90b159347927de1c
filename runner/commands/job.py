"""`kubeplace job --image IMAGE -- OPTION...`: manifests that run the suites inside a cluster."""

import re

import yaml

from kubeplace.clusters.access.preflight import RBAC
from kubeplace.runner.cli import parser_for
from kubeplace.runner.in_cluster import manifests

_HOW = """\
# After `kubectl apply`, wait for the run, and unpack its reports into ./reports:
#   mkdir -p reports && kubectl logs -n {namespace} -f job/{name} --pod-running-timeout=5m \\
#     | sed -n 's/^{prefix}//p' | base64 -d | tar -xzC reports
# The Job is Complete if the run's exit status was 0, and otherwise Failed. `kubectl delete` removes all this.
"""


def main(arguments: list[str]) -> int:
    parser = parser_for("job")
    add = parser.add_argument
    add("--image", required=True, help="built from kubeplace's Dockerfile")
    add("-n", "--namespace", default="kubeplace-job", help="a new one for the Job (default: kubeplace-job)")
    add(
        "--role",
        action="append",
        default=[],
        choices=sorted(path.stem for path in RBAC.glob("*.yaml")),
        metavar="ROLE",
        help="one more from `kubeplace rbac`, beside basic and, with consent to them, synthetic-nodes",
    )
    add("--sonobuoy", action="store_true", help="print a Sonobuoy plugin in place of the Job")
    add("options", metavar="-- OPTION", nargs="*", help="for `kubeplace run --target=existing`")
    options = parser.parse_args(arguments)
    if not re.fullmatch(r"\S+", options.image):
        parser.error(f"--image takes the name of an image, not {options.image!r}")
    # Deleting the manifests deletes the namespace, so it must not be one that holds anything else.
    if not re.fullmatch(r"kubeplace-[a-z0-9-]{0,52}[a-z0-9]", options.namespace):
        parser.error("--namespace takes a name that starts with kubeplace-, since it goes with the Job")
    if options.sonobuoy:
        if options.role:
            parser.error("a plugin runs under Sonobuoy's account, so --role would have no effect")
        print(
            yaml.safe_dump(manifests.sonobuoy_plugin(options.image, options.options), sort_keys=False), end=""
        )
        return 0
    consent = ["synthetic-nodes"] if "--allow-synthetic-nodes" in options.options else []
    levels = list(dict.fromkeys(["basic", *consent, *options.role]))
    print(_HOW.format(namespace=options.namespace, name=manifests.NAME, prefix=manifests.LOG_PREFIX), end="")
    objects = manifests.job(options.image, options.namespace, levels, options.options)
    print(yaml.safe_dump_all(objects, sort_keys=False), end="")
    return 0

"""`kubeplace clean`: remove what dead runs left in a cluster, and nothing else."""

from contextlib import closing

from kubeplace.clusters.access.leftovers import Run, runs_in
from kubeplace.clusters.existing.target import ExistingTarget
from kubeplace.helpers.errors import BadInput, EnvironmentFault
from kubeplace.helpers.kube.client import Api
from kubeplace.helpers.kube.leases import LEASE_SECONDS
from kubeplace.helpers.kube.manifests import name_of
from kubeplace.helpers.util.deadlines import LEASE_EXPIRY
from kubeplace.helpers.waiting import eventually
from kubeplace.runner.cli import parser_for
from kubeplace.runner.options import add_context_option, settings_from


def main(arguments: list[str]) -> int:
    parser = parser_for("clean")
    parser.add_argument("--target", choices=["existing"], help="use the cluster that kubectl would")
    parser.add_argument("--kubeconfig", metavar="FILE", help="the cluster's kubeconfig")
    add_context_option(parser.add_argument)
    parser.add_argument("--dry-run", action="store_true", help="list what would be removed")
    options = parser.parse_args(arguments)
    if not (options.target or options.kubeconfig or options.kube_context):
        raise BadInput("name the cluster with --kubeconfig, --kube-context or --target existing")
    options.target = "existing"
    with closing(ExistingTarget(settings_from(options))) as target:
        print(f"kubeplace: {target.api.server}, Kubernetes {target.version}", flush=True)
        runs = runs_in(target.api)
        for run in runs:
            _clean(target.api, run, dry=options.dry_run)
    if not runs:
        print("nothing to remove")
    return 0


def _clean(api: Api, run: Run, *, dry: bool) -> None:
    if _proves_alive(api, run):
        print(f"run {run.identity} is alive: left alone")
        return
    if not dry:
        run.remove(api)
    for leftover in run.objects.values():
        print(f"{'would remove' if dry else 'removed'} {leftover['kind']} {name_of(leftover)}")


def _proves_alive(api: Api, run: Run) -> bool:
    """A fresh Lease may be a run's last: watch until it is renewed or expires."""
    if run.is_dead(api):
        return False
    first = run.last_seen(api)
    print(f"waiting up to {LEASE_SECONDS} s for a sign of life from run {run.identity}", flush=True)
    eventually(
        lambda: run.last_seen(api) != first or run.is_dead(api),
        what=f"the Lease of run {run.identity} to be renewed or to expire",
        within=LEASE_EXPIRY,
        every=0.5,
        blame=EnvironmentFault,
    )
    return not run.is_dead(api)

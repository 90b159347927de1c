"""The run's namespace in Karmada and in each of its two members."""

import secrets
from collections.abc import Sequence
from contextlib import ExitStack

from kubeplace.clusters.access.leftovers import hold_run_lease, run_namespace_manifest
from kubeplace.helpers.kube.client import Api
from kubeplace.helpers.kube.manifests import Manifest, path_of

# Karmada would otherwise copy the namespace to every member, also to those that nobody named.
_STAY_HERE = {"namespace.karmada.io/skip-auto-propagation": "true"}


def create_run_namespace(
    karmada: Api, members: Sequence[Api], cleanup: ExitStack, *, outliving: Sequence[Api]
) -> Manifest:
    """Create the namespace in all three, and return Karmada's.

    In the clusters `outliving` the run it gets the Lease that `kubeplace clean` goes by, and is removed.
    """
    run = secrets.token_hex(4)
    home = run_namespace_manifest(run, _STAY_HERE)
    for api in (*members, karmada):
        if api in outliving:
            cleanup.enter_context(hold_run_lease(api, run, _STAY_HERE))
        else:
            api.create(home)
    return karmada.get(path_of(home))

"""The run's namespace in Karmada and in each of its two members."""

import secrets
from collections.abc import Sequence
from contextlib import ExitStack

from kubeplace.helpers.api import Api
from kubeplace.helpers.cluster import RUN_LABEL
from kubeplace.helpers.leases import Heartbeat, lease
from kubeplace.helpers.paths import Manifest, path_of

# Karmada would otherwise copy the namespace to every member, also to those that nobody named.
_STAY_HERE = {"namespace.karmada.io/skip-auto-propagation": "true"}


def open_home(
    karmada: Api, members: Sequence[Api], cleanup: ExitStack, *, outliving: Sequence[Api]
) -> Manifest:
    """Create the namespace in all three, and return Karmada's.

    In the clusters `outliving` the run it gets the Lease that `kubeplace clean` goes by, and is removed.
    """
    run = secrets.token_hex(4)
    name, labels = f"kubeplace-{run}", {RUN_LABEL: run}
    manifest = {
        "apiVersion": "v1",
        "kind": "Namespace",
        "metadata": {"name": name, "labels": labels | _STAY_HERE},
    }
    for api in outliving:
        cleanup.callback(api.delete, path_of(manifest))
    created = [api.create(manifest) for api in (*members, karmada)]
    for api in outliving:
        heartbeat = Heartbeat(api)
        cleanup.callback(heartbeat.stop)
        heartbeat.keep(lease(api, name, "kubeplace-run", labels))
    return created[-1]

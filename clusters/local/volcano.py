"""Volcano's scheduler as a loopback process, with the controller that puts each plain pod in a group."""

from pathlib import Path

from kubeplace.clusters.binaries.catalogue import VOLCANO, binaries_of
from kubeplace.clusters.binaries.finder import Binaries
from kubeplace.clusters.processes import ProcessGroup
from kubeplace.helpers.kube.client import Api
from kubeplace.helpers.kube.discovery import Discovery
from kubeplace.helpers.util.config_files import read_mapping

VOLCANO_BINARIES = tuple(binaries_of(VOLCANO))


def start_volcano(group: ProcessGroup, binaries: Binaries, api: Api, kubeconfig: Path) -> None:
    """With its built-in configuration, but for shorter rounds."""
    files = sorted(binaries.crds(VOLCANO).rglob(f"*.{VOLCANO.api_domain}_*.yaml"))
    for definition in [api.create(read_mapping(file, "CRD")) for file in files]:
        Discovery(api).wait_for(definition)
    common = [
        f"--kubeconfig={kubeconfig}",
        "--leader-elect=false",
        "--kube-api-qps=2000",
        "--kube-api-burst=4000",
    ]
    flags = {
        "vc-scheduler": ["--schedule-period=20ms", "--cache-dumper=false"],
        "vc-controller-manager": ["--controllers=+pg-controller,+queue-controller"],
    }
    for name, own in flags.items():
        # It would make its socket in /tmp, where every other copy does.
        group.serve(name, [binaries.path(name), *common, *own], {"DEBUG_SOCKET_DIR": "."})

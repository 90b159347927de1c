"""kube-controller-manager as a loopback process."""

from collections.abc import Iterable
from pathlib import Path

from kubeplace.clusters.local.apiserver import ApiServer
from kubeplace.clusters.settings import Settings, gates_flag


def controllers_command(
    binary: Path, apiserver: ApiServer, controllers: Iterable[str], settings: Settings
) -> list[str | Path]:
    return [
        binary,
        f"--kubeconfig={apiserver.kubeconfig}",
        f"--controllers={','.join(controllers)}",
        "--leader-elect=false",
        "--secure-port=0",
        "--kube-api-qps=1000",
        "--kube-api-burst=2000",
        *gates_flag(settings.feature_gates),
    ]

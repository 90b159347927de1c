"""kube-scheduler as a loopback process, with the user's configuration if there is one."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path

from kubeplace.clusters.processes import ProcessGroup
from kubeplace.clusters.settings import gates_flag
from kubeplace.helpers.errors import BadInput, ClusterDown
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.util.config_files import read_mapping
from kubeplace.helpers.util.deadlines import START_UP

DEFAULT_NAME = "default-scheduler"
_KIND = "KubeSchedulerConfiguration"
_DEFAULT = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": _KIND}
_NO_SERVER = {
    "current-context": "none",
    "contexts": [{"name": "none", "context": {"cluster": "none"}}],
    "clusters": [{"name": "none", "cluster": {"server": "https://127.0.0.1:1"}}],
}


class Scheduler:
    def __init__(self, binary: Path, config_file: Path | None, gates: Mapping[str, bool]) -> None:
        self._binary, self._config_file, self._gates = binary, config_file, gates
        self.config: Manifest = _DEFAULT
        if config_file is not None:
            self.config = read_mapping(config_file, "scheduler configuration")
            if self.config.get("kind") != _KIND:
                raise BadInput(f"{config_file} is not a scheduler configuration: its kind must be {_KIND}")

    @property
    def profiles(self) -> dict[str, Manifest]:
        """Each profile by the name that pods ask for."""
        named = [{"schedulerName": DEFAULT_NAME} | profile for profile in self.config.get("profiles") or [{}]]
        return {profile["schedulerName"]: profile for profile in named}

    @property
    def profile(self) -> str:
        """The name that pods ask for: the default profile's, or else the first one's."""
        return DEFAULT_NAME if DEFAULT_NAME in self.profiles else next(iter(self.profiles))

    def validate(self) -> None:
        """Have the scheduler itself read the user's configuration and gates, before anything else starts."""
        given = " or ".join(map(str, filter(None, [self._config_file, self._gates and "--feature-gates"])))
        if not given:
            return
        with ProcessGroup() as group:
            command = self._command(group, group.write("kubeconfig", json.dumps(_NO_SERVER)))
            process = group.spawn("kube-scheduler", [*command, "--write-config-to=checked.yaml"], {})
            if not process.ends_within(START_UP.seconds):
                raise ClusterDown(f"kube-scheduler hung while reading {given}")
            if process.child.returncode != 0:
                raise BadInput(f"kube-scheduler rejects {given}: {process.last_error_line()}")

    def start(self, group: ProcessGroup, kubeconfig: Path, **overrides: object) -> None:
        """`overrides` replace top-level fields of the configuration."""
        command = self._command(group, kubeconfig, **overrides)
        group.serve("kube-scheduler", [*command, "--vmodule=schedule_one=10,node_tree=2"])

    def _command(self, group: ProcessGroup, kubeconfig: Path, **overrides: object) -> list[str | Path]:
        connection = {
            "clientConnection": {"kubeconfig": str(kubeconfig), "qps": 5000, "burst": 10000},
            "leaderElection": {"leaderElect": False},
        }
        config = group.write("scheduler.json", json.dumps(self.config | overrides | connection))
        return [self._binary, f"--config={config}", "--secure-port=0", *gates_flag(self._gates)]


class LogFile:
    """Hands out the whole lines that a growing file has gained."""

    def __init__(self, path: Path) -> None:
        self._path, self._offset = path, 0

    def __call__(self) -> Iterator[str]:
        with self._path.open("rb") as stream:
            stream.seek(self._offset)
            for line in stream:
                if not line.endswith(b"\n"):
                    return
                self._offset += len(line)
                yield line.decode(errors="replace").rstrip()

"""kube-scheduler as a loopback process, with the user's configuration if there is one."""

import json
from collections.abc import Mapping
from pathlib import Path

from kubeplace.clusters.processes import ProcessGroup
from kubeplace.clusters.settings import gates_flag
from kubeplace.helpers.errors import BadInput, ClusterDown
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.scheduler.configuration import read_configuration
from kubeplace.helpers.scheduler.known_nodes import KnownNodes
from kubeplace.helpers.scheduler.profile import CONFIG_KIND, DEFAULT_SCHEDULER
from kubeplace.helpers.scheduler.score_log import ScoreLog
from kubeplace.helpers.util.deadlines import START_UP

_NO_SERVER = {
    "current-context": "none",
    "contexts": [{"name": "none", "context": {"cluster": "none"}}],
    "clusters": [{"name": "none", "cluster": {"server": "https://127.0.0.1:1"}}],
}


class Scheduler:
    def __init__(self, binary: Path, config_file: Path | None, gates: Mapping[str, bool]) -> None:
        self._binary, self._config_file, self._gates = binary, config_file, gates
        self.config: Manifest = read_configuration(config_file) if config_file else dict(CONFIG_KIND)

    @property
    def profiles(self) -> dict[str, Manifest]:
        """Each profile by the name that pods ask for."""
        named = [
            {"schedulerName": DEFAULT_SCHEDULER} | profile for profile in self.config.get("profiles") or [{}]
        ]
        return {profile["schedulerName"]: profile for profile in named}

    @property
    def profile(self) -> str:
        """The name that pods ask for: the default profile's, or else the first one's."""
        return DEFAULT_SCHEDULER if DEFAULT_SCHEDULER in self.profiles else next(iter(self.profiles))

    def validate(self) -> None:
        """Have the scheduler itself read the user's configuration and gates, before anything else starts."""
        given = " or ".join(map(str, filter(None, [self._config_file, self._gates and "--feature-gates"])))
        if not given:
            return
        with ProcessGroup() as group:
            command = self.command(group, group.write("kubeconfig", json.dumps(_NO_SERVER)))
            process = group.spawn("kube-scheduler", [*command, "--write-config-to=checked.yaml"], {})
            if not process.ends_within(START_UP.seconds):
                raise ClusterDown(f"kube-scheduler hung while reading {given}")
            if process.child.returncode != 0:
                raise BadInput(f"kube-scheduler rejects {given}: {process.last_error_line()}")

    def start(
        self, group: ProcessGroup, kubeconfig: Path, name: str = "kube-scheduler", /, **overrides: object
    ) -> tuple[ScoreLog, KnownNodes]:
        """`overrides` replace top-level fields of the configuration."""
        command = self.command(group, kubeconfig, **overrides)
        log = group.serve(name, [*command, "--vmodule=schedule_one=10,node_tree=2"]).log
        return ScoreLog(LogFile(log), group.check), KnownNodes(LogFile(log))

    def command(self, group: ProcessGroup, kubeconfig: Path, **overrides: object) -> list[str | Path]:
        connection = {
            "clientConnection": {"kubeconfig": str(kubeconfig), "qps": 5000, "burst": 10000},
            "leaderElection": {"leaderElect": False},
        }
        config = group.write_new("json", json.dumps(self.config | overrides | connection))
        return [self._binary, f"--config={config}", "--secure-port=0", *gates_flag(self._gates)]


class LogFile:
    """Hands out the whole lines that a growing file has gained."""

    def __init__(self, path: Path) -> None:
        self._path, self._offset = path, 0

    def __call__(self) -> list[str]:
        return self.text().split("\n")[:-1]

    def text(self) -> str:
        with self._path.open("rb") as stream:
            stream.seek(self._offset)
            new = stream.read()
        whole = new[: new.rfind(b"\n") + 1]
        self._offset += len(whole)
        return whole.decode(errors="replace")

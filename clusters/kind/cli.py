"""The kind binary, and the clusters that it knows."""

import json
import os
import select
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from kubeplace.clusters.binaries.catalogue import KIND
from kubeplace.clusters.binaries.finder import Binaries
from kubeplace.clusters.binaries.releases import NEWEST_MINOR, RELEASES, nearest_listed
from kubeplace.clusters.kind.config import KindConfig
from kubeplace.clusters.kind.inotify import inotify_hint
from kubeplace.clusters.processes import ProcessGroup
from kubeplace.clusters.settings import Settings
from kubeplace.helpers.errors import ClusterDown, EnvironmentFault
from kubeplace.helpers.kube.version import Release
from kubeplace.helpers.util.deadlines import CLUSTER_CREATION, KIND_COMMAND

_SAID_LINES = 25


def kind_binary(settings: Settings, release: Release | None) -> Path:
    """--kind-bin, or else a kind that supports the release. If that is unknown, the newest listed."""
    version = (nearest_listed(release) if release else RELEASES[NEWEST_MINOR]).kind
    return settings.kind.binary or Binaries(settings, {KIND.name: version}).path("kind")


class Kind:
    def __init__(self, binary: Path, group: ProcessGroup) -> None:
        self.binary, self._group = binary, group

    def clusters(self) -> list[str]:
        return self._run("get", "clusters").split()

    def nodes(self, name: str) -> list[str]:
        """The cluster's Kubernetes nodes. One with several control planes also has a load balancer."""
        listed = self._run("get", "nodes", f"--name={name}").split()
        return [node for node in listed if node != f"{name}-external-load-balancer"]

    def kubeconfig(self, name: str) -> Path:
        """A private copy: kind is never told where the user's own file is."""
        return self._group.write(f"kind-{name}.kubeconfig", self._run("get", "kubeconfig", f"--name={name}"))

    def check(self, name: str) -> None:
        """Raise if the cluster's control-plane node has stopped. Inside one that runs, components restart."""
        try:
            self._run("get", "kubeconfig", f"--name={name}")
        except EnvironmentFault as fault:
            raise ClusterDown(f"the control-plane node of the kind cluster {name} is down: {fault}") from None

    def load_image(self, name: str, node: str, archive: Path) -> None:
        self._run("load", "image-archive", f"--name={name}", f"--nodes={node}", str(archive))

    def export_logs(self, name: str, directory: Path) -> None:
        # Some commands that kind runs for this fail on a broken node. What it did get is still of use.
        with suppress(EnvironmentFault):
            self._run("export", "logs", f"--name={name}", str(directory))

    def _run(self, *arguments: str) -> str:
        command = f"kind {' '.join(arguments[:2])}"
        try:
            done = self._group.capture([self.binary, *arguments], os.environ, KIND_COMMAND.seconds)
        except OSError as error:
            raise EnvironmentFault(f"{self.binary} would not start: {error.strerror}") from None
        except subprocess.TimeoutExpired:
            raise EnvironmentFault(f"`{command}` gave no answer in {KIND_COMMAND.seconds:g} s") from None
        if done.returncode != 0:
            said = _brief(done.stderr.decode(errors="replace"))
            hint = "; is a Docker engine running?" if command == "kind get clusters" else ":"
            raise EnvironmentFault(f"`{command}` failed{hint}\n{said}")
        return done.stdout.decode()


class Creation:
    """A new cluster, in the hands of a supervisor process that deletes it when this is closed or we die."""

    def __init__(self, kind: Kind, name: str, kind_config: KindConfig, *, keep: bool = False) -> None:
        self.name = name
        request = {"name": name, "kind": str(kind.binary), "keep": keep, "image": kind_config.image}
        self._supervisor = subprocess.Popen(
            # -P: a file in the user's directory must not stand in for a module.
            [sys.executable, "-P", "-m", "kubeplace.clusters.kind.supervisor"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
        self._exists = False
        assert self._supervisor.stdin is not None
        self._supervisor.stdin.write(
            f"{json.dumps(request | {'config': kind_config.labelled_config})}\n".encode()
        )

    def wait(self) -> None:
        replies = self._supervisor.stdout
        assert replies is not None
        if not select.select([replies], [], [], CLUSTER_CREATION.seconds)[0]:
            raise EnvironmentFault(
                f"kind did not create {self.name} in {CLUSTER_CREATION.seconds:g} s (see --timeout-scale)"
            )
        if said := json.loads(replies.readline() or '"its supervisor process died"'):
            raise EnvironmentFault(f"kind could not create {self.name}:\n{_brief(said)}{inotify_hint()}")
        self._exists = True

    def close(self) -> None:
        if self._supervisor.returncode is not None:
            return
        try:
            said, _ = self._supervisor.communicate(timeout=KIND_COMMAND.seconds)
        except subprocess.TimeoutExpired:
            said = b'"it gave no answer"'
        if self._exists and (said or self._supervisor.returncode):
            raise EnvironmentFault(
                f"could not clean up, so run `kind delete cluster --name {self.name}` later: "
                + _brief(json.loads(said or '"its supervisor process died"'))
            )


def _brief(said: str) -> str:
    """From kind's error on, without the middle of a long log from kubeadm."""
    lines = said[max(said.find("ERROR:"), 0) :].strip().splitlines()
    return "\n".join(lines if len(lines) <= _SAID_LINES else [lines[0], "...", *lines[-_SAID_LINES:]])

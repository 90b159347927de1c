"""Logging in through a kubeconfig's exec plugin, such as kubelogin or `aws eks get-token`."""

import json
import os
import subprocess
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from kubeplace.clusters.processes import ProcessGroup
from kubeplace.helpers.errors import ClusterDown
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.util.deadlines import LOGIN


class Login(NamedTuple):
    token: str
    certificate: tuple[Path, Path] | None
    """With its key."""
    expires: datetime | None


class ExecPlugin:
    def __init__(self, spec: Manifest, cluster: Manifest, group: ProcessGroup) -> None:
        self._spec, self._cluster, self._group = spec, cluster, group

    def run(self) -> Login:
        command = [self._spec.get("command", ""), *map(str, self._spec.get("args") or [])]
        request: Manifest = {"interactive": False}
        if self._spec.get("provideClusterInfo"):
            extensions = {
                given.get("name"): given.get("extension") for given in self._cluster.get("extensions") or []
            }
            request["cluster"] = self._cluster | {
                "config": extensions.get("client.authentication.k8s.io/exec")
            }
        info = {"apiVersion": self._spec.get("apiVersion"), "kind": "ExecCredential", "spec": request}
        env = {
            given["name"]: given.get("value", "") for given in self._spec.get("env", []) if "name" in given
        }
        env = {**os.environ, **env, "KUBERNETES_EXEC_INFO": json.dumps(info, default=str)}
        # Only the command is named: its arguments and its output may hold secrets.
        plugin = f"the kubeconfig's exec plugin {command[0]!r}"
        try:
            done = self._group.capture(command, env, LOGIN.seconds)
        except (OSError, ValueError) as error:
            hint = self._spec.get("installHint", "")
            raise ClusterDown(
                " ".join(f"{plugin} would not start: {getattr(error, 'strerror', error)}. {hint}".split())
            ) from None
        except subprocess.TimeoutExpired as late:
            raise ClusterDown(
                f"{plugin} gave no answer in {LOGIN.seconds:g} s: {_said(late.stderr)}"
            ) from None
        if done.returncode != 0:
            raise ClusterDown(f"{plugin} exited with status {done.returncode}: {_said(done.stderr)}")
        try:
            return self._login(json.loads(done.stdout)["status"])
        except AttributeError, KeyError, TypeError, ValueError:
            raise ClusterDown(f"{plugin} printed no ExecCredential with a token or a certificate") from None

    def _login(self, status: Manifest) -> Login:
        token, expires, certificate = str(status.get("token") or ""), status.get("expirationTimestamp"), None
        if status.get("clientCertificateData") or not token:
            certificate = (
                self._group.write_new("crt", status["clientCertificateData"]),
                self._group.write_new("key", status["clientKeyData"]),
            )
        return Login(token, certificate, datetime.fromisoformat(expires).astimezone() if expires else None)


def _said(stderr: bytes | None) -> str:
    return " ".join((stderr or b"").decode(errors="replace").split())[-400:] or "it printed no error"

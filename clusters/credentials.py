"""Logging in through a kubeconfig's exec plugin, such as kubelogin or `aws eks get-token`."""

import json
import os
import subprocess
import threading
from datetime import UTC, datetime, timedelta

from kubernetes.client import Configuration

from kubeplace.clusters.processes import ProcessGroup
from kubeplace.helpers.errors import ClusterDown
from kubeplace.helpers.paths import Manifest
from kubeplace.helpers.waiting import Deadline

LOGIN = Deadline("login", 15)
_RENEW_EARLY = timedelta(seconds=10)


class ExecPlugin:
    def __init__(self, spec: Manifest, cluster: Manifest, group: ProcessGroup) -> None:
        self._spec, self._cluster, self._group = spec, cluster, group
        self._expires: datetime | None = None
        self._renewing = threading.Lock()

    def supply(self, configuration: Configuration) -> None:
        """Put the plugin's credentials in the configuration, and again whenever they expire."""
        status = self._run()
        expires = status.get("expirationTimestamp")
        self._expires = datetime.fromisoformat(expires) if expires else None
        if status.get("token"):
            configuration.api_key["BearerToken"] = f"Bearer {status['token']}"
        else:
            configuration.cert_file = str(self._group.write_new("crt", status["clientCertificateData"]))
            configuration.key_file = str(self._group.write_new("key", status["clientKeyData"]))
        configuration.refresh_api_key_hook = self._renew  # type: ignore[assignment]

    def _renew(self, configuration: Configuration) -> None:
        with self._renewing:
            if self._expires and datetime.now(UTC) > self._expires - _RENEW_EARLY:
                self.supply(configuration)

    def _run(self) -> Manifest:
        command = [self._spec.get("command", ""), *map(str, self._spec.get("args") or [])]
        request: Manifest = {"interactive": False}
        if self._spec.get("provideClusterInfo"):
            extensions = {each["name"]: each["extension"] for each in self._cluster.get("extensions") or []}
            request["cluster"] = self._cluster | {
                "config": extensions.get("client.authentication.k8s.io/exec")
            }
        info = {"apiVersion": self._spec.get("apiVersion"), "kind": "ExecCredential", "spec": request}
        env = {each["name"]: str(each["value"]) for each in self._spec.get("env") or []}
        env = {**os.environ, **env, "KUBERNETES_EXEC_INFO": json.dumps(info, default=str)}
        # Only the program is named: its arguments and its output may hold secrets.
        plugin = f"the kubeconfig's exec plugin {command[0]!r}"
        try:
            done = self._group.capture(command, env, LOGIN.seconds)
        except OSError as error:
            hint = self._spec.get("installHint", "")
            raise ClusterDown(
                " ".join(f"{plugin} would not start: {error.strerror}. {hint}".split())
            ) from None
        except subprocess.TimeoutExpired as late:
            raise ClusterDown(
                f"{plugin} gave no answer in {LOGIN.seconds:g} s: {_said(late.stderr)}"
            ) from None
        if done.returncode != 0:
            raise ClusterDown(f"{plugin} exited with status {done.returncode}: {_said(done.stderr)}")
        try:
            status: Manifest = json.loads(done.stdout)["status"]
            _ = status.get("token") or (status["clientCertificateData"], status["clientKeyData"])
        except AttributeError, KeyError, TypeError, ValueError:
            raise ClusterDown(f"{plugin} printed no ExecCredential with a token or a certificate") from None
        return status


def _said(stderr: bytes | None) -> str:
    return " ".join((stderr or b"").decode(errors="replace").split())[-400:] or "it printed no error"

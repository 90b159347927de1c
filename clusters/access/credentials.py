"""Keeping a client's credentials current, so that a long run can still clean up."""

import re
import threading
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from kubernetes.client import ApiClient

from kubeplace.clusters.access.exec_plugin import ExecPlugin
from kubeplace.clusters.access.tls import load_certificates
from kubeplace.helpers.errors import ClusterDown
from kubeplace.helpers.kube.manifests import Manifest

_RENEW_EARLY = timedelta(seconds=10)
# Requests that were refused together are all answered by one new login.
_LEAST_SECONDS_BETWEEN_LOGINS = 1


class Credentials:
    """Those of a kubeconfig's user: a token, a token file, certificate files, or an exec plugin's."""

    def __init__(self, client: ApiClient, user: Manifest, plugin: ExecPlugin | None) -> None:
        self._client, self._configuration, self._plugin = client, client.configuration, plugin
        self._token_file = Path(user["tokenFile"]) if "tokenFile" in user else None
        self._expires: datetime | None = None
        self._logged_in = float("-inf")
        self._lock = threading.Lock()
        self._certificate = self._read_certificate()
        if self._token_file:
            self._read_token_file(self._token_file)
        elif "token" in user:
            self._use_token(str(user["token"]), "token")
        elif plugin:
            self._log_in(plugin)

    def renew(self, refused: bool) -> None:
        with self._lock:
            if self._plugin:
                expiring = self._expires and datetime.now(UTC) > self._expires - _RENEW_EARLY
                if expiring or (
                    refused and time.monotonic() - self._logged_in > _LEAST_SECONDS_BETWEEN_LOGINS
                ):
                    self._log_in(self._plugin)
            try:
                if self._token_file:
                    self._read_token_file(self._token_file)
                self._follow_certificate()
            except OSError, ValueError:
                pass  # a file in the midst of being replaced: what was last read still stands

    def _log_in(self, plugin: ExecPlugin) -> None:
        login = plugin.run()
        self._logged_in, self._expires = time.monotonic(), login.expires
        try:
            if login.token:
                self._use_token(login.token, "exec plugin's token")
            if login.certificate:
                self._configuration.cert_file, self._configuration.key_file = map(str, login.certificate)
                self._follow_certificate()
        except (OSError, ValueError) as error:
            raise ClusterDown(f"cannot use what the kubeconfig's exec plugin printed: {error}") from None

    def _read_token_file(self, file: Path) -> None:
        self._use_token(file.read_text("utf-8-sig", errors="replace"), f"tokenFile {file}")

    def _use_token(self, token: str, source: str) -> None:
        # The HTTP library's own complaint would quote it.
        if not re.fullmatch(r"[ -~]+", token := token.strip()):
            raise ValueError(f"the {source} must be one line of ASCII text")
        self._configuration.api_key["BearerToken"] = f"Bearer {token}"

    def _read_certificate(self) -> bytes:
        file = self._configuration.cert_file
        return Path(file).read_bytes() if file else b""

    def _follow_certificate(self) -> None:
        if (current := self._read_certificate()) != self._certificate:
            load_certificates(self._client)
            self._certificate = current

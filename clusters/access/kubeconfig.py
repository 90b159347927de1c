"""One context of the user's kubeconfig files, resolved as kubectl resolves it. The files are only read."""

import base64
import ipaddress
import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Self
from urllib.parse import urlsplit

from kubernetes.client import Configuration
from kubernetes.config import ConfigException
from kubernetes.config.kube_config import KubeConfigLoader
from pydantic import BeforeValidator, TypeAdapter

from kubeplace.clusters.access.credentials import Credentials
from kubeplace.clusters.access.exec_plugin import ExecPlugin
from kubeplace.clusters.access.tls import api_client
from kubeplace.clusters.processes import ProcessGroup
from kubeplace.helpers.errors import BadInput
from kubeplace.helpers.kube.client import Api
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.util.config_files import read_mapping
from kubeplace.helpers.util.validation import mapping, mappings, validated

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_FILE_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_EMBEDDED_FIELDS = ("certificate-authority", "client-certificate", "client-key")
_OTHER_CREDENTIALS = ("token", "tokenFile", "username", "client-certificate", "client-certificate-data")
# Unquoted, a name or a token may look like a number.
_TEXT = Annotated[str, BeforeValidator(lambda value: json.dumps(value) if isinstance(value, int) else value)]
_CLUSTER = {
    **dict.fromkeys(("server", "proxy-url", "tls-server-name"), _TEXT),
    **dict.fromkeys(("certificate-authority", "certificate-authority-data"), str),
    "insecure-skip-tls-verify": bool,
    "extensions": mappings({"name": _TEXT}),
}
_USER = {
    **dict.fromkeys(
        (*_OTHER_CREDENTIALS, "client-key", "client-key-data", "password", "as", "as-uid"), _TEXT
    ),
    "as-groups": list[_TEXT],
    "auth-provider": dict,
    "exec": mapping({"command": str, "args": list[_TEXT], "env": mappings({"name": str, "value": _TEXT})}),
}
_SECTIONS: frozendict[str, TypeAdapter[Manifest]] = frozendict(
    context=TypeAdapter(mapping({"cluster": _TEXT, "user": _TEXT, "namespace": _TEXT})),
    cluster=TypeAdapter(mapping(_CLUSTER)),
    user=TypeAdapter(mapping(_USER)),
)


@dataclass(frozen=True)
class Kubeconfig:
    context: str
    cluster: Manifest
    user: Manifest = field(repr=False)
    namespace: str = "default"

    @classmethod
    def load(cls, file: Path | None, context: str | None = None) -> Self:
        """Read `file`, or else the files in KUBECONFIG, or else ~/.kube/config. The first definition wins.

        In a pod that has none of those, and unless a context is named, it is the pod's service account.
        """
        files = [file] if file else _ambient_files()
        is_unnamed = not (file or context or os.environ.get("KUBECONFIG"))
        if is_unnamed and not files[0].exists() and "KUBERNETES_SERVICE_HOST" in os.environ:
            return cls._of_this_pod()
        source = ", ".join(map(str, files))
        defined: dict[str, dict[str, Manifest]] = {"context": {}, "cluster": {}, "user": {}}
        for path in files:
            content = read_mapping(path, "kubeconfig")
            context = context or content.get("current-context")
            try:
                for kind, known in defined.items():
                    for item in content.get(f"{kind}s") or []:
                        fields = validated(
                            item.get(kind) or {}, _SECTIONS[kind], f"the kubeconfig {path}", (kind,)
                        )
                        known.setdefault(str(item["name"]), _anchored(fields, path.absolute().parent))
            except AttributeError, KeyError, TypeError:
                raise BadInput(f"the kubeconfig {path} has a malformed entry under {kind}s") from None

        def named(kind: str, name: object) -> Manifest:
            if str(name) not in defined[kind]:
                raise BadInput(
                    f"no {kind} {name!r} in {source}; there are: {', '.join(defined[kind]) or 'none'}"
                )
            return defined[kind][str(name)]

        if not context:
            raise BadInput(f"no current context in {source}; name one with --kube-context")
        chosen = named("context", context)
        cluster = named("cluster", chosen.get("cluster"))
        if not cluster.get("server"):
            raise BadInput(f"the cluster of context {context!r} in {source} has no server")
        user = named("user", chosen["user"]) if chosen.get("user") else {}
        if "auth-provider" in user:
            raise BadInput(
                f"the user of context {context!r} in {source} has an auth-provider, whose tokens cannot be "
                "renewed safely here; use an exec plugin, such as kubelogin for OIDC and Azure"
            )
        return cls(str(context), cluster, user, chosen.get("namespace") or "default")

    @classmethod
    def _of_this_pod(cls) -> Self:
        """Its token is read from the file before each request, so a rotation is followed."""
        if not (token := SERVICE_ACCOUNT / "token").exists():
            raise BadInput(f"there is no kubeconfig, and this pod has no service account token at {token}")
        host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT", "443")
        cluster = {
            "server": f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
            "certificate-authority": str(SERVICE_ACCOUNT / "ca.crt"),
        }
        return cls("in-cluster", cluster, {"tokenFile": str(token)})

    def save(self, group: ProcessGroup) -> Path:
        """Write this context alone to a private file, for other processes."""
        return group.write_new("kubeconfig", json.dumps(self._document(self.cluster, self.user), default=str))

    def connect(self, check: Callable[[], None] = lambda: None, group: ProcessGroup | None = None) -> Api:
        """`group` holds embedded keys and runs the exec plugin; a context with neither needs none."""
        configuration = Configuration(retries=False, connection_pool_maxsize=16)
        # The library reads a token file once, and after a failing exec plugin goes on with no credentials.
        user = {key: value for key, value in self.user.items() if key not in ("exec", "token", "tokenFile")}
        # As for kubectl, a plugin is the last resort.
        needs_plugin = "exec" in self.user and self.user.keys().isdisjoint(_OTHER_CREDENTIALS)
        plugin = ExecPlugin(self.user["exec"], self.cluster, group) if needs_plugin and group else None
        try:
            cluster, user = (self._unpacked(section, group) for section in (self.cluster, user))
            KubeConfigLoader(self._document(cluster, user)).load_and_set(configuration)
            if "proxy-url" in self.cluster:
                configuration.no_proxy = None
            elif _is_loopback(configuration.host):
                configuration.proxy = None
            if configuration.proxy:
                # Go has a SOCKS proxy look up the server's name, which may be known only beyond it.
                configuration.proxy = configuration.proxy.replace("socks5://", "socks5h://", 1)
            client = api_client(configuration)
            credentials = Credentials(client, self.user, plugin)
        except (ConfigException, OSError, ValueError) as error:
            raise BadInput(f"cannot use the context {self.context!r}: {error}") from None
        client.user_agent = "kubeplace"
        for header, value in self._impersonation().items():
            client.set_default_header(header, value)
        api = Api(client, check)
        api.renew_credentials = credentials.renew
        return api

    def _unpacked(self, section: Manifest, group: ProcessGroup | None) -> Manifest:
        """Embedded keys as files that go with the run. The library's own would outlive a kill."""
        section = dict(section)
        for name in _EMBEDDED_FIELDS:
            if group and (data := section.pop(f"{name}-data", None)):
                section[name] = str(group.write_new(name, base64.b64decode(data)))
        return section

    def _impersonation(self) -> dict[str, str]:
        """The library ignores these fields, which would run with more permissions than the context has."""
        groups = self.user.get("as-groups") or []
        if len(groups) > 1 or self.user.get("as-user-extra"):
            raise BadInput(
                f"the context {self.context!r} impersonates several groups or extra fields: unsupported"
            )
        headers = {
            "User": self.user.get("as"),
            "Uid": self.user.get("as-uid"),
            "Group": next(iter(groups), None),
        }
        return {f"Impersonate-{name}": value for name, value in headers.items() if value}

    def _document(self, cluster: Manifest, user: Manifest) -> Manifest:
        return {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": self.context,
            "contexts": [{"name": self.context, "context": {"cluster": "cluster", "user": "user"}}],
            "clusters": [{"name": "cluster", "cluster": cluster}],
            "users": [{"name": "user", "user": user}],
        }


def _ambient_files() -> list[Path]:
    listed = [Path(name) for name in os.environ.get("KUBECONFIG", "").split(os.pathsep) if name]
    # kubectl passes over a listed file that is missing. If all are, the first gives the error.
    return [path for path in listed if path.exists()] or listed[:1] or [Path.home() / ".kube/config"]


def _anchored(section: Manifest, directory: Path) -> Manifest:
    """The section with its paths made absolute: they are relative to the file that holds them."""
    anchored = {key: value for key, value in section.items() if value not in (None, "")}
    anchored |= {name: str(directory / anchored[name]) for name in _FILE_FIELDS if name in anchored}
    if os.sep in anchored.get("exec", {}).get("command", ""):
        anchored["exec"] = anchored["exec"] | {"command": str(directory / anchored["exec"]["command"])}
    return anchored


def _is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"

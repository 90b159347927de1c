"""Credentials that change during a run, and proxies, against a real API server."""

import json
import socket
import socketserver
import threading
from contextlib import ExitStack, closing, suppress

import pytest
import trustme

from kubeplace.clusters.access import credentials
from kubeplace.clusters.access.kubeconfig import Kubeconfig
from kubeplace.clusters.local.target import LocalTarget
from kubeplace.clusters.processes import ProcessGroup
from kubeplace.clusters.settings import Settings
from kubeplace.helpers.errors import BadInput

pytestmark = pytest.mark.xdist_group("credentials")
USERS = trustme.CA()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    USERS.cert_pem.write_to_path(ca := tmp_path_factory.mktemp("ca") / "ca.pem")
    with closing(LocalTarget(Settings(), [f"--client-ca-file={ca}"])) as target:
        target.connect()
        yield target.apiserver


@pytest.fixture
def connect(server, tmp_path):
    with ExitStack() as cleanup:

        def as_user(user, **cluster):
            config = json.loads(server.kubeconfig.read_text())
            config["users"][0]["user"] = user
            config["clusters"][0]["cluster"] |= cluster
            (tmp_path / "config").write_text(json.dumps(config))
            group = cleanup.enter_context(ProcessGroup())
            return cleanup.enter_context(closing(Kubeconfig.load(tmp_path / "config").connect(group=group)))

        yield as_user


def whoami(api):
    review = api.request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
    return review["status"]["userInfo"]["username"]


def certificate(name, issuer=USERS):
    issued = issuer.issue_cert("user.invalid", common_name=name)
    return issued.cert_chain_pems[0].bytes().decode(), issued.private_key_pem.bytes().decode()


@pytest.mark.parametrize("saved", ["{}", "{}\n", "\ufeff{}\r\n"])
def test_a_token_file_is_read_again(connect, server, tmp_path, saved):
    (tmp_path / "token").write_text("expired")
    api = connect({"tokenFile": "token", "token": "stale"})
    (tmp_path / "token").write_text(saved.format(server.token))
    assert whoami(api) == "kubeplace"
    (tmp_path / "token").unlink()
    assert whoami(api) == "kubeplace"


@pytest.mark.parametrize("user", [{"tokenFile": "token"}, {"token": "s3cret\nmore"}, {"token": "s3cret€"}])
def test_a_token_that_cannot_be_sent_is_not_quoted(connect, tmp_path, user):
    (tmp_path / "token").write_text("s3cret\ns3cret\n")
    with pytest.raises(BadInput, match="must be one line") as refusal:
        connect(user)
    assert "s3cret" not in str(refusal.value)


def test_certificate_files_are_read_again(connect, tmp_path):
    def install(name):
        for file, content in zip(("crt", "key"), certificate(name), strict=True):
            (tmp_path / file).write_text(content)

    install("first")
    api = connect({"client-certificate": "crt", "client-key": "key"})
    assert whoami(api) == "first"
    install("second")
    assert whoami(api) == "second"


@pytest.mark.parametrize(
    ("issuer", "expiry"),
    [(USERS, {"expirationTimestamp": "2020-01-01T00:00:00Z"}), (trustme.CA(), {})],
    ids=["expired", "refused"],
)
def test_an_exec_plugins_certificate_is_renewed(connect, tmp_path, monkeypatch, issuer, expiry):
    def offer(pair, **more):
        status = dict(zip(("clientCertificateData", "clientKeyData"), pair, strict=True))
        (tmp_path / "login").write_text(json.dumps({"status": status | more}))

    monkeypatch.setattr(credentials, "_LEAST_SECONDS_BETWEEN_LOGINS", 0)
    offer(certificate("first", issuer), **expiry)
    api = connect({"exec": {"command": "cat", "args": [str(tmp_path / "login")]}})
    offer(certificate("second"))
    assert whoami(api) == "second"


def test_an_auth_provider_is_refused(connect):
    with pytest.raises(BadInput, match="kubelogin"):
        connect({"auth-provider": {"name": "oidc", "config": {"idp-issuer-url": "https://127.0.0.1:1"}}})


@pytest.mark.parametrize(
    ("user", "cluster", "complaint"),
    [
        ({}, {"server": ["https://127.0.0.1:1"]}, r"cluster\.server must be text"),
        ({}, {"insecure-skip-tls-verify": "no"}, "must be true or false"),
        ({"exec": {"command": "a", "env": {"A": "b"}}}, {}, r"user\.exec\.env must be a list"),
        ({"exec": {"command": "a", "args": "b c"}}, {}, r"user\.exec\.args must be a list"),
        ({"exec": "login"}, {}, r"user\.exec must be a mapping"),
        ({"as-groups": "admins"}, {}, "as-groups must be a list"),
    ],
)
def test_a_value_of_the_wrong_type_is_named(connect, user, cluster, complaint):
    with pytest.raises(BadInput, match=complaint):
        connect(user, **cluster)


def test_a_socks_proxy_is_used_and_looks_up_the_name(connect, server):
    asked = []

    def pump(source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)

    class Socks(socketserver.StreamRequestHandler):
        rbufsize = 0

        def handle(self):
            self.rfile.read(self.rfile.read(2)[1])
            self.wfile.write(b"\5\0")
            asked.append(self.rfile.read(self.rfile.read(5)[4] + 2)[:-2])
            self.wfile.write(b"\5\0\0\1" + bytes(6))
            with socket.create_connection(("127.0.0.1", server.port)) as upstream:
                threading.Thread(target=pump, args=(upstream, self.request), daemon=True).start()
                pump(self.request, upstream)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Socks) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        cluster = {
            "server": "https://api.invalid",
            "tls-server-name": "127.0.0.1",
            "proxy-url": f"socks5://127.0.0.1:{proxy.server_address[1]}",
        }
        assert whoami(connect({"token": server.token}, **cluster)) == "kubeplace"
        proxy.shutdown()
    assert asked == [b"api.invalid"]

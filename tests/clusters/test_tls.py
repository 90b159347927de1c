"""A server's certificate is accepted exactly when the real kubectl accepts it."""

import ipaddress
import json
import ssl
import subprocess
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from kubeplace.clusters.access.kubeconfig import Kubeconfig
from kubeplace.clusters.binaries.finder import Binaries
from kubeplace.clusters.settings import Settings
from kubeplace.helpers.errors import EnvironmentFault

from relay import QuietHandler, serving

PEM = serialization.Encoding.PEM
LOOPBACK = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))


def certify(name, extension, issuer=None, days_left=1):
    """A certificate and its key, with no key identifiers and no key usage, as old EKS clusters have."""
    key, subject = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string(f"CN={name}")
    issuer_name, issuer_key = (issuer[0].subject, issuer[1]) if issuer else (subject, key)
    end = datetime.now(UTC) + timedelta(days_left)
    builder = x509.CertificateBuilder(issuer_name, subject, key.public_key(), 1, end - timedelta(9), end)
    return builder.add_extension(extension, critical=False).sign(issuer_key, hashes.SHA256()), key


def new_ca():
    return certify("kubernetes", x509.BasicConstraints(ca=True, path_length=None))


CA = new_ca()


def server_certificate(host=LOOPBACK, issuer=CA, days_left=1):
    return certify("kube-apiserver", x509.SubjectAlternativeName([host]), issuer, days_left)


class Version(QuietHandler):
    def do_GET(self):
        self.answer(200, b"{}", Content_Type="application/json")


@pytest.mark.parametrize(
    ("served", "cluster", "refusal"),
    [
        (server_certificate(), {}, None),
        (server_certificate(issuer=new_ca()), {}, "certificate verify failed"),
        (server_certificate(), {"certificate-authority": None}, "certificate verify failed"),
        (server_certificate(days_left=-1), {}, "expired"),
        (server_certificate(x509.DNSName("api.invalid")), {}, "mismatch"),
        (server_certificate(x509.DNSName("api.invalid")), {"tls-server-name": "api.invalid"}, None),
        (server_certificate(), {"tls-server-name": "kube-apiserver"}, "mismatch"),
        (
            server_certificate(issuer=new_ca()),
            {"certificate-authority": None, "insecure-skip-tls-verify": True},
            None,
        ),
    ],
    ids=["old-ca", "stranger", "no-ca", "expired", "other-host", "server-name", "common-name", "unverified"],
)
@pytest.mark.filterwarnings("ignore::urllib3.exceptions.InsecureRequestWarning")
def test_chain_dates_and_host_name_decide(tmp_path, served, cluster, refusal):
    key = served[1].private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (tmp_path / "server.pem").write_bytes(served[0].public_bytes(PEM) + key)
    (tmp_path / "ca.pem").write_bytes(CA[0].public_bytes(PEM))
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(tmp_path / "server.pem")
    file = tmp_path / "config"
    with serving(Version, context) as url:
        cluster = {"server": url, "certificate-authority": "ca.pem"} | cluster
        content = {
            "current-context": "a",
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
            "clusters": [{"name": "a", "cluster": cluster}],
            "users": [{"name": "a", "user": {"token": "t"}}],
        }
        file.write_text(json.dumps(content))
        kubectl = [Binaries(Settings()).path("kubectl"), f"--kubeconfig={file}", "get", "--raw=/version"]
        assert (subprocess.run(kubectl, capture_output=True).returncode == 0) == (refusal is None)
        with closing(Kubeconfig.load(file).connect()) as api:
            if refusal is None:
                assert api.read_once("GET", "/version") == b"{}"
            else:
                with pytest.raises(EnvironmentFault, match=refusal):
                    api.read_once("GET", "/version")

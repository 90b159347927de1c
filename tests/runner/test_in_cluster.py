"""Running from inside a cluster. Sonobuoy cannot be had here, so its side of the contract is a simulation."""

import json
import shutil
import sys
import tarfile
from contextlib import closing
from xml.etree import ElementTree

import pytest
import yaml

from kubeplace.clusters.access import kubeconfig
from kubeplace.clusters.access.kubeconfig import Kubeconfig
from kubeplace.helpers.errors import BadInput
from kubeplace.helpers.kube.manifests import path_of

from relay import QuietHandler, serving
from tenants import TenantsCluster

pytestmark = pytest.mark.xdist_group("in-cluster")

IN_THE_POD = [sys.executable, "-m", "kubeplace.runner.in_cluster"]


@pytest.fixture(scope="module")
def tenants(tmp_path_factory):
    with closing(TenantsCluster(tmp_path_factory.mktemp("tenants"))) as cluster:
        yield cluster


@pytest.fixture
def account(tenants, tmp_path, monkeypatch):
    """The files and variables that a kubelet gives to a pod. Returns the token's file."""
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(tenants.target.apiserver.port))
    shutil.copy(tenants.target.apiserver.keys.ca, tmp_path / "ca.crt")
    return tmp_path / "token"


def test_a_pods_own_token_is_used_and_followed_as_it_rotates(tenants, account):
    def user(api):
        review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
        answer = api.request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", review)
        return answer["status"]["userInfo"]["username"].rpartition(":")[2]

    first, second = (Kubeconfig.load(file).user["token"] for file in (tenants.basic, tenants.consenting))
    account.write_text(first)
    with closing(Kubeconfig.load(None).connect()) as api:
        assert user(api) == "basic"
        account.write_text(second)
        assert user(api) == "consenting"


def test_the_pods_cluster_never_stands_in_for_one_that_was_named(account, monkeypatch):
    with pytest.raises(BadInput, match="no service account token"):
        Kubeconfig.load(None)
    account.write_text("token")
    with pytest.raises(BadInput, match=r"\.kube/config"):
        Kubeconfig.load(None, "staging")
    monkeypatch.setenv("KUBECONFIG", "/no/such/file")
    with pytest.raises(BadInput, match="/no/such/file"):
        Kubeconfig.load(None)


def test_the_job_is_admitted_as_restricted_and_binds_only_the_roles_asked_for(tenants, kubeplace):
    printed = kubeplace("job", "--image=a:1", "--role=scheduler-log", "--", "-k", "$(HOME): #")
    objects = list(yaml.safe_load_all(printed.stdout))
    for manifest in objects:
        if not tenants.api.find(path_of(manifest)):
            tenants.api.create(manifest, fieldValidation="Strict")
    bound = {manifest["roleRef"]["name"] for manifest in objects if "roleRef" in manifest}
    assert bound == {"kubeplace-basic", "kubeplace-scheduler-log"}
    job = objects[-1]
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": job["metadata"]} | job["spec"]["template"]
    assert tenants.api.create(pod, dryRun="All")["spec"]["containers"][0]["args"] == ["-k", "$$(HOME): #"]
    assert kubeplace("job", "--image=a:1", "-n", "default").status == 4


@pytest.mark.parametrize(
    ("options", "status", "completed"),
    [
        pytest.param(["--allow-synthetic-nodes"], 0, [1, 2, 3, 4], id="passes"),
        pytest.param([], 5, [1, 2, 3, 4], id="all-skipped"),
        pytest.param(["--no-such-option"], 4, [], id="refused"),
    ],
)
def test_the_plugin_keeps_sonobuoys_contract(tenants, kubeplace, options, status, completed):
    asked = ("-m", "core and node_affinity", f"--kubeconfig={tenants.consenting}", *options)
    plugin = yaml.safe_load(kubeplace("job", "--sonobuoy", "--image=a:1", "--", *asked).stdout)
    assert plugin["spec"]["command"][1:] == IN_THE_POD[1:]
    updates = []

    class Worker(QuietHandler):
        def do_POST(self):
            updates.append((self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
            self.answer(200)

    with serving(Worker) as url:
        given = {"SONOBUOY_RESULTS_DIR": kubeplace.cwd, "SONOBUOY_PROGRESS_PORT": url.rpartition(":")[2]}
        result = kubeplace(*plugin["spec"]["args"], program=IN_THE_POD, **given)
    assert result.status == status, result.output
    seen = [(path, update["completed"], update["total"]) for path, update in updates]
    assert seen == [("/progress", count, 4) for count in completed]
    (wanted,) = plugin["sonobuoy-config"]["result-files"]
    with tarfile.open((kubeplace.cwd / "done").read_text()) as results:
        junit = ElementTree.parse(results.extractfile(f"./{wanted}"))
    assert (junit.find(".//error") is None) == (status == 0)

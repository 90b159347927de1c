"""Synthetic nodes' heartbeats, against a real API server."""

from contextlib import closing

import pytest

from kubeplace.clusters.local.target import LocalTarget
from kubeplace.clusters.settings import Settings
from kubeplace.helpers.kube import leases
from kubeplace.helpers.kube.client import ApiError
from kubeplace.helpers.kube.manifests import NAMESPACES, collection, name_of
from kubeplace.helpers.objects import node
from kubeplace.helpers.sandbox import Sandbox, nodes
from kubeplace.helpers.waiting import eventually

from driving import PATIENCE

LEASES = collection("coordination.k8s.io/v1", "Lease", leases.NODE_LEASES)

pytestmark = pytest.mark.xdist_group("leases")


@pytest.fixture(scope="module")
def cluster():
    with closing(LocalTarget(Settings())) as target:
        cluster = target.connect()
        path = f"{NAMESPACES}/{leases.NODE_LEASES}"
        eventually(lambda: cluster.api.find(path), what=path, within=PATIENCE)
        yield cluster


@pytest.fixture
def beating_every(cluster, monkeypatch):
    def start(seconds):
        monkeypatch.setattr(leases, "RENEW_SECONDS", seconds)
        cluster.heartbeat = leases.Heartbeat(cluster.api)

    yield start
    cluster.heartbeat.stop()


def versions(cluster):
    return {name_of(lease): lease["metadata"]["resourceVersion"] for lease in cluster.api.items(LEASES)}


def test_a_new_node_has_no_lease(cluster, beating_every):
    beating_every(PATIENCE.seconds)
    with Sandbox(cluster) as sandbox:
        sandbox.nodes(node())
        assert versions(cluster) == {}


def test_a_node_that_lasts_gets_one_which_is_renewed_and_goes_with_it(cluster, beating_every):
    beating_every(0.05)
    with Sandbox(cluster) as sandbox:
        [name] = sandbox.nodes(node())
        first = eventually(lambda: versions(cluster).get(name), what="a lease", within=PATIENCE)
        eventually(lambda: versions(cluster)[name] != first, what="its renewal", within=PATIENCE)
    assert versions(cluster) == {}


def test_none_is_left_of_nodes_that_go_just_as_theirs_is_made(cluster, beating_every):
    beating_every(0.001)
    with Sandbox(cluster) as sandbox:
        for _ in range(25):
            sandbox.synthetic.remove(*sandbox.nodes(node(), node()))
            assert versions(cluster) == {}


def test_a_refused_lease_is_an_error_in_the_servers_words(cluster, beating_every, monkeypatch):
    beating_every(0.05)
    invalid = {"spec": {"leaseDurationSeconds": -1}}
    monkeypatch.setattr(nodes, "lease", lambda *given: leases.lease(*given) | invalid)
    with Sandbox(cluster) as sandbox:
        sandbox.nodes(node())
        with pytest.raises(ApiError, match="leaseDurationSeconds"):
            eventually(sandbox.check, lambda _: False, what="the refusal", within=PATIENCE)

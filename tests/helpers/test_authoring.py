"""What the author of a case may write, and how a slip is answered."""

from contextlib import closing
from functools import partial

import pytest

from kubeplace.clusters.local.target import LocalTarget
from kubeplace.clusters.settings import Settings
from kubeplace.helpers.budgets import budget
from kubeplace.helpers.errors import BadInput, ClusterDown, Unavailable, WrongBehaviour
from kubeplace.helpers.kube.client import ApiError
from kubeplace.helpers.kube.manifests import NODES, name_of, path_of
from kubeplace.helpers.objects import node, pod
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.helpers.waiting import consistently, eventually

from awkward import definition
from tenants import manifest

pytestmark = pytest.mark.xdist_group("authoring")


@pytest.fixture(scope="module")
def cluster():
    with closing(LocalTarget(Settings())) as target:
        yield target.connect()


@pytest.fixture
def sandbox(cluster):
    with Sandbox(cluster) as opened:
        yield opened


def test_any_kind_can_be_created_and_goes_again(cluster):
    with Sandbox(cluster) as sandbox:
        sandbox.create(definition("example.invalid", "Gateway", "Namespaced", "gateways"))
        sandbox.create(definition("example.invalid", "Sheep", "Cluster", "flock"))
        made = [
            sandbox.create(manifest("v1", "Endpoints", "web")),
            sandbox.create(manifest("example.invalid/v1", "Gateway", "door")),
            sandbox.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"generateName": "a-"}}),
            sandbox.create(
                {"apiVersion": "example.invalid/v1", "kind": "Sheep", "metadata": {"generateName": "b-"}}
            ),
            sandbox.create(manifest("rbac.authorization.k8s.io/v1", "ClusterRole", "reader")),
        ]
        paths = [cluster.discovery.path_of(one) for one in made]
        assert all(map(cluster.api.find, paths))
        assert [name_of(one).startswith(sandbox.name) for one in made] == [False] * 3 + [True] * 2
    assert not any(map(cluster.api.find, paths))


def test_an_object_that_was_there_survives_a_conflict(cluster):
    with Sandbox(cluster) as sandbox:
        there = cluster.api.create(manifest("v1", "ConfigMap", "taken", sandbox.name))
        with pytest.raises(ApiError, match="already exists"):
            sandbox.create(manifest("v1", "ConfigMap", "taken"))
        cluster.api.delete(path_of(sandbox.create(manifest("v1", "ConfigMap", "replaced"))))
        since = cluster.api.create(manifest("v1", "ConfigMap", "replaced", sandbox.name))
    assert cluster.api.find(path_of(there))
    assert cluster.api.find(path_of(since))


@pytest.mark.parametrize(
    ("given", "kind", "complaint"),
    [
        (manifest("v1", "Confimap", "a"), BadInput, "has no kind Confimap; there are: .*ConfigMap"),
        (manifest("absent.invalid/v1", "Thing", "a"), Unavailable, "serves absent.invalid/v1"),
        ({"apiVersion": "v1", "kind": "ConfigMap"}, BadInput, "no metadata.name"),
        ({"kind": "ConfigMap"}, BadInput, "needs an apiVersion"),
    ],
)
def test_what_cannot_be_created_is_named(sandbox, given, kind, complaint):
    with pytest.raises(kind, match=complaint):
        sandbox.create(given)


def test_an_eviction_that_a_budget_refuses_is_a_refusal(sandbox):
    [only] = sandbox.nodes(node())
    placed = sandbox.place(pod({"app": "a"}), only)
    running = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    sandbox.api.patch(f"{path_of(placed)}/status", {"status": running})
    sandbox.create(budget("all", {"app": "a"}, keep=1))
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name_of(placed)}}
    with pytest.raises(ApiError, match="disruption budget") as refusal:
        sandbox.api.request("POST", f"{path_of(placed)}/eviction", eviction)
    assert refusal.value.status == 429


def test_clean_up_is_tried_after_the_server_was_given_up_on(cluster, monkeypatch):
    with Sandbox(cluster) as sandbox:
        [only] = sandbox.nodes(node())
        monkeypatch.setattr(cluster.api, "_given_up", ClusterDown("a simulated outage"))
    assert cluster.api.find(f"{NODES}/{only}") is None


@pytest.mark.parametrize(
    ("claim", "complaint"),
    [
        (lambda nodes: {}, "no score to check"),
        (lambda nodes: {"ImageLocality": {}}, "no score to check"),
        (lambda nodes: {"ImageLocalty": dict.fromkeys(nodes, 0)}, "no plugin 'ImageLocalty'"),
        (lambda nodes: {"ImageLocality": {nodes[0]: 0, "nod": 0}}, "no node 'nod'"),
    ],
)
def test_a_claim_that_checks_nothing_or_is_misspelt_is_a_mistake(sandbox, claim, complaint):
    nodes = sandbox.nodes(node(), node())
    with pytest.raises(BadInput, match=complaint):
        sandbox.assert_scores(sandbox.schedule(pod()), claim(nodes))


def only_asserts(values):
    assert values.pop(0)


def finds(values):
    if values.pop(0):
        return "found"
    return None


def finds_by_expression(values):
    return "found" if values.pop(0) else None


@pytest.mark.parametrize("observe", [only_asserts, finds, finds_by_expression, lambda values: values.pop(0)])
def test_a_wait_ends_at_the_first_observation_that_holds(observe):
    values = [None, None, True, None]
    eventually(partial(observe, values), what="it", within=60, every=0)
    assert values == [None]


def test_a_function_that_only_asserts_can_hold_consistently_and_time_out():
    consistently(partial(only_asserts, [True]), what="it", during=0)
    with pytest.raises(WrongBehaviour, match="the 0 s deadline"):
        eventually(partial(only_asserts, [False]), what="it", within=0)
    with pytest.raises(BadInput, match="takes a number of seconds"):
        eventually(bool, what="it", within="1s")

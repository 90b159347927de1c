"""`explain` and `snapshot` on a running control plane, as a user who holds only the shipped role."""

import json
from contextlib import closing

import pytest

from kubeplace.explain.inputs import live
from kubeplace.explain.inputs.redaction import Redactor
from kubeplace.helpers.kube.manifests import collection
from kubeplace.helpers.objects import HOSTNAME, condition, merged
from kubeplace.helpers.waiting import eventually

import given
from driving import CHECKOUT, PATIENCE
from relay import relay
from tenants import TenantsCluster, manifest

RELEASE = "1.33"
SECRET = "hunter2"
OPEN = {"pod-security.kubernetes.io/enforce": "privileged"}


def in_shop(thing, api_version="v1"):
    return merged(thing, {"apiVersion": api_version, "metadata": {"namespace": "shop"}})


def with_secrets(spec):
    (container,) = spec["containers"]
    told = {"env": [{"name": "PASSWORD", "value": SECRET}], "args": [SECRET], "command": [SECRET]}
    return spec | {"containers": [container | told], "imagePullSecrets": [{"name": SECRET}]}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Beside the tenant's pods: `web` on both roomy nodes, and `big`, which is too big for what is left."""
    with closing(TenantsCluster(tmp_path_factory.mktemp("cluster"), release=RELEASE)) as cluster:
        api = cluster.api
        cluster.target.start_controllers("deployment", "replicaset")
        api.create(manifest("v1", "Namespace", "shop", labels=OPEN))
        api.create(manifest("v1", "Secret", "password", "shop", stringData={"password": SECRET}))
        web = given.workload("Deployment", "web", 2, spec={"affinity": given.avoiding("web")}, cpu="3")
        web["spec"]["template"]["spec"] = with_secrets(web["spec"]["template"]["spec"])
        web["spec"]["template"]["spec"]["affinity"]["nodeAffinity"] = {
            "requiredDuringSchedulingIgnoredDuringExecution": {
                "nodeSelectorTerms": [
                    {"matchExpressions": [{"key": HOSTNAME, "operator": "NotIn", "values": ["a-full"]}]}
                ]
            }
        }
        api.create(in_shop(merged(web, {"metadata": {"annotations": {"token": SECRET}}}), "apps/v1"))

        def wait_for(status, count):
            eventually(
                lambda: [
                    condition(pod, "PodScheduled") for pod in api.items(collection("v1", "Pod", "shop"))
                ],
                lambda verdicts: [verdict.get("status") for verdict in verdicts].count(status) == count,
                what="the scheduler",
                within=PATIENCE,
            )

        wait_for("True", 2)
        api.create(in_shop(given.pod("big", requests={"cpu": "2"}, nodeSelector={HOSTNAME: "b-roomy"})))
        wait_for("False", 1)
        cluster.reader = cluster.user("reader", "explain")
        yield cluster


def answer_of(result):
    assert result.status == 0, result.output
    return json.loads(result.stdout)


def test_a_pending_pod_is_explained_by_name_on_the_clusters_own_release(cluster, kubeplace):
    answer = answer_of(kubeplace("explain", "big", "-n", "shop", "--kubeconfig", cluster.reader, "-ojson"))
    (big,) = answer["pods"]
    assert (big["outcome"], big["ruledOut"]["b-roomy"]) == ("pending", ["Insufficient cpu"])
    assert answer["versions"]["kube-scheduler"].removeprefix("v").startswith(f"{RELEASE}.")
    kubeplace.assert_nothing_left()


def test_only_pages_are_asked_for(cluster, monkeypatch):
    monkeypatch.setattr(live, "PAGE", 2)
    asked, apiserver = [], cluster.target.apiserver
    with relay(apiserver, lambda method, path, _: asked.append((method, path))) as url:
        user = json.loads(cluster.reader.read_text())["users"][0]["user"]
        with live.live_cluster(cluster.kubeconfig("relayed", user, server=url), None) as source:
            pods = [thing["metadata"]["name"] for thing in source.objects() if thing["kind"] == "Pod"]
    assert len(pods) == len(set(pods)) == 6
    assert {method for method, _ in asked} == {"GET"}
    assert ["limit=2" in path for _, path in asked if "/pods" in path] == [True] * 3
    assert source.forbidden == []


def test_a_snapshot_holds_no_secret_and_answers_as_the_cluster_does(cluster, kubeplace):
    saved = kubeplace("snapshot", "saved.json", "--kubeconfig", cluster.reader)
    assert saved.status == 0, saved.output
    assert SECRET not in (kubeplace.cwd / "saved.json").read_text()
    question = ("explain", "deploy/web", "-n", "shop", "--drain", "c-roomy", "-ojson")
    from_file = answer_of(kubeplace(*question, "--snapshot", "saved.json"))
    assert from_file == answer_of(kubeplace(*question, "--kubeconfig", cluster.reader))
    assert [(pod["workload"]["name"], pod["outcome"]) for pod in from_file["pods"]] == [("web", "pending")]


def test_a_snapshot_of_version_1_still_opens(kubeplace):
    frozen = CHECKOUT / "tests/samples/snapshot-v1.frozen"
    result = kubeplace("explain", "big", "-n", "shop", "--snapshot", frozen)
    assert "b-roomy: Insufficient cpu" in result.stdout, result.output


def test_mistakes_name_their_remedy(cluster, kubeplace):
    elsewhere = kubeplace("explain", "big", "--kubeconfig", cluster.reader)
    assert (elsewhere.status, "there is one in shop" in elsewhere.stderr) == (4, True), elsewhere.output
    kubeplace.write("saved.json", "earlier")
    refused = kubeplace("snapshot", "saved.json", "--kubeconfig", cluster.user("nobody"))
    assert (refused.status, "kubeplace rbac explain" in refused.stderr) == (3, True), refused.output
    assert (kubeplace.cwd / "saved.json").read_text() == "earlier"


@pytest.mark.parametrize("command", [("explain", "big"), ("snapshot", "saved.json")])
def test_the_cluster_of_the_environment_is_not_used_unasked(cluster, kubeplace, command):
    result = kubeplace(*command, KUBECONFIG=cluster.reader)
    assert (result.status, "name the cluster with" in result.stderr) == (4, True), result.output


@pytest.mark.parametrize(
    "thing",
    [
        given.thing("StorageClass", "s", provisioner="p", parameters={"key": SECRET}),
        given.thing("PersistentVolume", "v", spec={"csi": {"volumeAttributes": {"key": SECRET}}}),
        given.thing("DeviceClass", "d", spec={"config": [{"opaque": {"parameters": {"key": SECRET}}}]}),
        given.thing("Node", "n", spec={"providerID": SECRET, "podCIDR": SECRET, "podCIDRs": [SECRET]}),
        given.pod("p", volumes=[{"name": "v", "gitRepo": {"repository": SECRET}}]),
        given.dumped(
            given.thing("PersistentVolume", "v", status={"message": SECRET}),
            annotations={"volume.beta.kubernetes.io/mount-options": SECRET},
        ),
        given.thing("Service", "s", spec={"externalName": SECRET}),
        given.thing("Node", "n", spec={}, status={"addresses": [{"address": SECRET}]}),
        given.pod("p") | {"status": {"containerStatuses": [{"state": {"terminated": {"message": SECRET}}}]}},
        given.pod("p", initContainers=[{"livenessProbe": {"httpGet": {"path": SECRET}}}]),
        given.pod("p", ephemeralContainers=[{"args": [SECRET]}]),
        given.thing("MutatingWebhookConfiguration", "w", webhooks=[{"clientConfig": {"url": SECRET}}]),
        given.thing("CronJob", "c", spec={"jobTemplate": {"metadata": {"annotations": {"key": SECRET}}}}),
    ],
    ids=lambda thing: thing["kind"],
)
def test_free_text_is_left_out_of_a_snapshot(thing):
    assert SECRET not in json.dumps(Redactor()(thing))

"""`kubeplace explain` against the real scheduler. All but the command's own tests share one control plane."""

import json
from contextlib import closing

import pytest

from kubeplace.clusters.settings import Settings
from kubeplace.clusters.stage import Stage
from kubeplace.helpers.errors import BadInput
from kubeplace.helpers.explaining.explanation import as_json, as_text
from kubeplace.helpers.explaining.manifests import read_manifests
from kubeplace.helpers.explaining.world import world_of
from kubeplace.helpers.objects import HOSTNAME, having, merged, node_affinity, rule, taint

from driving import CHECKOUT

MANIFESTS = CHECKOUT / "examples/manifests"


def thing(kind, name, labels=None, **parts):
    return {"kind": kind, "metadata": {"name": name, "labels": labels or {}}, **parts}


def node(name, labels=None, cpu=4, memory="4Gi", pods=9, **spec):
    status = {"allocatable": {"cpu": cpu, "memory": memory, "pods": pods}}
    return thing("Node", name, {HOSTNAME: name, **(labels or {})}, spec=spec, status=status)


def pod(name, labels=None, ports=(), requests=None, **spec):
    container = {"name": "c", "image": "i", "ports": list(ports), "resources": {"requests": requests or {}}}
    return thing("Pod", name, labels, spec={"containers": [container], **spec})


def avoiding(app, **term):
    term |= {"topologyKey": HOSTNAME, "labelSelector": {"matchExpressions": [rule("app", "In", app)]}}
    return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


@pytest.fixture(scope="module")
def play(tmp_path_factory):
    folder = tmp_path_factory.mktemp("explain")

    def read(objects):
        (folder / "given.json").write_text(json.dumps(objects))
        return read_manifests(folder / "given.json")

    def playing(arriving, standing, **options):
        world = world_of(read(arriving), read(standing))
        return stage.play(world, **options), "\n".join(world.notes.lines())

    with closing(Stage(Settings())) as stage:
        stage.prepare()
        stage.start()
        yield playing


def test_each_node_gets_its_own_reasons(play):
    ok, port = {"ok": "yes", "zone": "1"}, {"containerPort": 80, "hostPort": 80}
    spread = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}
    arriving = pod(
        "web",
        {"app": "web"},
        [port],
        {"cpu": 2, "memory": "2Gi"},
        nodeSelector={"ok": "yes"},
        tolerations=[{"key": "allowed", "operator": "Exists"}],
        affinity=avoiding("foe"),
        topologySpreadConstraints=[spread | {"labelSelector": {"matchLabels": {"app": "web"}}}],
    )
    standing = [
        node("fits", ok, taints=[taint("allowed")]),
        node("cordoned", ok, unschedulable=True),
        node("tainted", ok, cpu=1, taints=[taint("team", value="x")]),
        node("unlabelled", {"zone": "1"}),
        node("small", ok, memory="1Gi"),
        node("full", ok, pods=0),
        node("zoneless", {"ok": "yes"}),
        node("crowded", ok | {"zone": "2"}),
        *(node(name, ok) for name in ("port", "foe", "hostile")),
        pod("twin", {"app": "web"}, nodeName="crowded"),
        pod("listener", ports=[port], nodeName="port"),
        pod("foe", {"app": "foe"}, nodeName="foe"),
        pod("hater", nodeName="hostile", affinity=avoiding("web")),
        pod("done", requests={"cpu": 4}, nodeName="fits") | {"status": {"phase": "Succeeded"}},
    ]
    (placed,), _ = play([arriving], standing)
    assert placed.ruled_out == {
        "cordoned": ["were unschedulable"],
        "tainted": ["had untolerated taint {team: x}", "Insufficient cpu"],
        "unlabelled": ["didn't match Pod's node affinity/selector"],
        "small": ["Insufficient memory"],
        "full": ["Too many pods"],
        "zoneless": ["didn't match pod topology spread constraints (missing required label)"],
        "crowded": ["didn't match pod topology spread constraints"],
        "port": ["didn't have free ports for the requested pod ports"],
        "foe": ["didn't match pod anti-affinity rules"],
        "hostile": ["didn't satisfy existing pods anti-affinity rules"],
    }
    assert "lands on fits, the only node that fits" in as_text(placed)


def test_replicas_spread_by_default_and_ties_show_as_ties(play):
    template = {"metadata": {"labels": {"app": "web"}}, "spec": pod("")["spec"]}
    spec = {"replicas": 3, "selector": {"matchLabels": {"app": "web"}}, "template": template}
    placed, _ = play([thing("Deployment", "web", spec=spec)], [node(name) for name in "abc"], repeatable=True)
    assert [as_json(each)["tied"] for each in placed] == [["a", "b", "c"], ["b", "c"], []]
    assert [each.node for each in placed] == ["a", "b", "c"]
    assert as_json(placed[2])["decidedBy"] == "PodTopologySpread"


def test_a_pod_from_a_cluster_is_placed_anew_and_what_is_missing_is_said(play):
    dumped = pod(
        "web",
        {"app": "web"},
        requests={"cpu": 3},
        nodeName="a",
        serviceAccountName="absent",
        priorityClassName="absent",
        priority=7,
        schedulerName="volcano",
        newerField=1,
        affinity=avoiding("web", matchLabelKeys=["app"]),
        volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "orders"}}],
    )
    dumped = merged(dumped, {"metadata": {"uid": "1", "resourceVersion": "9", "namespace": "shop"}})
    (placed,), notes = play([dumped], [node("a"), node("b", cpu=1), dumped])
    assert placed.node == "a"
    for said in (
        "taken off their nodes",
        "shop/orders",
        "volcano",
        "spec.newerField",
        "nodeName was dropped",
    ):
        assert said in notes


def test_a_bound_volume_and_a_runtime_class_narrow_the_choice(play):
    storage = {"accessModes": ["ReadWriteOnce"]}
    volume = storage | {
        "capacity": {"storage": "1Gi"},
        "local": {"path": "/data"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [having({"disk": "here"})]}},
    }
    claim = storage | {"volumeName": "disk", "resources": {"requests": {"storage": "1Gi"}}}
    standing = [
        *(node("a"), node("b", {"disk": "here"}), node("c", {"disk": "here"}, cpu=1)),
        thing("PersistentVolume", "disk", spec=volume),
        thing("PersistentVolumeClaim", "orders", spec=claim),
        thing("RuntimeClass", "vm", overhead={"podFixed": {"cpu": 2}}),
    ]
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "orders"}}]
    (placed,), notes = play([pod("db", volumes=volumes, runtimeClassName="vm")], standing)
    assert (placed.node, placed.ruled_out["c"], notes) == ("b", ["Insufficient cpu"], "")
    assert "volume" in placed.ruled_out["a"][0].lower()


def test_preemption_takes_the_younger_pod(play):
    running = [
        pod(name, requests={"cpu": 4}, nodeName=name) | {"status": {"startTime": f"{year}-01-01T00:00:00Z"}}
        for name, year in (("a", 2021), ("b", 2025), ("c", 2023))
    ]
    (placed,), _ = play([pod("urgent", requests={"cpu": 4}, priority=9)], [*map(node, "abc"), *running])
    assert (placed.node, placed.preempted) == ("b", ["default/b"])


def test_every_node_of_a_large_cluster_is_scored_and_sampling_is_said(play):
    keen = pod("keen", affinity=node_affinity(preferred=[(1, having({HOSTNAME: "n-77"}))]))
    (placed,), notes = play([keen], [node(f"n-{index}") for index in range(120)])
    assert (placed.node, len(placed.scores)) == ("n-77", 120)
    assert "your scheduler stops at 100" in notes


def test_a_misspelt_field_is_a_mistake(play):
    with pytest.raises(BadInput, match=r'line 1: Pod default/web: unknown field "spec.nodeSelecter"'):
        play([pod("web", nodeSelecter={"a": "b"})], [node("a")])


def test_the_command_prints_json_for_standard_input(kubeplace):
    pods = (MANIFESTS / "checkout.yaml").read_text() + "---\n" + json.dumps(pod("huge", requests={"cpu": 99}))
    result = kubeplace(
        "explain", "-", "--nodes", MANIFESTS / "nodes.yaml", "-o", "json", stdin=pods.encode("utf-16")
    )
    assert result.status == 0, result.output
    checkout, huge = json.loads(result.stdout)["pods"]
    assert (checkout["name"], checkout["node"]) == ("checkout", "general-a")
    # 900 MiB on one node of five counts as 180, which is 16% of the way from 23 to 1000.
    assert checkout["scores"]["general-a"]["ImageLocality"] == 16
    assert (huge["node"], huge["scores"], len(huge["ruledOut"])) == (None, {}, 5)
    kubeplace.assert_nothing_left()


def test_bad_input_is_one_line_and_leaves_nothing(kubeplace):
    result = kubeplace("explain", MANIFESTS / "checkout.yaml", "--nodes", MANIFESTS / "checkout.yaml")
    assert result.status == 4
    assert result.stderr == f"kubeplace: {MANIFESTS}/checkout.yaml holds no Node, only Pod\n"
    kubeplace.assert_nothing_left()

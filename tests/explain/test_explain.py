"""`kubeplace explain` against the real scheduler. All but the command's own tests share one control plane."""

import json

import pytest

from kubeplace.explain.json_format import as_json
from kubeplace.explain.render import as_text
from kubeplace.helpers.errors import BadInput
from kubeplace.helpers.objects import HOSTNAME, having, node_affinity, taint

from driving import CHECKOUT, scheduler_config
from given import avoiding, dumped, node, pod, thing, workload

MANIFESTS = CHECKOUT / "examples/manifests"


@pytest.fixture
def simulate(ask):
    def simulating(incoming, existing, **options):
        answer = ask(incoming, existing, **options)
        return answer.pods, "\n".join(answer.notes.lines())

    return simulating


def test_each_node_gets_its_own_reasons(simulate):
    ok, port = {"ok": "yes", "zone": "1"}, {"containerPort": 80, "hostPort": 80}
    spread = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}
    incoming = pod(
        "web",
        {"app": "web"},
        [port],
        {"cpu": 2, "memory": "2Gi"},
        nodeSelector={"ok": "yes"},
        tolerations=[{"key": "allowed", "operator": "Exists"}],
        affinity=avoiding("foe"),
        topologySpreadConstraints=[spread | {"labelSelector": {"matchLabels": {"app": "web"}}}],
    )
    existing = [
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
        pod("extender", ports=[port], nodeName="port"),
        pod("foe", {"app": "foe"}, nodeName="foe"),
        pod("hater", nodeName="hostile", affinity=avoiding("web")),
        pod("done", requests={"cpu": 4}, nodeName="fits") | {"status": {"phase": "Succeeded"}},
    ]
    (placed,), _ = simulate([incoming], existing)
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


def test_replicas_spread_by_default_and_ties_show_as_ties(simulate):
    template = {"metadata": {"labels": {"app": "web"}}, "spec": pod("")["spec"]}
    spec = {"replicas": 3, "selector": {"matchLabels": {"app": "web"}}, "template": template}
    placed, _ = simulate([thing("Deployment", "web", spec=spec)], [node(name) for name in "abc"])
    assert [as_json(placement)["tied"] for placement in placed] == [["a", "b", "c"], ["b", "c"], []]
    assert [placement.node for placement in placed] == ["a", "b", "c"]
    assert as_json(placed[2])["decidedBy"] == "PodTopologySpread"


def test_a_pod_from_a_cluster_is_placed_anew_and_what_was_dropped_is_said(simulate):
    given = pod(
        "web",
        {"app": "web"},
        requests={"cpu": 3},
        nodeName="a",
        serviceAccountName="absent",
        priorityClassName="absent",
        priority=7,
        newerField=1,
        affinity=avoiding("web", matchLabelKeys=["app"]),
    )
    given = dumped(given, resourceVersion="9", namespace="shop")
    (placed,), notes = simulate([given], [node("a"), node("b", cpu=1), given])
    assert placed.node == "a"
    for said in (
        "taken off their nodes",
        "spec.newerField",
        "nodeName was dropped",
    ):
        assert said in notes


def test_a_bound_volume_and_a_runtime_class_narrow_the_choice(simulate):
    storage = {"accessModes": ["ReadWriteOnce"]}
    volume = storage | {
        "capacity": {"storage": "1Gi"},
        "local": {"path": "/data"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [having({"disk": "here"})]}},
    }
    claim = storage | {"volumeName": "disk", "resources": {"requests": {"storage": "1Gi"}}}
    existing = [
        *(node("a"), node("b", {"disk": "here"}), node("c", {"disk": "here"}, cpu=1)),
        thing("PersistentVolume", "disk", spec=volume),
        thing("PersistentVolumeClaim", "orders", spec=claim),
        thing("RuntimeClass", "vm", handler="vm", overhead={"podFixed": {"cpu": 2}}),
    ]
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "orders"}}]
    (placed,), notes = simulate([pod("db", volumes=volumes, runtimeClassName="vm")], existing)
    assert (placed.node, placed.ruled_out["c"], notes) == ("b", ["Insufficient cpu"], "")
    assert "volume" in placed.ruled_out["a"][0].lower()


def test_preemption_takes_the_younger_pod(simulate):
    running = [
        pod(name, requests={"cpu": 4}, nodeName=name) | {"status": {"startTime": f"{year}-01-01T00:00:00Z"}}
        for name, year in (("a", 2021), ("b", 2025), ("c", 2023))
    ]
    (placed,), _ = simulate([pod("urgent", requests={"cpu": 4}, priority=9)], [*map(node, "abc"), *running])
    assert (placed.node, placed.preempted) == ("b", ["default/b"])


def test_a_preemptor_outwaits_a_terminating_pod(simulate):
    leaving = dumped(pod("old", requests={"cpu": 4}, nodeName="a"), deletionTimestamp="2026-01-01T00:00:00Z")
    (placed,), notes = simulate([pod("urgent", requests={"cpu": 4}, priority=9)], [node("a"), leaving])
    assert (placed.node, placed.preempted) == ("a", ["default/old"])
    assert "already terminating" in notes


def test_a_disruption_budget_steers_preemption(simulate):
    selector = {"matchLabels": {"app": "db"}}
    existing = [
        *map(node, "ab"),
        pod("db", {"app": "db"}, requests={"cpu": 4}, nodeName="a"),
        pod("batch", requests={"cpu": 4}, nodeName="b", priority=5),
        thing("PodDisruptionBudget", "db", spec={"selector": selector}, status={"disruptionsAllowed": 0}),
    ]
    placed, notes = simulate(
        [pod(name, requests={"cpu": 4}, priority=9) for name in ("one", "two")], existing
    )
    assert [placement.preempted for placement in placed] == [["default/batch"], ["default/db"]]
    assert "with nothing spent" in notes


def test_a_deployment_with_its_replica_sets_and_pods_is_placed_once(simulate):
    labels = {"app": "web", "pod-template-hash": "abc"}
    everything = [
        dumped(pod("web-abc-x", labels, requests={"cpu": 4}, nodeName="a"), "ReplicaSet/web-abc"),
        dumped(workload("Deployment", "web", cpu=4)),
        dumped(workload("ReplicaSet", "web-abc", labels=labels, cpu=4), "Deployment/web"),
        dumped(workload("ReplicaSet", "web-old", 0, cpu=4), "Deployment/web"),
    ]
    placed, notes = simulate(everything, [node("a")])
    assert [(placement.name, placement.node) for placement in placed] == [("web-0", "a")]
    assert notes == "running pods were taken off their nodes, to be placed anew: default/web-abc-x"


def test_made_up_names_displace_no_other_pod(simulate):
    unrelated = pod("web-0", requests={"cpu": 4}, nodeName="a")
    nameless = pod("") | {"metadata": {"generateName": "job-"}}
    incoming = [
        workload("Deployment", "web", cpu=1),
        workload("Deployment", "db"),
        workload("StatefulSet", "db"),
    ]
    placed, _ = simulate([*incoming, nameless, nameless], [node("a"), unrelated])
    assert {placement.name: placement.node for placement in placed} == {
        "web-deployment-0": None,
        **dict.fromkeys(("db-deployment-0", "db-0", "job", "job-2"), "a"),
    }


def test_a_service_spreads_its_pods_and_a_namesake_of_another_group_is_not_one(simulate):
    service = thing("Service", "web", spec={"selector": {"app": "web"}, "clusterIP": "192.0.2.1"})
    knative = thing("Service", "web", apiVersion="serving.knative.dev/v1", spec={"template": {}})
    existing = [*map(node, "ab"), pod("twin", {"app": "web"}, nodeName="a"), pod("other", nodeName="b")]
    (placed,), notes = simulate([pod("web", {"app": "web"})], [*existing, service, knative])
    assert (placed.winners, as_json(placed)["decidedBy"]) == (["b"], "PodTopologySpread")
    assert notes == "objects of these kinds were not used: Service.serving.knative.dev"


def test_ephemeral_volumes_count_against_a_nodes_limit(simulate):
    storage = {"accessModes": ["ReadWriteOnce"]}
    claim = storage | {"resources": {"requests": {"storage": "1Gi"}}}
    volumes = [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim}}}]
    driver = {"name": "disks.example.com", "nodeID": "id", "allocatable": {"count": 1}}
    existing = [dumped(pod("old", nodeName="a", volumes=volumes))]
    for name, owner in (("a", "old"), ("b", "new")):
        disk = {"capacity": {"storage": "1Gi"}, "csi": {"driver": driver["name"], "volumeHandle": owner}}
        existing += [
            node(name),
            thing("CSINode", name, spec={"drivers": [driver]}),
            thing("PersistentVolume", owner, spec=storage | disk),
            thing("PersistentVolumeClaim", f"{owner}-scratch", spec=claim | {"volumeName": owner}),
        ]
    (placed,), _ = simulate([pod("new", volumes=volumes)], existing)
    assert (placed.node, placed.ruled_out) == ("b", {"a": ["exceed max volume count"]})


def test_a_cron_job_and_a_static_pod_are_placed(simulate):
    template = {"spec": pod("", restartPolicy="Never")["spec"]}
    job = {"spec": {"parallelism": 2, "template": template}}
    static = dumped(pod("etcd", nodeName="a"), annotations={"kubernetes.io/config.mirror": "hash"})
    placed, _ = simulate(
        [thing("CronJob", "sum", spec={"schedule": "@daily", "jobTemplate": job}), static], [node("a")]
    )
    assert [(placement.name, placement.node) for placement in placed] == [
        ("sum-0", "a"),
        ("sum-1", "a"),
        ("etcd", "a"),
    ]


def test_the_configurations_weights_count_and_its_extenders_resources_do_not(simulate, tmp_path):
    config = json.loads(scheduler_config(score={"enabled": [{"name": "NodeAffinity", "weight": 7}]}))
    shared = {"name": "example.com/share", "ignoredByScheduler": True}
    config["extenders"] = [
        {"urlPrefix": "http://127.0.0.1:1", "filterVerb": "no", "managedResources": [shared]}
    ]
    (tmp_path / "config").write_text(json.dumps(config))
    keen = pod("keen", affinity=node_affinity(preferred=[(1, having({HOSTNAME: "b"}))]))
    keen["spec"]["containers"][0]["resources"] = {"limits": {shared["name"]: 1}}
    (placed,), notes = simulate([keen], [*map(node, "ab")], scheduler_config=tmp_path / "config")
    assert (placed.node, placed.leads) == ("b", {"NodeAffinity": 700})
    assert "extenders were not called" in notes


def test_a_selector_that_misses_its_template_is_the_deployments_mistake(simulate):
    wrong = workload("Deployment", "web")
    wrong["spec"]["selector"] = {"matchLabels": {"app": "wbe"}}
    with pytest.raises(BadInput, match=r"Deployment default/web: .*`selector` does not match"):
        simulate([wrong], [node("a")])


def test_every_node_of_a_large_cluster_is_scored_and_sampling_is_said(simulate):
    keen = pod("keen", affinity=node_affinity(preferred=[(1, having({HOSTNAME: "n-77"}))]))
    (placed,), notes = simulate([keen], [node(f"n-{index}") for index in range(120)])
    assert (placed.node, len(placed.scores)) == ("n-77", 120)
    assert "your scheduler stops at 100" in notes


def test_a_misspelt_field_is_a_mistake(simulate):
    with pytest.raises(
        BadInput, match=r'given.json, \[0\]: Pod default/web: unknown field "spec.nodeSelecter"'
    ):
        simulate([pod("web", nodeSelecter={"a": "b"})], [node("a")])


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


@pytest.mark.parametrize(("options", "lands"), [((), None), (("-n", "shop"), "a")])
def test_a_workload_that_names_no_namespace_takes_the_one_given(kubeplace, options, lands):
    labels = {"app": "web", "pod-template-hash": "abc"}
    own = dumped(
        pod("web-abc-x", labels, requests={"cpu": 4}, nodeName="a"), "ReplicaSet/web-abc", namespace="shop"
    )
    web = kubeplace.write("web.json", json.dumps(workload("Deployment", "web", cpu=4)))
    cluster = kubeplace.write("cluster.json", json.dumps([node("a"), own]))
    answer = json.loads(
        kubeplace("explain", web, f"--nodes={cluster}", f"--pods={cluster}", "-ojson", *options).stdout
    )
    assert answer["pods"][0]["node"] == lands
    assert any("see --namespace" in note for note in answer["notes"]) == (lands is None)


def test_bad_input_is_one_line_and_leaves_nothing(kubeplace):
    result = kubeplace("explain", MANIFESTS / "checkout.yaml", "--nodes", MANIFESTS / "checkout.yaml")
    assert result.status == 4
    assert result.stderr == f"kubeplace: {MANIFESTS}/checkout.yaml holds no Node, only Pod\n"
    kubeplace.assert_nothing_left()

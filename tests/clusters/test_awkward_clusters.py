"""Healthy clusters that meddle with kubeplace's objects: no case fails, and nobody's pod is harmed."""

import json
from contextlib import ExitStack, closing

import pytest

from kubeplace.clusters.access.fence import FENCE_COLLECTIONS
from kubeplace.clusters.access.leftovers import runs_in
from kubeplace.clusters.existing.target import ExistingTarget
from kubeplace.clusters.settings import Settings
from kubeplace.helpers.errors import EnvironmentFault, Unavailable
from kubeplace.helpers.kube.client import ApiError
from kubeplace.helpers.kube.labels import RUN_LABEL, SYNTHETIC
from kubeplace.helpers.kube.manifests import NODES, collection, name_of, path_of
from kubeplace.helpers.objects import HOSTNAME, container, having, named, node, node_affinity, pod, taint
from kubeplace.helpers.realnodes import RealNodes
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.helpers.waiting import eventually

import awkward
from driving import PATIENCE
from tenants import TenantsCluster, existing, manifest

pytestmark = pytest.mark.xdist_group("awkward")


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    with closing(TenantsCluster(tmp_path_factory.mktemp("theirs"))) as cluster:
        yield cluster
        cluster.assert_as_before()


def connected(cleanup, kubeconfig):
    settings = Settings("existing", kubeconfig=kubeconfig, allow_synthetic_nodes=True)
    return cleanup.enter_context(closing(ExistingTarget(settings))).connect()


@pytest.fixture(scope="module")
def cluster(theirs):
    with ExitStack() as cleanup:
        yield connected(cleanup, theirs.consenting)


@pytest.fixture
def sandbox(cluster):
    cluster.foreign_taints.clear()
    with Sandbox(cluster) as opened:
        yield opened


@pytest.mark.nightly
def test_the_whole_suite_fails_nothing_and_harms_nobody(kubeplace, tmp_path):
    with closing(TenantsCluster(tmp_path)) as theirs:
        kubeconfig = theirs.user(
            "everything", "basic", "synthetic-nodes", "descheduler", "workloads", "volumes", "devices"
        )
        api, theirs.before = theirs.api, theirs.snapshot()
        with (
            awkward.default_limits(api),
            awkward.tainting_controller(api),
            awkward.tainting_webhook(api),
            awkward.occasional_blips(api, every=50),
            awkward.waiting_tenants(api),
            awkward.passing_tenants(api) as hosts,
        ):
            # This cluster's nodes have no kubelets.
            result = kubeplace.run(*existing(kubeconfig), "-k", "not (cpu_limits or test_replacement)", "-n2")
        by_verdict = {}
        for case in result.report["cases"]:
            by_verdict.setdefault(case["verdict"], []).append(case["message"])
        assert "failed" not in by_verdict, result.output
        assert [
            said
            for said in by_verdict.get("error", [])
            if "something else" not in said and "competed" not in said
        ] == []
        assert len(by_verdict["passed"]) > 165, result.output
        assert hosts <= {None, "a-full", "b-roomy", "c-roomy"}
        assert len(hosts) > 2
        theirs.assert_as_before()


def test_no_foreign_pod_lands_and_real_nodes_stay_open(theirs, sandbox):
    [synthetic] = sandbox.nodes(node(offers={"cpu": "100"}))
    made = theirs.api.create(awkward.tolerant_pod("late"))
    try:
        eventually(
            lambda: json.dumps(theirs.api.get(path_of(made))["status"]),
            lambda status: f"{synthetic} is a synthetic node of kubeplace" in status,
            what="the binding to be refused",
            within=PATIENCE,
        )
        with pytest.raises(EnvironmentFault, match="tenant/late competed"):
            sandbox.record.check_environment(AssertionError())
        with pytest.raises(ApiError, match="is a synthetic node"):
            theirs.api.create(awkward.tolerant_pod("direct", nodeName=synthetic))
        binding = {"metadata": {"name": "late"}, "target": {"kind": "Node", "name": synthetic}}
        with pytest.raises(ApiError, match="is a synthetic node"):
            theirs.api.request("POST", collection("v1", "Binding", "tenant"), binding)
        theirs.api.request("POST", f"{path_of(made)}/binding", binding | {"target": {"name": "b-roomy"}})
        assert theirs.api.get(path_of(made))["spec"]["nodeName"] == "b-roomy"
    finally:
        theirs.api.delete(path_of(made))


def test_the_fence_stays_as_long_as_a_node_does(theirs):
    def fences(run):
        return [*theirs.api.items(place, labelSelector=f"{RUN_LABEL}={run}") for place in FENCE_COLLECTIONS]

    with pytest.raises(EnvironmentFault, match="has not gone"), ExitStack() as cleanup:  # noqa: PT012
        own = connected(cleanup, theirs.consenting)
        [held] = cleanup.enter_context(Sandbox(own)).nodes(node())
        theirs.api.patch(f"{NODES}/{held}", {"metadata": {"finalizers": ["example.invalid/hold"]}})
    assert len(fences(own.run)) == 2
    theirs.api.patch(f"{NODES}/{held}", {"metadata": {"finalizers": None}})
    next(run for run in runs_in(theirs.api) if run.identity == own.run).remove(theirs.api)
    assert fences(own.run) == []


def test_a_first_case_may_hold_the_node_count_before_it_has_a_node(theirs):
    with ExitStack() as cleanup:
        first = cleanup.enter_context(Sandbox(connected(cleanup, theirs.consenting)))
        assert first.synthetic.hold_count() == len(theirs.api.items(NODES))
        assert first.nodes(node()) == [first.schedule(pod()).node]


def test_with_no_fence_no_node_is_made(kubeplace, tmp_path):
    with closing(TenantsCluster(tmp_path, release="1.29")) as old:
        result = kubeplace.run(*existing(old.consenting), "-k", "test_resource_scores")
        assert "other pods off them: that takes Kubernetes 1.30" in result.stdout
        assert result.status == 5

        role = old.api.get("/apis/rbac.authorization.k8s.io/v1/clusterroles/kubeplace-synthetic-nodes")
        old.api.patch(
            path_of(role), {"rules": [rule for rule in role["rules"] if "admission" not in str(rule)]}
        )
        result = kubeplace.run(*existing(old.consenting), "-k", "test_resource_scores or on_a_real_node")
        assert "missing RBAC permissions: create validatingadmissionpolicies" in result.stdout
        assert result.having("passed") == {"test_required_terms_on_a_real_node"}
        assert old.ours() == []


def test_a_pending_pod_buys_no_node_and_a_real_node_with_our_labels_survives(theirs, cluster):
    with Sandbox(cluster) as sandbox:
        [ours] = sandbox.nodes(node(offers={"pods": "0"}))
        # As an autoscaler would make it from the pod's selector and toleration.
        written = sandbox.synthetic.written[ours]
        bought = node(written["metadata"]["labels"], offers={"cpu": "4"}, taints=written["spec"]["taints"])
        bought["metadata"]["name"] = "bought"
        theirs.api.create(bought)
        theirs.api.patch(f"{NODES}/bought", {"spec": bought["spec"]})  # it is ready
        decision = eventually(
            lambda: sandbox.schedule(pod()),
            lambda seen: seen.node or seen.ruled_out(SYNTHETIC),
            what="the scheduler to try the new node",
            within=PATIENCE,
        )
        assert decision.node is None
    assert theirs.api.delete(f"{NODES}/bought")


@pytest.mark.parametrize(
    ("meddle", "said"),
    [
        (awkward.cordon_briefly, "changed spec.unschedulable"),
        (awkward.make_briefly_not_ready, "changed the Ready condition"),
        (
            lambda api, name: api.patch(f"{NODES}/{name}", {"metadata": {"labels": {"disk": None}}}),
            "the labels",
        ),
        (lambda api, name: api.patch(f"{NODES}/{name}", {"spec": {"taints": []}}), "the taints"),
        (
            lambda api, name: api.patch(f"{NODES}/{name}/status", {"status": {"allocatable": {"pods": "1"}}}),
            "the allocatable resources",
        ),
    ],
)
def test_a_change_to_a_node_is_an_error_however_brief(theirs, sandbox, meddle, said):
    [only] = sandbox.nodes(node({"disk": "ssd"}))
    sandbox.check()
    meddle(theirs.api, only)
    with pytest.raises(EnvironmentFault, match=f"something else .*{said}"):
        sandbox.check()


def test_a_taint_that_comes_late_is_named_once_and_tolerated_from_then_on(theirs, cluster, sandbox):
    def tainted(box):
        [only] = box.nodes(node())
        box.schedule(pod())
        theirs.api.patch(f"{NODES}/{only}", [{"op": "add", "path": "/spec/taints/-", "value": taint("late")}])
        return only

    tainted(sandbox)
    with pytest.raises(EnvironmentFault, match="the taint late:NoSchedule"):
        sandbox.check()
    with Sandbox(cluster) as later:
        assert tainted(later) == later.schedule(pod()).node
        later.check()


@pytest.mark.parametrize(
    ("edit", "altered"),
    [
        (lambda spec: spec["nodeSelector"].update(pool="default"), "nodeSelector"),
        (lambda spec: spec.pop("affinity"), "affinity"),
        (lambda spec: spec.update(schedulingGates=[{"name": "example.invalid/queue"}]), "schedulingGates"),
        (lambda spec: spec["tolerations"].append({"operator": "Exists"}), "tolerations"),
        (lambda spec: spec["containers"].append(container("mesh", "mesh", {"cpu": "1"})), "requests"),
        (lambda spec: spec["containers"].append(container("logs", "logs")), None),
        (lambda spec: spec["tolerations"].append({"key": "spot", "operator": "Exists"}), None),
    ],
)
def test_a_pod_that_admission_alters_skips_if_it_matters(theirs, sandbox, edit, altered):
    only, _ = sandbox.nodes(node({"disk": "ssd"}), node(taints=[taint("closed")]))
    wanted = pod(affinity=node_affinity(required=[having({"disk": "ssd"})]))
    with awkward.webhook(theirs.api, "pods", lambda made: edit(made["spec"])):
        if altered is None:
            assert sandbox.schedule(wanted).node == only
        else:
            with pytest.raises(Unavailable, match=f"leaves a pod's {altered} alone"):
                sandbox.schedule(wanted)


@pytest.mark.parametrize(
    "edit",
    [
        lambda spec: spec["containers"].append(container("logs", "logs")),
        lambda spec: [given.update(image=f"mirror.invalid/{given['image']}") for given in spec["containers"]],
    ],
    ids=["sidecar", "mirror"],
)
def test_an_altered_counterweight_skips(theirs, sandbox, edit):
    liked, other = sandbox.nodes(node({"disk": "ssd"}), node())
    wanted = pod(affinity=node_affinity(preferred=[(1, having({"disk": "ssd"}))]))
    with awkward.webhook(theirs.api, "pods", lambda made: edit(made["spec"])):
        decision = sandbox.schedule(wanted)
        with pytest.raises(Unavailable, match="leaves a pod's images alone"):
            sandbox.assert_scores(decision, {"NodeAffinity": {liked: 100, other: 0}})


def test_what_kubernetes_itself_adds_is_nobodys_meddling(sandbox):
    twice = named(node(taints=[taint("node.kubernetes.io/unreachable", "NoExecute")]), "twice")
    sandbox.synthetic.remove(*sandbox.nodes(twice))
    assert sandbox.nodes(twice) == [sandbox.schedule(pod()).node]
    sandbox.check()


def test_only_the_pools_own_nodes_are_avoided_by_name(sandbox):
    """Karpenter ignores a pod that names nodes, and a-full holds a pod of low priority."""
    assert "matchFields" not in json.dumps(RealNodes(sandbox, "windows").confined(pod()))
    assert "matchFields" not in json.dumps(RealNodes(sandbox, pool={HOSTNAME: "b-roomy"}).confined(pod()))
    assert "a-full" in json.dumps(RealNodes(sandbox).confined(pod()))


def test_openshift_chooses_the_user(tmp_path):
    """A simulation: its API group, and its refusal of a fixed user."""
    with closing(TenantsCluster(tmp_path)) as theirs, ExitStack() as cleanup:
        kubeconfig = theirs.target.apiserver.kubeconfig
        with Sandbox(connected(cleanup, kubeconfig)) as installer:
            assert installer.pods.completed(pod())["spec"]["securityContext"]["runAsUser"] == 65534
            installer.create(
                awkward.definition("security.openshift.io", "SecurityContextConstraints", "Cluster")
            )
            with Sandbox(connected(cleanup, kubeconfig)) as sandbox:
                placed = RealNodes(sandbox).schedule(pod())
        assert placed.node
        assert placed.pod["spec"]["securityContext"].keys() == {"runAsNonRoot", "seccompProfile"}


def test_a_dead_runs_cluster_wide_objects_of_any_kind_are_found(theirs):
    with ExitStack() as cleanup:
        own = connected(cleanup, theirs.target.apiserver.kubeconfig)
        sandbox = cleanup.enter_context(Sandbox(own))
        made = sandbox.create(
            manifest("storage.k8s.io/v1", "StorageClass", "fast", provisioner="a.invalid/b")
        )
        (run,) = (run for run in runs_in(theirs.api) if run.identity == own.run)
        assert name_of(made) == f"{sandbox.name}-fast"
        assert path_of(made) in run.objects

"""Drains, lost nodes and room for more."""

import json

import pytest

from kubeplace.explain.inputs.manifests import Entry
from kubeplace.explain.inputs.what_if import select_nodes
from kubeplace.explain.summary import answer_as_text
from kubeplace.helpers.errors import BadInput
from kubeplace.helpers.objects import ZONE, spread

from given import avoiding, budget, dumped, node, places, pod, running, thing, workload

NODES = [node(name, {ZONE: name}) for name in "abc"]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("a", "a"),
        ("node/b", "b"),
        (f"{ZONE}=c", "c"),
        (f"{ZONE}!=c", "ab"),
        (f"{ZONE} in (a, c),!gpu", "ac"),
        (ZONE, "abc"),
    ],
)
def test_nodes_are_named_or_selected(text, names):
    assert select_nodes([text], [Entry(manifest, "") for manifest in NODES]) == set(names)


@pytest.mark.parametrize(
    ("text", "said"), [("d", "no node has the name"), ("", "neither"), ("a=b=c", "neither")]
)
def test_a_selection_of_nothing_is_bad_input(text, said):
    with pytest.raises(BadInput, match=said):
        select_nodes([text], [Entry(manifest, "") for manifest in NODES])


@pytest.mark.parametrize("how", ["drain", "lose"])
@pytest.mark.parametrize("owners", [slice(0, None), slice(2, None)], ids=["with its owners", "pods alone"])
def test_pods_move_where_there_is_room(ask, how, owners):
    existing = [
        *NODES,
        *running("Deployment/web", "aab", cpu=2)[owners],
        pod("full", requests={"cpu": 4}, nodeName="c"),
    ]
    answer = ask([], existing, **{how: "a"})
    assert places(answer) == {"web-0": "b", "web-1": "pending"}
    assert answer.disruption.evicted == ["default/web-abc-0", "default/web-abc-1"]
    assert {result.workload for result in answer.pods} == {("Deployment", "default", "web")}


@pytest.mark.parametrize(
    ("allowed", "cpu", "evicted", "blocked"),
    [({"maxUnavailable": 1}, 1, 3, 0), ({"minAvailable": "100%"}, 1, 0, 3), ({"maxUnavailable": 1}, 4, 1, 2)],
    ids=["one at a time", "never", "until a replacement is Pending"],
)
def test_a_budget_paces_a_drain_or_blocks_it(ask, allowed, cpu, evicted, blocked):
    existing = [
        node("a", cpu=12),
        node("b", cpu=3),
        *running("Deployment/web", "aaa", cpu=cpu),
        dumped(budget("web", **allowed)),
    ]
    answer = ask([], existing, drain="a")
    assert (len(answer.disruption.evicted), len(answer.disruption.blocked)) == (evicted, blocked)
    assert all("The disruption budget web needs" in reason for reason in answer.disruption.blocked.values())
    assert answer.is_clean == (not blocked) == ("does not finish" not in answer_as_text(answer))


def test_a_budget_is_no_help_when_a_node_is_lost(ask):
    answer = ask([], [*NODES, *running("Deployment/web", "a"), budget("web", minAvailable=1)], lose="a")
    assert (places(answer), answer.is_clean) == ({"web-0": "b"}, True)


def test_a_stateful_pod_moves_in_a_drain_but_not_off_a_lost_node(ask):
    existing = [*NODES, *running("StatefulSet/db", "ab", {"affinity": avoiding("db")})]
    assert places(ask([], existing, drain="a")) == {"db-0": "c"}
    assert places(ask([], [*NODES, *existing[4:]], drain="a")) == {"db-0": "c"}
    lost = ask([], existing, lose="a")
    assert (lost.pods, "out-of-service" in lost.disruption.not_replaced["default/db-0"]) == ([], True)


def test_what_has_no_controller_is_not_replaced_and_daemons_stay(ask):
    others = [
        pod("bare", nodeName="a"),
        dumped(pod("agent", nodeName="a"), "DaemonSet/agent"),
        dumped(pod("etcd", nodeName="a"), "Node/a"),
        dumped(pod("sum-x", nodeName="a"), "Job/sum"),
        dumped(pod("pg-1", nodeName="a"), "Cluster/pg"),
    ]
    answer = ask([], [*NODES[:2], *others], drain="a")
    assert places(answer) == {"sum-0": "b", "pg-0": "b"}
    assert answer.disruption.not_replaced == {"default/bare": "it has no controller"}


def test_a_budget_that_cannot_be_counted_is_no_verdict(ask):
    foreign = dumped(pod("pg-1", {"app": "pg"}, nodeName="a"), "Cluster/pg")
    answer = ask([], [*NODES, foreign, budget("pg", maxUnavailable=1)], drain="a")
    assert ("the budget default/pg" in answer.missing[0], answer.disruption.evicted) == (True, [])


def test_pods_stay_on_dead_nodes_if_they_tolerate_it_or_most_of_a_zone_is_dead(ask):
    patient = {"tolerations": [{"operator": "Exists"}]}
    answer = ask([], [*NODES, *running("Deployment/web", "a", patient)], lose="a")
    assert "tolerates" in answer.disruption.not_replaced["default/web-abc-0"]
    answer = ask([], [*map(node, "abcd"), *running("Deployment/web", "a")], lose="abc")
    assert "evicts nothing" in answer.disruption.not_replaced["default/web-abc-0"]


def test_a_new_workload_is_applied_before_its_zone_is_lost(ask):
    evenly = {"topologySpreadConstraints": [spread({"app": "web"}, ZONE)]}
    answer = ask([workload("Deployment", "web", 3, spec=evenly)], NODES, lose="a")
    assert places(answer) == {"web-1": "b", "web-2": "c", "web-3": "pending"}


@pytest.mark.parametrize(
    ("given", "more", "runs_out"),
    [
        (workload("Deployment", "web", 2, cpu=1), 10, {"Insufficient cpu": 3}),
        (pod("web", requests={"cpu": "1m"}), 26, {"Too many pods": 3}),
        (
            workload("StatefulSet", "web", spec={"affinity": avoiding("web")}),
            2,
            {"didn't satisfy existing pods anti-affinity rules": 3},
        ),
        (workload("Deployment", "web", 4, memory="3Gi"), 0, {"Insufficient memory": 3}),
    ],
    ids=["cpu", "pods", "anti-affinity", "already Pending"],
)
def test_replicas_are_added_until_something_runs_out(ask, given, more, runs_out):
    (fit,) = ask([given], NODES, fit=100).fits
    assert (fit.more, fit.runs_out) == (more, runs_out)


def test_room_is_measured_for_each_workload_alone_and_without_preempting(ask):
    large = workload("Deployment", "large", spec={"priority": 9}, cpu=2)
    answer = ask(
        [large, workload("Deployment", "small", cpu=1)],
        [*NODES, pod("low", requests={"cpu": 4}, nodeName="c")],
        fit=4,
    )
    assert [(fit.more, fit.next_one is None) for fit in answer.fits] == [(2, False), (4, True)]
    assert "small has room for at least 4 more replicas" in answer_as_text(answer)


def test_a_quota_can_be_what_runs_out(ask):
    answer = ask(
        [workload("Deployment", "web")],
        [*NODES, thing("ResourceQuota", "team", spec={"hard": {"pods": 5}})],
        fit=20,
    )
    assert "room for 4 more replicas.\n  What runs out first: exceeded quota: team" in answer_as_text(answer)


@pytest.mark.parametrize(("drained", "status"), [("a", 1), ("c", 0)])
def test_the_command_gives_ci_a_status(kubeplace, drained, status):
    objects = [*NODES, *running("Deployment/web", "ab"), budget("web", maxUnavailable=0)]
    cluster = kubeplace.write("cluster.json", json.dumps(objects))
    result = kubeplace(
        "explain", "--nodes", cluster, "--drain", f"{ZONE}={drained}", "--fail-on-pending", "-ojson"
    )
    assert result.status == status, result.output
    assert list(json.loads(result.stdout)["disruption"]["blocked"]) == ["default/web-abc-0"] * status
    kubeplace.assert_nothing_left()


def test_a_pod_on_a_lost_node_gives_up_its_quota(ask):
    quota = thing("ResourceQuota", "team", spec={"hard": {"pods": 1}})
    assert places(ask([], [*NODES, *running("Deployment/web", "a"), quota], lose="a")) == {"web-0": "b"}


IGNORING = {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]}


@pytest.mark.parametrize(
    ("spec", "failed", "is_replaced"),
    [
        ({"backoffLimit": 0}, 0, False),
        ({"backoffLimit": 1}, 0, True),
        ({}, 6, False),
        ({"backoffLimit": 0, "podFailurePolicy": IGNORING}, 0, True),
    ],
)
def test_an_evicted_pod_of_a_job_needs_a_retry(ask, spec, failed, is_replaced):
    job = dumped(workload("Job", "sum", more=spec)) | {"status": {"failed": failed}}
    answer = ask([], [*NODES, job, dumped(pod("sum-x", nodeName="a"), "Job/sum")], drain="a")
    assert (bool(answer.pods), answer.is_clean) == (is_replaced, is_replaced)


def test_a_directory_does_not_hide_a_name_and_a_tilde_needs_no_home(kubeplace):
    kubeplace.write("deploy/web/values.yaml", "")
    kubeplace.write("~cluster.json", json.dumps([*NODES, *running("Deployment/web", "a")]))
    result = kubeplace("explain", "deploy/web", "--nodes", "~cluster.json")
    assert result.status == 0, result.output


def test_an_empty_dump_gets_a_note(kubeplace):
    nodes, pods = kubeplace.write("nodes.json", json.dumps(NODES)), kubeplace.write("pods.json", "")
    result = kubeplace("explain", "--drain", "a", "--nodes", nodes, "--pods", pods)
    assert "these files hold no object" in result.stdout, result.output

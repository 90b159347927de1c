"""What the real controllers and admission plugins make of a user's workloads."""

import pytest

from kubeplace.explain.inputs.redaction import Redactor
from kubeplace.explain.summary import answer_as_text
from kubeplace.helpers.errors import BadInput
from kubeplace.helpers.objects import ZONE, merged, priority_class, spread, taint

from given import avoiding, dumped, node, places, pod, running, thing, workload

NODES = [node(name, {ZONE: name}) for name in "abc"]
APART = {"affinity": avoiding("web")}


def changed(manifest):
    manifest["spec"]["template"]["spec"]["containers"][0]["image"] = "newer"
    return manifest


def quota(**hard):
    return thing("ResourceQuota", "team", spec={"hard": hard})


def test_each_kind_of_workload_makes_its_pods_under_the_documented_names(ask):
    never = {"restartPolicy": "Never"}
    job = workload("Job", "sum", spec=never, more={"parallelism": 9, "completions": 2, "suspend": True})
    del job["spec"]["replicas"], job["spec"]["selector"]
    controller = workload("ReplicationController", "old", more={"selector": {"app": "old"}})
    daemons = workload("DaemonSet", "agent", spec={"nodeSelector": {ZONE: "b"}})
    del daemons["spec"]["replicas"]
    later = workload("StatefulSet", "db", more={"ordinals": {"start": 5}, "minReadySeconds": 600})
    answer = ask([job, controller, daemons, later, workload("ReplicaSet", "idle", 0)], NODES)
    assert list(places(answer)) == ["sum-0", "sum-1", "old-0", "agent-0", "db-5", "idle-0"]
    assert (places(answer)["agent-0"], answer.is_clean) == ("b", True)


def test_two_deployments_get_their_own_template_hashes(ask):
    term = {"affinity": avoiding("web", matchLabelKeys=["pod-template-hash"])}
    tracks = [
        workload("Deployment", name, 2, {"app": "web", "track": name}, term) for name in ("web", "canary")
    ]
    assert ask(tracks, NODES).is_clean


@pytest.mark.parametrize("owners", [slice(0, None), slice(2, None)], ids=["with its owners", "pods alone"])
@pytest.mark.parametrize(
    ("strategy", "is_stuck"),
    [({}, True), ({"rollingUpdate": {"maxUnavailable": 1}}, False), ({"type": "Recreate"}, False)],
    ids=["surge", "one unavailable", "recreate"],
)
def test_a_rollout_needs_room_for_its_surge(ask, owners, strategy, is_stuck):
    new = changed(workload("Deployment", "web", 3, spec=APART, more={"strategy": strategy}))
    answer = ask([new], [*NODES, *running("Deployment/web", "abc", APART)[owners]])
    assert sorted(places(answer).values()) == (["pending"] if is_stuck else ["a", "b", "c"])
    assert list(answer.stuck.values()) == [3] * is_stuck
    assert ("is stuck, with 3 old pods left" in answer_as_text(answer)) == is_stuck


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet"])
@pytest.mark.parametrize(("cpu", "stuck"), [(2, []), (5, [2])], ids=["fits", "too large"])
def test_an_earlier_version_that_a_person_wrote_is_rolled_over(ask, kind, cpu, stuck):
    versions = [workload(kind, "web", 3, cpu=size) for size in (1, cpu)]
    if kind == "DaemonSet":
        del versions[0]["spec"]["replicas"], versions[1]["spec"]["replicas"]
    answer = ask(versions[1:], [*NODES, versions[0]])
    assert list(answer.stuck.values()) == ([3] if stuck and kind == "Deployment" else stuck)
    assert [result.outcome for result in answer.pods] == (["pending"] if stuck else ["placed"] * 3)
    assert {result.name for result in answer.pods} <= {"web-0", "web-1", "web-2"}


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_scaling_up_leaves_the_running_pods_where_they_are(ask, kind):
    answer = ask([workload(kind, "web", 3, cpu=3)], [*NODES, *running(f"{kind}/web", "ac", cpu=3)])
    assert list(places(answer).values()) == ["b"]


def test_a_pod_is_tried_again_when_what_it_waits_for_arrives(ask):
    near = {"podAffinity": avoiding("db")["podAntiAffinity"]}
    answer = ask([pod("web", affinity=near), pod("db", {"app": "db"}, nodeSelector={ZONE: "c"})], NODES)
    assert places(answer) == {"web": "c", "db": "c"}


def test_a_dead_node_is_tainted_and_still_counts_as_a_zone(ask):
    dead = merged(NODES[2], {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}})
    evenly = {"topologySpreadConstraints": [spread({"app": "web"}, ZONE)]}
    existing = [*NODES[:2], dead, *running("Deployment/web", "abc", evenly)]
    (result,) = ask([workload("Deployment", "web", 3, spec=evenly)], existing).pods
    assert (result.name, result.outcome) == ("web-0", "pending")
    assert result.ruled_out["c"] == ["had untolerated taint {node.kubernetes.io/unreachable: }"]


@pytest.mark.parametrize(("replicas", "expected"), [(1, 5), (7, 7), (12, 9)])
def test_an_autoscaler_holds_a_workload_within_its_bounds(ask, replicas, expected):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    bounds = thing(
        "HorizontalPodAutoscaler", "web", spec={"scaleTargetRef": target, "minReplicas": 5, "maxReplicas": 9}
    )
    answer = ask([workload("Deployment", "web", replicas, cpu=3), bounds], NODES)
    assert [result.outcome for result in answer.pods] == ["placed"] * 3 + ["pending"] * (expected - 3)


def test_a_daemon_set_takes_its_room_first_also_on_a_node_that_is_added(ask):
    daemons = dumped(workload("DaemonSet", "agent", cpu=2))
    del daemons["spec"]["replicas"]
    own = dumped(pod("agent-x", {"app": "agent"}, requests={"cpu": 2}, nodeName="a"), "DaemonSet/agent")
    answer = ask(
        [pod("big", requests={"cpu": 3}), pod("small", requests={"cpu": 2})], [*NODES[:2], daemons, own]
    )
    assert places(answer) == {"big": "pending", "small": "a"}


def test_a_limit_range_gives_requests_and_refuses_excess(ask):
    limits = [{"type": "Container", "defaultRequest": {"cpu": 3}, "max": {"cpu": 4}}]
    existing = [NODES[0], thing("LimitRange", "usual", spec={"limits": limits})]
    huge = pod("huge")
    huge["spec"]["containers"][0]["resources"] = {"limits": {"cpu": 5}}
    answer = ask([workload("Deployment", "web", 2), huge], existing)
    assert places(answer) == {"web-0": "a", "web-1": "pending", "huge": "not created"}


def test_a_quota_counts_what_runs_and_stops_the_rest(ask):
    existing = [*NODES, quota(**{"requests.cpu": 3}), pod("old", requests={"cpu": 1}, nodeName="a")]
    answer = ask([workload("Deployment", "web", 4, cpu=1), pod("one", requests={"cpu": 1})], existing)
    assert sorted(result.outcome for result in answer.pods) == ["not created"] * 3 + ["placed"] * 2
    assert all("exceeded quota: team" in result.message for result in answer.pods if not result.node)


@pytest.mark.parametrize(("unavailable", "is_clean"), [(0, False), (1, True)])
def test_a_rollout_at_its_quota_goes_on_only_if_an_old_pod_may_go_first(ask, unavailable, is_clean):
    strategy = {"strategy": {"rollingUpdate": {"maxUnavailable": unavailable, "maxSurge": 1}}}
    new = changed(workload("Deployment", "web", 2, more=strategy))
    answer = ask([new], [*NODES, dumped(quota(pods=2)), *running("Deployment/web", "ab")])
    assert (answer.is_clean, len(answer.pods)) == (is_clean, 1 + is_clean)


def test_pod_security_refuses_what_its_namespace_forbids(ask):
    strict = thing("Namespace", "default", {"pod-security.kubernetes.io/enforce": "baseline"})
    answer = ask(
        [workload("Deployment", "web", spec={"hostNetwork": True}), pod("plain")], [NODES[0], strict]
    )
    assert places(answer) == {"web-0": "not created", "plain": "a"}
    assert ask([pod("open", hostNetwork=True)], NODES).is_clean


@pytest.mark.parametrize(("plugins", "place"), [((), "pending"), (["ExtendedResourceToleration"], "gpu")])
def test_an_extra_admission_plugin_runs_if_named_and_is_suggested_if_not(ask, plugins, place):
    gpu = merged(
        node("gpu", taints=[taint("example.com/gpu")]), {"status": {"allocatable": {"example.com/gpu": 1}}}
    )
    model = pod("model")
    model["spec"]["containers"][0]["resources"] = {"limits": {"example.com/gpu": 1}}
    answer = ask([model], [NODES[0], gpu], admission_plugins=plugins)
    assert places(answer) == {"model": place}
    assert any("--admission-plugins" in note for note in answer.notes.lines()) == (not plugins)


@pytest.mark.parametrize(
    ("plugin", "said"), [("Nope", "no admission plugin 'Nope'"), ("ImagePolicyWebhook", "cannot run")]
)
def test_a_plugin_that_cannot_run_is_bad_input(ask, plugin, said):
    with pytest.raises(BadInput, match=said):
        ask([pod("web")], NODES, admission_plugins=[plugin])


@pytest.mark.parametrize(("reason", "place"), [("Infeasible", "a"), ("Deferred", "pending")])
def test_a_resize_holds_room_unless_it_is_infeasible(ask, reason, place):
    granted = {"name": "c", "allocatedResources": {"cpu": "1"}, "resources": {"requests": {"cpu": "1"}}}
    status = {
        "conditions": [{"type": "PodResizePending", "status": "True", "reason": reason}],
        "containerStatuses": [granted],
    }
    resized = dumped(pod("resized", requests={"cpu": "3"}, nodeName="a")) | {"status": status}
    assert places(ask([pod("new", requests={"cpu": 2})], [NODES[0], resized])) == {"new": place}


def test_a_kubelet_refuses_a_pod_for_another_system(ask):
    answer = ask(
        [pod("linux", os={"name": "linux"}), pod("any")], [node("win", {"kubernetes.io/os": "windows"})]
    )
    assert places(answer) == {"linux": "refused by the kubelet", "any": "win"}
    assert "a Linux image will not start there: default/any" in answer_as_text(answer)


def test_a_priority_class_counts_where_it_decides_and_is_learnt_from_a_pod(ask):
    full = [NODES[0], pod("old", requests={"cpu": 3}, nodeName="a")]
    urgent = [
        pod(name, requests={"cpu": cpu}, priorityClassName="high") for name, cpu in (("fits", 1), ("big", 3))
    ]
    answer = ask(urgent, full)
    assert (places(answer), answer.missing) == (
        {"fits": "a", "big": "cannot tell"},
        ["the PriorityClass high"],
    )
    telling = dumped(pod("other", nodeName="a", priorityClassName="high", priority=5))
    assert ask(urgent, [*full, telling]).pods[1].preempted == ["default/old"]
    assert set(places(ask(urgent, [*full, dumped(priority_class("low", 1))])).values()) == {"not created"}


@pytest.mark.parametrize(
    ("spec", "wanted"),
    [
        ({"runtimeClassName": "vm"}, "the RuntimeClass vm"),
        ({"schedulerName": "volcano"}, "a --scheduler-config with the profile volcano"),
    ],
)
def test_what_was_not_given_is_asked_for(ask, spec, wanted):
    answer = ask([pod("one", **spec), workload("Deployment", "web", 2, spec=spec)], NODES)
    assert (set(places(answer).values()), len(answer.pods), answer.missing) == ({"cannot tell"}, 3, [wanted])
    assert f"Supply {wanted}." in answer_as_text(answer)


def test_a_dump_that_was_edited_past_reading_is_bad_input(ask):
    broken = dumped(pod("old", requests={"cpu": "lots"}, nodeName="a"))
    with pytest.raises(BadInput, match="Pod default/old: quantities must match"):
        ask([pod("web")], [*NODES, broken])


def test_a_copy_of_a_dumped_pod_counts_too(ask):
    twins = [dumped(pod(name, requests={"cpu": 2}, nodeName="a"), uid="same") for name in ("one", "two")]
    assert places(ask([pod("web", requests={"cpu": 1})], [NODES[0], *twins])) == {"web": "pending"}


def test_many_replicas_fit_on_a_screen_and_share_their_reasons(ask):
    nodes = [node(f"n{index:02}", cpu=1 + index % 3) for index in range(30)]
    answer = ask([workload("Deployment", "web", 50, cpu=2)], nodes)
    assert list(places(answer)) == [f"web-{index}" for index in range(50)]
    assert len({result.node for result in answer.pods[:20]}) == 20
    assert all(len(result.feasible) + len(result.ruled_out) == 30 for result in answer.pods)
    assert answer.pods[15].ruled_out["n00"] == answer.pods[49].ruled_out["n02"] == ["Insufficient cpu"]
    text = answer_as_text(answer)
    assert "20 placed, 30 Pending" in text
    assert "and 27 more: Insufficient cpu" in text
    assert len(text.splitlines()) < 10


def test_a_daemon_set_rolls_over_pods_of_its_first_template(ask):
    old, new = (workload("DaemonSet", "agent", cpu=size) for size in (1, 5))
    del old["spec"]["replicas"], new["spec"]["replicas"]
    labels = {"app": "agent", "pod-template-generation": "1"}
    own = [dumped(pod(f"agent-{name}", labels, nodeName=name), "DaemonSet/agent") for name in "abc"]
    assert list(ask([new], [*NODES, dumped(old), *own]).stuck.values()) == [2]


@pytest.mark.parametrize(("annotations", "placed"), [({}, 0), ({"checksum": "new"}, 2)])
def test_a_stateful_set_rolls_for_a_new_annotation(ask, annotations, placed):
    new = merged(
        workload("StatefulSet", "db", 2), {"spec": {"template": {"metadata": {"annotations": annotations}}}}
    )
    assert len(ask([new], [*NODES, *running("StatefulSet/db", "ab")], drain="c").pods) == placed


def test_a_selector_cannot_be_changed(ask):
    with pytest.raises(BadInput, match="selector cannot be changed"):
        ask([workload("Deployment", "web", labels={"app": "new"})], [*NODES, *running("Deployment/web", "a")])


@pytest.mark.parametrize("more", [{"activeDeadlineSeconds": 0}, {"managedBy": "example.com/queue"}])
def test_a_job_waits_for_no_clock_and_no_manager(ask, more):
    job = workload("Job", "sum", spec={"restartPolicy": "Never"}, more=more)
    del job["spec"]["replicas"], job["spec"]["selector"]
    assert places(ask([job], NODES)) == {"sum-0": "a"}


@pytest.mark.parametrize(("name", "outcome"), [("new", "not created"), ("web", "placed")])
def test_a_quota_counts_the_workloads_that_are_left_alone(ask, name, outcome):
    existing = [*NODES, *running("Deployment/web", "a"), *running("Deployment/api", "b")]
    answer = ask([workload("Deployment", name)], [*existing, quota(**{"count/deployments.apps": 2})])
    assert [result.outcome for result in answer.pods] == [outcome]


def test_a_workload_from_a_snapshot_is_valid_without_its_dns_settings(ask):
    own_dns = {"dnsPolicy": "None", "dnsConfig": {"nameservers": ["192.0.2.1"]}}
    saved = list(map(Redactor(), running("Deployment/web", "a", own_dns)))
    assert places(ask([], [*NODES, *saved], drain="a")) == {"web-0": "b"}

"""The Karmada cases on a real Karmada that they did not start."""

import re
from contextlib import ExitStack
from copy import replace

import pytest

from kubeplace.helpers.errors import EnvironmentFault, WrongBehaviour
from kubeplace.helpers.karmada.deployment import Karmada
from kubeplace.helpers.karmada.federation import GATE
from kubeplace.helpers.karmada.policies import CPP, POLICY_API, PP, policy_manifest, selecting
from kubeplace.helpers.kube.labels import RUN_LABEL
from kubeplace.helpers.kube.leases import lease
from kubeplace.helpers.kube.manifests import NAMESPACES, collection, name_of, path_of
from kubeplace.helpers.record import CaseRecord
from kubeplace.helpers.waiting import eventually

from driving import PATIENCE
from federated import ROLES, TheirKarmada, binding
from tenants import manifest

pytestmark = pytest.mark.xdist_group("their-karmada")

CORE = ("-m", "core and karmada")
ONE = ("-k", "test_namespaced_policy_preempts")
WORKS = collection("work.karmada.io/v1alpha1", "Work")


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    karmada = TheirKarmada(tmp_path_factory.mktemp("karmada"))
    yield karmada
    karmada.cleanup.close()


@pytest.fixture
def karmada(theirs):
    with ExitStack() as cleanup:
        yield Karmada(theirs.federation, CaseRecord(), cleanup)


def leftovers(theirs):
    """What runs left in any of the three clusters, and did not ask to have deleted."""
    others = f"{RUN_LABEL},{RUN_LABEL}!={theirs.federation.labels[RUN_LABEL]}"
    places = [NAMESPACES, collection("apps/v1", "Deployment")]
    found = [
        item for api in theirs.apis.values() for at in places for item in api.items(at, labelSelector=others)
    ]
    found += [policy for kind in (PP, CPP) for policy in theirs.api.items(collection(POLICY_API, kind))]
    return [
        path_of(item)
        for item in found
        if item["kind"] != "Namespace" or "deletionTimestamp" not in item["metadata"]
    ]


def assert_clean(theirs):
    eventually(
        lambda: leftovers(theirs),
        lambda left: not left,
        what="nothing to be left",
        within=PATIENCE,
        every=0.1,
    )


def test_with_the_shipped_roles_the_cases_pass_and_leave_nothing(kubeplace, theirs):
    selected = "test_preemption.py or lazy or must_name or test_precedence or after_changes or label_moves"
    result = kubeplace.run("-m", "karmada", "-k", selected, *theirs.options())
    assert (result.status, len(result.having("passed"))) == (0, 19), result.output
    assert "1 skipped: needs members that may be changed" in result.stdout
    assert_clean(theirs)


def test_the_runs_namespace_goes_to_no_member_that_was_not_named(theirs):
    def propagated():
        sent = (work["spec"]["workload"]["manifests"][0] for work in theirs.api.items(WORKS))
        return {name_of(item) for item in sent if item["kind"] == "Namespace"}

    theirs.api.create(manifest("v1", "Namespace", "ordinary"))
    seen = eventually(
        propagated, lambda names: "ordinary" in names, what="a namespace to spread", within=PATIENCE
    )
    assert theirs.federation.namespace not in seen


def test_a_dead_runs_namespace_and_cluster_wide_policy_are_swept(kubeplace, theirs):
    labels = {RUN_LABEL: "0dead000"}
    home = theirs.api.create(manifest("v1", "Namespace", "kubeplace-0dead000", labels=labels))
    last_beat = lease(theirs.api, name_of(home), "kubeplace-run", labels)
    last_beat["spec"]["renewTime"] = "2020-01-01T00:00:00.000000Z"
    theirs.api.create(last_beat)
    dead = replace(theirs.federation, home=home)
    theirs.api.create(policy_manifest(dead, CPP, "kubeplace-0dead000-1", selecting(dead, "gone"), 1))
    assert kubeplace.run(*ONE, *theirs.options()).status == 0
    assert_clean(theirs)


def test_no_move_is_never_concluded_before_karmada_has_acted(karmada):
    for kind in (PP, CPP) * 3:
        with karmada.another() as attempt:
            holder = attempt.held_by(kind, priority=5)
            attempt.policy(kind, "rival", to=2, priority=6, preempts=True)
            with pytest.raises(WrongBehaviour, match=f"but is claimed by {kind} rival"):
                attempt.expect_no_move(holder, on={1})


def test_somebody_elses_policy_is_an_error_and_no_verdict(karmada, theirs):
    greedy = theirs.api.create(
        policy_manifest(theirs.federation, CPP, "greedy", karmada.selector, 2, priority=99)
    )
    with pytest.raises(EnvironmentFault, match="somebody else's ClusterPropagationPolicy greedy"):
        karmada.held_by(CPP, priority=5)
    theirs.api.delete(path_of(greedy))


def test_the_race_probe_reports_its_rate(kubeplace, theirs):
    result = kubeplace.run("-k", "at_once and CPP", "--karmada-race=3", *theirs.options())
    assert result.status == 0, result.output
    lost = re.search(
        r"karmada race: (\d) of 3 preemptions by a ClusterPropagationPolicy were lost", result.stdout
    )
    assert ("1 xfailed" in result.stdout) == (lost[1] != "0")


def test_a_context_that_is_not_karmada_is_named(kubeplace, theirs):
    result = kubeplace.run(*ONE, *theirs.options("hub,west", context="east"))
    assert result.status == 4
    assert "the context 'east' is no Karmada" in result.stdout


def test_with_no_karmada_named_the_cases_skip(kubeplace, theirs):
    result = kubeplace.run(*ONE, *theirs.options()[:2], "-rs")
    assert result.status == 5
    assert "name yours with --karmada-context" in result.stdout


def test_a_tainted_member_is_an_error(kubeplace, theirs):
    theirs.taint({"key": "maintenance", "effect": "NoSchedule"})
    result = kubeplace.run(*ONE, *theirs.options())
    theirs.taint()
    assert result.status == 3
    assert "the member member2 has the taint maintenance" in result.stdout


def test_every_core_case_fails_when_a_member_keeps_the_old_copy(kubeplace, theirs):
    member = theirs.apis["east"]
    bindings = member.items(collection(ROLES, "ClusterRoleBinding"))
    (access,) = (binding for binding in bindings if name_of(binding).startswith("kubeplace-karmada-"))
    verbs = ["get", "list", "watch", "create", "update", "patch"]
    rules = [{"apiGroups": ["*"], "resources": ["*"], "verbs": verbs}]
    member.create(manifest(ROLES, "ClusterRole", "never-delete", rules=rules))
    member.create(binding("never-delete", "never-delete", name_of(access)))
    member.delete(path_of(access))
    try:
        result = kubeplace.run(*CORE, *theirs.options(), "--timeout-scale=0.15")
    finally:
        member.create(binding(name_of(access), "cluster-admin", name_of(access)))
    assert list(result.outcomes.values()) == ["failure"] * 5, result.output
    assert len(re.findall(r"^ +last observation: .*on member 1 and member 2$", result.stdout, re.M)) == 5


def test_a_gate_that_is_off_is_named_without_waiting_out_a_deadline(kubeplace, theirs):
    theirs.restart_controllers(f"--feature-gates={GATE}=false")
    try:
        result = kubeplace.run(*ONE, *theirs.options())
    finally:
        theirs.restart_controllers()
    assert result.status == 1
    assert f"lacks --feature-gates={GATE}=true" in result.stdout
    assert "timed out" not in result.stdout

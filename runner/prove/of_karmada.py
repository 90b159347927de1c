"""Mutations of Karmada: its gates, and the policies as it stores them."""

from kubeplace.helpers.karmada.federation import GATE
from kubeplace.helpers.karmada.policies import DUPLICATED
from kubeplace.helpers.kube.manifests import Manifest, name_of
from kubeplace.helpers.objects import merged
from kubeplace.runner.prove.mutation import Method, Mutation, admission, change, drop
from kubeplace.runner.prove.webhook import Edit

_POLICIES = "propagationpolicies clusterpropagationpolicies"


def _always_preempt(manifest: Manifest) -> None:
    if all(selector.get("name") for selector in manifest["spec"]["resourceSelectors"]):
        manifest["spec"]["preemption"] = "Always"


def _skip_clean_up(manifest: Manifest) -> None:
    """Karmada releases a deleted policy's claims only while a finalizer holds the policy back."""
    if name_of(manifest).endswith("-holder"):
        manifest["metadata"].pop("finalizers", None)


def _placing(*edits: Edit) -> Method:
    return admission(_POLICIES, *edits, fixture="federation")


def _laid_over(**placement: object) -> Edit:
    def edit(manifest: Manifest) -> None:
        if name_of(manifest).endswith("-placing"):
            manifest["spec"] = merged(manifest["spec"], {"placement": placement})

    return edit


def _the_other_way(strategy: Manifest) -> Manifest:
    return (
        {"replicaSchedulingType": "Divided"}
        if strategy["replicaSchedulingType"] == "Duplicated"
        else DUPLICATED
    )


def _blind_the_winner(manifest: Manifest) -> None:
    if name_of(manifest).endswith("-winner"):
        change("spec.resourceSelectors.kind", lambda _: "StatefulSet")(manifest)


MUTATIONS = [
    Mutation(
        "no-policy-preemption",
        f"Karmada's {GATE} gate is off",
        "karmada and preemption",
        Method(options=(f"--karmada-feature-gates={GATE}=false",)),
    ),
    Mutation(
        "meek-policies",
        "policies lose `preemption: Always`",
        "karmada and must_name",
        admission(_POLICIES, change("spec.preemption", lambda _: "Never"), fixture="federation"),
    ),
    Mutation(
        "eager-policies",
        "every policy that names its Deployment preempts",
        "karmada and (must_ask or never_preempts or deleted_with)",
        admission(_POLICIES, _always_preempt, fixture="federation"),
    ),
    Mutation(
        "lasting-claims",
        "a deleted policy keeps its claim",
        "karmada and with_no_rival",
        admission(_POLICIES, _skip_clean_up, fixture="federation"),
    ),
    Mutation(
        "no-cluster-affinity",
        "policies lose their cluster affinity",
        "karmada and (exclusions or selectors or ordered_groups or label_moves or group_empties "
        "or no_schedule_taint or little_room or overflow)",
        _placing(drop("spec.placement.clusterAffinity"), drop("spec.placement.clusterAffinities")),
    ),
    Mutation(
        "excluded-member",
        "policies exclude member 2",
        "karmada and (selectors or tainted_members or spread_over or member_joins)",
        _placing(_laid_over(clusterAffinity={"exclude": ["member2"]})),
    ),
    Mutation(
        "tolerant-policies",
        "policies tolerate every taint",
        "karmada and (tainted_members or failover)",
        _placing(_laid_over(clusterTolerations=[{"operator": "Exists"}])),
    ),
    Mutation(
        "no-cluster-spread",
        "policies lose their spread constraints",
        "karmada and spread_over",
        _placing(drop("spec.placement.spreadConstraints")),
    ),
    Mutation(
        "swapped-division",
        "policies divide replicas in place of duplicating them, and the other way round",
        "karmada and (test_division or member_leaves)",
        _placing(change("spec.placement.replicaScheduling", _the_other_way)),
    ),
    Mutation(
        "no-division-weights",
        "policies divide replicas evenly",
        "karmada and (static_weights or by_room)",
        _placing(change("spec.placement.replicaScheduling", lambda _: {"replicaSchedulingType": "Divided"})),
    ),
    Mutation(
        "blind-winners",
        "the policy that should win selects another kind",
        "karmada and test_precedence",
        _placing(_blind_the_winner),
    ),
]

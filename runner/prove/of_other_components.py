"""Mutations of the descheduler, Karmada and real kubelets."""

from kubeplace.clusters.kind.config import CONFIGS
from kubeplace.helpers.karmada.federation import GATE
from kubeplace.helpers.kube.manifests import Manifest, name_of
from kubeplace.runner.prove.admission_policy import in_kind
from kubeplace.runner.prove.mutation import Method, Mutation, admission, change, drop, policy

_POLICIES = "propagationpolicies clusterpropagationpolicies"
_NO_PLUGIN = policy(change("profiles.plugins.deschedule.enabled", lambda _: []))


def _unprotect(plugin: Manifest) -> Manifest:
    kinds = ("DaemonSet", "LocalStorage", "SystemCritical")
    lifted = {f"evict{kind}Pods": True for kind in kinds} | {"nodeFit": False}
    return plugin | {"args": plugin["args"] | lifted} if plugin["name"] == "DefaultEvictor" else plugin


def _always_preempt(manifest: Manifest) -> None:
    if all(selector.get("name") for selector in manifest["spec"]["resourceSelectors"]):
        manifest["spec"]["preemption"] = "Always"


def _skip_clean_up(manifest: Manifest) -> None:
    """Karmada releases a deleted policy's claims only while a finalizer holds the policy back."""
    if name_of(manifest).endswith("-holder"):
        manifest["metadata"].pop("finalizers", None)


MUTATIONS = [
    Mutation("no-descheduling", "the policy enables no plugin", "descheduler", _NO_PLUGIN),
    Mutation(
        "no-eviction-caps",
        "the policy loses its caps",
        "descheduler and (test_cap_ or total_cap)",
        policy(*(drop(f"maxNoOfPodsToEvict{cap}") for cap in ("PerNode", "PerNamespace", "Total"))),
    ),
    Mutation(
        "no-eviction-guards",
        "the policy allows evicting protected pods, and those with nowhere to go",
        "descheduler and (protected_pods or node_fit)",
        policy(change("profiles.pluginConfig", lambda plugins: list(map(_unprotect, plugins)))),
    ),
    Mutation(
        "no-policy-preemption",
        f"Karmada's {GATE} gate is off",
        "karmada",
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
        "no-cpu-limits",
        "kubelets do not enforce CPU limits",
        "cpu_limits",
        Method(options=(f"--kind-config={CONFIGS / 'no-cpu-limits.yaml'}",)),
        target="kind",
    ),
    Mutation(
        "swapped-images",
        "pods get an image that no node holds",
        "loaded_images",
        in_kind('op: "replace", path: "/spec/containers/0/image", value: "kubeplace.invalid/nowhere:1"'),
        target="kind",
    ),
    Mutation(
        "no-real-affinity",
        "pods lose their affinity",
        "test_real_nodes",
        in_kind('op: "add", path: "/spec/affinity", value: Object.spec.affinity{}'),
        target="kind",
    ),
    Mutation(
        "no-real-descheduling", "the policy enables no plugin", "test_replacement", _NO_PLUGIN, target="kind"
    ),
]

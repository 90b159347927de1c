"""Sabotages of the descheduler, Karmada and real kubelets."""

from contextlib import ExitStack

from kubeplace.clusters.kindrecipe import CONFIGS
from kubeplace.helpers.api import ApiError
from kubeplace.helpers.cluster import Cluster
from kubeplace.helpers.errors import ClusterDown
from kubeplace.helpers.federation import GATE
from kubeplace.helpers.objects import named, pod
from kubeplace.helpers.paths import Manifest
from kubeplace.helpers.waiting import REQUEST, eventually
from kubeplace.runner.proof.means import Means, Sabotage, admission, change, drop, policy

_POLICIES = "propagationpolicies clusterpropagationpolicies"
_ADMISSION = "admissionregistration.k8s.io/v1beta1"
_LOADED, _ELSEWHERE = "kubeplace.invalid/only-on/", "kubeplace.invalid/nowhere:1"


def _unprotect(plugin: Manifest) -> Manifest:
    kinds = ("DaemonSet", "LocalStorage", "SystemCritical")
    lifted = {f"evict{kind}Pods": True for kind in kinds} | {"nodeFit": False}
    return plugin | {"args": plugin["args"] | lifted} if plugin["name"] == "DefaultEvictor" else plugin


def _always_preempt(manifest: Manifest) -> None:
    if all(selector.get("name") for selector in manifest["spec"]["resourceSelectors"]):
        manifest["spec"]["preemption"] = "Always"


def _swap_images(cluster: Cluster, _: ExitStack) -> None:
    """A kind cluster cannot reach a webhook on loopback, so this is a policy inside its API server."""
    swap = f'[JSONPatch{{op: "replace", path: "/spec/containers/0/image", value: "{_ELSEWHERE}"}}]'
    new_pods = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
    specs = {
        "MutatingAdmissionPolicy": {
            "matchConstraints": {"resourceRules": [new_pods]},
            "matchConditions": [
                {"name": "loaded", "expression": f'object.spec.containers[0].image.startsWith("{_LOADED}")'}
            ],
            "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": swap}}],
            "reinvocationPolicy": "Never",
        },
        "MutatingAdmissionPolicyBinding": {"policyName": "kubeplace-sabotage"},
    }
    for kind, spec in specs.items():
        cluster.api.create(
            named({"apiVersion": _ADMISSION, "kind": kind, "spec": spec}, "kubeplace-sabotage")
        )
    trial = pod(images=[f"{_LOADED}trial"]) | {"metadata": {"name": "trial", "namespace": "kube-system"}}
    eventually(
        lambda: cluster.api.create(trial, dryRun="All")["spec"]["containers"][0]["image"],
        _ELSEWHERE.__eq__,
        what="the API server to apply the policy",
        within=REQUEST,
        tolerate=(ApiError,),
        blame=ClusterDown,
    )


SABOTAGES = [
    Sabotage(
        "no-descheduling",
        "the policy enables no plugin",
        "descheduler",
        policy(change("profiles.plugins.deschedule.enabled", lambda _: [])),
    ),
    Sabotage(
        "no-eviction-caps",
        "the policy loses its caps",
        "descheduler and (test_cap_ or total_cap)",
        policy(*(drop(f"maxNoOfPodsToEvict{cap}") for cap in ("PerNode", "PerNamespace", "Total"))),
    ),
    Sabotage(
        "no-eviction-guards",
        "the policy allows evicting protected pods, and those with nowhere to go",
        "descheduler and (protected_pods or node_fit)",
        policy(change("profiles.pluginConfig", lambda plugins: list(map(_unprotect, plugins)))),
    ),
    Sabotage(
        "no-policy-preemption",
        f"Karmada's {GATE} gate is off",
        "karmada",
        Means(options=(f"--karmada-feature-gates={GATE}=false",)),
    ),
    Sabotage(
        "meek-policies",
        "policies lose `preemption: Always`",
        "karmada and must_name",
        admission(_POLICIES, change("spec.preemption", lambda _: "Never"), fixture="federation"),
    ),
    Sabotage(
        "eager-policies",
        "every policy that names its Deployment preempts",
        "karmada and (must_ask or never_preempts or deleted_with)",
        admission(_POLICIES, _always_preempt, fixture="federation"),
    ),
    Sabotage(
        "no-cpu-limits",
        "kubelets do not enforce CPU limits",
        "cpu_limits",
        Means(options=(f"--kind-config={CONFIGS / 'no-cpu-limits.yaml'}",)),
        target="kind",
    ),
    Sabotage(
        "swapped-images",
        "pods get an image that no node holds",
        "loaded_images",
        Means(
            files={
                "--kind-config": {
                    "kind": "Cluster",
                    "featureGates": {"MutatingAdmissionPolicy": True},
                    "runtimeConfig": {_ADMISSION: "true"},
                }
            },
            tamper={"cluster": _swap_images},
        ),
        target="kind",
    ),
]

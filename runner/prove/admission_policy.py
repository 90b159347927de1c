"""Editing pods inside an API server, for kind, whose containers cannot reach a webhook on loopback."""

from contextlib import ExitStack

from kubeplace.helpers.cluster import Cluster
from kubeplace.helpers.errors import ClusterDown
from kubeplace.helpers.kube.client import ApiError
from kubeplace.helpers.kube.labels import SANDBOX_LABEL
from kubeplace.helpers.objects import named, pod
from kubeplace.helpers.util.deadlines import REQUEST
from kubeplace.helpers.waiting import eventually
from kubeplace.runner.prove.mutation import Method

_API = "admissionregistration.k8s.io/v1beta1"
_NAME = "kubeplace-mutation"
_SWITCHED_ON = {
    "kind": "Cluster",
    "featureGates": {"MutatingAdmissionPolicy": True},
    "runtimeConfig": {_API: "true"},
}


def in_kind(operation: str) -> Method:
    """A MutatingAdmissionPolicy that applies one JSON patch operation, given in CEL, to the cases' pods."""
    new_pods = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
    ours = {"matchExpressions": [{"key": SANDBOX_LABEL, "operator": "Exists"}]}
    stamp = f'op: "add", path: "/metadata/labels/{_NAME}", value: "yes"'
    patch = {"expression": f"[JSONPatch{{{operation}}}, JSONPatch{{{stamp}}}]"}
    specs = {
        "MutatingAdmissionPolicy": {
            "matchConstraints": {"resourceRules": [new_pods], "objectSelector": ours},
            "matchConditions": [{"name": "no-probe", "expression": '!request.name.startsWith("probe-")'}],
            "mutations": [{"patchType": "JSONPatch", "jsonPatch": patch}],
            "reinvocationPolicy": "Never",
        },
        "MutatingAdmissionPolicyBinding": {"policyName": _NAME},
    }

    def install(cluster: Cluster, _: ExitStack) -> None:
        for kind, spec in specs.items():
            cluster.api.create(named({"apiVersion": _API, "kind": kind, "spec": spec}, _NAME))
        trial = named(pod({SANDBOX_LABEL: "trial"}, images=["trial"]), "trial")
        trial["metadata"]["namespace"] = "kube-system"
        eventually(
            lambda: _NAME in cluster.api.create(trial, dryRun="All")["metadata"]["labels"],
            what="the API server to apply the policy",
            within=REQUEST,
            tolerate=(ApiError,),
            blame=ClusterDown,
        )

    return Method(files={"--kind-config": _SWITCHED_ON}, tamper={"cluster": install})

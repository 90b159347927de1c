"""An admission policy that keeps other people's pods off a run's synthetic nodes.

No taint stops a pod that tolerates everything, and a pod that is bound to such a node is deleted with it.
"""

from contextlib import suppress
from copy import replace
from http import HTTPStatus

from kubeplace.helpers.cluster import Cluster
from kubeplace.helpers.errors import EnvironmentFault, Unavailable
from kubeplace.helpers.kube.client import Api, ApiError, unless
from kubeplace.helpers.kube.labels import NOWHERE, RUN_LABEL
from kubeplace.helpers.kube.leases import run_namespace
from kubeplace.helpers.kube.manifests import Manifest, collection, path_of
from kubeplace.helpers.objects import NO_REQUESTS, merged, node, pod
from kubeplace.helpers.sandbox import Sandbox, default_service_account
from kubeplace.helpers.scheduler.decision import Decision, is_decided
from kubeplace.helpers.util.deadlines import FORGETTING_NODES, REQUEST
from kubeplace.helpers.waiting import consistently, eventually

_API = "admissionregistration.k8s.io/v1"
FENCE_KINDS = ("ValidatingAdmissionPolicyBinding", "ValidatingAdmissionPolicy")
FENCE_COLLECTIONS = tuple(collection(_API, kind) for kind in FENCE_KINDS)
# Each API server reads its policies anew this often, and we can ask only one of them.
_REFRESH_SECONDS = 1
_NODE = "has(object.target) ? object.target.name : has(object.spec.nodeName) ? object.spec.nodeName : ''"
_REFUSAL = "is a synthetic node of kubeplace, which runs no pod"


def put_up_fence(cluster: Cluster) -> None:
    """Return once the fence holds. Raises Unavailable if this cluster, or this user, can have none."""
    api = cluster.api
    try:
        for manifest in _manifests(cluster.run):
            with unless(HTTPStatus.CONFLICT):  # from an attempt that timed out
                api.create(manifest)
    except ApiError as refusal:
        cause = "that takes Kubernetes 1.30" if refusal.status == HTTPStatus.NOT_FOUND else refusal.message
        raise Unavailable(f"no admission policy can keep other pods off them: {cause}") from None

    def holds() -> bool:
        return _refuses_a_binding(api, cluster.run)

    what = "the admission policy that keeps other pods off synthetic nodes"
    eventually(holds, what=f"{what} to take effect", within=REQUEST, blame=EnvironmentFault)
    # Meanwhile a node with room for no pod shows which taints this cluster gives to new nodes.
    with Sandbox(replace(cluster, on_demand={})) as sandbox:
        sandbox.nodes(node(offers={"pods": "0"}))
        with suppress(AssertionError):  # another server answered, which must then catch up too
            consistently(holds, what=what, during=_REFRESH_SECONDS, every=0.1)
        eventually(holds, what=f"{what} to take effect", within=REQUEST, blame=EnvironmentFault)


def wait_until_nodes_are_forgotten(api: Api, run: str) -> None:
    """An API server binds a pod to a node that is gone, if a scheduler that lags behind asks it to.

    A scheduler that does not answer is binding nothing, so that is no reason to fail.
    """
    namespace = run_namespace(run)
    probe = merged(
        pod(images=["probe"], requests=NO_REQUESTS | {NOWHERE: "1"}, tolerations=[{"operator": "Exists"}]),
        {
            "metadata": {"generateName": "probe-", "namespace": namespace},
            "spec": {"nodeSelector": {RUN_LABEL: run}},
        },
    )

    def still_known() -> int:
        path = path_of(api.create(probe))
        try:
            answered = eventually(
                lambda: api.get(path), is_decided, what="", within=FORGETTING_NODES, blame=TimeoutError
            )
        finally:
            api.delete(path)
        return Decision(answered).ruled_out(NOWHERE)

    with suppress(ApiError, TimeoutError):
        with unless(HTTPStatus.CONFLICT):
            api.create(default_service_account(namespace))
        eventually(still_known, lambda known: not known, what="", within=FORGETTING_NODES, blame=TimeoutError)


def _manifests(run: str) -> list[Manifest]:
    name = run_namespace(run)
    # The names of the run's sandboxes start so, and with them those of its nodes.
    ours = f"startsWith('{name}-')"
    placing = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"]}
    policy = {
        # A policy that could not be evaluated must not hold up the pods of a whole cluster.
        "failurePolicy": "Ignore",
        "matchConstraints": {
            "resourceRules": [placing | {"resources": ["pods/binding", "bindings", "pods"]}]
        },
        "variables": [{"name": "node", "expression": _NODE}],
        "validations": [
            {
                "expression": f"!variables.node.{ours} || request.namespace.{ours}",
                "messageExpression": f"variables.node + ' {_REFUSAL}'",
                "reason": "Forbidden",
            }
        ],
    }
    specs = {FENCE_KINDS[1]: policy, FENCE_KINDS[0]: {"policyName": name, "validationActions": ["Deny"]}}
    metadata = {"name": name, "labels": {RUN_LABEL: run}}
    return [
        {"apiVersion": _API, "kind": kind, "metadata": metadata, "spec": spec} for kind, spec in specs.items()
    ]


def _refuses_a_binding(api: Api, run: str) -> bool:
    """For a pod that does not exist, in a namespace that the policy takes for somebody else's."""
    home = run_namespace(run)
    binding = {"metadata": {"name": "trial"}, "target": {"kind": "Node", "name": f"{home}-trial"}}
    try:
        with unless(HTTPStatus.NOT_FOUND):
            api.request("POST", f"{collection('v1', 'Pod', home)}/trial/binding", binding, dryRun="All")
    except ApiError as refusal:
        if _REFUSAL in refusal.message:
            return True
        raise Unavailable(f"cannot show that other pods are kept off them: {refusal.message}") from None
    return False

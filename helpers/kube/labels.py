"""Every key that kubeplace gives to an object: of labels, annotations, taints and extended resources."""


def own_key(name: str) -> str:
    """A key under kubeplace's prefix, for what only one case or helper cares about."""
    return f"kubeplace.test/{name}"


RUN_LABEL = own_key("run")
"""On every object, for clean-up."""
SANDBOX_LABEL = own_key("sandbox")
"""On a case's objects. Also the key of its nodes' taint."""
REVISION_LABEL = own_key("revision")
"""On a synthetic node, new with each write."""
LOCK_HOLDER_LABEL = own_key("holder")
KIND_CONFIG_LABEL = own_key("recipe")  # kept clusters carry this key
"""On a kind node: a hash of the image and configuration that it was made from."""
DEPLOYMENT_LABEL = own_key("deployment")
"""On a Karmada case's Deployment, for policies that select by label."""

COLLECTIONS_ANNOTATION = own_key("collections")
"""On a run's Lease: where, besides the usual places, the run has cluster-wide objects."""

SLOT = own_key("slot")
"""What cases contend for. No DaemonSet asks for it, so its pods neither take room nor become victims."""
SYNTHETIC = own_key("synthetic-node")
"""Only synthetic nodes offer this, and every confined pod asks for it."""
MARK = own_key("mark")
"""Every synthetic node offers this, for the marker pods of `pod_sync`."""
NOWHERE = own_key("nowhere")
"""No node offers this, so a pod that asks for it gets the scheduler's refusal."""
CANARY = own_key("canary")
"""What the pods that test the scheduler's knowledge of a disruption budget contend for."""
PROBE = own_key("probe")
"""Sends a copy of a user's pod to `explain`'s extender."""
WITNESS = own_key("witness")
"""What the pods that show any scheduler to have caught up take turns at."""

TURN_GATE = own_key("turn")
"""The scheduling gate at which a pod waits until `explain` hands it to the scheduler."""
LEFT_PENDING_GATE = own_key("left-pending")
"""The gate of a cluster's own Pending pod that `explain` was not asked about."""
INERT = own_key("inert")
"""The finalizer of a controller that `explain` loads only to be read."""
REDACTED = own_key("redacted")
"""An annotation on a pod template in a snapshot."""
EXTRA_REPLICA = own_key("extra-replica")
"""A label on the pods with which `explain --fit` fills a cluster."""

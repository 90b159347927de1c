"""Disruption budgets, whose status the real controller keeps."""

from collections.abc import Mapping

from kubeplace.helpers.cluster import Need
from kubeplace.helpers.errors import EnvironmentFault
from kubeplace.helpers.kube.manifests import Manifest, path_of
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.helpers.util.deadlines import SCHEDULING
from kubeplace.helpers.waiting import eventually

__all__ = ["budget", "create_counted"]

__tracebackhide__ = True


def budget(name: str, labels: Mapping[str, str], keep: int) -> Manifest:
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": name},
        "spec": {"minAvailable": keep, "selector": {"matchLabels": dict(labels)}},
    }


def create_counted(sandbox: Sandbox, manifest: Manifest, healthy: int) -> Manifest:
    """Create a budget, and wait until its controller has counted the `healthy` pods."""
    sandbox.cluster.require(Need.CONTROLLERS)
    created = sandbox.create(manifest)
    counted = {"observedGeneration": 1, "currentHealthy": healthy}
    eventually(
        lambda: sandbox.api.get(path_of(created))["status"],
        lambda status: counted.items() <= status.items(),
        what="the disruption controller to count the budget's pods",
        within=SCHEDULING,
        every=0.005,
        blame=EnvironmentFault,
    )
    return created

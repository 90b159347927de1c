"""Groups of pods that the scheduler places together or not at all, by the API of Kubernetes 1.37."""

from collections.abc import Sequence
from typing import Any

from kubeplace.helpers.kube.manifests import Manifest, name_of
from kubeplace.helpers.objects import merged, pod
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.helpers.util.deadlines import RETRY

__all__ = ["Gangs"]

__tracebackhide__ = True


class Gangs:
    def __init__(self, sandbox: Sandbox) -> None:
        sandbox.cluster.require_role("gangs")
        self._sandbox = sandbox

    def add_group(self, name: str, minimum: int | None, **spec: Any) -> Manifest:
        """With no `minimum` the group is no gang, and its pods go one by one."""
        policy = {"basic": {}} if minimum is None else {"gang": {"minCount": minimum}}
        return self._create("v1beta1", "PodGroup", name, policy, spec)

    def add_composite(self, name: str, minimum: int, **spec: Any) -> Manifest:
        """A gang of groups."""
        return self._create("v1alpha3", "CompositePodGroup", name, {"gang": {"minGroupCount": minimum}}, spec)

    def submit(self, group: str, *members: Manifest) -> list[str]:
        joining = {"spec": {"schedulingGroup": {"podGroupName": group}}}
        return [name_of(self._sandbox.submit(merged(member, joining))) for member in members]

    def nodes_of(self, members: Sequence[str]) -> list[str]:
        """Those of the members that have one, once the scheduler has got to a pod that came after them."""
        self._sandbox.pods.delete(self._sandbox.schedule(pod()).pod)
        listed = self._sandbox.api.items(self._sandbox.pods.path)
        return sorted(
            filter(None, (own["spec"].get("nodeName") for own in listed if name_of(own) in members))
        )

    def assert_refused(self, members: Sequence[str]) -> None:
        """Fail unless the scheduler calls every member unschedulable, and binds none."""
        for name in members:
            self._sandbox.wait_until_refused(name, "")
        assert self.nodes_of(members) == []

    def wait_until_bound(self, members: Sequence[str], how_many: int | None = None) -> list[str]:
        """The nodes of so many members, or of all."""
        return self._sandbox.pods.watch.until(
            lambda pods: sorted(
                filter(None, (pods[name]["spec"].get("nodeName") for name in members if name in pods))
            ),
            lambda nodes: len(nodes) >= (how_many or len(members)),
            what=f"{how_many or 'all'} of {', '.join(members)} to be bound",
            within=RETRY,
        )

    def _create(self, version: str, kind: str, name: str, policy: Manifest, spec: Manifest) -> Manifest:
        identity = {"apiVersion": f"scheduling.k8s.io/{version}", "kind": kind, "metadata": {"name": name}}
        return self._sandbox.create(identity | {"spec": {"schedulingPolicy": policy, **spec}})

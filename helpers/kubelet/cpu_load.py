"""Pods that burn CPU on real nodes."""

from collections.abc import Sequence
from typing import override

from kubeplace.helpers.errors import EnvironmentFault
from kubeplace.helpers.kube.manifests import name_of
from kubeplace.helpers.kubelet.real_pods import RealPods
from kubeplace.helpers.objects import merged

__tracebackhide__ = True


class Burners(RealPods):
    """Burners under CPU limits and, on each node that has one, a witness that uses the CPU left over."""

    @override
    def require_role(self) -> None:
        """An error, not a skip: a Windows pool's job that checks nothing must not stay green."""
        if missing := self.sandbox.cluster.missing_permissions("cpu-limits"):
            raise EnvironmentFault(f"cannot read the kubelets' stats: {missing}")

    def start(self, cpu_limits: Sequence[str]) -> None:
        """Return once a burner runs under each limit."""
        wanted = [
            self.manifest(self.platform.burn, {"limits": {"cpu": cpu, "memory": "1Gi"}}) for cpu in cpu_limits
        ]
        self.limits = dict(zip(self.place("burner", *wanted), cpu_limits, strict=True))
        """Each burner's CPU limit as it was sent."""
        self.witnesses: dict[str, str] = {}
        """By node."""
        for node in sorted(set(self.nodes.values())):
            witness = merged(self.manifest(self.platform.mop_up, {}), {"spec": {"nodeName": node}})
            self.witnesses[node] = name_of(self.sandbox.pods.create(witness, "witness", exact=False))
        # Not the witnesses: beside burners with no limit, they may get too little CPU even to start.
        self.wait_until_started(self.limits)

"""Feature gates that cases depend on, and whether a cluster has them on."""

import re
from dataclasses import dataclass

from kubeplace.helpers.errors import NewerThanRelease, Unavailable
from kubeplace.helpers.kube.client import Api, ApiError
from kubeplace.helpers.kube.version import Release

_METRIC = re.compile(rb'^kubernetes_feature_enabled\{name="(\w+)",[^}]*\} ([01])$', re.MULTILINE)


@dataclass(frozen=True)
class FeatureGate:
    name: str
    since: str
    """The first release that has the gate."""
    on_since: str | None = None
    """The first release that has it on by default."""

    def require(self, release: Release, reported: dict[str, bool]) -> None:
        """Skip unless the gate is on. One that is not `reported` is taken to have its default."""
        if release < Release.parse(self.since):
            raise NewerThanRelease(f"{self.name} exists from Kubernetes {self.since}; this is {release}")
        by_default = self.on_since is not None and release >= Release.parse(self.on_since)
        if not reported.get(self.name, by_default):
            # A gate that somebody switched off is no excuse under --require.
            raise (Unavailable if by_default else NewerThanRelease)(
                f"needs the feature gate {self.name}: pass --feature-gates={self.name}=true, "
                "or give that flag to an existing cluster's control plane"
            )


def reported_gates(api: Api) -> dict[str, bool]:
    """From the API server's metrics. Empty if the user may not read them."""
    try:
        metrics = api.read("GET", "/metrics", accept="text/plain")
    except ApiError:
        return {}
    return {name.decode(): state == b"1" for name, state in _METRIC.findall(metrics)}

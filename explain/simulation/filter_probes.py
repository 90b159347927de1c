"""Asking the real scheduler why it rules out each node.

It reports only how many nodes failed for each reason. So a copy of the pod is sent to a profile that runs
one filter, and an extender hears which nodes passed and turns them all down. A copy never lands.
"""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import override

from kubeplace.explain.inputs.manifests import Entry
from kubeplace.helpers.kube.labels import PROBE
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.objects import containers_of, merged
from kubeplace.helpers.scheduler.decision import Decision
from kubeplace.helpers.scheduler.extender import ExtenderServer
from kubeplace.helpers.scheduler.messages import MISSING_LABEL, parse_refusal, untolerated_taint
from kubeplace.helpers.scheduler.reference_models.selectors import barring_taints

ALL = "all"
# In the scheduler's order.
_FILTERS = frozendict(
    {
        "cordon": ("NodeUnschedulable",),
        "taints": ("TaintToleration",),
        "node-affinity": ("NodeAffinity",),
        "ports": ("NodePorts",),
        "resources": ("NodeResourcesFit",),
        "disks": ("VolumeRestrictions",),
        "volume-count": ("NodeVolumeLimits", "EBSLimits", "GCEPDLimits", "AzureDiskLimits"),
        "volume-affinity": ("VolumeBinding",),
        "volume-zone": ("VolumeZone",),
        "spread": ("PodTopologySpread",),
        "pod-affinity": ("InterPodAffinity",),
    }
)
_VOLUME_FILTERS = ("disks", "volume-count", "volume-affinity", "volume-zone")
_NODE_BORNE_VOLUMES = {"name", "configMap", "downwardAPI", "emptyDir", "hostPath", "projected", "secret"}


@dataclass(frozen=True)
class Probe:
    filter: str
    spec: Manifest
    """The pod's, cut down so that the filter has one reason left to give, where that can be done."""
    taint_key: str | None = None


@dataclass(frozen=True)
class ProbeResult:
    probe: Probe
    passed: frozenset[str]
    reasons: tuple[str, ...]

    @classmethod
    def of(cls, probe: Probe, passed: Sequence[str], decision: Decision) -> ProbeResult:
        refusal = parse_refusal(decision.message)
        reasons = (
            [said.removeprefix("node(s) ") for _, said in refusal.reasons] if refusal else [decision.message]
        )
        return cls(probe, frozenset(passed), tuple(filter(None, reasons)))


class Extender(ExtenderServer):
    """Records which nodes passed. It sees only pods that ask for PROBE."""

    def __init__(self) -> None:
        super().__init__(filter=self._record)
        self.passed: dict[str, list[str]] = {}

    @property
    @override
    def configuration(self) -> Manifest:
        return super().configuration | {"managedResources": [{"name": PROBE}]}

    def _record(self, asked: Manifest) -> Manifest:
        self.passed[asked["Pod"]["metadata"]["name"]] = asked["NodeNames"]
        return {"NodeNames": []}


def probe_profiles(profile: Manifest) -> Iterator[Manifest]:
    """Copies of a profile that never preempt. What the profile turns off stays off."""
    for name in (ALL, *_FILTERS):
        off = [*_FILTERS[other] for other in _FILTERS if name not in (ALL, other)]
        plugins = dict(profile.get("plugins") or {}) | {"postFilter": {"disabled": [{"name": "*"}]}}
        for point in ("preFilter", "filter"):
            given = plugins.get(point) or {}
            plugins[point] = {
                "enabled": [plugin for plugin in given.get("enabled") or [] if plugin["name"] not in off],
                "disabled": [*(given.get("disabled") or []), *({"name": plugin} for plugin in off)],
            }
        yield profile | {"schedulerName": _profile_name(profile["schedulerName"], name), "plugins": plugins}


def probe_pod(pod: Manifest, probe: Probe, name: str) -> Manifest:
    first, *others = probe.spec["containers"]
    marked = merged(first, {"resources": {"requests": {PROBE: "0"}, "limits": {PROBE: "0"}}})
    profile = _profile_name(pod["spec"]["schedulerName"], probe.filter)
    spec = probe.spec | {"containers": [marked, *others], "schedulerName": profile}
    return pod | {"metadata": pod["metadata"] | {"name": name}, "spec": spec}


def probes_for(spec: Manifest, refused: Sequence[Entry]) -> Iterator[Probe]:
    """One probe for each reason that these nodes could have been refused for."""
    if any(node.spec.get("unschedulable") for node in refused):
        yield Probe("cordon", spec)
    keys = sorted({taint["key"] for node in refused for taint in barring_taints(node.manifest)})
    for key in keys:
        others = [{"key": other, "operator": "Exists"} for other in keys if other != key]
        yield Probe("taints", merged(spec, {"tolerations": others}), key)
    yield Probe("node-affinity", spec)
    if any(
        port.get("hostPort")
        for container in containers_of({"spec": spec})
        for port in container.get("ports", [])
    ):
        yield Probe("ports", spec)
    for resource in [None, *sorted({*amounts for amounts in _amounts(spec)})]:
        yield Probe("resources", _requesting_only(spec, resource))
    if any(volume.keys() - _NODE_BORNE_VOLUMES for volume in spec.get("volumes", [])):
        yield from (Probe(name, spec) for name in _VOLUME_FILTERS)
    yield Probe("spread", spec)
    yield Probe("pod-affinity", spec | {"affinity": {}})
    for kind in sorted(spec.get("affinity", {}).keys() - {"nodeAffinity"}):
        yield Probe("pod-affinity", spec | {"affinity": {kind: spec["affinity"][kind]}})


def reasons_by_node(
    all_filters: ProbeResult, results: Sequence[ProbeResult], refused: Sequence[Entry]
) -> dict[str, list[str]]:
    reasons: dict[str, list[str]] = {node.name: [] for node in refused}
    baselines: dict[str, ProbeResult] = {}
    for result in results:
        # A filter's first probe asks for nothing, so what it finds shows again in the later ones.
        baseline = baselines.setdefault(result.probe.filter, result)
        alone = baseline is result or result.probe.taint_key is not None
        said = [reason for reason in result.reasons if alone or reason not in baseline.reasons]
        for node in refused:
            if node.name not in result.passed and (alone or node.name in baseline.passed):
                reasons[node.name].append(_reason(result.probe, said, node))
    # What is left was refused by a filter of the user's own build.
    return {
        name: list(dict.fromkeys(found or [" or ".join(all_filters.reasons)]))
        for name, found in reasons.items()
    }


def _reason(probe: Probe, said: Sequence[str], node: Entry) -> str:
    if probe.taint_key is not None:
        values = {
            taint.get("value", "")
            for taint in barring_taints(node.manifest)
            if taint["key"] == probe.taint_key
        }
        return untolerated_taint(probe.taint_key, " or ".join(sorted(values)))
    if probe.filter == "spread":
        constraints = probe.spec.get("topologySpreadConstraints", [])
        keys = {
            constraint["topologyKey"]
            for constraint in constraints
            if constraint["whenUnsatisfiable"] == "DoNotSchedule"
        }
        unlabelled = not keys <= node.manifest["metadata"].get("labels", {}).keys()
        said = [reason for reason in said if not keys or (MISSING_LABEL in reason) == unlabelled] or said
    return " or ".join(said)


def _profile_name(profile: str, filter_name: str) -> str:
    return f"{profile}.probe-{filter_name}"


def _amounts(spec: Manifest) -> list[Manifest]:
    """Every mapping in the spec from a resource to an amount of it."""
    resources = [holder.get("resources", {}) for holder in (spec, *containers_of({"spec": spec}))]
    return [
        spec.get("overhead", {}),
        *(given.get(side, {}) for given in resources for side in ("requests", "limits")),
    ]


def _requesting_only(spec: Manifest, resource: str | None) -> Manifest:
    cut = deepcopy(spec)
    for amounts in _amounts(cut):
        for other in amounts.keys() - {resource}:
            # Not removed: the API server refuses huge pages with neither CPU nor memory.
            amounts[other] = "0"
    return cut

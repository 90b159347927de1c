"""Asking the real scheduler why it rules out each node.

It reports only how many nodes failed for each reason. So a copy of the pod is sent to a profile that runs
one filter, and an extender hears which nodes passed and turns them all down. A copy never lands.
"""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from uuid import uuid4

from kubeplace.explain.inputs.workloads import controller_of, naming_its_claims
from kubeplace.helpers.kube.labels import PROBE
from kubeplace.helpers.kube.manifests import Manifest, name_of
from kubeplace.helpers.objects import containers_of, merged
from kubeplace.helpers.scheduler.messages import MISSING_LABEL, parse_refusal, untolerated_taint
from kubeplace.helpers.scheduler.reference_models.selectors import barring_taints

ALL = "all"
PREEMPTION = "preemption"
"""Every filter, and then the search for victims."""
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
        "devices": ("DynamicResources",),
        "node-features": ("NodeDeclaredFeatures",),
    }
)
_VOLUME_FILTERS = ("disks", "volume-count", "volume-affinity", "volume-zone")
NODE_BORNE_VOLUMES = {"name", "configMap", "downwardAPI", "emptyDir", "hostPath", "projected", "secret"}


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
    message: str
    """The scheduler's refusal."""
    could_preempt: bool = False

    @property
    def reasons(self) -> list[str]:
        refusal = parse_refusal(self.message)
        reasons = (
            [said.removeprefix("node(s) ") for _, said in refusal.reasons] if refusal else [self.message]
        )
        return [reason for reason in reasons if reason and not reason.startswith(PREEMPTION)]


def probe_profiles(profile: Manifest) -> Iterator[Manifest]:
    """Copies of a profile. What the profile turns off stays off."""
    none = {"disabled": [{"name": "*"}]}
    for name in (ALL, PREEMPTION, *_FILTERS):
        off = [*_FILTERS[other] for other in _FILTERS if name not in (ALL, PREEMPTION, other)]
        # A pod that is held back before the queue would get no answer at all.
        plugins = dict(profile.get("plugins") or {}) | {"preEnqueue": none}
        if name != PREEMPTION:
            plugins["postFilter"] = none
        for point in ("preFilter", "filter"):
            given = plugins.get(point) or {}
            plugins[point] = {
                "enabled": [plugin for plugin in given.get("enabled") or [] if plugin["name"] not in off],
                "disabled": [*(given.get("disabled") or []), *({"name": plugin} for plugin in off)],
            }
        yield profile | {"schedulerName": _profile_name(profile["schedulerName"], name), "plugins": plugins}


def probed_spec(pod: Manifest) -> Manifest:
    return naming_its_claims(pod) | {"schedulingGates": []}


def probe_pod(pod: Manifest, probe: Probe) -> Manifest:
    first, *others = probe.spec["containers"]
    marked = merged(first, {"resources": {"requests": {PROBE: "0"}, "limits": {PROBE: "0"}}})
    profile = _profile_name(pod["spec"]["schedulerName"], probe.filter)
    uid = str(uuid4())
    # The scheduler finds an owner by its name. Controllers go by UID, so none counts or adopts this copy.
    owner = controller_of(pod) or {
        "apiVersion": "v1",
        "kind": "Pod",
        "name": name_of(pod),
        "controller": True,
    }
    metadata = pod["metadata"] | {
        "name": f"probe-{uid}",
        "uid": uid,
        "ownerReferences": [owner | {"uid": uid}],
    }
    spec = probe.spec | {"containers": [marked, *others], "schedulerName": profile}
    return pod | {"metadata": metadata | {"finalizers": []}, "spec": spec, "status": {"phase": "Pending"}}


def probes_for(spec: Manifest, refused: Sequence[Manifest]) -> Iterator[Probe]:
    """One probe for each reason that these nodes could have been refused for."""
    if any(node.get("spec", {}).get("unschedulable") for node in refused):
        yield Probe("cordon", spec)
    keys = sorted({taint["key"] for node in refused for taint in barring_taints(node)})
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
    if any(volume.keys() - NODE_BORNE_VOLUMES for volume in spec.get("volumes", [])):
        yield from (Probe(name, spec) for name in _VOLUME_FILTERS)
    yield Probe("spread", spec)
    yield Probe("pod-affinity", spec | {"affinity": {}})
    for kind in sorted(spec.get("affinity", {}).keys() - {"nodeAffinity"}):
        yield Probe("pod-affinity", spec | {"affinity": {kind: spec["affinity"][kind]}})
    if spec.get("resourceClaims") or any(
        "/" in resource for amounts in _amounts(spec) for resource in amounts
    ):
        yield Probe("devices", spec)
    yield Probe("node-features", spec)


def reasons_by_node(
    all_filters: ProbeResult, results: Sequence[ProbeResult], refused: Sequence[Manifest]
) -> dict[str, list[str]]:
    reasons: dict[str, list[str]] = {name_of(node): [] for node in refused}
    baselines: dict[str, ProbeResult] = {}
    for result in results:
        # A filter's first probe asks for nothing, so what it finds shows again in the later ones.
        baseline = baselines.setdefault(result.probe.filter, result)
        alone = baseline is result or result.probe.taint_key is not None
        said = [reason for reason in result.reasons if alone or reason not in baseline.reasons]
        for node in refused:
            if name_of(node) not in result.passed and (alone or name_of(node) in baseline.passed):
                reasons[name_of(node)].append(_reason(result.probe, said, node))
    # What is left was refused by a filter of the user's own build.
    return {
        name: list(dict.fromkeys(found or [" or ".join(all_filters.reasons)]))
        for name, found in reasons.items()
    }


def _reason(probe: Probe, said: Sequence[str], node: Manifest) -> str:
    if probe.taint_key is not None:
        values = {taint.get("value", "") for taint in barring_taints(node) if taint["key"] == probe.taint_key}
        return untolerated_taint(probe.taint_key, " or ".join(sorted(values)))
    if probe.filter == "spread":
        constraints = probe.spec.get("topologySpreadConstraints", [])
        keys = {
            constraint["topologyKey"]
            for constraint in constraints
            if constraint["whenUnsatisfiable"] == "DoNotSchedule"
        }
        unlabelled = not keys <= node["metadata"].get("labels", {}).keys()
        said = [reason for reason in said if not keys or (MISSING_LABEL in reason) == unlabelled] or said
    return " or ".join(said) or f"was set aside by {_FILTERS[probe.filter][0]}, which gave no reason"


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

"""Reading the profiles out of a KubeSchedulerConfiguration, by upstream's rules for merging plugin lists."""

from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from kubeplace.helpers.errors import BadInput
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.scheduler import configuration_schema as schema
from kubeplace.helpers.scheduler.profile import (
    BALANCE,
    CONFIG_KIND,
    DEFAULT_SCHEDULER,
    DEFAULT_WEIGHTS,
    FIT,
    SHAPED,
    UNMODELLED_WEIGHTS,
    Profile,
    ScoringStrategy,
)
from kubeplace.helpers.util.config_files import read_mapping
from kubeplace.helpers.util.text import printable
from kubeplace.helpers.util.validation import Place, dotted, without_nulls

# Upstream's other plugins. None scores a pod that has no volume, device or group.
_NOT_SCORING = frozenset(
    [
        "AzureDiskLimits",
        "CinderLimits",
        "DefaultBinder",
        "DefaultPreemption",
        "DeferredPodScheduling",
        "DynamicResources",
        "EBSLimits",
        "GCEPDLimits",
        "GangScheduling",
        "NodeDeclaredFeatures",
        "NodeName",
        "NodePorts",
        "NodeUnschedulable",
        "NodeVolumeLimits",
        "PodGroupPodsCount",
        "PrioritySort",
        "SchedulingGates",
        "TopologyPlacementGenerator",
        "VolumeBinding",
        "VolumeRestrictions",
        "VolumeZone",
    ]
)
_PREEMPTION = "DefaultPreemption"

type Unknown = Literal["forbid", "ignore"]
"""What to do about a field that kubeplace does not know."""


def read_configuration(path: Path) -> Manifest:
    config = read_mapping(path, "scheduler configuration")
    if config.get("kind") != CONFIG_KIND["kind"]:
        raise BadInput(f"{path} is not a scheduler configuration: its kind must be {CONFIG_KIND['kind']}")
    return config


def profiles_of(config: Manifest, origin: object, unknown: Unknown = "forbid") -> dict[str, Profile]:
    """By name. `origin` names the configuration in errors."""
    checked = _checked(config, schema.Configuration, origin, (), unknown)
    entries, found = checked.get("profiles") or [{}], {}
    for index, entry in enumerate(entries):
        place = ("profiles", index)
        name = entry.get("schedulerName", DEFAULT_SCHEDULER if len(entries) == 1 else "")
        if not name or name in found:
            raise BadInput(f"{origin}: {dotted(place)} needs a schedulerName of its own")
        arguments = {}
        for position, given in enumerate(entry.get("pluginConfig", [])):
            if declared := schema.ARGUMENTS.get(given["name"]):
                within = (*place, "pluginConfig", position, "args")
                arguments[given["name"]] = _checked(given.get("args", {}), declared, origin, within, unknown)
        if complaint := _contradiction(arguments):
            raise BadInput(f"{origin}: {dotted(place)}: {complaint}")
        found[name] = _profile(name, entry, arguments, checked)
    return found


def _checked(value: Any, declared: Any, origin: object, place: Place, unknown: Unknown) -> Manifest:
    try:
        checked: Manifest = TypeAdapter(declared).validate_python(_cleaned(value), extra=unknown, strict=True)
    except ValidationError as invalid:
        error = invalid.errors(include_input=False)[0]
        cause = "there is no such field" if error["type"] == "extra_forbidden" else error["msg"]
        where = dotted((*place, *error["loc"]))
        raise BadInput(printable(f"{origin}: {where}: {cause[0].lower()}{cause[1:]}")) from None
    return checked


def _cleaned(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_cleaned, value))
    if isinstance(value, dict):
        return {key: _cleaned(part) for key, part in without_nulls(value).items()}
    return value


def _contradiction(arguments: dict[str, Manifest]) -> str | None:
    strategy, spread = (
        arguments.get(FIT, {}).get("scoringStrategy", {}),
        arguments.get("PodTopologySpread", {}),
    )
    used = [
        point.get("utilization", 0) for point in strategy.get("requestedToCapacityRatio", {}).get("shape", [])
    ]
    if strategy.get("type") == SHAPED and (not used or used != sorted({*used})):
        return f"{SHAPED} needs a shape whose utilization rises from point to point"
    if spread.get("defaultConstraints") and spread.get("defaultingType") != "List":
        return "defaultConstraints need `defaultingType: List`"
    return None


def _profile(name: str, entry: Manifest, arguments: dict[str, Manifest], config: Manifest) -> Profile:
    plugins, stock = entry.get("plugins", {}), Profile()
    scoring = _enabled_at("score", plugins, DEFAULT_WEIGHTS | UNMODELLED_WEIGHTS)
    added = arguments.get("NodeAffinity", {}).get("addedAffinity", {})
    pod_affinity, spread = arguments.get("InterPodAffinity", {}), arguments.get("PodTopologySpread", {})
    shaped = [given["name"] for given in entry.get("pluginConfig", []) if given.get("args", {}).get("shape")]
    listed = spread.get("defaultingType") == "List"
    return Profile(
        name,
        frozendict({plugin: scoring.get(plugin, 0) for plugin in DEFAULT_WEIGHTS}),
        _strategy(arguments.get(FIT, {}).get("scoringStrategy")),
        tuple(given["name"] for given in arguments.get(BALANCE, {}).get("resources", [])) or stock.balanced,
        tuple(added.get("requiredDuringSchedulingIgnoredDuringExecution", {}).get("nodeSelectorTerms", [])),
        tuple(added.get("preferredDuringSchedulingIgnoredDuringExecution", [])),
        pod_affinity.get("hardPodAffinityWeight", stock.hard_pod_affinity_weight),
        pod_affinity.get("ignorePreferredTermsOfExistingPods", False),
        tuple(spread.get("defaultConstraints", [])) if listed else None,
        entry.get("percentageOfNodesToScore", config.get("percentageOfNodesToScore")) or 0,
        _PREEMPTION in _enabled_at("postFilter", plugins, frozendict({_PREEMPTION: 1})),
        tuple(plugin for plugin in scoring if plugin not in DEFAULT_WEIGHTS and plugin not in _NOT_SCORING),
        tuple(
            plugin
            for plugin, weight in UNMODELLED_WEIGHTS.items()
            if scoring.get(plugin) != weight or plugin in shaped
        ),
        tuple(extender for extender in config.get("extenders", []) if extender.get("prioritizeVerb")),
    )


def _enabled_at(point: str, plugins: Manifest, defaults: frozendict[str, int]) -> dict[str, int]:
    """With their weights. `multiPoint` overrides the defaults, and the extension point overrides that."""
    enabled = dict(defaults)
    for layer in (plugins.get("multiPoint", {}), plugins.get(point, {})):
        disabled = {plugin["name"] for plugin in layer.get("disabled", [])}
        enabled = {name: weight for name, weight in enabled.items() if not disabled & {name, "*"}}
        # Named again with no weight, a plugin has weight 1, and not its default.
        enabled |= {plugin["name"]: plugin.get("weight") or 1 for plugin in layer.get("enabled", [])}
    return enabled


def _strategy(given: Manifest | None) -> ScoringStrategy:
    if given is None:
        return ScoringStrategy()
    resources: dict[str, int] = {}
    for resource in given.get("resources", []):
        resources[resource["name"]] = resources.get(resource["name"], 0) + (resource.get("weight") or 1)
    points = given.get("requestedToCapacityRatio", {}).get("shape", []) if given["type"] == SHAPED else []
    return ScoringStrategy(
        given["type"],
        frozendict(resources) or ScoringStrategy().resources,
        tuple((point.get("utilization", 0), point.get("score", 0)) for point in points),
    )

"""The fields of a KubeSchedulerConfiguration, for a file that no scheduler here has checked."""

import re
from typing import Annotated, Any, Literal, Required, TypedDict

from pydantic import AfterValidator, Field
from pydantic_core import PydanticCustomError

from kubeplace.helpers.scheduler.profile import BALANCE, FIT

type _Percent = Annotated[int, Field(ge=0, le=100)]
type _Policy = Literal["Honor", "Ignore"]

_EXTENSION_POINTS = [
    "multiPoint",
    "preEnqueue",
    "queueSort",
    "preFilter",
    "filter",
    "postFilter",
    "preScore",
    "score",
    "reserve",
    "permit",
    "preBind",
    "bind",
    "postBind",
    "placementGenerate",
    "placementScore",
    "podGroupPostFilter",
]


class _Plugin(TypedDict, total=False):
    name: Required[str]
    weight: Annotated[int, Field(ge=0)]


class _PluginSet(TypedDict, total=False):
    enabled: list[_Plugin]
    disabled: list[_Plugin]


_Plugins: Any = TypedDict("_Plugins", dict.fromkeys(_EXTENSION_POINTS, _PluginSet), total=False)  # type: ignore[misc]


class _PluginConfig(TypedDict, total=False):
    name: Required[str]
    args: dict[str, Any]


class _Profile(TypedDict, total=False):
    schedulerName: str
    percentageOfNodesToScore: _Percent
    plugins: _Plugins
    pluginConfig: list[_PluginConfig]


class _Typed(TypedDict, total=False):
    apiVersion: str
    kind: str


class Configuration(_Typed, total=False):
    profiles: list[_Profile]
    percentageOfNodesToScore: _Percent
    extenders: list[dict[str, Any]]
    clientConnection: Any
    delayCacheUntilActive: Any
    enableContentionProfiling: Any
    enableProfiling: Any
    leaderElection: Any
    parallelism: Any
    podInitialBackoffSeconds: Any
    podMaxBackoffSeconds: Any


class _Resource(TypedDict, total=False):
    name: Required[str]
    weight: _Percent


class _Point(TypedDict, total=False):
    utilization: _Percent
    score: Annotated[int, Field(ge=0, le=10)]


class _Shape(TypedDict, total=False):
    shape: list[_Point]


class _Strategy(TypedDict, total=False):
    type: Required[Literal["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"]]
    resources: list[_Resource]
    requestedToCapacityRatio: _Shape


class _Fit(_Typed, total=False):
    scoringStrategy: _Strategy
    ignoredResources: list[str]
    ignoredResourceGroups: list[str]


class _Balance(_Typed, total=False):
    resources: list[_Resource]


class _Rule(TypedDict, total=False):
    key: Required[str]
    operator: Required[Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]]
    values: list[str]


def _comparable(rule: _Rule) -> _Rule:
    if rule["operator"] in ("Gt", "Lt") and not re.fullmatch("[0-9]+", " ".join(rule.get("values", []))):
        raise PydanticCustomError(
            "comparison", "the operator {name} takes one whole number", {"name": rule["operator"]}
        )
    return rule


class _Term(TypedDict, total=False):
    matchExpressions: list[Annotated[_Rule, AfterValidator(_comparable)]]
    matchFields: list[_Rule]


class _NodeSelector(TypedDict):
    nodeSelectorTerms: list[_Term]


class _Preference(TypedDict):
    weight: int
    preference: _Term


class _AddedAffinity(TypedDict, total=False):
    requiredDuringSchedulingIgnoredDuringExecution: _NodeSelector
    preferredDuringSchedulingIgnoredDuringExecution: list[_Preference]


class _NodeAffinity(_Typed, total=False):
    addedAffinity: _AddedAffinity


class _PodAffinity(_Typed, total=False):
    hardPodAffinityWeight: _Percent
    ignorePreferredTermsOfExistingPods: bool


class _Constraint(TypedDict, total=False):
    maxSkew: Required[Annotated[int, Field(ge=1)]]
    topologyKey: Required[str]
    whenUnsatisfiable: Required[Literal["DoNotSchedule", "ScheduleAnyway"]]
    minDomains: int
    nodeAffinityPolicy: _Policy
    nodeTaintsPolicy: _Policy
    matchLabelKeys: list[str]


class _Spread(_Typed, total=False):
    defaultingType: Literal["System", "List"]
    defaultConstraints: list[_Constraint]


ARGUMENTS: frozendict[str, Any] = frozendict(
    {
        FIT: _Fit,
        BALANCE: _Balance,
        "NodeAffinity": _NodeAffinity,
        "InterPodAffinity": _PodAffinity,
        "PodTopologySpread": _Spread,
    }
)

"""Kubernetes objects from a user's files, each with the place where it was found."""

import json
import os
import sys
from collections.abc import Callable, Iterator
from copy import replace
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

import yaml
from pydantic import TypeAdapter

from kubeplace.explain.inputs.documents import Document, decimal_number, parse
from kubeplace.explain.inputs.kinds import KINDS, WORKLOADS
from kubeplace.helpers.errors import BadInput
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.objects import MIB
from kubeplace.helpers.util.config_files import describe
from kubeplace.helpers.util.text import printable
from kubeplace.helpers.util.validation import Place, mapping, mappings, validated

MAX_FILE_BYTES = 2048 * MIB
STANDARD_INPUT = "-"

# The parts that kubeplace reads itself. The API server checks everything else.
_METADATA = mapping(
    {
        **dict.fromkeys(("name", "generateName", "namespace", "uid", "creationTimestamp"), str),
        **dict.fromkeys(("labels", "annotations"), dict),
        "ownerReferences": mappings({"kind": str, "name": str}),
    }
)
_RESOURCES = mapping({"requests": dict, "limits": dict})
_CONTAINERS = mappings({"name": str, "image": str, "resources": _RESOURCES, "ports": list[dict[str, Any]]})
_CONDITIONS = mappings({"type": str})
_TERM = {
    "labelSelector": mapping({"matchExpressions": mappings({"key": str})}),
    "namespaceSelector": dict,
    **dict.fromkeys(("matchLabelKeys", "mismatchLabelKeys"), list[str]),
}
_POD_AFFINITY = mapping(
    {
        "requiredDuringSchedulingIgnoredDuringExecution": mappings(_TERM),
        "preferredDuringSchedulingIgnoredDuringExecution": mappings({"podAffinityTerm": mapping(_TERM)}),
    }
)
_POD_SPEC = mapping(
    {
        **dict.fromkeys(("nodeName", "priorityClassName", "runtimeClassName", "schedulerName"), str),
        **dict.fromkeys(("containers", "initContainers"), _CONTAINERS),
        "affinity": mapping({"podAffinity": _POD_AFFINITY, "podAntiAffinity": _POD_AFFINITY}),
        "nodeSelector": dict,
        "priority": int,
        **dict.fromkeys(("resourceClaims", "schedulingGates", "tolerations"), list[dict[str, Any]]),
        "topologySpreadConstraints": mappings(_TERM),
        "volumes": mappings({"name": str, "persistentVolumeClaim": mapping({"claimName": str})}),
    }
)
_WORKLOAD_SPEC = mapping(
    {
        **dict.fromkeys(("replicas", "parallelism", "completions"), int),
        "ordinals": mapping({"start": int}),
        "updateStrategy": dict,
        "selector": mapping({"matchLabels": dict}),
        "template": mapping({"metadata": _METADATA, "spec": _POD_SPEC}),
        "volumeClaimTemplates": mappings({"metadata": _METADATA}),
    }
)
_NODE_STATUS = {
    **dict.fromkeys(("allocatable", "capacity"), dict),
    "conditions": _CONDITIONS,
    "images": mappings({"names": list[str]}),
    "nodeInfo": mapping({"kubeletVersion": str}),
}
_POD_STATUS = {
    **dict.fromkeys(("phase", "startTime"), str),
    **dict.fromkeys(("containerStatuses", "initContainerStatuses"), list[dict[str, Any]]),
    "conditions": list[dict[str, Any]],
}
_FIELDS_OF: dict[str, Manifest] = {
    "Node": {"spec": mapping({"taints": mappings({"key": str})}), "status": mapping(_NODE_STATUS)},
    **{kind: {"spec": _WORKLOAD_SPEC} for kind in WORKLOADS},
    "Pod": {"spec": _POD_SPEC, "status": mapping(_POD_STATUS)},
    "CronJob": {"spec": mapping({"jobTemplate": mapping({"metadata": _METADATA, "spec": _WORKLOAD_SPEC})})},
    "HorizontalPodAutoscaler": {"spec": mapping({"scaleTargetRef": mapping({"kind": str, "name": str})})},
    "MutatingWebhookConfiguration": {"webhooks": mappings({"rules": mappings({"resources": list[str]})})},
    "PersistentVolumeClaim": {"spec": mapping({"volumeName": str})},
    "ResourceClaim": {"status": mapping({"reservedFor": list[dict[str, Any]]})},
}
# No cluster adds kinds to these groups, so any other kind in them is misspelt.
_CLOSED_GROUPS = ("v1", "apps/v1", "batch/v1")
_THEIR_KINDS = {
    *KINDS,
    *("Binding", "ComponentStatus", "ConfigMap", "ControllerRevision", "Endpoints", "Event"),
    *("List", "PodTemplate", "Secret", "ServiceAccount"),
}
# What one API server adds to an object, and another would refuse or never let go of.
_BOOKKEEPING = (
    *("creationTimestamp", "deletionGracePeriodSeconds", "deletionTimestamp", "finalizers"),
    *("generation", "managedFields", "resourceVersion", "selfLink", "uid"),
)


type Key = tuple[str, str, str]
"""Kind, namespace and name."""


@dataclass(frozen=True)
class Entry:
    """One object of the user's, with a name and without bookkeeping."""

    manifest: Manifest
    origin: str
    """The file and the line."""
    dumped: bool = False
    """Whether it came out of a cluster, and so has no misspelt field."""
    terminating: bool = False
    generated: bool = False
    """Whether its name is only a `generateName`, which others may share."""
    has_no_namespace: bool = False
    """Whether it needs a namespace and named none."""
    uid: str = ""
    created: str = ""

    @property
    def kind(self) -> str:
        return str(self.manifest["kind"])

    @property
    def name(self) -> str:
        return str(self.manifest["metadata"]["name"])

    @property
    def namespace(self) -> str:
        return str(self.manifest["metadata"].get("namespace", ""))

    @property
    def spec(self) -> Manifest:
        return self.manifest.get("spec") or {}

    @property
    def status(self) -> Manifest:
        return self.manifest.get("status") or {}

    @property
    def metadata(self) -> Manifest:
        metadata: Manifest = self.manifest["metadata"]
        return metadata

    @property
    def key(self) -> Key:
        return self.kind, self.namespace, self.name

    @property
    def full_name(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    @property
    def title(self) -> str:
        return f"{self.kind} {self.full_name}"

    def identified(self, **metadata: str) -> Entry:
        """A copy with another name or namespace."""
        return self.having(metadata=self.manifest["metadata"] | metadata)

    def having(self, **parts: Any) -> Entry:
        """A copy with these top-level parts replaced."""
        return replace(self, manifest=self.manifest | parts)

    def mistake(self, cause: str) -> BadInput:
        return BadInput(printable(f"{self.origin}: {self.title}: {cause}"))


def path_from(text: str | Path) -> Path:
    """As in a shell, a `~name` that is nobody's home stays as it is. `Path.expanduser` would raise."""
    return Path(os.path.expanduser(text))  # noqa: PTH111


def source_name(source: str | Path) -> str:
    return "standard input" if source == STANDARD_INPUT else str(source)


def read_manifests(source: str | Path) -> list[Entry]:
    """The objects in a file, or in standard input for `-`."""
    name = source_name(source)
    return [*entries_at(document, (), name) for document in read_documents(source, name, _parse_json_or_yaml)]


def read_documents(
    source: str | Path, name: str, parse: Callable[[bytes], list[Document]] = parse
) -> list[Document]:
    try:
        if source == STANDARD_INPUT:
            return parse(_content(sys.stdin.buffer, name))
        with path_from(source).open("rb") as stream:
            return parse(_content(stream, name))
    except OSError as error:
        raise BadInput(printable(f"cannot read {name}: {error.strerror}")) from None
    except yaml.YAMLError as error:
        raise BadInput(printable(f"{name}, {describe(error)}")) from None


def entries_at(document: Document, place: Place, file: str, implied: str = "") -> Iterator[Entry]:
    """The object at that place, or all those in a list. The items of a NodeList leave their kind implied."""
    value = document.value
    for step in place:
        value = value[step]
    origin = document.locate(file, place)
    if isinstance(value, list):
        for index in range(len(value)):
            yield from entries_at(document, (*place, index), file, implied)
    elif not isinstance(value, dict) or not isinstance(kind := value.get("kind") or implied or None, str):
        raise BadInput(printable(f"{origin}: this is not a Kubernetes object: it has no kind"))
    elif kind.endswith("List") and "items" in value:
        if value["items"] is not None:
            yield from entries_at(document, (*place, "items"), file, kind.removesuffix("List"))
    else:
        yield _entry(value | {"kind": kind}, origin)


def _parse_json_or_yaml(content: bytes) -> list[Document]:
    """As kubectl does. JSON is YAML too, but `json` reads a large dump many times faster."""
    try:
        value = json.loads(content, parse_float=decimal_number, object_pairs_hook=_with_distinct_keys)
    except ValueError, RecursionError:
        return parse(content)
    return [] if value is None else [Document(value, {})]


def _with_distinct_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(built := dict(pairs)) < len(pairs):
        raise ValueError  # for the YAML reader to say where
    return built


def _content(stream: BinaryIO, name: str) -> bytes:
    # A pipe has no size, so it is read until it ends or passes the limit.
    if os.fstat(stream.fileno()).st_size <= MAX_FILE_BYTES:
        content = stream.read(MAX_FILE_BYTES + 1)
        if len(content) <= MAX_FILE_BYTES:
            return content
    raise BadInput(printable(f"{name} is larger than the limit of {MAX_FILE_BYTES // MIB} MiB"))


def _entry(value: Manifest, origin: str) -> Entry:
    value = value | {"kind": (kind := _kind_of(value))}
    if value.get("apiVersion") in _CLOSED_GROUPS and kind not in _THEIR_KINDS:
        raise BadInput(printable(f"{origin}: Kubernetes has no kind {kind!r}"))
    manifest = validated(value, _adapter(kind), origin)
    given = manifest.get("metadata", {})
    metadata = {key: part for key, part in given.items() if key not in _BOOKKEEPING}
    metadata["name"] = given.get("name") or given.get("generateName", "").rstrip("-")
    if not metadata["name"] and kind in KINDS:
        raise BadInput(f"{printable(origin)}: this {kind} has no metadata.name")
    namespace = metadata.pop("namespace", "")
    namespaced = kind not in KINDS or KINDS[kind].namespaced
    if namespaced:
        metadata["namespace"] = namespace or "default"
    return Entry(
        manifest | {"apiVersion": _api_version(manifest), "metadata": metadata},
        origin,
        dumped="uid" in given or "resourceVersion" in given,
        terminating="deletionTimestamp" in given,
        generated=not given.get("name"),
        has_no_namespace=namespaced and not namespace,
        uid=given.get("uid", ""),
        created=given.get("creationTimestamp", ""),
    )


@cache
def _adapter(kind: str) -> TypeAdapter[Manifest]:
    usual = {"spec": dict, "status": dict} if kind in KINDS else {}
    return TypeAdapter(
        mapping({"apiVersion": str, "metadata": _METADATA, **usual, **_FIELDS_OF.get(kind, {})})
    )


def _api_version(manifest: Manifest) -> str:
    """Only autoscalers and devices are in use in more than one version."""
    given, kind = manifest.get("apiVersion", ""), manifest["kind"]
    has_versions = given.startswith(("autoscaling/", "resource.k8s.io/", "admissionregistration.k8s.io/"))
    return str(given if has_versions or kind not in KINDS else KINDS[kind].api_version)


def _kind_of(value: Manifest) -> str:
    """With its group, if it only shares a name with a kind that we read, as Knative's Service does."""
    kind, group = str(value["kind"]), str(value.get("apiVersion", "")).rpartition("/")[0]
    foreign = "." in group and not group.endswith(".k8s.io")
    # Such as OpenKruise's StatefulSet, which makes its pods as the original does.
    makes_pods = kind in WORKLOADS and isinstance(spec := value.get("spec"), dict) and "template" in spec
    return f"{kind}.{group}" if foreign and not makes_pods and kind in _THEIR_KINDS else kind

"""Karmada's propagation policies, and the claims that they leave on a Deployment."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, override

from kubeplace.helpers.karmada.federation import Federation
from kubeplace.helpers.kube.labels import DEPLOYMENT_LABEL
from kubeplace.helpers.kube.manifests import Manifest, name_of
from kubeplace.helpers.objects import NO_REQUESTS, pod

POLICY_API = "policy.karmada.io/v1alpha1"
DUPLICATED = {"replicaSchedulingType": "Duplicated"}


class Kind(StrEnum):
    PP = "PropagationPolicy"
    CPP = "ClusterPropagationPolicy"


PP, CPP = Kind.PP, Kind.CPP


@dataclass(frozen=True)
class Policy:
    """A policy under the short name that its case gave it."""

    kind: Kind
    name: str

    @override
    def __repr__(self) -> str:
        return f"{self.kind} {self.name}"


def policy_manifest(
    federation: Federation, kind: Kind, name: str, selector: Manifest, member: int, **spec: Any
) -> Manifest:
    # With the namespace as its owner, a cluster-wide policy goes when that does, also after a kill.
    owner = {"apiVersion": "v1", "kind": "Namespace", "name": federation.namespace}
    scope: dict[Kind, Manifest] = {
        PP: {"namespace": federation.namespace},
        CPP: {"ownerReferences": [owner | {"uid": federation.home["metadata"]["uid"]}]},
    }
    return {
        "apiVersion": POLICY_API,
        "kind": kind.value,
        "metadata": {"name": name, "labels": federation.labels, **scope[kind]},
        "spec": {
            "resourceSelectors": [selector],
            "placement": {"clusterAffinity": {"clusterNames": [federation.members[member].name]}},
            **{field: value for field, value in spec.items() if value is not None},
        },
    }


def selecting(federation: Federation, name: str) -> Manifest:
    return {"apiVersion": "apps/v1", "kind": "Deployment", "namespace": federation.namespace, "name": name}


def deployment_manifest(
    federation: Federation, name: str, replicas: int = 1, requests: Mapping[str, str] = NO_REQUESTS
) -> Manifest:
    """Paused from the start, so that a real member makes no ReplicaSet and runs no pod."""
    labels = {DEPLOYMENT_LABEL: name}
    template = pod(labels, images=["kubeplace.invalid/never-pulled"], requests=requests)
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "namespace": federation.namespace, "labels": federation.labels | labels},
        "spec": {
            "replicas": replicas,
            "paused": True,
            "selector": {"matchLabels": labels},
            "template": {part: template[part] for part in ("metadata", "spec")},
        },
    }


def binding_of(deployment: Manifest) -> Manifest:
    metadata = {"name": f"{name_of(deployment)}-deployment", "namespace": deployment["metadata"]["namespace"]}
    return {"apiVersion": "work.karmada.io/v1alpha2", "kind": "ResourceBinding", "metadata": metadata}


def claims_on(deployment: Manifest | None) -> set[tuple[Kind, str]]:
    """The kind and full name of each policy that claims the Deployment. Two at once would be wrong."""
    annotations = (deployment or {}).get("metadata", {}).get("annotations", {})
    names = {kind: annotations.get(f"{kind.lower()}.karmada.io/name") for kind in Kind}
    return {(kind, name) for kind, name in names.items() if name}

"""Cutting a cluster's objects down to what bears on placement, so that a snapshot can be shared.

Where a part can hold free text, only the listed fields are kept, so a field that is new to us is dropped.
"""

import hmac
import json
import secrets
from collections.abc import Container
from typing import Any

from kubeplace.helpers.kube.labels import REDACTED
from kubeplace.helpers.kube.manifests import Manifest

_METADATA = {
    *("name", "generateName", "namespace", "labels", "ownerReferences", "uid"),
    *("creationTimestamp", "deletionTimestamp"),
}
_ANNOTATIONS = (
    *("controller.kubernetes.io/pod-deletion-cost", "deployment.kubernetes.io/", "deprecated.daemonset."),
    *("kubernetes.io/config.mirror", "pv.kubernetes.io/", "resource.kubernetes.io/"),
    *("scheduler.alpha.kubernetes.io/", "storage.alpha.kubernetes.io/", "storageclass.beta.kubernetes.io/"),
    *("storageclass.kubernetes.io/", "volume.beta.kubernetes.io/storage-", "volume.kubernetes.io/"),
)
_CONTAINER = {"name", "image", "ports", "resources", "restartPolicy", "securityContext"}
_CONTAINER_STATUS = {"name", "allocatedResources", "resources"}
_POD_STATUS = {"phase", "startTime", "resize", "resourceClaimStatuses", "resources", "allocatedResources"}
_NODE_STATUS = {"allocatable", "capacity", "conditions", "declaredFeatures", "images", "nodeInfo"}
# At any depth: drivers' settings, addresses, and who holds a secret. A dnsPolicy may need its dnsConfig.
_DROPPED = {
    *("claimRef.resourceVersion", "dnsConfig", "dnsPolicy", "ephemeralContainers", "gitRepo", "hostAliases"),
    *("imagePullSecrets", "spec.podCIDR", "spec.podCIDRs", "spec.providerID", "status.message"),
    *("mountOptions", "options", "parameters", "volumeAttributes", "windowsOptions.gmsaCredentialSpec"),
}
_FREE_KEYS = {"labels", "matchLabels", "nodeSelector", "attributes", "capacity"}


class Redactor:
    def __init__(self) -> None:
        self._key = secrets.token_bytes(32)

    def __call__(self, manifest: Manifest) -> Manifest:
        kind, status = manifest["kind"], manifest.get("status") or {}
        if kind == "Pod":
            manifest = manifest | {"status": _pod_status(status)}
        elif kind == "Node":
            version = _only(status.get("nodeInfo", {}), {"kubeletVersion", "operatingSystem"})
            manifest = manifest | {"status": _only(status, _NODE_STATUS) | {"nodeInfo": version}}
        elif kind == "Service":
            manifest = manifest | {"spec": _only(manifest["spec"], {"selector"}), "status": {}}
        elif kind == "HorizontalPodAutoscaler":
            bounds = _only(manifest["spec"], {"scaleTargetRef", "minReplicas", "maxReplicas"})
            manifest = manifest | {"spec": bounds, "status": {}}
        elif kind == "ResourceClaim":
            manifest = manifest | {"status": _only(status, {"allocation", "reservedFor"})}
        elif kind == "VolumeAttachment":
            manifest = manifest | {"status": _only(status, {"attached"})}
        elif kind == "MutatingWebhookConfiguration":
            manifest = manifest | {
                "webhooks": [_only(hook, {"rules"}) for hook in manifest.get("webhooks", [])]
            }
        redacted: Manifest = self._part(manifest, "")
        return redacted

    def _part(self, value: Any, key: str) -> Any:
        if isinstance(value, list):
            return [self._part(item, key) for item in value]
        if not isinstance(value, dict) or key in _FREE_KEYS:
            return value
        if key == "metadata":
            given = value.get("annotations") or {}
            kept = {name: text for name, text in given.items() if name.startswith(_ANNOTATIONS)}
            return _only(value, _METADATA) | ({"annotations": kept} if kept else {})
        if key == "opaque":
            return value | {"parameters": {}}
        if key == "conditions" and value.get("type") != "PodScheduled":
            return _only(value, {"type", "status", "reason", "lastTransitionTime"})
        fields = _only(value, _CONTAINER) if key in ("containers", "initContainers") else value
        part = {
            name: self._part(inner, name)
            for name, inner in fields.items()
            if name not in _DROPPED and f"{key}.{name}" not in _DROPPED
        }
        if key == "template":
            part.setdefault("metadata", {}).setdefault("annotations", {})[REDACTED] = self._fingerprint(value)
        return part

    def _fingerprint(self, template: Manifest) -> str:
        """Keeps two revisions apart that differ only in what was cut. With the key gone, it tells no more."""
        metadata = template.get("metadata", {})
        text = json.dumps([metadata.get("annotations"), template.get("spec")], sort_keys=True)
        return hmac.digest(self._key, text.encode(), "sha256")[:8].hex()


def _pod_status(status: Manifest) -> Manifest:
    containers = {
        group: [_only(container, _CONTAINER_STATUS) for container in status[group]]
        for group in ("containerStatuses", "initContainerStatuses")
        if group in status
    }
    return _only(status, {*_POD_STATUS, "conditions"}) | containers


def _only(mapping: Manifest, keys: Container[str]) -> Manifest:
    return {key: value for key, value in mapping.items() if key in keys}

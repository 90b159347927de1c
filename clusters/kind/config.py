"""What a kind cluster is made from: a node image and a configuration."""

import hashlib
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from kubeplace.clusters.binaries.releases import DEFAULT_MINOR, RELEASES
from kubeplace.clusters.settings import Settings
from kubeplace.helpers.errors import BadInput
from kubeplace.helpers.kube.labels import KIND_CONFIG_LABEL
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.kube.version import Release
from kubeplace.helpers.objects import merged
from kubeplace.helpers.util.config_files import read_mapping

CONFIGS = Path(__file__).parents[1] / "kind-configs"
IMAGE_VARIABLE = "KUBEPLACE_KIND_IMAGE"
OFFLINE_IMAGE = "localhost/kubeplace-node"
OFFLINE_BUSYBOX = "localhost/busybox:local"


@dataclass(frozen=True)
class KindConfig:
    image: str
    config: Manifest

    @classmethod
    def chosen(cls, settings: Settings) -> Self:
        if settings.kind.image and settings.kind.release:
            raise BadInput("--kind-image and --kubernetes-version both choose the release: give one")
        image = settings.kind.image or os.environ.get(IMAGE_VARIABLE)
        kind_config = cls(image or stock_image(settings.kind.release), {}).under(CONFIGS / "cluster.yaml")
        if kind_config.is_offline:
            kind_config = kind_config.under(CONFIGS / "offline.yaml")
        if settings.kind.config:
            kind_config = kind_config.under(settings.kind.config)
        if settings.feature_gates:
            gates = {"featureGates": dict(settings.feature_gates), "runtimeConfig": settings.runtime_config}
            kind_config = cls(kind_config.image, merged(kind_config.config, gates))
        return kind_config

    def under(self, file: Path) -> Self:
        """With a file laid over the configuration. Its nodes replace ours; its patches follow ours."""
        layer = read_mapping(file, "kind configuration")
        if layer.get("kind") != "Cluster":
            raise BadInput(f"{file} is not a kind configuration: its kind must be Cluster")
        nodes = layer.get("nodes") or self.config["nodes"]
        if not isinstance(nodes, list) or not all(isinstance(node, dict) for node in nodes):
            raise BadInput(f"the nodes in {file} must be a list of mappings")
        config = merged(self.config, {key: value for key, value in layer.items() if value is not None})
        return type(self)(self.image, json.loads(json.dumps(config | {"nodes": nodes}, default=str)))

    @property
    def release(self) -> Release | None:
        """The one that the image's tag names, if it names any."""
        found = re.search(r":v?(1\.\d+\.\d+)[^/]*$", self.image)
        return Release.parse(found[1]) if found else None

    @property
    def is_offline(self) -> bool:
        return self.image.startswith(f"{OFFLINE_IMAGE}:")

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(json.dumps([self.image, self.config], sort_keys=True).encode()).hexdigest()[:8]

    @property
    def labelled_config(self) -> Manifest:
        """The configuration, with nodes that tell a later run what they were made from."""
        label = {"labels": {KIND_CONFIG_LABEL: f"sha-{self.fingerprint}"}}
        return self.config | {"nodes": [merged(node, label) for node in self.config["nodes"]]}

    def made(self, node: Manifest) -> bool:
        return bool(node["metadata"]["labels"].get(KIND_CONFIG_LABEL) == f"sha-{self.fingerprint}")


def stock_image(wanted: str | None) -> str:
    """kind's own image of a release. The default is the same minor release as on the local target."""
    wanted = wanted or DEFAULT_MINOR
    for listed in RELEASES.values():
        if is_release(listed.node_image, wanted):
            return f"kindest/node:{listed.node_image}"
    if wanted.count(".") >= 2:
        return f"kindest/node:v{wanted}"
    raise BadInput(
        f"no node image of Kubernetes {wanted} is known; choose from {', '.join(RELEASES)}, "
        "or pass --kind-image (and --kind-bin, if it needs a newer kind)"
    )


def is_release(version: str, wanted: str) -> bool:
    """Whether a version such as `v1.34.3` is the X.Y or X.Y.Z that was asked for."""
    return re.match(rf"v?{re.escape(wanted)}(?!\d)", version) is not None

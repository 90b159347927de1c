"""What a kind cluster is made from: a node image and a configuration."""

import hashlib
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from kubeplace.clusters.conda import builds
from kubeplace.clusters.settings import Settings
from kubeplace.helpers.documents import read_mapping
from kubeplace.helpers.errors import BadInput
from kubeplace.helpers.objects import merged
from kubeplace.helpers.paths import Manifest

CONFIGS = Path(__file__).with_name("kind-configs")
RECIPE_LABEL = "kubeplace.test/recipe"
IMAGE_VARIABLE = "KUBEPLACE_KIND_IMAGE"
OFFLINE_IMAGE = "localhost/kubeplace-node"
OFFLINE_BUSYBOX = "localhost/busybox:local"
# By digest, because kind publishes a tag again for each of its own releases.
_STOCK_DIGESTS = {
    "1.29.14": "8703bd94ee24e51b778d5556ae310c6c0fa67d761fae6379c8e0bb480e6fea29",
    "1.30.13": "397209b3d947d154f6641f2d0ce8d473732bd91c87d9575ade99049aa33cd648",
    "1.31.14": "6f86cf509dbb42767b6e79debc3f2c32e4ee01386f0489b3b2be24b0a55aac2b",
    "1.32.11": "5fc52d52a7b9574015299724bd68f183702956aa4a2116ae75a63cb574b35af8",
    "1.33.7": "d26ef333bdb2cbe9862a0f7c3803ecc7b4303d8cea8e814b481b09949d353040",
    "1.34.3": "08497ee19eace7b4b5348db5c6a1591d7752b164530a36f855cb0f2bdcbadd48",
    "1.35.0": "452d707d4862f52530247495d180205e029056831160e22870e37e3f6c1ac31f",
}


@dataclass(frozen=True)
class Recipe:
    image: str
    config: Manifest

    @classmethod
    def chosen(cls, settings: Settings) -> Self:
        if settings.kind.image and settings.kind.release:
            raise BadInput("--kind-image and --kubernetes-version both choose the release: give one")
        image = settings.kind.image or os.environ.get(IMAGE_VARIABLE)
        recipe = cls(image or stock_image(settings.kind.release), {}).under(CONFIGS / "cluster.yaml")
        if recipe.is_offline:
            recipe = recipe.under(CONFIGS / "offline.yaml")
        return recipe.under(settings.kind.config) if settings.kind.config else recipe

    def under(self, file: Path) -> Self:
        """With a file laid over the configuration. Its nodes replace ours; its patches follow ours."""
        layer = read_mapping(file, "kind configuration")
        if layer.get("kind") != "Cluster":
            raise BadInput(f"{file} is not a kind configuration: its kind must be Cluster")
        nodes = layer.get("nodes") or self.config["nodes"]
        if not isinstance(nodes, list) or not all(isinstance(each, dict) for each in nodes):
            raise BadInput(f"the nodes in {file} must be a list of mappings")
        config = merged(self.config, {key: value for key, value in layer.items() if value is not None})
        return type(self)(self.image, json.loads(json.dumps(config | {"nodes": nodes}, default=str)))

    @property
    def is_offline(self) -> bool:
        return self.image.startswith(f"{OFFLINE_IMAGE}:")

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(json.dumps([self.image, self.config], sort_keys=True).encode()).hexdigest()[:8]

    @property
    def labelled_config(self) -> Manifest:
        """The configuration, with nodes that tell a later run what they were made from."""
        label = {"labels": {RECIPE_LABEL: f"sha-{self.fingerprint}"}}
        return self.config | {"nodes": [merged(each, label) for each in self.config["nodes"]]}

    def made(self, node: Manifest) -> bool:
        return bool(node["metadata"]["labels"].get(RECIPE_LABEL) == f"sha-{self.fingerprint}")


def stock_image(wanted: str | None) -> str:
    """kind's own image of a release. The default is the same minor release as on the local target."""
    if wanted is None:
        newest = builds("kubernetes-server")[-1].version
        wanted = f"{newest.major}.{newest.minor}"
    for version, digest in _STOCK_DIGESTS.items():
        if is_release(version, wanted):
            return f"kindest/node:v{version}@sha256:{digest}"
    if wanted.count(".") == 2:
        return f"kindest/node:v{wanted}"
    raise BadInput(
        f"no node image of Kubernetes {wanted} is known; choose from {', '.join(_STOCK_DIGESTS)}, "
        "or pass --kind-image (and --kind-bin, if it needs a newer kind)"
    )


def is_release(version: str, wanted: str) -> bool:
    """Whether a version such as `v1.34.3` is the X.Y or X.Y.Z that was asked for."""
    return re.match(rf"v?{re.escape(wanted)}(?!\d)", version) is not None

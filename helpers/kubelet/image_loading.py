"""Putting images on real nodes, with no registry."""

import hashlib
import io
import json
import tarfile
import tempfile
from collections.abc import Mapping
from pathlib import Path

from kubeplace.helpers.cluster import Cluster, Need
from kubeplace.helpers.errors import EnvironmentFault, Unavailable
from kubeplace.helpers.kube.manifests import NODES, Manifest
from kubeplace.helpers.objects import MIB
from kubeplace.helpers.util.deadlines import IMAGE_REPORT
from kubeplace.helpers.waiting import eventually

__tracebackhide__ = True


def load_blank_images(cluster: Cluster, images: Mapping[str, str], mib: int) -> dict[str, int]:
    """Give each node its image, which holds nothing to run. Returns the size that each kubelet reports."""
    cluster.require(Need.DISPOSABLE)
    if cluster.load_image is None:
        raise Unavailable("needs a way to load an image on a node: use --target kind")

    def sizes() -> dict[str, int]:
        return {node: _size(cluster.api.get(f"{NODES}/{node}"), image) for node, image in images.items()}

    for node in [node for node, size in sizes().items() if not size]:
        architecture = cluster.api.get(f"{NODES}/{node}")["status"]["nodeInfo"]["architecture"]
        with tempfile.NamedTemporaryFile(prefix="kubeplace-", suffix=".tar") as archive:
            _write_image(Path(archive.name), images[node], architecture, mib)
            cluster.load_image(node, Path(archive.name))
    return eventually(
        sizes,
        lambda reported: all(reported.values()),
        what="the kubelets to report their new images",
        within=IMAGE_REPORT,
        every=0.5,
        blame=EnvironmentFault,
    )


def _size(node: Manifest, image: str) -> int:
    held = node["status"].get("images") or []
    return next((int(entry["sizeBytes"]) for entry in held if image in (entry["names"] or ())), 0)


def _write_image(archive: Path, image: str, architecture: str, mib: int) -> None:
    """In the format of `docker save`."""
    layer = bytes(mib * MIB)  # any run of zeros is an empty tar file
    config = {
        "os": "linux",
        "architecture": architecture,
        "config": {"Labels": {"name": image}},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [image], "Layers": ["layer.tar"]}]
    files = {
        "manifest.json": json.dumps(manifest).encode(),
        "config.json": json.dumps(config).encode(),
        "layer.tar": layer,
    }
    with tarfile.open(archive, "w") as tar:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))

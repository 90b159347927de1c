"""The file that `kubeplace snapshot` writes: a Kubernetes List, whose first item says what it holds.

Users keep these files, so whatever version 1 holds must stay readable.
"""

from collections.abc import Iterable
from typing import NamedTuple

from kubeplace.explain.inputs.manifests import Entry
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.kube.version import Release

_NAME = "kubeplace-snapshot"
_FORMAT_VERSION = "1"


class Header(NamedTuple):
    release: str
    kinds: frozenset[str]
    """Those of which every object is there."""

    @property
    def manifest(self) -> Manifest:
        data = {
            "formatVersion": _FORMAT_VERSION,
            "release": self.release,
            "kinds": " ".join(sorted(self.kinds)),
        }
        return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": _NAME}, "data": data}


def header_of(entries: Iterable[Entry]) -> Header | None:
    for entry in entries:
        if entry.kind == "ConfigMap" and entry.name == _NAME:
            data = entry.manifest.get("data")
            if not isinstance(data, dict) or str(data.get("formatVersion")) != _FORMAT_VERSION:
                raise entry.mistake(f"this release of kubeplace reads formatVersion {_FORMAT_VERSION}")
            try:
                release = Release.parse(str(data.get("release")))
            except ValueError as error:
                raise entry.mistake(str(error)) from None
            return Header(str(release), frozenset(str(data.get("kinds", "")).split()))
    return None

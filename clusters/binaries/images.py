"""Binaries out of upstream's official images, read with crane and no Docker."""

import json
import os
import platform
import re
import shutil
import sys
import tarfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, Self

from kubeplace.clusters.binaries.attempts import SourceFailed, once_a_run
from kubeplace.clusters.binaries.cache import Damaged, say
from kubeplace.clusters.binaries.catalogue import Binary
from kubeplace.clusters.processes import ProcessGroup
from kubeplace.helpers.errors import BadInput
from kubeplace.helpers.util.deadlines import REGISTRY_ANSWER, STALLED_DOWNLOAD

MIRROR_VARIABLE = "KUBEPLACE_REGISTRY_MIRROR"
DIGEST_FILE = "image.txt"
_ARCHITECTURES = frozendict(x86_64="amd64", aarch64="arm64")
_INSTEAD = "building from source instead"
_ABSENT = re.compile(r"MANIFEST_UNKNOWN|NAME_UNKNOWN|404 Not Found|no child with platform")
_MISMATCH = re.compile(r"error verifying|does not match|expected blob size")


@dataclass(frozen=True)
class Image:
    binary: Binary
    reference: str
    """As it is pulled: at the mirror, if there is one."""
    platform: str
    flags: tuple[str, ...]

    @classmethod
    def of(cls, binary: Binary, version: str) -> Self | None:
        """None if there is no image to ask for: none is published, runs here, or is wanted."""
        mirror = os.environ.get(MIRROR_VARIABLE, "").strip()
        architecture = _ARCHITECTURES.get(platform.machine()) if sys.platform == "linux" else None
        if binary.image is None or architecture is None or mirror.lower() == "off":
            return None
        reference = binary.image.format(version=version, number=version.removeprefix("v"))
        flags: tuple[str, ...] = ()
        if mirror:
            # crane would take a first part with no dot or port for an account on Docker Hub.
            if not (given := re.fullmatch(r"(https?://)?([\w-]+[.:][\w.:-]+(?:/[\w.-]+)*)/?", mirror)):
                raise BadInput(f"{MIRROR_VARIABLE} takes HOST[:PORT][/PATH] or `off`, not {mirror!r}")
            reference = f"{given[2]}/{reference.partition('/')[2]}"
            flags = ("--insecure",) if given[1] == "http://" else ()
        return cls(binary, reference, f"linux/{architecture}", flags)

    @property
    def _registry(self) -> str:
        return self.reference.partition("/")[0]

    def extract(self, crane: Callable[[], Path], group: ProcessGroup, directory: Path) -> None:
        """Put the binary in `bin/`, and the reference with its digest in DIGEST_FILE."""
        source = f"registry-{self._registry}"
        with once_a_run(source, _INSTEAD):
            digest = self._digest(crane(), group)
        if digest is None:
            raise self._absent()
        say(f"fetching {self.reference}")
        layout = directory / "layout"
        if complaint := self._pull(crane(), group, f"{self.reference}@{digest}", layout):
            if _MISMATCH.search(complaint):
                raise Damaged(f"the image {self.reference} is damaged: {complaint}")
            if _ABSENT.search(complaint):
                raise self._absent()
            # Such as a firewall that lets the registry through, but not the store of its layers.
            with once_a_run(source, _INSTEAD):
                raise SourceFailed(f"cannot pull {self.reference}: {complaint}")
        self._unpack(layout, directory / "bin" / self.binary.name)
        shutil.rmtree(layout)
        (directory / DIGEST_FILE).write_text(f"{self.reference}@{digest}")

    def _absent(self) -> SourceFailed:
        missing = SourceFailed(f"there is no image {self.reference} for this machine")
        say(f"{missing}; {_INSTEAD}")
        return missing

    def _digest(self, crane: Path, group: ProcessGroup) -> str | None:
        """That of the tag, over all platforms. None if the registry has no such image."""
        process = group.spawn(f"digest-{self.binary.name}", [crane, "digest", *self.flags, self.reference])
        if not process.ends_within(REGISTRY_ANSWER.seconds):
            process.kill()
            raise SourceFailed(f"{self._registry} gave no answer in {REGISTRY_ANSWER.seconds:g} s")
        if process.child.returncode == 0:
            return process.log_tail().split()[-1]
        if _ABSENT.search(process.last_error_line()):
            return None
        raise SourceFailed(f"cannot reach {self._registry}: {process.last_error_line()}")

    def _pull(self, crane: Path, group: ProcessGroup, pinned: str, layout: Path) -> str | None:
        """Download the layers, which crane checks against their digests. Returns what went wrong."""
        flags = ("--format=oci", f"--platform={self.platform}", *self.flags)
        process = group.spawn(f"pull-{self.binary.name}", [crane, "pull", *flags, pinned, layout])
        size, grown = 0, time.monotonic()
        try:
            while not process.ends_within(1):
                if (now := _bytes_under(layout)) != size:
                    size, grown = now, time.monotonic()
                elif time.monotonic() - grown > STALLED_DOWNLOAD.seconds:
                    return f"nothing arrived for {STALLED_DOWNLOAD.seconds:g} s"
        finally:
            process.kill()
        return process.last_error_line() if process.child.returncode else None

    def _unpack(self, layout: Path, destination: Path) -> None:
        def blob(descriptor: dict[str, Any]) -> Path:
            return layout.joinpath("blobs", *descriptor["digest"].split(":"))

        manifest = json.loads(
            blob(json.loads((layout / "index.json").read_text())["manifests"][0]).read_text()
        )
        # crane does not hold an image with only one platform to --platform.
        config = json.loads(blob(manifest["config"]).read_text())
        if f"{config.get('os')}/{config.get('architecture')}" != self.platform:
            raise self._absent()
        wanted = PurePosixPath("/", self.binary.directory_in_image, self.binary.name)
        destination.parent.mkdir()
        try:
            for layer in reversed(manifest["layers"]):
                with tarfile.open(blob(layer)) as archive:
                    member = next(
                        (found for found in archive if PurePosixPath("/", found.name) == wanted), None
                    )
                    if member and (content := archive.extractfile(member)):
                        with destination.open("wb") as out:
                            shutil.copyfileobj(content, out)
                        destination.chmod(0o755)
                        return
        except (tarfile.TarError, EOFError, KeyError) as error:
            raise Damaged(f"the image {self.reference} is damaged: {error}") from None
        raise Damaged(f"the image {self.reference} has no {wanted}")


def _bytes_under(directory: Path) -> int:
    try:
        return sum(path.stat().st_size for path in directory.rglob("*"))
    except FileNotFoundError:  # crane has just renamed a finished layer
        return -1

"""conda-forge's builds of the real programs, pinned by checksum in packages.toml."""

import hashlib
import http.client
import os
import platform
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
lazy from urllib.request import urlopen

lazy from rattler import Channel
lazy from rattler.package_streaming import extract
lazy from rich.console import Console
lazy from rich.progress import DownloadColumn, Progress

from kubeplace.clusters.cache import cached, entry, pins
from kubeplace.helpers.errors import EnvironmentFault
from kubeplace.helpers.release import Release

_PLATFORMS = {("linux", "x86_64"): "linux-64"}
_STALL_SECONDS = 20
_CHUNK = 1 << 20


@dataclass(frozen=True)
class Package:
    file_name: str
    sha256: str

    @property
    def name(self) -> str:
        return self.file_name.rsplit("-", 2)[0]

    @property
    def version(self) -> Release:
        return Release.parse(self.file_name.rsplit("-", 2)[1])

    @property
    def is_cached(self) -> bool:
        return entry(self._key).is_dir()

    def folder(self) -> Path:
        """The unpacked package, downloaded if this is its first use."""
        if not has_builds():
            raise EnvironmentFault(
                f"no {self.name} build is known for {sys.platform} on {platform.machine()}: "
                "pass your own with --bin-dir, or use --target kind or --target existing"
            )
        return cached(self._key, self._unpack)

    @property
    def _key(self) -> str:
        return f"{self.name}-{self.version}"

    def _unpack(self, folder: Path) -> None:
        archive = folder / self.file_name
        self._download(archive)
        with archive.open("rb") as stream:
            digest = hashlib.file_digest(stream, "sha256").hexdigest()
        if digest != self.sha256:
            raise EnvironmentFault(
                f"{self.file_name} arrived with SHA-256 {digest}, not the pinned {self.sha256}"
            )
        extract(archive, folder)
        archive.unlink()

    def _download(self, archive: Path) -> None:
        channel = os.environ.get("KUBEPLACE_CONDA_MIRROR") or Channel("conda-forge").base_url
        url = f"{channel.rstrip('/')}/{_PLATFORMS[sys.platform, platform.machine()]}/{self.file_name}"
        progress = Progress(*Progress.get_default_columns(), DownloadColumn(), console=Console(stderr=True))
        try:
            with urlopen(url, timeout=_STALL_SECONDS) as response, archive.open("wb") as out, progress:
                task = progress.add_task(f"fetching {self.name} {self.version}", total=response.length)
                while chunk := response.read(_CHUNK):
                    progress.advance(task, out.write(chunk))
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise EnvironmentFault(
                f"cannot download {self.file_name} from conda-forge ({error}); with no network, "
                "run `kubeplace fetch DIR` elsewhere and pass --bin-dir=DIR"
            ) from None


def has_builds() -> bool:
    """Whether the pinned builds run on this machine."""
    return (sys.platform, platform.machine()) in _PLATFORMS


@cache
def builds(name: str) -> list[Package]:
    """The pinned builds of a package, oldest first."""
    packages = (Package(file_name, sha256) for file_name, sha256 in pins("linux-64").items())
    return sorted((each for each in packages if each.name == name), key=lambda each: each.version)

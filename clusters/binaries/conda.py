"""conda-forge's builds of the real binaries, pinned by checksum in pins.toml."""

import hashlib
import http.client
import os
import platform
import sys
from dataclasses import dataclass
from pathlib import Path
lazy from urllib.request import urlopen

lazy from rattler import Channel
lazy from rattler.package_streaming import extract
lazy from rich.console import Console
lazy from rich.progress import DownloadColumn, Progress

from kubeplace.clusters.binaries.attempts import SourceFailed, once_a_run
from kubeplace.clusters.binaries.cache import Damaged, cached, pins
from kubeplace.helpers.util.deadlines import STALLED_DOWNLOAD

_SUBDIR = "linux-64"
_CHUNK = 1 << 20


@dataclass(frozen=True)
class Package:
    file_name: str
    sha256: str

    @property
    def name(self) -> str:
        return self.file_name.rsplit("-", 2)[0]

    @property
    def version(self) -> str:
        return f"v{self.file_name.rsplit('-', 2)[1]}"

    @property
    def cache_key(self) -> str:
        return self.file_name.rsplit("-", 1)[0]

    def directory(self) -> Path:
        """The unpacked package, downloaded if this is its first use."""
        return cached(self.cache_key, self._unpack)

    def _unpack(self, directory: Path) -> None:
        archive = directory / self.file_name
        with once_a_run("conda-forge", instead="trying other sources"):
            self._download(archive)
        with archive.open("rb") as stream:
            digest = hashlib.file_digest(stream, "sha256").hexdigest()
        if digest != self.sha256:
            raise Damaged(f"{self.file_name} arrived with SHA-256 {digest}, not the pinned {self.sha256}")
        extract(archive, directory)
        archive.unlink()

    def _download(self, archive: Path) -> None:
        channel = os.environ.get("KUBEPLACE_CONDA_MIRROR") or Channel("conda-forge").base_url
        url = f"{channel.rstrip('/')}/{_SUBDIR}/{self.file_name}"
        progress = Progress(*Progress.get_default_columns(), DownloadColumn(), console=Console(stderr=True))
        try:
            with (
                urlopen(url, timeout=STALLED_DOWNLOAD.seconds) as response,
                archive.open("wb") as out,
                progress,
            ):
                task = progress.add_task(f"fetching {self.name} {self.version}", total=response.length)
                while chunk := response.read(_CHUNK):
                    progress.advance(task, out.write(chunk))
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise SourceFailed(f"cannot download {self.file_name} from conda-forge ({error})") from None


def has_builds() -> bool:
    """Whether the pinned builds run on this machine."""
    return (sys.platform, platform.machine()) == ("linux", "x86_64")


def pinned_package(name: str | None, version: str | None = None) -> Package | None:
    """The pinned build for this machine. With no version, any will do."""
    packages = (Package(*pin) for pin in pins(_SUBDIR).items() if has_builds())
    return next(
        (found for found in packages if found.name == name and version in (None, found.version)), None
    )

"""Finding a binary by its usual name: in --bin-dir, the cache, conda-forge, its image, or its source."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from kubeplace.clusters.binaries.attempts import SourceFailed, once_a_run
from kubeplace.clusters.binaries.cache import cached, entry, is_cached
from kubeplace.clusters.binaries.catalogue import (
    BINARIES,
    CRANE,
    ETCD,
    KIND,
    Project,
)
from kubeplace.clusters.binaries.conda import Package, has_builds, pinned_package
from kubeplace.clusters.binaries.releases import kubernetes_version, nearest_listed
from kubeplace.clusters.processes import ProcessGroup
from kubeplace.clusters.settings import Settings
from kubeplace.helpers.errors import BadInput, EnvironmentFault
from kubeplace.helpers.kube.version import Release
from kubeplace.helpers.util.deadlines import START_UP
lazy from kubeplace.clusters.binaries.gobuild import GoModule
lazy from kubeplace.clusters.binaries.images import DIGEST_FILE, Image

CRDS = "crds"
_REMEDY = "run `kubeplace fetch DIR` on a machine that can, or put your own in DIR, and pass --bin-dir=DIR"


@dataclass(frozen=True)
class Binaries:
    settings: Settings
    versions: Mapping[str, str] = frozendict()
    """By the name of a project, the version to use in place of its default."""

    def path(self, name: str) -> Path:
        """The binary, fetched or built if need be."""
        self.obtain([name])
        found = self._find(name)
        if found is None:
            raise EnvironmentFault(f"something else removed {name} from the cache")
        return found

    def obtain(self, names: Iterable[str]) -> None:
        """Get whichever are missing. Asked for together, images download at once and a build is shared."""
        names = list(names)
        for name in self._missing(names):
            if package := self._conda_package(name):
                with suppress(SourceFailed):
                    package.directory()
        if missing := self._missing(names):
            # The group closes first, so that an interrupt does not wait for the downloads.
            with ThreadPoolExecutor() as pool, ProcessGroup() as group:
                list(pool.map(partial(self._extract_from_image, group), missing))
        for project in dict.fromkeys(BINARIES[name].project for name in self._missing(names)):
            self._build(project, [name for name in names if BINARIES[name].project is project])

    def is_cached(self, name: str) -> bool:
        """Whether `path` has nothing to wait for."""
        return self._find(name) is not None

    def own(self, name: str) -> Path | None:
        """The user's build of a binary, if --bin-dir has one."""
        directory = self.settings.bin_dir
        if directory is None or not os.path.lexists(directory / name):
            return None
        if not (directory / name).is_file() or not os.access(directory / name, os.X_OK):
            raise BadInput(f"{directory / name} is not an executable file")
        return directory / name

    def wanted_version(self, project: Project) -> str:
        if version := self.versions.get(project.name) or project.default_version:
            return version
        kubernetes = kubernetes_version(self.settings.kubernetes_version)
        return nearest_listed(Release.parse(kubernetes)).kind if project is KIND else kubernetes

    def version(self, name: str, group: ProcessGroup) -> str:
        """Of a binary that has been obtained. The user's own is asked."""
        if own := self.own(name):
            return _ask_version(own, group)
        package = self._conda_package(name)
        if package and is_cached(package.cache_key):
            return package.version
        return self.wanted_version(BINARIES[name].project)

    def provenance(self, names: Iterable[str], group: ProcessGroup) -> dict[str, str]:
        """For reports: each binary's version, and under `NAME image` the image that it came from, if any."""
        found = {}
        for name in names:
            digest = self.path(name).parent.with_name(DIGEST_FILE)
            found[name] = self.version(name, group)
            if not self.own(name) and digest.exists():
                found[f"{name} image"] = digest.read_text()
        return found

    def crds(self, project: Project) -> Path:
        """No image holds them, so they come from the Go module."""

        def fill(directory: Path) -> None:
            with self._source_of(project) as module:
                module.copy_yaml(project.crds, directory / CRDS)

        return self._own_crds(project) or cached(self._crds_key(project), fill) / CRDS

    def has_crds(self, project: Project) -> bool:
        return bool(self._own_crds(project)) or is_cached(self._crds_key(project))

    def _find(self, name: str) -> Path | None:
        if own := self.own(name):
            return own
        package = self._conda_package(name)
        for key in (*([package.cache_key] if package else []), self._cache_key(name)):
            if is_cached(key):
                return entry(key) / "bin" / name
        # These two are tools, not under test, and where nothing is pinned the user's own saves a build.
        installed = BINARIES[name].project in (KIND, CRANE) and not has_builds() and shutil.which(name)
        return Path(installed).absolute() if installed else None

    def _missing(self, names: list[str]) -> list[str]:
        return [name for name in names if not self.is_cached(name)]

    def _cache_key(self, name: str) -> str:
        return f"{name}-{self.wanted_version(BINARIES[name].project)}"

    def _conda_package(self, name: str) -> Package | None:
        binary = BINARIES[name]
        # Every API server runs on conda-forge's etcd, old as it is.
        any_version = binary.project is ETCD and ETCD.name not in self.versions
        return pinned_package(
            binary.conda_package, None if any_version else self.wanted_version(binary.project)
        )

    def _extract_from_image(self, group: ProcessGroup, name: str) -> None:
        if image := Image.of(BINARIES[name], self.wanted_version(BINARIES[name].project)):
            with suppress(SourceFailed):
                cached(self._cache_key(name), partial(image.extract, partial(self.path, "crane"), group))

    def _build(self, project: Project, names: list[str]) -> None:
        with self._source_of(project) as module:
            # Another process may have built them while this one waited for its turn.
            if missing := self._missing(names):
                for name, built in module.build([BINARIES[name] for name in missing]).items():
                    cached(self._cache_key(name), partial(_install, built, name))

    @contextmanager
    def _source_of(self, project: Project) -> Iterator[GoModule]:
        version = self.wanted_version(project)
        source = f"{project.name}-{version}"
        with once_a_run(source, getting=source), ProcessGroup() as group:
            try:
                yield GoModule(project, version, self.own("go"), group)
            except SourceFailed as failure:
                raise SourceFailed(f"cannot build {project.name} {version}: {failure}; {_REMEDY}") from None

    def _crds_key(self, project: Project) -> str:
        return f"{project.name}-crds-{self.wanted_version(project)}"

    def _own_crds(self, project: Project) -> Path | None:
        directory = self.settings.bin_dir and self.settings.bin_dir / CRDS
        return directory if directory and any(directory.rglob(f"*.{project.api_domain}_*.yaml")) else None


def _install(built: Path, name: str, directory: Path) -> None:
    (directory / "bin").mkdir()
    built.move(directory / "bin" / name)


def _ask_version(binary: Path, group: ProcessGroup) -> str:
    asks_by_flag = binary.name == "etcd" or binary.name.startswith(("kube-", "vc-"))
    command = "--version" if asks_by_flag else "version"
    try:
        # etcd refuses to start beside some `ETCD_*` variables.
        answer = group.capture([binary, command], {} if asks_by_flag else None, START_UP.seconds)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise EnvironmentFault(f"`{binary.name} {command}` gave no answer: {error}") from None
    said = (answer.stdout + answer.stderr).decode(errors="replace")
    if not asks_by_flag:
        # A plain `go build` leaves the version out, which is no reason to refuse the binary.
        found = re.search(r'GitVersion:"?(?:v\d{8}-)?(v[\w.+-]+)', said)
        return found[1] if found else "unknown"
    if answer.returncode != 0 or (found := re.search(r"\d+\.\d+\.\d+\S*", said)) is None:
        raise EnvironmentFault(
            f"{binary.name} does not tell its version: {said.strip() or 'it printed nothing'}"
        )
    return f"v{found[0]}"

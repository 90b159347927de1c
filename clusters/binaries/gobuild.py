"""Binaries built from their Go modules, as the tools of a throwaway module."""

import json
import os
import re
import shutil
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from kubeplace.clusters.binaries.attempts import SourceFailed
from kubeplace.clusters.binaries.cache import Damaged, pins, say
from kubeplace.clusters.binaries.catalogue import KUBERNETES, Binary, Project
from kubeplace.clusters.binaries.toolchain import Toolchain
from kubeplace.clusters.processes import ProcessGroup
from kubeplace.helpers.errors import BadInput
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.kube.version import Release
from kubeplace.helpers.util.deadlines import BUILD

_REPORT_SECONDS = 20
# Leaving out debug information saves a good part of the time.
_LEAN = ("-trimpath", "-gcflags=all=-dwarf=false")
_TO_COMPILE = '{{if .Stale}}{{.ImportPath}}\t{{.Dir}}\t{{join .GoFiles "\t"}}{{end}}'
# Fitted to builds of Kubernetes: starting on a package costs as much as so many bytes of its source.
_PACKAGE_OVERHEAD = 60_000
_SOURCE_BYTES_A_CORE_SECOND = 350_000
_PROGRESS_LINE = re.compile(r"go: (downloading|finding|found|upgraded|added) .*|[\w./~+-]+|# .*")
_REFUSED = re.compile(r": (403|404|410) |unknown revision|no such file")


class GoModule:
    """One version of a project's source, downloaded on creation."""

    def __init__(self, project: Project, version: str, own_go: Path | None, group: ProcessGroup) -> None:
        self._project, self._version, self._group = project, version, group
        self._toolchain = Toolchain.find(own_go, group)
        self._started = time.monotonic()
        self._download = self._fetch_source()
        self._copy: Path | None = None

    def build(self, binaries: Sequence[Binary], more_flags: Sequence[str] = ()) -> dict[str, Path]:
        """The binaries by name, in the group's directory."""
        packages = {
            binary.name: f"{self._project.module}/{binary.go_package}".rstrip("/") for binary in binaries
        }
        upstream = json.loads(self._run("read", "mod", "edit", "-json", self._download["GoMod"]))
        self._group.write("go.mod", self._go_mod(upstream, list(packages.values())))
        estimate = Estimate(self._sizes_to_compile())
        self._say(f"{', '.join(packages)} from source, once: {estimate.after([])}")
        release = Release.parse(self._version)
        stamps = " ".join(
            f"-X {variable.format(version=self._version, major=release.major, minor=release.minor)}"
            for variable in self._project.version_variables
        )
        output = self._group.directory / "bin"
        flags = (*_LEAN, *more_flags, f"-ldflags=-s -w {stamps}", "-o", f"{output}/")
        self._run("build", "build", "-v", *flags, "tool", progress=estimate.after)
        self._say(f"done in {time.monotonic() - self._started:.0f} s")
        # Go names a binary after its package, less any major version.
        return {name: output / Path(re.sub(r"/v\d+$", "", path)).name for name, path in packages.items()}

    def editable_copy(self) -> Path:
        """A copy of the source, which `build` then uses in its place."""
        self._copy = self._group.directory / "source"
        shutil.copytree(self._download["Dir"], self._copy, copy_function=shutil.copyfile)
        for directory, _, _ in self._copy.walk():
            directory.chmod(0o700)  # Go's module cache is read-only
        return self._copy

    def copy_yaml(self, directory: str, destination: Path) -> None:
        """Copy the YAML files under one of the module's directories."""
        source = Path(self._download["Dir"], directory)
        if not source.is_dir():
            raise SourceFailed(f"this version has no {directory}")
        for file in source.rglob("*.yaml"):
            copy = destination / file.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)  # with no mode: Go's module cache is read-only

    def _fetch_source(self) -> Manifest:
        wanted = f"{self._project.module}@{self._version}"
        try:
            printed = self._run("download", "mod", "download", "-json", wanted)
        except SourceFailed as failure:
            refused = str(failure).startswith(f"{wanted}: ") and _REFUSED.search(str(failure))
            if refused and wanted not in pins("go"):
                raise BadInput(f"found no {self._project.name} {self._version}: {failure}") from None
            raise
        download: Manifest = json.loads(printed[printed.index("{") :])
        if (pinned := pins("go").get(wanted, download["Sum"])) != download["Sum"]:
            raise Damaged(f"{wanted} arrived with the hash {download['Sum']}, not the pinned {pinned}")
        return download

    def _go_mod(self, upstream: Manifest, packages: list[str]) -> str:
        lines = [
            "module kubeplace.invalid/tools",
            f"go {upstream.get('Go', '1.16')}",
            f"require {self._project.module} {self._version}",
            *(f"godebug {setting['Key']}={setting['Value']}" for setting in upstream.get("GoDebug") or []),
            *(f"tool {package}" for package in packages),
            *([f"replace {self._project.module} => {self._copy}"] if self._copy else []),
        ]
        # Go obeys only the main module's replacements, which is why `go install` refuses such a module.
        for replacement in upstream.get("Replace") or []:
            old, new = replacement["Old"], replacement["New"]
            if new["Path"].startswith("./staging/"):
                # These are published apart. Kubernetes numbers them v0.Y.Z for its own v1.Y.Z.
                major = "v0" if self._project is KUBERNETES else "v1"
                new = {"Path": old["Path"], "Version": f"{major}{self._version.removeprefix('v1')}"}
            if "Version" in new:
                lines.append(
                    f"replace {old['Path']} {old.get('Version', '')} => {new['Path']} {new['Version']}"
                )
        return "\n".join([*lines, ""])

    def _sizes_to_compile(self) -> dict[str, int]:
        """The bytes of source in each package that Go's own cache lacks. This fetches the dependencies."""
        listed = self._run("list", "list", "-deps", *_LEAN, "-f", _TO_COMPILE, "tool")
        rows = (line.split("\t") for line in listed.splitlines() if line.count("\t") >= 2)
        return {
            package: sum(Path(directory, file).stat().st_size for file in files if file)
            for package, directory, *files in rows
        }

    def _run(self, step: str, *arguments: str, progress: Callable[[list[str]], str] | None = None) -> str:
        process = self._group.spawn(f"go-{step}", [self._toolchain.go, *arguments], self._toolchain.env)
        try:
            while not process.ends_within(min(_REPORT_SECONDS, BUILD.seconds)):
                elapsed = time.monotonic() - self._started
                if elapsed > BUILD.seconds:
                    raise SourceFailed(f"not done after {elapsed:.0f} s (see --timeout-scale)")
                lines = process.log.read_text(errors="replace").splitlines()
                self._say(f"{elapsed:.0f} s, {(progress or _downloads)(lines)}")
        finally:
            process.kill()
        printed = process.log.read_text(errors="replace")
        if process.child.returncode != 0:
            raise SourceFailed(_complaint(printed))
        return printed

    def _say(self, news: str) -> None:
        say(f"building {self._project.name} {self._version}: {news}")


class Estimate:
    """The time that a build has left, by the source still to compile."""

    def __init__(self, sizes: dict[str, int], clock: Callable[[], float] = time.monotonic) -> None:
        self._sizes = {package: size + _PACKAGE_OVERHEAD for package, size in sizes.items()}
        self._clock, self._started = clock, clock()

    def after(self, begun: list[str]) -> str:
        """`begun` has the packages that Go has named so far."""
        done = [size for package in begun if (size := self._sizes.get(package)) is not None]
        if len(done) == len(self._sizes):
            return "linking"
        # A typical machine's pace counts as the first minute's, so that this one's takes over by degrees.
        typical = 60 * _SOURCE_BYTES_A_CORE_SECOND * (os.process_cpu_count() or 1)
        pace = (typical + sum(done)) / (60 + self._clock() - self._started)
        minutes = round((sum(self._sizes.values()) - sum(done)) / pace / 60)
        left = f"about {minutes} min" if minutes else "under a minute"
        return f"{len(done)} of {len(self._sizes)} packages compiled, {left} to go"


def _downloads(lines: list[str]) -> str:
    return f"{sum(line.startswith('go: downloading') for line in lines)} modules fetched"


def _complaint(printed: str) -> str:
    """The first thing that went wrong, on one line."""
    if reported := re.search(r'"Error": (".*")', printed):
        return " ".join(json.loads(reported[1]).split())
    lines = [line.strip() for line in printed.splitlines() if line.strip()]
    return next((line for line in lines if not _PROGRESS_LINE.fullmatch(line)), "Go failed and said nothing")

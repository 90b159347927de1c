"""Programs that nobody publishes as binaries, built from their Go modules into the cache."""

import json
import os
import re
import shutil
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import override

from kubeplace.clusters.cache import cached, entry, pins
from kubeplace.clusters.processes import ProcessGroup
from kubeplace.helpers.errors import EnvironmentFault
from kubeplace.helpers.paths import Manifest
from kubeplace.helpers.waiting import Deadline

BUILD = Deadline("build", 3600)
CRDS = "crds"
# Only for a module that is too new for the Go at hand: the descheduler does not compile with it.
NEWER_GO = "go1.27.3"
_REPORT_SECONDS = 20
_NOT_INHERITED = ("GOROOT", "GOOS", "GOARCH", "GOEXPERIMENT")
_PROGRESS_LINE = re.compile(r"go: (downloading|finding|found|upgraded|added) .*|[\w./~+-]+|# .*")


@dataclass(frozen=True)
class GoModule:
    name: str
    path: str
    commands: Mapping[str, str]
    """Each program's usual name, with its folder under `cmd/`."""
    version_variable: str
    crds: str | None = None
    """The folder of the module that holds its CRDs."""

    @property
    def pinned_version(self) -> str:
        return next(key.partition("@")[2] for key in pins("go") if key.startswith(f"{self.path}@"))


DESCHEDULER = GoModule(
    "descheduler", "sigs.k8s.io/descheduler", {"descheduler": "descheduler"}, "pkg/version.version"
)
KARMADA = GoModule(
    "karmada",
    "github.com/karmada-io/karmada",
    {
        f"karmada-{part}": part
        for part in ("aggregated-apiserver", "controller-manager", "scheduler", "webhook")
    },
    "pkg/version.gitVersion",
    crds="charts/karmada/_crds",
)
MODULES = (DESCHEDULER, KARMADA)


@dataclass(frozen=True)
class Build:
    """One version of a module: its programs in `bin/`, and its CRDs in `crds/`."""

    module: GoModule
    version: str

    @property
    def is_cached(self) -> bool:
        return entry(self._key).is_dir()

    def folder(self, go: Callable[[], Path], run: str) -> Path:
        """Build if need be. Of all the processes that give the same `run`, only one tries."""
        failure = entry(f"{self._key}.failed")

        def fill(folder: Path) -> None:
            failed_in, _, reason = (failure.read_text() if failure.exists() else "").partition("\n")
            if failed_in == run:
                raise EnvironmentFault(reason)
            try:
                with ProcessGroup() as group:
                    _Builder(self, go(), group).build(folder)
            except EnvironmentFault as fault:
                reason = (
                    f"cannot build {self}: {fault}; run `kubeplace fetch DIR` on a machine that can, "
                    "or put your own build in DIR, and pass --bin-dir=DIR"
                )
                failure.write_text(f"{run}\n{reason}")
                raise EnvironmentFault(reason) from None
            failure.unlink(missing_ok=True)

        return cached(self._key, fill)

    @property
    def _key(self) -> str:
        return f"{self.module.name}-{self.version}"

    @override
    def __str__(self) -> str:
        return f"{self.module.name} {self.version}"


class _Builder:
    """Runs Go in a throwaway module that has the programs as its tools."""

    def __init__(self, build: Build, go: Path, group: ProcessGroup) -> None:
        self._build, self._module, self._go, self._group = build, build.module, go, group
        self._started = time.monotonic()
        self._env = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED} | {
            "CGO_ENABLED": "0",
            "GO111MODULE": "on",
            "GOFLAGS": "-mod=mod -buildvcs=false",
            "GOTMPDIR": str(group.folder),
            "GOTOOLCHAIN": "local",
            "GOWORK": "off",
        }

    def build(self, folder: Path) -> None:
        self._say("from source, once; this takes some minutes")
        download = self._download()
        upstream = json.loads(self._run("read", "mod", "edit", "-json", download["GoMod"]))
        self._group.write("go.mod", self._go_mod(upstream))
        stamp = f"{self._module.path}/{self._module.version_variable}={self._build.version}"
        # Leaving out debug information saves a good part of the time.
        lean = ("-trimpath", "-gcflags=all=-dwarf=false", f"-ldflags=-s -w -X {stamp}")
        self._run("build", "build", "-v", *lean, "-o", f"{folder / 'bin'}/", "tool")
        for name, command in self._module.commands.items():
            (folder / "bin" / command).rename(folder / "bin" / name)
        if self._module.crds:
            source = Path(download["Dir"], self._module.crds)
            if not source.is_dir():
                raise EnvironmentFault(f"this version has no {self._module.crds}")
            copy_yaml(source, folder / CRDS)
        self._say(f"done in {time.monotonic() - self._started:.0f} s")

    def _download(self) -> Manifest:
        """Get the module's source, and with it a toolchain that is new enough."""
        wanted = f"{self._module.path}@{self._build.version}"
        try:
            printed = self._run("download", "mod", "download", "-json", wanted)
        except EnvironmentFault as fault:
            if "requires go >=" not in str(fault):
                raise
            self._env["GOTOOLCHAIN"] = NEWER_GO
            printed = self._run("newer-download", "mod", "download", "-json", wanted)
        download: Manifest = json.loads(printed[printed.index("{") :])
        if (pinned := pins("go").get(wanted, download["Sum"])) != download["Sum"]:
            raise EnvironmentFault(
                f"the module arrived with the hash {download['Sum']}, not the pinned {pinned}"
            )
        return download

    def _go_mod(self, upstream: Manifest) -> str:
        lines = [
            "module kubeplace.invalid/tools",
            f"go {upstream.get('Go', '1.16')}",
            f"require {self._module.path} {self._build.version}",
            *(f"tool {self._module.path}/cmd/{command}" for command in self._module.commands.values()),
        ]
        # Go obeys only the main module's replacements, which is why `go install` refuses such a module.
        for each in upstream.get("Replace") or []:
            if "Version" in each["New"]:
                old, new = (
                    f"{each[side]['Path']} {each[side].get('Version', '')}" for side in ("Old", "New")
                )
                lines.append(f"replace {old} => {new}")
        return "\n".join([*lines, ""])

    def _run(self, step: str, *arguments: str) -> str:
        process = self._group.spawn(f"go-{step}", [self._go, *arguments], self._env)
        try:
            while not process.ends_within(min(_REPORT_SECONDS, BUILD.seconds)):
                elapsed = time.monotonic() - self._started
                if elapsed > BUILD.seconds:
                    raise EnvironmentFault(f"not done after {elapsed:.0f} s (see --timeout-scale)")
                lines = process.log.read_text(errors="replace").splitlines()
                modules = sum(line.startswith("go: downloading") for line in lines)
                compiled = sum(" " not in line for line in lines)
                self._say(f"{elapsed:.0f} s, {modules} modules fetched, {compiled} packages compiled")
        finally:
            process.kill()
        printed = process.log.read_text(errors="replace")
        if process.child.returncode != 0:
            raise EnvironmentFault(_complaint(printed))
        return printed

    def _say(self, news: str) -> None:
        print(f"building {self._build}: {news}", file=sys.stderr, flush=True)


def copy_yaml(source: Path, destination: Path) -> None:
    """Copy a tree's YAML files without their modes: Go's module cache is read-only."""
    for file in source.rglob("*.yaml"):
        copy = destination / file.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)


def _complaint(printed: str) -> str:
    """The first thing that went wrong, on one line."""
    if reported := re.search(r'"Error": (".*")', printed):
        return " ".join(json.loads(reported[1]).split())
    lines = [line.strip() for line in printed.splitlines() if line.strip()]
    return next((line for line in lines if not _PROGRESS_LINE.fullmatch(line)), "Go failed and said nothing")

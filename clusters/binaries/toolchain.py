"""The one Go that builds every binary: the user's own if it is new enough, or else the pinned one."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from kubeplace.clusters.binaries.attempts import SourceFailed
from kubeplace.clusters.binaries.conda import pinned_package
from kubeplace.clusters.processes import ProcessGroup
from kubeplace.helpers.kube.version import Release
from kubeplace.helpers.util.deadlines import START_UP

PINNED_GO = "go1.27.5"
_NEW_ENOUGH = Release(1, 27)
_FETCHES_TOOLCHAINS = Release(1, 21)
_NOT_INHERITED = ("GOROOT", "GOOS", "GOARCH", "GOEXPERIMENT")


@dataclass(frozen=True)
class Toolchain:
    go: Path
    env: dict[str, str]

    @classmethod
    def find(cls, own: Path | None, group: ProcessGroup) -> Self:
        """`own` is the `go` in --bin-dir. An older Go, if need be conda-forge's, fetches the pinned one."""
        env = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED} | {
            "CGO_ENABLED": "0",
            "GO111MODULE": "on",
            "GOFLAGS": "-mod=mod -buildvcs=false",
            "GOTMPDIR": str(group.directory),
            "GOTOOLCHAIN": "local",
            "GOWORK": "off",
        }
        installed = shutil.which("go")
        go = own or (Path(installed).absolute() if installed else None)
        version = _version_of(go, env, group) if go else Release(0, 0)
        if go is None or version < _FETCHES_TOOLCHAINS:
            if (package := pinned_package("go")) is None:
                raise SourceFailed(f"there is no Go {_FETCHES_TOOLCHAINS.minor_name} or later on PATH")
            go, version = package.directory() / "go/bin/go", Release.parse(package.version)
        # `auto` lets a module that came out after kubeplace have the Go that it asks for.
        env["GOTOOLCHAIN"] = "auto" if version >= _NEW_ENOUGH else f"{PINNED_GO}+auto"
        if max(version, _NEW_ENOUGH).minor == _NEW_ENOUGH.minor:
            # kube-openapi's copy of JSON v2, in modules older than this Go, does not compile beside Go's own.
            env["GOEXPERIMENT"] = "nojsonv2"
        return cls(go, env)


def _version_of(go: Path, env: dict[str, str], group: ProcessGroup) -> Release:
    try:
        answer = group.capture([go, "version"], env, START_UP.seconds).stdout
    except OSError, subprocess.TimeoutExpired:
        answer = b""
    found = re.search(rb"go(\d+\.\d+)", answer)
    return Release.parse(found[1].decode()) if found else Release(0, 0)

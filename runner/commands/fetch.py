"""`kubeplace fetch DIR`: every binary in one directory, for --bin-dir."""

import shutil
from pathlib import Path

from kubeplace.clusters.binaries.catalogue import BINARIES, VOLCANO, binaries_of
from kubeplace.clusters.binaries.finder import CRDS
from kubeplace.helpers.errors import BadInput
from kubeplace.runner.cli import parser_for
from kubeplace.runner.options import add_binary_options
from kubeplace.runner.version_options import add_version_options, binaries_from

_NAMES = [name for name in BINARIES if name != "crane"]


def main(arguments: list[str]) -> int:
    parser = parser_for("fetch")
    parser.add_argument("directory", metavar="DIR", type=Path)
    parser.add_argument("--only", metavar="NAME[,NAME]", help=f"some of: {', '.join(_NAMES)}")
    add_binary_options(parser.add_argument)
    add_version_options(parser.add_argument)
    options = parser.parse_args(arguments)
    names = (
        options.only.split(",")
        if options.only
        else [name for name in _NAMES if name not in binaries_of(VOLCANO)]
    )
    if unknown := [name for name in names if name not in _NAMES]:
        raise BadInput(f"no binary is called {unknown[0]!r}; there are: {', '.join(_NAMES)}")
    binaries = binaries_from(options)
    try:
        options.directory.mkdir(parents=True, exist_ok=True)
        binaries.obtain(names)
        for name in names:
            _install(binaries.path(name), options.directory / name)
            print(options.directory / name)
        if projects := {BINARIES[name].project for name in names if BINARIES[name].project.crds}:
            for project in projects:
                _install_crds(binaries.crds(project), options.directory / CRDS)
            print(options.directory / CRDS)
    except OSError as error:
        raise BadInput(f"cannot write to {options.directory}: {error.strerror}") from None
    return 0


def _install(source: Path, destination: Path) -> None:
    # Renamed into place, so that an interrupted copy is never taken for the real thing.
    partial = destination.with_name(f".{destination.name}.partial")
    shutil.copy(source, partial)
    partial.replace(destination)


def _install_crds(source: Path, destination: Path) -> None:
    """Beside whatever the directory holds already, which may be the user's own."""
    for file in source.rglob("*.yaml"):
        copy = destination / file.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        _install(file, copy)

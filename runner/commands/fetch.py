"""`kubeplace fetch DIR`: every program in one folder, for --bin-dir."""

import shutil
from pathlib import Path

from kubeplace.clusters.gotools import CRDS, KARMADA, copy_yaml
from kubeplace.clusters.programs import MODULE_OF, PACKAGE_OF
from kubeplace.helpers.errors import BadInput
from kubeplace.runner.cli import parser_for
from kubeplace.runner.options import add_program_options
from kubeplace.runner.versions import add_version_options, programs_from

_NAMES = [*PACKAGE_OF, *MODULE_OF]


def main(arguments: list[str]) -> int:
    parser = parser_for("fetch")
    parser.add_argument("folder", metavar="DIR", type=Path)
    parser.add_argument("--only", metavar="NAME[,NAME]", help=f"some of: {', '.join(_NAMES)}")
    add_program_options(parser.add_argument)
    add_version_options(parser.add_argument)
    options = parser.parse_args(arguments)
    names = options.only.split(",") if options.only else _NAMES
    if unknown := [name for name in names if name not in _NAMES]:
        raise BadInput(f"no program is called {unknown[0]!r}; there are: {', '.join(_NAMES)}")
    programs = programs_from(options)
    try:
        options.folder.mkdir(parents=True, exist_ok=True)
        for name in names:
            _install(programs.path(name), options.folder / name)
        if KARMADA.commands.keys() & names:
            _install(programs.karmada_crds(), options.folder / CRDS)
    except OSError as error:
        raise BadInput(f"cannot write to {options.folder}: {error.strerror}") from None
    return 0


def _install(source: Path, destination: Path) -> None:
    # Renamed into place, so that an interrupted copy is never taken for the real thing.
    partial = destination.with_name(f".{destination.name}.partial")
    if source.is_dir():
        shutil.rmtree(partial, ignore_errors=True)
        copy_yaml(source, partial)
        shutil.rmtree(destination, ignore_errors=True)
    else:
        shutil.copy(source, partial)
    partial.replace(destination)
    print(destination)

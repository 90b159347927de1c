"""`kubeplace fetch DIR`: every program in one folder, for --bin-dir."""

import shutil
from pathlib import Path

from kubeplace.clusters.programs import PACKAGE_OF, Programs
from kubeplace.helpers.errors import BadInput
from kubeplace.runner.cli import parser_for
from kubeplace.runner.options import add_program_options, settings_from


def main(arguments: list[str]) -> int:
    parser = parser_for("fetch")
    parser.add_argument("folder", metavar="DIR", type=Path)
    parser.add_argument("--only", metavar="NAME[,NAME]", help=f"some of: {', '.join(PACKAGE_OF)}")
    add_program_options(parser.add_argument)
    options = parser.parse_args(arguments)
    names = options.only.split(",") if options.only else list(PACKAGE_OF)
    if unknown := [name for name in names if name not in PACKAGE_OF]:
        raise BadInput(f"no program is called {unknown[0]!r}; there are: {', '.join(PACKAGE_OF)}")
    programs = Programs(settings_from(options))
    try:
        options.folder.mkdir(parents=True, exist_ok=True)
        for name in names:
            _install(programs.path(name), options.folder / name)
    except OSError as error:
        raise BadInput(f"cannot write to {options.folder}: {error.strerror}") from None
    return 0


def _install(source: Path, destination: Path) -> None:
    # Renamed into place, so that an interrupted copy is never taken for the program.
    partial = destination.with_name(f".{destination.name}.partial")
    shutil.copy(source, partial)
    partial.replace(destination)
    print(destination)

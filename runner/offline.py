"""`python -m kubeplace.runner.offline COMMAND`: any command, where `--target kind` needs no registry."""

import argparse
import shutil
import sys
from copy import replace
from pathlib import Path

from kubeplace.clusters.cache import cache_dir
from kubeplace.clusters.offline import NodeImage, check_machine
from kubeplace.clusters.programs import MODULE_OF, PACKAGE_OF
from kubeplace.helpers.errors import BadInput
from kubeplace.runner.cli import Parser, status_of
from kubeplace.runner.options import add_program_options
from kubeplace.runner.versions import add_version_options, programs_from


def main(arguments: list[str]) -> int:
    parser = Parser(
        prog="python -m kubeplace.runner.offline",
        description="Run a command beside a private Docker engine that holds the offline node image.",
        allow_abbrev=False,
    )
    add_program_options(parser.add_argument)
    add_version_options(parser.add_argument)
    parser.add_argument(
        "--no-go-builds", action="store_true", help="do not build the descheduler and Karmada beforehand"
    )
    parser.add_argument(
        "--state-dir", metavar="DIR", help="the engine's folder; one command uses it at a time"
    )
    parser.add_argument("command", nargs=argparse.REMAINDER, help="with none, only the image is built")
    options = parser.parse_args(arguments)
    command = options.command[1:] if options.command[:1] == ["--"] else options.command
    if command and not shutil.which(command[0]):
        raise BadInput(f"there is no command {command[0]!r}")
    programs = programs_from(options)
    check_machine()
    image = NodeImage.built(programs)
    if not command:
        print(image.name)
        return 0
    # Nothing can be fetched from inside.
    others = replace(programs, settings=replace(programs.settings, kubernetes_version=None))
    for name in [*PACKAGE_OF, *(() if options.no_go_builds else MODULE_OF)]:
        others.path(name)
    if not options.no_go_builds:
        others.karmada_crds()
    return image.run_beside(command, Path(options.state_dir or cache_dir() / "offline-docker").expanduser())


if __name__ == "__main__":
    sys.exit(status_of(main, sys.argv[1:]))

"""`python -m kubeplace.runner.offline COMMAND`: any command, where `--target kind` needs no registry."""

import argparse
import shutil
import sys
from copy import replace
from pathlib import Path

from kubeplace.clusters.binaries.cache import cache_dir
from kubeplace.clusters.binaries.catalogue import DESCHEDULER, ETCD, KARMADA, KUBERNETES, binaries_of
from kubeplace.clusters.kind.cli import kind_binary
from kubeplace.clusters.kind.config import KindConfig
from kubeplace.clusters.kind.offline import NodeImage, check_machine
from kubeplace.helpers.errors import BadInput
from kubeplace.runner.cli import Parser, status_of
from kubeplace.runner.options import add_binary_options
from kubeplace.runner.version_options import add_version_options, binaries_from


def main(arguments: list[str]) -> int:
    parser = Parser(
        prog="python -m kubeplace.runner.offline",
        description="Run a command beside a private Docker engine that holds the offline node image.",
        allow_abbrev=False,
    )
    add_binary_options(parser.add_argument)
    add_version_options(parser.add_argument)
    parser.add_argument(
        "--no-go-builds", action="store_true", help="do not build the descheduler and Karmada beforehand"
    )
    parser.add_argument(
        "--state-dir", metavar="DIR", help="the engine's directory; one command uses it at a time"
    )
    parser.add_argument("command", nargs=argparse.REMAINDER, help="with none, only the image is built")
    options = parser.parse_args(arguments)
    command = options.command[1:] if options.command[:1] == ["--"] else options.command
    if command and not shutil.which(command[0]):
        raise BadInput(f"there is no command {command[0]!r}")
    binaries = binaries_from(options)
    check_machine()
    image = NodeImage.built(binaries)
    if not command:
        print(image.name)
        return 0
    # Nothing can be fetched from inside.
    others = replace(binaries, settings=replace(binaries.settings, kubernetes_version=None))
    kind_binary(binaries.settings, KindConfig(image.name, {}).release)
    others.obtain(binaries_of(ETCD, KUBERNETES))
    if not options.no_go_builds:
        others.obtain(binaries_of(DESCHEDULER, KARMADA))
        others.crds(KARMADA)
    return image.run_beside(command, Path(options.state_dir or cache_dir() / "offline-docker").expanduser())


if __name__ == "__main__":
    sys.exit(status_of(main, sys.argv[1:]))

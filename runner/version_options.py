"""The options that choose which descheduler and which Karmada are tested."""

import argparse
import re

from kubeplace.clusters.binaries.catalogue import DESCHEDULER, KARMADA
from kubeplace.clusters.binaries.finder import Binaries
from kubeplace.helpers.errors import BadInput
from kubeplace.runner.options import AddOption, settings_from

_PROJECTS = (DESCHEDULER, KARMADA)


def add_version_options(add: AddOption) -> None:
    for project in _PROJECTS:
        add(
            f"--{project.name}-version",
            metavar="vX.Y.Z",
            help=f"the {project.name} release to test (default: {project.default_version})",
        )


def binaries_from(options: argparse.Namespace) -> Binaries:
    versions = {}
    for project in _PROJECTS:
        if (text := getattr(options, f"{project.name}_version")) is None:
            continue
        if not re.fullmatch(r"v?\d+\.\d+\.\d+(-[0-9A-Za-z.-]+)?", text):
            raise BadInput(
                f"--{project.name}-version takes a release such as {project.default_version}, not {text!r}"
            )
        versions[project.name] = f"v{text.removeprefix('v')}"
    return Binaries(settings_from(options), versions)

"""The options that choose which descheduler and which Karmada are built."""

import argparse
import re
from copy import replace

from kubeplace.clusters.gotools import MODULES
from kubeplace.clusters.programs import Programs
from kubeplace.helpers.errors import BadInput
from kubeplace.runner.options import AddOption, settings_from


def add_version_options(add: AddOption) -> None:
    for module in MODULES:
        add(
            f"--{module.name}-version",
            metavar="vX.Y.Z",
            help=f"the {module.name} release to build (default: {module.pinned_version})",
        )


def programs_from(options: argparse.Namespace, run: str | None = None) -> Programs:
    versions = {}
    for module in MODULES:
        if (text := getattr(options, f"{module.name}_version")) is None:
            continue
        if not re.fullmatch(r"v?\d+\.\d+\.\d+(-[0-9A-Za-z.-]+)?", text):
            raise BadInput(
                f"--{module.name}-version takes a release such as {module.pinned_version}, not {text!r}"
            )
        versions[module.name] = f"v{text.removeprefix('v')}"
    programs = Programs(settings_from(options), versions)
    return replace(programs, run=run) if run else programs

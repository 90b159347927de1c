"""Booting the local control plane before pytest is even imported, when the command line leaves no doubt."""

import os
from contextlib import ExitStack

from kubeplace.clusters.local.target import LocalTarget
from kubeplace.helpers.errors import BadInput, EnvironmentFault
from kubeplace.runner.cli import Parser
from kubeplace.runner.options import add_run_options, settings_from

# pytest's options that cannot stop this process from running the suites.
_WITH_VALUE = ("-m", "-k", "-r", "--tb", "--durations", "--report-dir", "--require", "--expected-failures")
_SWITCHES = ("-q", "-v", "-x")


def head_start(arguments: list[str], cleanup: ExitStack) -> LocalTarget | None:
    """The started target. None leaves everything, any complaint too, to the plugin."""
    parser = Parser(add_help=False, allow_abbrev=False)
    add_run_options(parser.add_argument)
    for flag in _WITH_VALUE:
        parser.add_argument(flag)
    for flag in _SWITCHES:
        parser.add_argument(flag, action="count")
    try:
        settings = settings_from(parser.parse_args(arguments))
        needs_checking = settings.scheduler_config or settings.feature_gates
        if settings.target != "local" or needs_checking or os.environ.get("PYTEST_ADDOPTS"):
            return None
        target = LocalTarget(settings)
        cleanup.callback(target.close)
        if not target.is_cached:
            return None
        target.start()
    except BadInput, EnvironmentFault:
        return None
    return target

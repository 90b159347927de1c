"""kubeplace's pytest plugin. Load it with `pytest_plugins = ["kubeplace.runner.plugin"]`."""

import pytest

from kubeplace.runner.options import add_run_options
from kubeplace.suites.markers import OTHERS, SUBJECTS

# Each comes after those that it imports: pytest warns about a plugin that was imported before it loaded it.
pytest_plugins = [
    "kubeplace.runner.plugin.lifecycle",
    "kubeplace.runner.plugin.workers",
    "kubeplace.runner.plugin.case_ids",
    "kubeplace.runner.plugin.verdicts",
    "kubeplace.runner.plugin.profiles",
    "kubeplace.runner.plugin.causes",
    "kubeplace.runner.plugin.fixtures",
    "kubeplace.runner.plugin.ordering",
    "kubeplace.runner.plugin.binaries",
    "kubeplace.runner.plugin.descheduler",
    "kubeplace.runner.plugin.karmada",
    "kubeplace.runner.plugin.generated",
    "kubeplace.runner.plugin.reporting",
    "kubeplace.runner.plugin.judgement",
    "kubeplace.runner.plugin.expected_failures",
    "kubeplace.runner.plugin.log_export",
    "kubeplace.runner.plugin.node_pools",
    "kubeplace.runner.plugin.exclusive",
    "kubeplace.runner.plugin.scenarios",
    "kubeplace.runner.plugin.progress",
]


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("kubeplace")
    add_run_options(group.addoption)
    group.addoption(
        "--require",
        metavar="MARKER[,MARKER]",
        action="append",
        default=[],
        help="a skip among the selected cases with these markers is a failure",
    )


def pytest_configure(config: pytest.Config) -> None:
    for marker, meaning in (SUBJECTS | OTHERS).items():
        config.addinivalue_line("markers", f"{marker}: {meaning}")

"""kubeplace's pytest plugin. Load it with `pytest_plugins = ["kubeplace.runner.plugin"]`."""

import pytest

from kubeplace.runner.options import add_run_options
from kubeplace.suites.markers import OTHERS, SUBJECTS

# Each comes after those that it imports: pytest warns about a plugin that was imported before it loaded it.
pytest_plugins = [
    "kubeplace.runner.lifecycle",
    "kubeplace.runner.ids",
    "kubeplace.runner.verdicts",
    "kubeplace.runner.fixtures",
    "kubeplace.runner.ordering",
    "kubeplace.runner.subjects",
    "kubeplace.runner.descheduler",
    "kubeplace.runner.karmada",
    "kubeplace.runner.generating",
    "kubeplace.runner.reporting",
    "kubeplace.runner.judgement",
    "kubeplace.runner.deviations",
    "kubeplace.runner.exports",
    "kubeplace.runner.pools",
    "kubeplace.runner.solitude",
    "kubeplace.runner.scenarios",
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

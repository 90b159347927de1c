"""What the descheduler's and Karmada's fixtures share: programs that may have to be built first."""

from collections.abc import Iterable

import pytest

from kubeplace.clusters.programs import Programs
from kubeplace.helpers.errors import BadInput, EnvironmentFault, Unavailable
from kubeplace.runner.lifecycle import uncaptured
from kubeplace.runner.versions import add_version_options, programs_from

_PROGRAMS = pytest.StashKey[Programs]()


def pytest_addoption(parser: pytest.Parser) -> None:
    add_version_options(parser.getgroup("kubeplace").addoption)


def pytest_configure(config: pytest.Config) -> None:
    if config.option.help:
        return
    try:
        programs_of(config)
    except BadInput as error:
        raise pytest.UsageError(str(error)) from None


def programs_of(config: pytest.Config) -> Programs:
    if _PROGRAMS not in config.stash:
        run = getattr(config, "workerinput", {}).get("testrunuid")
        config.stash[_PROGRAMS] = programs_from(config.option, run)
    return config.stash[_PROGRAMS]


def obtain(config: pytest.Config, names: Iterable[str], *, crds: bool = False) -> Programs:
    """Fetch or build the programs, with progress in sight. If one cannot be had, the case skips."""
    programs = programs_of(config)
    try:
        with uncaptured(config):
            for name in names:
                programs.path(name)
            if crds:
                programs.karmada_crds()
    except EnvironmentFault as fault:
        raise Unavailable(str(fault)) from None
    return programs

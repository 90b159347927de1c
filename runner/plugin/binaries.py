"""What the descheduler's and Karmada's fixtures share: binaries that may have to be built first."""

from collections.abc import Iterable

import pytest

from kubeplace.clusters.binaries.attempts import SourceFailed
from kubeplace.clusters.binaries.catalogue import KARMADA
from kubeplace.clusters.binaries.finder import Binaries
from kubeplace.helpers.errors import BadInput, Unavailable
from kubeplace.runner.plugin.internals import uncaptured
from kubeplace.runner.version_options import add_version_options, binaries_from

_BINARIES = pytest.StashKey[Binaries]()


def pytest_addoption(parser: pytest.Parser) -> None:
    add_version_options(parser.getgroup("kubeplace").addoption)


def pytest_configure(config: pytest.Config) -> None:
    if config.option.help:
        return
    try:
        binaries_of_run(config)
    except BadInput as error:
        raise pytest.UsageError(str(error)) from None


def binaries_of_run(config: pytest.Config) -> Binaries:
    if _BINARIES not in config.stash:
        config.stash[_BINARIES] = binaries_from(config.option)
    return config.stash[_BINARIES]


def obtain(config: pytest.Config, names: Iterable[str], *, crds: bool = False) -> Binaries:
    """Fetch or build the binaries, with progress in sight. If one cannot be had, the case skips."""
    binaries = binaries_of_run(config)
    try:
        with uncaptured(config):
            binaries.obtain(names)
            if crds:
                binaries.crds(KARMADA)
    except SourceFailed as fault:
        raise Unavailable(str(fault)) from None
    return binaries

"""The `descheduler` fixture."""

from collections.abc import Iterator

import pytest

from kubeplace.clusters.descheduler import DeschedulerBinary
from kubeplace.clusters.processes import ProcessGroup
from kubeplace.helpers.cluster import Need
from kubeplace.helpers.descheduler import Descheduler
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.runner.plugin.binaries import obtain

__tracebackhide__ = True


@pytest.fixture(scope="session")
def descheduler_binary(pytestconfig: pytest.Config) -> Iterator[DeschedulerBinary]:
    binaries = obtain(pytestconfig, ["descheduler"])
    with ProcessGroup() as group:
        yield DeschedulerBinary(binaries, group)


@pytest.fixture
def descheduler(request: pytest.FixtureRequest, sandbox: Sandbox) -> Descheduler:
    """The real descheduler, confined to the sandbox."""
    sandbox.cluster.require(Need.SYNTHETIC_NODES)
    sandbox.cluster.require_role("descheduler")
    # Asked for last, so that a case that must skip anyway builds nothing.
    binary: DeschedulerBinary = request.getfixturevalue("descheduler_binary")
    sandbox.record.versions |= binary.versions
    return Descheduler(sandbox, binary.cycle)

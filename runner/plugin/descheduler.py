"""The `descheduler` fixture."""

from collections.abc import Iterator

import pytest

from kubeplace.clusters.descheduler import DeschedulerProgram
from kubeplace.clusters.processes import ProcessGroup
from kubeplace.helpers.cluster import Need
from kubeplace.helpers.descheduler import Descheduler
from kubeplace.helpers.errors import Unavailable
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.runner.plugin.binaries import obtain

__tracebackhide__ = True


@pytest.fixture(scope="session")
def descheduler_program(pytestconfig: pytest.Config) -> Iterator[DeschedulerProgram]:
    binaries = obtain(pytestconfig, ["descheduler"])
    with ProcessGroup() as group:
        yield DeschedulerProgram(binaries, group)


@pytest.fixture
def descheduler(request: pytest.FixtureRequest, sandbox: Sandbox) -> Descheduler:
    """The real descheduler, confined to the sandbox."""
    sandbox.cluster.require(Need.SYNTHETIC_NODES)
    if complaint := sandbox.cluster.missing_rights("descheduler"):
        raise Unavailable(complaint)
    # Asked for last, so that a case that must skip anyway builds nothing.
    program: DeschedulerProgram = request.getfixturevalue("descheduler_program")
    sandbox.record.versions |= program.versions
    return Descheduler(sandbox, program.cycle)

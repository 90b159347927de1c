"""The fixtures that cases use."""

from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial

import pytest

from kubeplace.helpers.cluster import Cluster, Need
from kubeplace.helpers.devices import Devices
from kubeplace.helpers.gangs import Gangs
from kubeplace.helpers.kube.feature_gates import FeatureGate
from kubeplace.helpers.record import CaseRecord
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.helpers.sandbox.diagnostics import log_lines_of, objects_of
from kubeplace.helpers.scheduler.profile import Profile
from kubeplace.helpers.volumes import Storage
from kubeplace.runner.plugin.internals import uncaptured
from kubeplace.runner.plugin.items import needs_of
from kubeplace.runner.plugin.lifecycle import LIFECYCLE, suites_directory
from kubeplace.runner.plugin.profiles import aimed_at, is_of_the_scheduler
from kubeplace.runner.plugin.verdicts import RECORD

__tracebackhide__ = True


@pytest.fixture
def case_record(request: pytest.FixtureRequest) -> CaseRecord:
    """What the case observed. Any test that uses this, even indirectly, is a kubeplace case."""
    record = request.node.stash[RECORD] = CaseRecord()
    return record


@pytest.fixture
def cluster(
    request: pytest.FixtureRequest, case_record: CaseRecord, expected_profile: Profile
) -> Iterator[Cluster]:
    """The target's cluster. Skips if it lacks what `needs`, `since` and `feature_gate` markers ask for."""
    running, item = request.config.stash[LIFECYCLE].cluster(), request.node
    case_record.versions |= running.versions
    case_record.guards.append(running.api.check)
    needs = needs_of(item)
    portable = item.get_closest_marker("portable") is not None
    if is_of_the_scheduler(item):
        case_record.profile = expected_profile.name
        needs = needs if portable else [Need.KUBE_SCHEDULER, *needs]
    for since in item.iter_markers("since"):
        running.require_release(*since.args)
    for gate in item.iter_markers("feature_gate"):
        running.require_gate(FeatureGate(*gate.args, **gate.kwargs))
    # A user's case may leave in its namespace what a controller would go on acting on.
    is_ours = item.path.resolve().is_relative_to(suites_directory(request.config))
    with (
        aimed_at(expected_profile, running, request.config, portable=portable),
        running.using(removes_namespaces=running.removes_namespaces or (running.shared and not is_ours)),
    ):
        # What starts on demand may have to be built first.
        with uncaptured(request.config) if running.on_demand.keys() & needs else nullcontext():
            running.require(*needs)
        case_record.versions |= running.versions
        yield running


@pytest.fixture
def sandbox(cluster: Cluster, case_record: CaseRecord) -> Iterator[Sandbox]:
    """The case's own namespace and synthetic nodes, removed afterwards, pass or fail."""
    with Sandbox(cluster, case_record) as opened:
        case_record.diagnostics += [partial(objects_of, opened), partial(log_lines_of, opened)]
        yield opened


@pytest.fixture
def storage(sandbox: Sandbox) -> Storage:
    """Storage classes, volumes and claims of the case's own."""
    return Storage(sandbox)


@pytest.fixture
def devices(sandbox: Sandbox) -> Devices:
    """Device classes, slices and claims of the case's own."""
    return Devices(sandbox)


@pytest.fixture
def gangs(sandbox: Sandbox) -> Gangs:
    """Pod groups of the case's own."""
    return Gangs(sandbox)

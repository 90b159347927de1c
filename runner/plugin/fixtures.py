"""The fixtures that cases use."""

from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial

import pytest

from kubeplace.helpers.cluster import Cluster
from kubeplace.helpers.kube.feature_gates import FeatureGate
from kubeplace.helpers.record import CaseRecord
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.helpers.sandbox.diagnostics import log_lines_of, objects_of
from kubeplace.runner.plugin.internals import uncaptured
from kubeplace.runner.plugin.lifecycle import LIFECYCLE
from kubeplace.runner.plugin.verdicts import RECORD

__tracebackhide__ = True


@pytest.fixture
def case_record(request: pytest.FixtureRequest) -> CaseRecord:
    """What the case observed. Any test that uses this, even indirectly, is a kubeplace case."""
    record = request.node.stash[RECORD] = CaseRecord()
    return record


@pytest.fixture
def cluster(request: pytest.FixtureRequest, case_record: CaseRecord) -> Cluster:
    """The target's cluster. Skips if it lacks what `needs`, `since` and `feature_gate` markers ask for."""
    running = request.config.stash[LIFECYCLE].cluster()
    case_record.versions |= running.versions
    case_record.guards.append(running.api.check)
    for since in request.node.iter_markers("since"):
        running.require_release(*since.args)
    for gate in request.node.iter_markers("feature_gate"):
        running.require_gate(FeatureGate(*gate.args, **gate.kwargs))
    needs = [*marker.args for marker in request.node.iter_markers("needs")]
    # What starts on demand may have to be built first.
    with uncaptured(request.config) if running.on_demand.keys() & needs else nullcontext():
        running.require(*needs)
    case_record.versions |= running.versions
    return running


@pytest.fixture
def sandbox(cluster: Cluster, case_record: CaseRecord) -> Iterator[Sandbox]:
    """The case's own namespace and synthetic nodes, removed afterwards, pass or fail."""
    with Sandbox(cluster, case_record) as opened:
        case_record.diagnostics += [partial(objects_of, opened), partial(log_lines_of, opened)]
        yield opened

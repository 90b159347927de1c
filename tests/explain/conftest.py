import json
from contextlib import closing

import pytest

from kubeplace.clusters.settings import Settings
from kubeplace.explain.inputs.manifests import read_manifests
from kubeplace.explain.inputs.snapshot import snapshot_of
from kubeplace.explain.inputs.what_if import WhatIf
from kubeplace.explain.simulation.simulation import Question
from kubeplace.explain.simulation.simulator import Simulator


@pytest.fixture(scope="module")
def simulator():
    with closing(Simulator(Settings())) as simulator:
        simulator.prepare()
        yield simulator


@pytest.fixture
def question(tmp_path):
    def read(objects):
        (tmp_path / "given.json").write_text(json.dumps(objects))
        return read_manifests(tmp_path / "given.json")

    def asking(incoming, existing, drain="", lose="", fit=0, **options):
        """`drain` and `lose` are the nodes' names, of one letter each."""
        snapshot = snapshot_of(read(incoming), read(existing))
        limits = {workload.key: fit for workload in snapshot.workloads if fit}
        return Question(snapshot, WhatIf(frozenset(drain), frozenset(lose), limits), **options)

    return asking


@pytest.fixture
def ask(simulator, question):
    """The real programs' answer. A module's tests share one control plane."""
    return lambda *given, **options: simulator.answer(question(*given, **options))

"""The proof of nodes and the search for examples, on a real control plane."""

import threading
from contextlib import closing
from copy import replace

import psutil
import pytest

from kubeplace.clusters.local.target import LocalTarget
from kubeplace.clusters.settings import Settings
from kubeplace.helpers.errors import EnvironmentFault, WrongBehaviour
from kubeplace.helpers.objects import node, pod
from kubeplace.helpers.record import CaseRecord
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.helpers.sandbox.generated import Explorer
from kubeplace.helpers.scheduler.known_nodes import KnownNodes


@pytest.fixture(scope="module")
def logless():
    with closing(LocalTarget(Settings())) as target:
        yield replace(target.connect(), score_log=None)


@pytest.mark.parametrize("readable", [True, False])
def test_a_pod_never_overtakes_its_nodes(logless, readable):
    """The scheduler is stopped while the nodes change, so that it hears of them late."""
    (scheduler,) = (
        child
        for child in psutil.Process().children()
        if str(logless.kubeconfig.parent) in " ".join(child.cmdline()) and child.name() == "kube-scheduler"
    )
    with Sandbox(logless if readable else replace(logless, known_nodes=KnownNodes(list))) as sandbox:
        for turn in range(3):
            scheduler.suspend()
            threading.Timer(0.2, scheduler.resume).start()
            *_, last = sandbox.nodes(*(node({"turn": str(turn), "index": str(index)}) for index in range(15)))
            assert sandbox.schedule(pod(nodeSelector={"turn": str(turn), "index": "14"})).node == last


def test_the_known_nodes_follow_the_real_schedulers_log(logless):
    with Sandbox(logless) as sandbox:
        kept, gone = sandbox.nodes(node(), node())
        sandbox.synthetic.remove(gone)
        sandbox.synthetic.confirm()
        assert logless.known_nodes.soon_shows({kept})
        assert not logless.known_nodes.soon_shows({kept, gone})
        assert not logless.known_nodes.soon_shows(set())


def explore(cluster, directory, check, seed=0):
    def numbers():
        from hypothesis import strategies as st

        return st.fixed_dictionaries({"n": st.integers(0, 10**6)})

    Explorer(cluster, CaseRecord(), examples=4, seed=seed, scratch=directory).explore(
        "numbers", numbers, check
    )


def test_the_seed_decides_the_examples(logless, tmp_path):
    def generated(seed):
        seen = []
        explore(logless, tmp_path, lambda _, example: seen.append(example), seed)
        return seen

    assert generated(1) == generated(1) != generated(2)


def test_a_fault_ends_the_search_as_an_error(logless, tmp_path):
    seen = []

    def check(_, example):
        seen.append(example)
        raise EnvironmentFault("lost a node")

    with pytest.raises(EnvironmentFault, match="lost a node"):
        explore(logless, tmp_path, check)
    assert len(seen) == 1


def test_a_difference_that_shows_once_still_fails(logless, tmp_path):
    answers = iter(["wrong"])

    def check(*_):
        assert next(answers, "right") == "right"

    with pytest.raises(WrongBehaviour, match="--only-example="):
        explore(logless, tmp_path, check)

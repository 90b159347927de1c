"""Pods that stay although they violate their affinity. An unprotected one beside them shows the cycle ran."""

import pytest

from kubeplace.helpers.cluster import Need
from kubeplace.helpers.descheduler import Descheduler
from kubeplace.helpers.kube.manifests import name_of, path_of
from kubeplace.helpers.objects import merged, priority_class
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.suites.descheduler.cast import labelled, plain, requiring, violators

pytestmark = [pytest.mark.descheduler, pytest.mark.needs(Need.SYNTHETIC_NODES)]

GUARDED = {"budget": "yes"}


@pytest.fixture
def source(sandbox: Sandbox, descheduler: Descheduler) -> str:
    """A plain node with an `ordinary` violator on it, beside a labelled node."""
    name, _ = sandbox.nodes(plain(), labelled())
    descheduler.put(name, violators("ordinary"))
    return name


def test_pod_with_no_owner(descheduler: Descheduler, source: str) -> None:
    """A pod that nothing would replace stays, unless it carries the evict annotation."""
    consent = {"metadata": {"annotations": {"descheduler.alpha.kubernetes.io/evict": "true"}}}
    descheduler.put(source, {"bare": requiring(), "willing": merged(requiring(), consent)}, owner=None)
    assert descheduler.cycle() == {"ordinary", "willing"}


def test_daemon_set_pod(descheduler: Descheduler, source: str) -> None:
    """A DaemonSet's pod stays, unless the policy allows evicting such pods."""
    descheduler.put(source, violators("daemon"), owner="DaemonSet")
    assert descheduler.cycle() == {"ordinary"}
    assert descheduler.cycle(evictor={"evictDaemonSetPods": True}) == {"daemon"}


def test_pod_with_local_storage(descheduler: Descheduler, source: str) -> None:
    """A pod with an emptyDir stays, unless the policy allows evicting such pods."""
    descheduler.put(source, {"storing": requiring(volumes=[{"name": "scratch", "emptyDir": {}}])})
    assert descheduler.cycle() == {"ordinary"}
    assert descheduler.cycle(evictor={"evictLocalStoragePods": True}) == {"storing"}


# Managed clusters keep the system classes to themselves.
@pytest.mark.needs(Need.DISPOSABLE)
def test_system_critical_pod(descheduler: Descheduler, source: str) -> None:
    """A system-critical pod stays, unless the policy allows evicting such pods."""
    descheduler.put(source, {"critical": requiring(priorityClassName="system-cluster-critical")})
    assert descheduler.cycle() == {"ordinary"}
    assert descheduler.cycle(evictor={"evictSystemCriticalPods": True}) == {"critical"}


def test_priority_threshold(sandbox: Sandbox, descheduler: Descheduler) -> None:
    """A pod at the policy's priority threshold stays, and one just below it goes."""
    source, _ = sandbox.nodes(plain(), labelled())
    for name, value in (("below", -21), ("at", -20)):
        created = sandbox.create(priority_class(name, value))
        descheduler.put(source, {name: requiring(priorityClassName=name_of(created))})
    assert descheduler.cycle(evictor={"priorityThreshold": {"value": -20}}) == {"below"}
    assert descheduler.cycle() == {"at"}


def test_terminating_and_finished_pods(descheduler: Descheduler, source: str) -> None:
    """Pending and running pods are evicted, and those that are terminating or have finished are not."""
    descheduler.put(source, violators("running", "terminating", "succeeded", "failed"))
    for phase in ("Running", "Succeeded", "Failed"):
        descheduler.set_phase(phase, phase.lower())
    descheduler.begin_deleting("terminating")
    assert descheduler.cycle() == {"ordinary", "running"}


@pytest.mark.needs(Need.CONTROLLERS)
@pytest.mark.parametrize("spare", [0, 1])
def test_disruption_budget(sandbox: Sandbox, descheduler: Descheduler, source: str, spare: int) -> None:
    """Of three running pods, only as many go as their budget can spare, and the rest once it is gone."""
    guarded = violators("first", "second", "third", labels=GUARDED)
    descheduler.put(source, guarded)
    descheduler.set_phase("Running", *guarded)
    budget = descheduler.budget(GUARDED, min_available=3 - spare, healthy=3)
    evicted = descheduler.cycle()
    assert (evicted - guarded.keys(), len(evicted & guarded.keys())) == ({"ordinary"}, spare)
    sandbox.api.delete(path_of(budget))
    assert descheduler.cycle() == guarded.keys() - evicted

"""Pods that stay although they violate their affinity. An unprotected one beside them shows the cycle ran."""

from datetime import UTC, datetime

import pytest

from kubeplace.helpers.cluster import Need
from kubeplace.helpers.descheduler import Descheduler
from kubeplace.helpers.kube.manifests import Manifest, name_of, path_of
from kubeplace.helpers.objects import merged, priority_class
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.helpers.volumes import Storage
from kubeplace.suites.descheduler.cast import labelled, plain, requiring, violators
from kubeplace.suites.descheduler.defects import assert_evicted, known_defect

pytestmark = [pytest.mark.descheduler, pytest.mark.needs(Need.SYNTHETIC_NODES)]

GUARDED = {"budget": "yes"}
CONSENT = {"metadata": {"annotations": {"descheduler.alpha.kubernetes.io/evict": "true"}}}


@pytest.fixture
def source(sandbox: Sandbox, descheduler: Descheduler) -> str:
    """A plain node with an `ordinary` violator on it, beside a labelled node."""
    name, _ = sandbox.nodes(plain(), labelled())
    descheduler.put(name, violators("ordinary"))
    return name


def test_pod_with_no_owner(descheduler: Descheduler, source: str) -> None:
    """A pod that nothing would replace stays, unless it carries the evict annotation."""
    descheduler.put(source, {"bare": requiring(), "willing": merged(requiring(), CONSENT)}, owner=None)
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


@pytest.mark.parametrize(
    ("protection", "evicted"),
    [
        ("PodsWithLocalStorage", "storing"),
        ("DaemonSetPods", "daemon"),
        pytest.param("SystemCriticalPods", "critical", marks=pytest.mark.needs(Need.DISPOSABLE)),
    ],
)
def test_one_protection_is_lifted(
    sandbox: Sandbox, descheduler: Descheduler, source: str, protection: str, evicted: str
) -> None:
    """Each name under `podProtections.defaultDisabled` lifts its own protection and no other."""
    descheduler.put(source, {"storing": requiring(volumes=[{"name": "scratch", "emptyDir": {}}])})
    descheduler.put(source, violators("daemon"), owner="DaemonSet")
    if sandbox.cluster.offers(Need.DISPOSABLE):
        descheduler.put(source, {"critical": requiring(priorityClassName="system-cluster-critical")})
    lifted = {"podProtections": {"defaultDisabled": [protection]}}
    assert descheduler.cycle(evictor=lifted) == {"ordinary", evicted}


def mounting(claim: str) -> Manifest:
    return requiring(volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": claim}}])


def adding(protection: str, **config: Manifest) -> Manifest:
    return {"podProtections": {"extraEnabled": [protection]} | ({"config": config} if config else {})}


@pytest.mark.parametrize(
    "evictor",
    [pytest.param(adding("PodsWithPVC"), id="protection"), pytest.param({"ignorePvcPods": True}, id="flag")],
)
def test_pod_with_a_volume_claim(descheduler: Descheduler, source: str, evictor: Manifest) -> None:
    """A pod with a PersistentVolumeClaim goes, unless the policy protects such pods."""
    descheduler.put(source, {"claiming": mounting("data")})
    assert descheduler.cycle(evictor=evictor) == {"ordinary"}
    assert descheduler.cycle() == {"claiming"}


def test_protected_storage_class(descheduler: Descheduler, storage: Storage, source: str) -> None:
    """With `protectedStorageClasses`, only the pods whose claims are in those classes stay."""
    classes = {name: name_of(storage.add_class(name)) for name in ("kept", "other")}
    for name in classes:
        storage.add_claim(name, of=name)
        descheduler.put(source, {name: mounting(name)})
    only = {"protectedStorageClasses": [{"name": classes["kept"]}]}
    assert descheduler.cycle(evictor=adding("PodsWithPVC", PodsWithPVC=only)) == {"ordinary", "other"}


@pytest.mark.since("1.34", "pods have resource claims")
def test_pod_with_a_resource_claim(descheduler: Descheduler, source: str) -> None:
    """A pod with a ResourceClaim goes, unless the policy protects such pods."""
    descheduler.put(source, {"claiming": requiring(resourceClaims=[{"name": "a", "resourceClaimName": "a"}])})
    assert descheduler.cycle(evictor=adding("PodsWithResourceClaims")) == {"ordinary"}
    assert descheduler.cycle() == {"claiming"}


@pytest.mark.needs(Need.CONTROLLERS)
@known_defect("PodsWithoutPDB protects every pod: the descheduler never reads the budgets")
def test_pod_with_no_budget(descheduler: Descheduler, source: str) -> None:
    """With `PodsWithoutPDB`, only the pods that some disruption budget covers go."""
    descheduler.put(source, violators("covered", labels=GUARDED))
    descheduler.budget(GUARDED, min_available=0, healthy=0)
    evicted = descheduler.cycle(evictor=adding("PodsWithoutPDB"))
    assert descheduler.cycle() == {"ordinary", "covered"} - evicted
    assert_evicted(evicted, {"covered"}, by_defect=set())


def test_priority_threshold_by_name(sandbox: Sandbox, descheduler: Descheduler) -> None:
    """The priority threshold may name a class. Its pods stay, and those just below it go."""
    source, _ = sandbox.nodes(plain(), labelled())
    classes = {
        name: name_of(sandbox.create(priority_class(name, value)))
        for name, value in (("below", -21), ("at", -20))
    }
    descheduler.put(source, {name: requiring(priorityClassName=own) for name, own in classes.items()})
    assert descheduler.cycle(evictor={"priorityThreshold": {"name": classes["at"]}}) == {"below"}


def test_min_replicas(descheduler: Descheduler, source: str) -> None:
    """The pods of an owner with fewer than `minReplicas` stay, and those of one with just so many go."""
    descheduler.put(source, violators("first", "second"), owner_name="pair")
    assert descheduler.cycle(evictor={"minReplicas": 2}) == {"first", "second"}


def test_min_pod_age(descheduler: Descheduler, source: str) -> None:
    """A pod stays while it is younger than `minPodAge`."""
    descheduler.set_status("ordinary", startTime=datetime.now(UTC).isoformat(timespec="seconds"))
    assert descheduler.cycle(evictor={"minPodAge": "1h"}) == set()
    assert descheduler.cycle(evictor={"minPodAge": "1ms"}) == {"ordinary"}


@known_defect(
    "minPodAge goes by the start time, not the creation time, so a pod that never starts never ages"
)
def test_min_pod_age_counts_from_creation(descheduler: Descheduler, source: str) -> None:
    """`minPodAge` does not protect a pod that was created long enough ago, although it has not started."""
    descheduler.put(source, violators("unstarted"))
    descheduler.set_status("ordinary", startTime=datetime.now(UTC).isoformat(timespec="seconds"))
    descheduler.wait_until_older_than(0)
    evicted = descheduler.cycle(evictor={"minPodAge": "1ms"})
    assert_evicted(evicted, {"ordinary", "unstarted"}, by_defect={"ordinary"})


def test_wish_not_to_be_evicted(descheduler: Descheduler, source: str) -> None:
    """The prefer-no-eviction annotation protects a pod only under `noEvictionPolicy: Mandatory`."""
    wish = {"metadata": {"annotations": {"descheduler.alpha.kubernetes.io/prefer-no-eviction": "true"}}}
    descheduler.put(source, {"unwilling": merged(requiring(), wish)})
    assert descheduler.cycle(evictor={"noEvictionPolicy": "Mandatory"}) == {"ordinary"}
    assert descheduler.cycle() == {"unwilling"}


def test_namespace_label_selector(descheduler: Descheduler, source: str) -> None:
    """Only pods in the namespaces that `namespaceLabelSelector` matches go."""
    chosen = descheduler.another_namespace()
    descheduler.put(source, violators("selected"), home=chosen)
    assert descheduler.cycle(evictor={"namespaceLabelSelector": {"matchLabels": chosen.labels}}) == {
        "selected"
    }
    assert descheduler.cycle() == {"ordinary"}


@pytest.mark.needs(Need.CONTROLLERS)
def test_evict_annotation(descheduler: Descheduler, source: str) -> None:
    """The evict annotation overrides the descheduler's own protections, but not a disruption budget."""
    willing = merged(requiring(volumes=[{"name": "scratch", "emptyDir": {}}]), CONSENT)
    descheduler.put(source, {"daemon": willing}, owner="DaemonSet")
    descheduler.put(source, {"guarded": merged(requiring(GUARDED), CONSENT)})
    descheduler.set_phase("Running", "guarded")
    descheduler.budget(GUARDED, min_available=1, healthy=1)
    assert descheduler.cycle() == {"ordinary", "daemon"}

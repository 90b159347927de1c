"""RemovePodsHavingTooManyRestarts, PodLifeTime and RemoveFailedPods. A case reports what a kubelet would."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

import pytest

from kubeplace.helpers.cluster import Need
from kubeplace.helpers.descheduler import Descheduler, Strategy
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.objects import pod
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.suites.descheduler.cast import plain
from kubeplace.suites.descheduler.defects import assert_evicted, known_defect

pytestmark = [pytest.mark.descheduler, pytest.mark.needs(Need.SYNTHETIC_NODES)]

RUNNING: Manifest = {"running": {}}
CRASHING = {"waiting": {"reason": "CrashLoopBackOff"}}
AT_ANY_AGE = {"minPodLifetimeSeconds": 0}


def ended(code: int, reason: str = "Error") -> Manifest:
    return {"terminated": {"exitCode": code, "reason": reason}}


def status(
    phase: str = "Running",
    state: Manifest = RUNNING,
    restarts: tuple[int, int, int] = (0, 0, 0),
    init: Manifest | None = None,
    **fields: object,
) -> Manifest:
    """Of a pod with one init container and two others, whose `restarts` are in that order."""
    states = (init or ended(0, "Completed"), state, state)
    first, *others = (
        {"name": name, "image": "", "imageID": "", "ready": False, "restartCount": count, "state": own}
        for name, count, own in zip(("init-0", "main-0", "main-1"), restarts, states, strict=True)
    )
    return {"phase": phase, "initContainerStatuses": [first], "containerStatuses": others, **fields}


def unready(minutes: int, reason: str = "ContainersNotReady") -> Manifest:
    since = (datetime.now(UTC) - timedelta(minutes=minutes)).isoformat(timespec="seconds")
    return status(
        conditions=[{"type": "Ready", "status": "False", "reason": reason, "lastTransitionTime": since}]
    )


def report(sandbox: Sandbox, descheduler: Descheduler, statuses: Mapping[str, Manifest]) -> None:
    source, _ = sandbox.nodes(plain(), plain())
    descheduler.put(source, dict.fromkeys(statuses, pod(images=[None, None], init_images=["init"])))
    for name, own in statuses.items():
        descheduler.set_status(name, **own)


RESTARTED = {
    "four": status(restarts=(0, 2, 2)),
    "five": status(restarts=(0, 2, 3)),
    "five-with-init": status(restarts=(1, 2, 2)),
    "crashing": status(state=CRASHING, restarts=(0, 5, 0)),
}


@pytest.mark.parametrize(
    ("arguments", "evicted"),
    [
        pytest.param({}, {"five", "crashing"}, id="summed"),
        pytest.param({"includingInitContainers": True}, {*RESTARTED} - {"four"}, id="init-containers"),
        pytest.param({"states": ["CrashLoopBackOff"]}, {"crashing"}, id="states"),
    ],
)
def test_restarts(sandbox: Sandbox, descheduler: Descheduler, arguments: Manifest, evicted: set[str]) -> None:
    """A pod goes when its containers' restarts add up to the threshold, here five, and not one sooner."""
    report(sandbox, descheduler, RESTARTED)
    assert descheduler.run(Strategy.RESTARTS, arguments | {"podRestartThreshold": 5}) == evicted


LIVING = {
    "running": status(),
    "pending": status("Pending", {"waiting": {"reason": "ImagePullBackOff"}}),
    "crashing": status(state=CRASHING),
    "init-crashing": status("Pending", {"waiting": {"reason": "PodInitializing"}}, init=CRASHING),
    "succeeded": status("Succeeded", ended(0, "Completed")),
    "killed": status("Failed", ended(137, "OOMKilled")),
    "erred": status("Failed", ended(1)),
}


@pytest.mark.parametrize(
    ("arguments", "evicted"),
    [
        pytest.param(
            {"states": ["Pending", "Succeeded"]}, {"pending", "init-crashing", "succeeded"}, id="phases"
        ),
        pytest.param({"states": ["CrashLoopBackOff", "OOMKilled"]}, {"crashing", "killed"}, id="reasons"),
        pytest.param(
            {"states": ["CrashLoopBackOff"], "includingInitContainers": True},
            {"crashing", "init-crashing"},
            id="init-containers",
        ),
        pytest.param({"exitCodes": [137]}, {"killed"}, id="exit-codes"),
        pytest.param({"states": ["Failed"], "exitCodes": [0, 1]}, {"erred"}, id="every-filter-must-hold"),
    ],
)
def test_lifetime_filters(
    sandbox: Sandbox, descheduler: Descheduler, arguments: Manifest, evicted: set[str]
) -> None:
    """PodLifeTime takes the pods that match some item of each of its filters."""
    report(sandbox, descheduler, LIVING)
    assert descheduler.run(Strategy.LIFETIME, arguments) == evicted


def test_lifetime_by_age(sandbox: Sandbox, descheduler: Descheduler) -> None:
    """A pod stays until it is older than `maxPodLifeTimeSeconds`."""
    report(sandbox, descheduler, {"aged": status()})
    descheduler.wait_until_older_than(0)
    assert descheduler.run(Strategy.LIFETIME, {"maxPodLifeTimeSeconds": 3600}) == set()
    assert descheduler.run(Strategy.LIFETIME, {"maxPodLifeTimeSeconds": 0}) == {"aged"}


def test_lifetime_by_condition(sandbox: Sandbox, descheduler: Descheduler) -> None:
    """A pod goes once a condition has had that status and reason for the stated time."""
    report(sandbox, descheduler, {"long": unready(61), "brief": unready(50), "other": unready(61, "Gated")})
    wanted = {"type": "Ready", "status": "False", "reason": "ContainersNotReady"}
    for_an_hour = {"conditions": [wanted | {"minTimeSinceLastTransitionSeconds": 3600}]}
    assert descheduler.run(Strategy.LIFETIME, for_an_hour) == {"long"}


@pytest.mark.parametrize(
    ("sense", "sparing", "taking"), [("include", "Job", "ReplicaSet"), ("exclude", "ReplicaSet", "Job")]
)
def test_lifetime_by_owner(
    sandbox: Sandbox, descheduler: Descheduler, sense: str, sparing: str, taking: str
) -> None:
    """`ownerKinds` includes or excludes pods by the kind of their owner."""
    report(sandbox, descheduler, {"owned": status()})
    for kind, evicted in ((sparing, set()), (taking, {"owned"})):
        assert (
            descheduler.run(Strategy.LIFETIME, {"states": ["Running"], "ownerKinds": {sense: [kind]}})
            == evicted
        )


FAILED = {
    "killed": status("Failed", ended(137, "OOMKilled")),
    "erred": status("Failed", ended(1)),
    "rejected": {"phase": "Failed", "reason": "NodeAffinity"},
    "init-killed": status("Failed", {"waiting": {"reason": "PodInitializing"}}, init=ended(137, "OOMKilled")),
}
WITH_INIT = {"includingInitContainers": True}


@pytest.mark.parametrize(
    ("arguments", "evicted"),
    [
        pytest.param({}, {*FAILED}, id="all"),
        pytest.param({"reasons": ["OOMKilled", "NodeAffinity"]}, {"killed", "rejected"}, id="reasons"),
        pytest.param({"reasons": ["OOMKilled"]} | WITH_INIT, {"killed", "init-killed"}, id="init-reasons"),
        pytest.param({"exitCodes": [137]}, {"killed"}, id="exit-codes"),
        pytest.param({"exitCodes": [137]} | WITH_INIT, {"killed", "init-killed"}, id="init-exit-codes"),
    ],
)
def test_failed_pods(
    sandbox: Sandbox, descheduler: Descheduler, arguments: Manifest, evicted: set[str]
) -> None:
    """RemoveFailedPods takes failed pods only, and of those the ones with the policy's reasons and codes."""
    report(sandbox, descheduler, FAILED | {name: LIVING[name] for name in ("crashing", "succeeded")})
    assert descheduler.run(Strategy.FAILED_PODS, arguments | AT_ANY_AGE) == evicted


@pytest.mark.parametrize(
    "sparing",
    [
        pytest.param({"minPodLifetimeSeconds": 3600}, id="too-young"),
        pytest.param({"excludeOwnerKinds": ["ReplicaSet"]}, id="excluded-owner"),
    ],
)
def test_failed_pod_is_spared(sandbox: Sandbox, descheduler: Descheduler, sparing: Manifest) -> None:
    """A failed pod stays while it is younger than the policy says, or its owner's kind is excluded."""
    report(sandbox, descheduler, {"erred": FAILED["erred"]})
    assert descheduler.run(Strategy.FAILED_PODS, AT_ANY_AGE | sparing) == set()
    assert descheduler.run(Strategy.FAILED_PODS, AT_ANY_AGE) == {"erred"}


@known_defect(
    "with no minPodLifetimeSeconds, a failed pod is kept for an hour, of which the manual says nothing"
)
def test_failed_pod_with_no_minimum_age(sandbox: Sandbox, descheduler: Descheduler) -> None:
    """With the optional `minPodLifetimeSeconds` left out, a failed pod of any age goes."""
    report(sandbox, descheduler, {name: FAILED[name] for name in ("erred", "killed")})
    assert descheduler.run(Strategy.FAILED_PODS, AT_ANY_AGE | {"exitCodes": [137]}) == {"killed"}
    assert_evicted(descheduler.run(Strategy.FAILED_PODS), {"erred"}, by_defect=set())


def test_failed_pod_with_no_owner(sandbox: Sandbox, descheduler: Descheduler) -> None:
    """A failed pod with no owner stays, unless the protection `FailedBarePods` is lifted."""
    source, _ = sandbox.nodes(plain(), plain())
    descheduler.put(source, {"bare": pod()}, owner=None)
    descheduler.set_phase("Failed", "bare")
    assert descheduler.run(Strategy.FAILED_PODS, AT_ANY_AGE) == set()
    lifted = {"podProtections": {"defaultDisabled": ["FailedBarePods"]}}
    assert descheduler.run(Strategy.FAILED_PODS, AT_ANY_AGE, evictor=lifted) == {"bare"}

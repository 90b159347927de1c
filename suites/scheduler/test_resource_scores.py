"""The NodeResourcesFit and BalancedAllocation scores."""

from copy import replace

import pytest

from kubeplace.helpers.cluster import Need
from kubeplace.helpers.errors import KnownDefect
from kubeplace.helpers.kube.version import Release
from kubeplace.helpers.objects import container, node, pod
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.helpers.scheduler.profile import BALANCE, FIT
from kubeplace.helpers.scheduler.reference_models.resources import fit_scores
from kubeplace.suites.scheduler.marks import UNCOUNTED_SIDECARS, Defect

pytestmark = [pytest.mark.resources, pytest.mark.needs(Need.SYNTHETIC_NODES)]

type Share = tuple[float, float]
"""CPU and memory, in hundredths of a standard node."""
STANDARD: Share = (100, 100)
IDLE: Share = (0, 0)


def amounts(share: Share) -> dict[str, str]:
    # Nodes are so large, and figures so far from a rounding, that DaemonSets' pods change no score.
    return {"cpu": str(int(share[0] * 10)), "memory": f"{int(share[1] * 40)}Gi"}


@pytest.mark.parametrize(
    ("asked", "sizes", "used", "free", "balance", "gain"),
    [
        pytest.param(
            (10.5, 11.5),
            [STANDARD] * 3,
            [IDLE, (20, 20), (60, 60)],
            [88, 68, 28],
            [99, 99, 99],
            [74, 74, 74],
            id="emptier",
        ),
        pytest.param(
            (20.5, 21.5), [STANDARD, (200, 200)], [IDLE, IDLE], [78, 89], [99, 99], [74, 74], id="larger"
        ),
        pytest.param(
            (10.5, 11.5),
            [STANDARD] * 3,
            [(30, 30), (50, 10), (0, 60)],
            [58, 58, 58],
            [99, 80, 69],
            [74, 75, 74],
            id="evener",
        ),
        pytest.param(
            (40.5, 1.5),
            [STANDARD] * 2,
            [(0, 40), (30, 0)],
            [58, 63],
            [99, 65],
            [84, 65],
            id="pod-evens-the-node",
        ),
    ],
)
def test_scores_follow_what_would_be_left(
    sandbox: Sandbox,
    asked: Share,
    sizes: list[Share],
    used: list[Share],
    free: list[int],
    balance: list[int],
    gain: list[int],
) -> None:
    """With the pod on it, a node scores its mean free share, and its balance or, from 1.36, its gain in it.

    Balance is 100 less half the gap between CPU and memory. The gain is 75 plus half of what the pod adds.
    """
    if sandbox.cluster.release >= Release(1, 36):
        balance = gain
    nodes = sandbox.nodes(*(node(offers=amounts(size)) for size in sizes))
    for name, share in zip(nodes, used, strict=True):
        if share != IDLE:
            sandbox.place(pod(requests=amounts(share)), name)
    decision = sandbox.schedule(pod(requests=amounts(asked)))
    expected = {
        "NodeResourcesFit": dict(zip(nodes, free, strict=True)),
        "NodeResourcesBalancedAllocation": dict(zip(nodes, balance, strict=True)),
    }
    sandbox.assert_ranking(decision, expected)


def test_resident_sidecar_counts(request: pytest.FixtureRequest, sandbox: Sandbox) -> None:
    """A running pod's sidecar lowers its node's free share as much as any other container does."""
    if UNCOUNTED_SIDECARS.expect(request, sandbox.cluster.release):
        sandbox.cluster.require(Need.SCHEDULER_LOG)  # to tell that defect from any other
    with_sidecar, plain = sandbox.nodes(*[node(offers=amounts(STANDARD))] * 2)
    sidecar = container("sidecar", requests=amounts((20, 21)), restartPolicy="Always")
    sandbox.place(pod(requests=amounts((30, 30)), initContainers=[sidecar]), with_sidecar)
    sandbox.place(pod(requests=amounts((40, 41))), plain)
    decision = sandbox.schedule(pod(requests=amounts((10.5, 10.5))))
    scene, profile, nodes = sandbox.scene(decision), sandbox.cluster.profile, [with_sidecar, plain]
    without = [own | {"spec": own["spec"] | {"initContainers": []}} for own in scene.residents]
    defective = fit_scores(replace(scene, residents=without), profile, nodes)
    if decision.scores(FIT) == defective != fit_scores(scene, profile, nodes):
        raise KnownDefect("the node scored as if the sidecar asked for nothing")
    sandbox.assert_ranking(decision, {FIT: {with_sidecar: 38, plain: 48}})


BEST_EFFORT_BALANCE = Defect(
    "BalancedAllocation sends pods with no requests to a full but even node", "1.29-1.32"
)


def test_pod_with_no_requests_goes_to_the_emptier_node(
    request: pytest.FixtureRequest, sandbox: Sandbox
) -> None:
    """BalancedAllocation passes over a pod with no requests, which cannot change any node's balance."""
    even, emptier = sandbox.nodes(*[node(offers=amounts(STANDARD))] * 2)
    for name, share in ((even, (50.5, 51.5)), (emptier, (10.5, 61.5))):
        sandbox.place(pod(requests=amounts(share)), name)
    decision = sandbox.schedule(pod(requests={}))
    # The models follow each release, so on one that has the defect this passes only for that very answer.
    sandbox.assert_ranking(decision, {FIT: {even: 48, emptier: 63}})
    BEST_EFFORT_BALANCE.check(request, sandbox, seen=bool(sandbox.cluster.profile.weights[BALANCE]))
    assert decision.scores(BALANCE) == {}


@pytest.mark.local_only
@pytest.mark.needs(Need.OWN_SCHEDULER)
def test_unset_requests_count_as_the_defaults(sandbox: Sandbox) -> None:
    """For NodeResourcesFit's score, each container with no request counts as 100m of CPU and 200 MiB."""
    sandbox.start_scheduler({})  # no DaemonSet's pod must be tried on nodes so small
    empty, used = sandbox.nodes(*[node(offers={"cpu": "1", "memory": "1000Mi"})] * 2)
    sandbox.place(pod(images=[None, None], requests={}), used)
    sandbox.assert_ranking(sandbox.schedule(pod(requests={})), {FIT: {empty: 85, used: 55}})

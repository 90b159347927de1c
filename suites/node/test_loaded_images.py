"""Image locality from end to end: a real runtime holds the image, and a real kubelet reports it."""

from collections.abc import Callable

import pytest

from kubeplace.helpers.cluster import Need
from kubeplace.helpers.errors import EnvironmentFault
from kubeplace.helpers.kube.manifests import name_of
from kubeplace.helpers.kubelet.image_loading import load_blank_images
from kubeplace.helpers.objects import HOSTNAME, MIB, node, node_affinity, pod, rule, term
from kubeplace.helpers.realnodes import RealNodes
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.helpers.scheduler.decision import Decision

pytestmark = [
    pytest.mark.image_locality,
    pytest.mark.slow,
    pytest.mark.needs(Need.KUBELETS, Need.DISPOSABLE, Need.SCHEDULER_LOG),
]


def test_loaded_image_draws_the_pod(sandbox: Sandbox, go_on_alone: Callable[[], None]) -> None:
    """Of two workers that each hold an image of their own, a pod goes to the one that holds its image."""
    real = RealNodes(sandbox)
    workers = [name_of(worker) for worker in real.at_least(2)[:2]]
    # The same names on every run, so that a kept cluster does not fill up.
    images = {worker: f"kubeplace.invalid/only-on/{worker}:1" for worker in workers}
    sizes = load_blank_images(sandbox.cluster, images, mib=300)
    # Other cases' nodes would dilute the score, and their pods would tip the other scores.
    go_on_alone()
    all_nodes = count_once_the_scheduler_is_current(sandbox)
    either = node_affinity(required=[term(rule(HOSTNAME, "In", *workers))])

    for holder, other in (workers, workers[::-1]):
        decision = real.schedule(pod(images=[images[holder]], affinity=either))
        score = max(0, 100 * (sizes[holder] // all_nodes - 23 * MIB) // (977 * MIB))  # 7 among three nodes
        sandbox.assert_scores(decision, {"ImageLocality": {holder: score, other: 0}})
        if other_scores(decision, other) - other_scores(decision, holder) >= score:
            raise EnvironmentFault(
                f"{holder} is so much busier than {other} that {score} points cannot decide"
            )
        assert decision.node == holder


def count_once_the_scheduler_is_current(sandbox: Sandbox) -> int:
    """The scheduler hears of nodes in order: once it knows a newer one, it has the kubelets' reports."""
    sandbox.synthetic.hold_count()
    marker = sandbox.nodes(node())
    sandbox.synthetic.confirm()
    sandbox.synthetic.remove(*marker)
    sandbox.synthetic.confirm()
    return sandbox.synthetic.hold_count()


def other_scores(decision: Decision, name: str) -> int:
    given = (decision.weighted or {})[name]
    return sum(given.values()) - given["ImageLocality"]

"""How the default profile weighs one plugin against another."""

import pytest

from kubeplace.helpers.cluster import Need
from kubeplace.helpers.objects import having, node, node_affinity, pod, taint
from kubeplace.helpers.sandbox import Sandbox

pytestmark = [pytest.mark.node_affinity, pytest.mark.needs(Need.SYNTHETIC_NODES)]


@pytest.mark.image_locality
@pytest.mark.parametrize(
    ("rival_weight", "holder_wins"),
    [pytest.param(49, False, id="51-points"), pytest.param(51, True, id="49-points")],
)
def test_affinity_counts_twice_as_much_as_images(
    sandbox: Sandbox, rival_weight: int, holder_wins: bool
) -> None:
    """A full image score beats a lead of 49 points in node affinity, and loses to a lead of 51."""
    image = f"kubeplace.invalid/{sandbox.name}:latest"
    holder, preferred = sandbox.nodes(
        node({"rank": "second"}, holding={image: 2000}), node({"rank": "first"})
    )
    terms = [(100, having({"rank": "first"})), (rival_weight, having({"rank": "second"}))]
    decision = sandbox.schedule(pod(images=[image], affinity=node_affinity(preferred=terms)))
    assert decision.node == (holder if holder_wins else preferred)
    if sandbox.cluster.offers(Need.SCHEDULER_LOG):
        scores = {
            "ImageLocality": {holder: 100, preferred: 0},
            "NodeAffinity": {holder: rival_weight, preferred: 100},
        }
        sandbox.assert_scores(decision, scores)


def test_taints_count_more_than_affinity(sandbox: Sandbox) -> None:
    """A `PreferNoSchedule` taint, at weight 3, outweighs the strongest preferred affinity, at weight 2."""
    tainted, plain = sandbox.nodes(
        node({"rank": "first"}, taints=[taint("busy", "PreferNoSchedule")]), node()
    )
    decision = sandbox.schedule(pod(affinity=node_affinity(preferred=[(100, having({"rank": "first"}))])))
    assert decision.node == plain
    scores = {"TaintToleration": {tainted: 0, plain: 100}, "NodeAffinity": {tainted: 100, plain: 0}}
    sandbox.assert_scores(decision, scores)

"""How one plugin weighs against another. The statements are the default profile's."""

import pytest

from kubeplace.helpers.cluster import Need
from kubeplace.helpers.objects import having, node, node_affinity, pod, taint
from kubeplace.helpers.sandbox import Sandbox

pytestmark = [pytest.mark.node_affinity, pytest.mark.needs(Need.SYNTHETIC_NODES)]


@pytest.mark.image_locality
@pytest.mark.parametrize("rival_weight", [pytest.param(49, id="51-points"), pytest.param(51, id="49-points")])
def test_affinity_counts_twice_as_much_as_images(sandbox: Sandbox, rival_weight: int) -> None:
    """By default a full image score beats a lead of 49 points in node affinity, and loses to one of 51."""
    image = f"kubeplace.invalid/{sandbox.name}:latest"
    holder, preferred = sandbox.nodes(
        node({"rank": "second"}, holding={image: 2000}), node({"rank": "first"})
    )
    terms = [(100, having({"rank": "first"})), (rival_weight, having({"rank": "second"}))]
    decision = sandbox.schedule(pod(images=[image], affinity=node_affinity(preferred=terms)))
    scores = {
        "ImageLocality": {holder: 100, preferred: 0},
        "NodeAffinity": {holder: rival_weight, preferred: 100},
    }
    sandbox.assert_ranking(decision, scores, infer=False)


def test_taints_count_more_than_affinity(sandbox: Sandbox) -> None:
    """By default a `PreferNoSchedule` taint, at weight 3, outweighs any preferred affinity, at weight 2."""
    tainted, plain = sandbox.nodes(
        node({"rank": "first"}, taints=[taint("busy", "PreferNoSchedule")]), node()
    )
    decision = sandbox.schedule(pod(affinity=node_affinity(preferred=[(100, having({"rank": "first"}))])))
    scores = {"TaintToleration": {tainted: 0, plain: 100}, "NodeAffinity": {tainted: 100, plain: 0}}
    sandbox.assert_ranking(decision, scores)

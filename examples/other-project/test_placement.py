"""A case in a project of your own. Its conftest.py loads the plugin; run `pytest` in this directory."""

from kubeplace.helpers.objects import having, node, node_affinity, pod
from kubeplace.helpers.sandbox import Sandbox


def test_batch_work_prefers_spot_nodes(sandbox: Sandbox) -> None:
    """Batch pods go to a spot node while there is one."""
    on_demand, spot = sandbox.nodes(node({"capacity": "on-demand"}), node({"capacity": "spot"}))
    decision = sandbox.schedule(pod(affinity=node_affinity(preferred=[(80, having({"capacity": "spot"}))])))
    assert decision.node == spot
    sandbox.assert_scores(decision, {"NodeAffinity": {on_demand: 0, spot: 100}})

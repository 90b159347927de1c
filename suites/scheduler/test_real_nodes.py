"""Node affinity on the nodes that a cluster already has, through the labels that they already have."""

import pytest

from kubeplace.helpers.cluster import Need
from kubeplace.helpers.kube.labels import own_key
from kubeplace.helpers.kube.manifests import Manifest, name_of, path_of
from kubeplace.helpers.objects import HOSTNAME, having, node_affinity, pod, rule, term
from kubeplace.helpers.realnodes import RealNodes
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.helpers.scheduler.reference_models.nodes import affinity_scores
from kubeplace.helpers.scheduler.reference_models.scene import Scene

pytestmark = [pytest.mark.node_affinity, pytest.mark.needs(Need.REAL_NODES)]

ABSENT = own_key("absent")


def hostname(node: Manifest) -> str:
    return str(node["metadata"]["labels"][HOSTNAME])


def test_required_terms_on_a_real_node(sandbox: Sandbox) -> None:
    """A real node takes a pod exactly when its own labels match one of the required terms."""
    real = RealNodes(sandbox)
    host = hostname(real.pick(1)[0])

    def admits(*terms: Manifest) -> bool:
        decision = real.schedule(pod(nodeSelector={HOSTNAME: host}, affinity=node_affinity(required=terms)))
        sandbox.api.delete(path_of(decision.pod))
        # Room is checked after affinity, so a node that is only too full has matched.
        return bool(
            decision.node or decision.ruled_out("Too many pods") or decision.ruled_out("Insufficient")
        )

    assert admits(term(rule(HOSTNAME, "In", host)))
    assert not admits(term(rule(HOSTNAME, "NotIn", host)))
    assert admits(term(rule(HOSTNAME, "Exists"), rule(ABSENT, "DoesNotExist")))
    assert not admits(term(rule(HOSTNAME, "Exists"), rule(ABSENT, "Exists")))
    assert admits(term(rule(HOSTNAME, "DoesNotExist")), term(rule(ABSENT, "NotIn", "x")))


@pytest.mark.needs(Need.SCHEDULER_LOG)
def test_preferred_terms_on_real_nodes(sandbox: Sandbox) -> None:
    """Real nodes score the weights of the preferred terms that their own labels match."""
    real = RealNodes(sandbox)
    first, second = real.pick(2)
    affinity = node_affinity(
        required=[term(rule(HOSTNAME, "In", hostname(first), hostname(second)))],
        preferred=[(10, having({HOSTNAME: hostname(first)})), (40, having({HOSTNAME: hostname(second)}))],
    )
    decision = real.schedule(pod(affinity=affinity))
    scores, profile = {name_of(first): 25, name_of(second): 100}, sandbox.cluster.profile
    if profile.preferred_terms:
        scene = Scene(
            sandbox.cluster.release, pod(affinity=affinity), dict(zip(scores, (first, second), strict=True))
        )
        scores = affinity_scores(scene, profile, list(scores))
    sandbox.assert_scores(decision, {"NodeAffinity": scores})

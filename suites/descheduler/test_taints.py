"""RemovePodsViolatingNodeTaints."""

import pytest

from kubeplace.helpers.cluster import Need
from kubeplace.helpers.descheduler import Descheduler, Strategy
from kubeplace.helpers.kube.labels import own_key
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.objects import taint
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.suites.descheduler.cast import indifferent, plain

pytestmark = [pytest.mark.descheduler, pytest.mark.needs(Need.SYNTHETIC_NODES)]

TEAM, DISK = own_key("team"), own_key("disk")
# A pod is named after its node's taint.
TAINTS = {
    "team-a": taint(TEAM, value="a"),
    "team-b": taint(TEAM, value="b"),
    "disk": taint(DISK),
    "soft": taint(TEAM, "PreferNoSchedule", "a"),
}


def test_tolerations(sandbox: Sandbox, descheduler: Descheduler) -> None:
    """A pod goes unless one of its tolerations matches the node's taint in key, value and effect."""
    tainted, clean = sandbox.nodes(plain(taints=[TAINTS["team-a"]]), plain())
    tolerations = {
        "exact": {"key": TEAM, "value": "a", "effect": "NoSchedule"},
        "any-value": {"key": TEAM, "operator": "Exists"},
        "other-key": {"key": DISK, "operator": "Exists"},
        "other-value": {"key": TEAM, "value": "b"},
        "other-effect": {"key": TEAM, "value": "a", "effect": "NoExecute"},
    }
    descheduler.put(tainted, {name: indifferent(tolerations=[own]) for name, own in tolerations.items()})
    descheduler.put(clean, {"elsewhere": indifferent()})
    assert descheduler.run(Strategy.NODE_TAINTS) == {"other-key", "other-value", "other-effect"}


@pytest.mark.parametrize(
    ("arguments", "evicted"),
    [
        pytest.param({}, {"team-a", "team-b", "disk"}, id="by-default"),
        pytest.param({"includePreferNoSchedule": True}, {*TAINTS}, id="prefer-no-schedule"),
        pytest.param({"excludedTaints": [TEAM]}, {"disk"}, id="excluded-key"),
        pytest.param({"excludedTaints": [f"{TEAM}=a"]}, {"team-b", "disk"}, id="excluded-value"),
        pytest.param({"includedTaints": [TEAM]}, {"team-a", "team-b"}, id="included-key"),
        pytest.param({"includedTaints": [f"{TEAM}=a"]}, {"team-a"}, id="included-value"),
    ],
)
def test_which_taints_count(
    sandbox: Sandbox, descheduler: Descheduler, arguments: Manifest, evicted: set[str]
) -> None:
    """Every NoSchedule taint counts, unless the policy narrows them by key or value, or adds soft ones."""
    nodes = sandbox.nodes(*(plain(taints=[own]) for own in TAINTS.values()))
    for name, node in zip(TAINTS, nodes, strict=True):
        descheduler.put(node, {name: indifferent()})
    assert descheduler.run(Strategy.NODE_TAINTS, arguments) == evicted

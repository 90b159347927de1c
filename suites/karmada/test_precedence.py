"""Which of two policies gets a new Deployment. In each row, every later rule favours the loser."""

import pytest

from kubeplace.helpers.karmada.deployment import Karmada
from kubeplace.helpers.karmada.policies import CPP, PP, Kind

pytestmark = pytest.mark.karmada


@pytest.mark.parametrize("kind", [PP, CPP], ids=["PP", "CPP"])
@pytest.mark.parametrize(
    ("winner", "loser", "priority", "name"),
    [
        pytest.param("kind", "name", 1, "winner", id="priority-over-precision"),
        pytest.param("name", "label", 0, "winner", id="name-over-label"),
        pytest.param("label", "kind", 0, "winner", id="label-over-kind"),
        pytest.param("name", "name", 0, "a-winner", id="alphabet"),
    ],
)
def test_order_of_rules(
    karmada: Karmada, kind: Kind, winner: str, loser: str, priority: int, name: str
) -> None:
    """The higher priority wins, then the more precise selector, and then the first name in the alphabet."""
    selectors = {
        "name": karmada.selector,
        "label": karmada.selector_by_label,
        "kind": karmada.selector | {"name": ""},
    }
    karmada.policy(kind, "loser", to=1, selector=selectors[loser])
    best = karmada.policy(kind, name, to=2, selector=selectors[winner], priority=priority)
    karmada.deploy()
    karmada.expect(best, on={2})


def test_namespaced_policy_comes_first(karmada: Karmada) -> None:
    """A namespaced policy wins over a cluster-wide one of higher priority and precision."""
    karmada.policy(CPP, "loser", to=1, priority=10)
    best = karmada.policy(PP, "winner", to=2, selector=karmada.selector_by_label)
    karmada.deploy()
    karmada.expect(best, on={2})

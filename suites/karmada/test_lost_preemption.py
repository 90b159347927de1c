"""An opt-in probe of a race in Karmada. Only --karmada-race=TRIES selects it."""

import pytest

from kubeplace.helpers.errors import KnownDefect
from kubeplace.helpers.karmada.deployment import RACE_RATE, Karmada
from kubeplace.helpers.karmada.policies import CPP, PP, Kind

pytestmark = [pytest.mark.karmada, pytest.mark.preemption, pytest.mark.slow]


def loses_the_race(karmada: Karmada, kind: Kind) -> bool:
    karmada.deploy()
    low = karmada.policy(kind, "low", to=1, priority=5)
    high = karmada.policy(kind, "high", to=2, priority=10, preempts=True)
    karmada.settled()
    if karmada.is_taken_by(high):
        karmada.expect(high, on={2})
        return False
    # It was the race, and not a Karmada that cannot preempt, only if a second look sets it right.
    karmada.expect(low, on={1})
    karmada.amend(high, priority=11)
    karmada.expect_preemption(high, on={2})
    return True


class RaceLost(KnownDefect):
    """Shows only now and then, so a pass does not mean that it is gone."""


@pytest.mark.xfail(raises=RaceLost, reason="Karmada overlooks a rival that comes while a claim is written")
@pytest.mark.parametrize("kind", [PP, CPP], ids=["PP", "CPP"])
def test_rival_that_comes_at_once(
    request: pytest.FixtureRequest, karmada: Karmada, kind: Kind, race_tries: int
) -> None:
    """A higher policy that preempts gets the Deployment, however soon after the lower one it is created."""
    lost = 0
    for _ in range(race_tries):
        with karmada.another() as attempt:
            lost += loses_the_race(attempt, kind)
    karmada.record.figures |= {"tries": race_tries, "lost": lost}
    rate = f"{lost} of {race_tries} preemptions by a {kind} were lost ({lost / race_tries:.0%})"
    request.node.user_properties.append((RACE_RATE, rate))
    if lost:
        raise RaceLost(rate)

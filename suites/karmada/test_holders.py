"""What follows when the policy that holds the Deployment is demoted or deleted."""

import pytest

from kubeplace.helpers.errors import KnownDefect
from kubeplace.helpers.karmada.deployment import Karmada, Propagation
from kubeplace.helpers.karmada.policies import CPP, PP, Kind

pytestmark = [
    pytest.mark.karmada,
    pytest.mark.preemption,
    pytest.mark.parametrize("kind", [PP, CPP], ids=["PP", "CPP"]),
]


def test_demoted_to_a_tie(karmada: Karmada, kind: Kind) -> None:
    """A holder that is demoted to its rival's priority keeps the Deployment until the rival is raised."""
    holder = karmada.held_by(kind, priority=10)
    rival = karmada.policy(kind, "rival", to=2, priority=5, preempts=True)
    karmada.expect_no_move(holder, on={1})
    karmada.amend(holder, priority=5)
    karmada.expect_no_move(holder, on={1})
    karmada.amend(rival, priority=6)
    karmada.expect_preemption(rival, on={2})


def test_demoted_below_a_rival_that_never_preempts(karmada: Karmada, kind: Kind) -> None:
    """A demoted holder keeps the Deployment while the rival above it does not ask to preempt."""
    holder = karmada.held_by(kind, priority=10)
    rival = karmada.policy(kind, "rival", to=2, priority=5)
    karmada.amend(holder, priority=4)
    karmada.expect_no_move(holder, on={1})
    karmada.amend(rival, preemption="Always")
    karmada.expect_preemption(rival, on={2})


def test_demoted_past_a_rival_just_below(karmada: Karmada, kind: Kind) -> None:
    """A holder that drops from 10 to 4 loses the Deployment to a rival of 9."""
    holder = karmada.held_by(kind, priority=10)
    rival = karmada.policy(kind, "rival", to=2, priority=9, preempts=True)
    karmada.expect_no_move(holder, on={1})
    karmada.amend(holder, priority=4)
    karmada.expect_preemption(rival, on={2})


@pytest.mark.xfail(
    raises=KnownDefect,
    strict=False,
    reason="Karmada does not reconsider a rival at the holder's old priority, though its design says to",
)
def test_demoted_from_a_tie(karmada: Karmada, kind: Kind) -> None:
    """A holder that drops from 10 to 4 loses the Deployment to a rival of 10."""
    holder = karmada.held_by(kind, priority=10)
    rival = karmada.policy(kind, "rival", to=2, priority=10, preempts=True)
    karmada.expect_no_move(holder, on={1})
    karmada.amend(holder, priority=4)
    overlooked = karmada.settled() == Propagation.of(holder, {1})
    if overlooked:
        karmada.amend(rival, priority=9)  # even a worse priority wins, now that Karmada looks again
    karmada.expect_preemption(rival, on={2})
    if overlooked:
        raise KnownDefect("the rival preempted only when it was edited")


def test_demoted_past_two_rivals(karmada: Karmada, kind: Kind) -> None:
    """Of two rivals that a demoted holder falls below, the higher wins, in a single preemption."""
    holder = karmada.held_by(kind, priority=10)
    karmada.policy(kind, "lower", to=1, priority=5, preempts=True)
    higher = karmada.policy(kind, "upper", to=2, priority=7, preempts=True)
    karmada.expect_no_move(holder, on={1})
    karmada.amend(holder, priority=4)
    karmada.expect_preemption(higher, on={2})
    karmada.expect_no_move(higher, on={2})


def test_deleted_with_a_rival_waiting(karmada: Karmada, kind: Kind) -> None:
    """A deleted holder's Deployment passes to a rival that never preempts, and that is no preemption."""
    holder = karmada.held_by(kind, priority=10)
    heir = karmada.policy(kind, "heir", to=2, priority=5)
    karmada.expect_no_move(holder, on={1})
    karmada.delete(holder)
    karmada.expect(heir, on={2})
    # Events come in order, so if this one is the first, the handover made none.
    usurper = karmada.policy(kind, "usurper", to=1, priority=6, preempts=True)
    karmada.expect_preemption(usurper, on={1})


def test_deleted_with_no_rival(karmada: Karmada, kind: Kind) -> None:
    """A deleted holder's Deployment stays where it is, unclaimed, until a new policy claims it."""
    karmada.delete(karmada.held_by(kind, priority=10))
    karmada.expect_no_move(None, on={1})
    newcomer = karmada.policy(kind, "newcomer", to=2)
    karmada.expect(newcomer, on={2})

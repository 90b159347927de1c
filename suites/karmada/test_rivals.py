"""Which rivals may preempt. After each step in which nothing may move, one change moves the Deployment."""

import pytest

from kubeplace.helpers.errors import KnownDefect
from kubeplace.helpers.karmada.deployment import Karmada
from kubeplace.helpers.karmada.policies import CPP, PP, Kind

pytestmark = [pytest.mark.karmada, pytest.mark.preemption]

each_kind = pytest.mark.parametrize("kind", [PP, CPP], ids=["PP", "CPP"])


@pytest.mark.parametrize(
    ("holder_kind", "rival_kind"), [(PP, PP), (CPP, CPP), (CPP, PP)], ids=["PP", "CPP", "PP-against-CPP"]
)
def test_rival_must_ask_to_preempt(karmada: Karmada, holder_kind: Kind, rival_kind: Kind) -> None:
    """A rival of higher priority waits until its `preemption` is switched from the default to `Always`."""
    holder = karmada.held_by(holder_kind, priority=5)
    rival = karmada.policy(rival_kind, "rival", to=2, priority=10)
    karmada.expect_no_move(holder, on={1})
    karmada.amend(rival, preemption="Always")
    karmada.expect_preemption(rival, on={2})


@each_kind
def test_rival_must_have_a_higher_priority(karmada: Karmada, kind: Kind) -> None:
    """A rival waits while its priority is lower or equal, and preempts once it is higher."""
    holder = karmada.held_by(kind, priority=5)
    rival = karmada.policy(kind, "a-rival", to=2, priority=4, preempts=True)  # ties go by name elsewhere
    karmada.expect_no_move(holder, on={1})
    karmada.amend(rival, priority=5)
    karmada.expect_no_move(holder, on={1})
    karmada.amend(rival, priority=6)
    karmada.expect_preemption(rival, on={2})


def test_kind_outranks_priority(karmada: Karmada) -> None:
    """A namespaced policy of priority 1 preempts a cluster-wide one of priority 100."""
    karmada.held_by(CPP, priority=100)
    rival = karmada.policy(PP, "rival", to=2, priority=1, preempts=True)
    karmada.expect_preemption(rival, on={2})


def test_cluster_wide_policy_never_preempts_namespaced_one(karmada: Karmada) -> None:
    """A cluster-wide policy of priority 100 leaves a namespaced one of priority 1 in place."""
    holder = karmada.held_by(PP, priority=1)
    karmada.policy(CPP, "wide", to=2, priority=100, preempts=True)
    karmada.expect_no_move(holder, on={1})
    local = karmada.policy(PP, "local", to=2, priority=100, preempts=True)
    karmada.expect_preemption(local, on={2})


def test_closer_match_gives_no_right_to_preempt(karmada: Karmada) -> None:
    """At equal priority, selecting by name does not preempt a holder that selects by label."""
    holder = karmada.held_by(PP, priority=5, selector=karmada.selector_by_label)
    rival = karmada.policy(PP, "rival", to=2, priority=5, preempts=True)
    karmada.expect_no_move(holder, on={1})
    karmada.amend(rival, priority=6)
    karmada.expect_preemption(rival, on={2})


@each_kind
def test_lazy_rival(karmada: Karmada, kind: Kind) -> None:
    """A lazy rival takes the claim at once, and the Deployment moves only when it is next edited."""
    karmada.held_by(kind, priority=5)
    lazy = karmada.policy(kind, "lazy", to=2, priority=10, preempts=True, activationPreference="Lazy")
    karmada.expect_preemption(lazy, on={1})
    karmada.expect_no_move(lazy, on={1})
    karmada.edit_deployment()
    karmada.expect(lazy, on={2})


@each_kind
def test_preempting_policy_must_name_its_target(karmada: Karmada, kind: Kind) -> None:
    """A selector with no name is refused in a policy that preempts, and accepted in one that does not."""
    karmada.policy(kind, "modest", to=1, selector=karmada.selector_by_label)
    refusal = karmada.refusal_of(kind, karmada.selector_by_label)
    assert "name cannot be empty if preemption is Always" in (refusal or "the policy was accepted")


@pytest.mark.xfail(
    raises=KnownDefect,
    strict=False,
    reason="Karmada accepts a preempting cluster-wide policy with no namespace, which its design forbids",
)
def test_preempting_cluster_wide_policy_must_name_a_namespace(karmada: Karmada) -> None:
    """A cluster-wide policy that preempts is refused if it names a Deployment but not its namespace."""
    anywhere = karmada.selector | {"namespace": ""}
    if refusal := karmada.refusal_of(CPP, anywhere):
        assert "namespace" in refusal
        return
    holder = karmada.held_by(CPP, priority=5)
    rival = karmada.policy(CPP, "rival", to=2, priority=10, preempts=True, selector=anywhere)
    karmada.expect_no_move(holder, on={1})
    karmada.amend(rival, resourceSelectors=[karmada.selector])
    karmada.expect_preemption(rival, on={2})
    raise KnownDefect("the policy was accepted, and did nothing until it named the namespace")

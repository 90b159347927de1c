"""`eventually` and `consistently`, on a simulated clock."""

import pytest

from kubeplace.helpers.errors import EnvironmentFault, WrongBehaviour
from kubeplace.helpers.util.deadlines import RETRY, Deadline
from kubeplace.helpers.waiting import Hopeless, consistently, eventually, guarded

TEN = Deadline("ten", 10)


class Script:
    """Gives each observation in turn, the last one for ever, a simulated second apart."""

    def __init__(self, *observations):
        self.observations, self.time, self.looks = observations, 0.0, 0
        self.clock = {"every": 1, "now": lambda: self.time, "pause": self.pause}

    def pause(self, seconds):
        self.time += seconds

    def __call__(self):
        observation = self.observations[min(self.looks, len(self.observations) - 1)]
        self.looks += 1
        if isinstance(observation, Exception):
            raise observation
        return observation


def wait_for_three(script, **options):
    return eventually(script, lambda seen: seen >= 3, what="three", within=TEN, **script.clock, **options)


def test_eventually_returns_what_it_saw_without_a_needless_pause():
    script = Script(1, AssertionError(), OSError(), 4, 5)
    assert wait_for_three(script, tolerate=(OSError,)) == 4
    assert script.time == 3


def test_a_timeout_says_how_long_why_the_last_error_and_the_last_observation():
    with pytest.raises(WrongBehaviour) as timeout:
        wait_for_three(Script(1, 2, AssertionError("not a number")))
    assert str(timeout.value).splitlines() == [
        "timed out waiting for three (the ten deadline, see --timeout-scale) after 10.0 s",
        "  last error: not a number",
        "  last observation: 2",
    ]


def test_a_hopeless_state_stops_the_wait_with_the_chosen_blame():
    with pytest.raises(EnvironmentFault, match=r"gave up waiting for three after 1.0 s\n  last error: gone"):
        wait_for_three(Script(1, Hopeless("gone"), 3), blame=EnvironmentFault)


def test_a_broken_environment_is_neither_retried_nor_called_wrong_behaviour():
    with pytest.raises(EnvironmentFault):
        wait_for_three(Script(EnvironmentFault(), 3))
    script = Script(1, EnvironmentFault())
    with pytest.raises(EnvironmentFault):
        consistently(script, what="it", during=5, **script.clock)


@pytest.mark.parametrize("wait", [wait_for_three, lambda it: consistently(it, what="", during=9, **it.clock)])
def test_a_guard_ends_any_wait_in_its_block_and_none_after(wait):
    script = Script(1, 1, 1, 1, 3)

    def check():
        if script.time >= 2:
            raise EnvironmentFault("it died")

    with guarded(check), pytest.raises(EnvironmentFault, match="it died"):
        wait(script)
    assert script.time == 2
    assert wait(script) == 3


def test_a_stalled_machine_gets_one_look_past_the_deadline():
    script = Script(1, 3)

    def stall():
        script.time += 60
        return script()

    assert eventually(stall, lambda seen: seen == 3, what="three", within=TEN, **script.clock) == 3


def test_the_scale_stretches_deadlines(monkeypatch):
    monkeypatch.setattr(Deadline, "scale", 2.5)
    assert wait_for_three(Script(*[1] * 25, 3)) == 3


def test_no_scale_lets_the_schedulers_sweep_pass_for_a_retry(monkeypatch):
    monkeypatch.setattr(Deadline, "scale", 100)
    assert RETRY.seconds == 240


def test_consistently_looks_for_the_whole_time():
    script = Script(1, 2, 3)
    assert consistently(script, what="it", during=5, **script.clock) == 3
    assert script.looks == 6


@pytest.mark.parametrize("lapse", [0, AssertionError("lapse")])
def test_consistently_fails_at_the_first_lapse(lapse):
    script = Script(1, 1, lapse, 1)
    with pytest.raises(WrongBehaviour, match=r"it stopped holding after 2.0 s"):
        consistently(script, what="it", during=5, **script.clock)

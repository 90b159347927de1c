"""The CPU verdict, from counters whose true rate is known."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubeplace.helpers.kubelet.cpu_verdict import BOUND, FLOOR, Finding, Sample, Usage, judge

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)
# When a kubelet really sampled, from which its report drops the fraction of a second.
moments = st.lists(st.floats(0.1, 25), min_size=1, max_size=20).map(
    lambda gaps: [sum(gaps[: index + 1]) for index in range(len(gaps))]
)
windows = st.sampled_from([20, 120])


def usage(*readings):
    made = Usage()
    for moment, cpu_seconds in readings:
        made.add(Sample(int(moment), cpu_seconds))
    return made


def steady(cores, times):
    return usage(*((moment, cores * moment) for moment in times))


def findings(burner, times, window, spare=1.0):
    """At each sample, as the meter sees them come."""
    return [
        judge(Usage(burner.samples[:count]), steady(spare, times), window)
        for count in range(len(burner.samples) + 1)
    ]


@seeded
@given(st.floats(0, BOUND, exclude_max=True), moments, windows)
def test_rate_under_the_bound_never_fails(cores, times, window):
    assert Finding.EXCEEDED not in findings(steady(cores, times), times, window)


@seeded
@given(moments, windows, st.data())
def test_bursts_within_a_period_never_fail(times, window, data):
    ahead = [data.draw(st.floats(0, 0.45)) for _ in times]
    burner = usage(*((moment, 0.5 * moment + lead) for moment, lead in zip(times, ahead, strict=True)))
    assert Finding.EXCEEDED not in findings(burner, times, window)


@seeded
@given(st.floats(BOUND, 8) | st.floats(0, FLOOR, exclude_max=True), moments, windows)
def test_rate_over_the_bound_or_under_the_floor_never_passes(cores, times, window):
    assert Finding.HELD not in findings(steady(cores, times), times, window)


@seeded
@given(st.floats(0, BOUND), st.floats(0, 0.07), moments, windows)
def test_nothing_passes_with_no_cpu_to_spare(cores, spare, times, window):
    assert Finding.HELD not in findings(steady(cores, times), times, window, spare)


@seeded
@given(moments, windows)
def test_enforced_limit_passes_once_the_window_is_over(times, window):
    # With the worst rounding, 0.5 x (t + 1) / (t - 1) is under 0.525 only once t is over 41.
    # The window begins at the second sample.
    times = [*times, times[-1] + 2]
    times = [*times, times[-1] + max(window, 42) + 1]
    assert findings(steady(0.5, times), times, window)[-1] is Finding.HELD


@pytest.mark.parametrize(
    ("seconds", "cpu_seconds", "window", "finding"),
    [
        (120, 60, 120, Finding.HELD),
        (119, 59.5, 120, Finding.TOO_SOON),
        (120, 62.47, 120, Finding.HELD),  # 0.525 x 119 is 62.475
        (120, 62.48, 120, Finding.TOO_CLOSE),
        (120, 63.52, 120, Finding.TOO_CLOSE),  # 0.525 x 121 is 63.525
        (120, 63.53, 120, Finding.EXCEEDED),
        (120, 42.36, 120, Finding.HELD),  # 0.35 x 121 is 42.35
        (120, 42.34, 120, Finding.STARVED),
        (21, 10.5, 20, Finding.TOO_CLOSE),
        (22, 11, 20, Finding.HELD),
        (10, 7, 120, Finding.EXCEEDED),
        (1, 3.9, 120, Finding.EXCEEDED),
    ],
)
def test_edges(seconds, cpu_seconds, window, finding):
    assert judge(usage((-10, -5), (0, 0), (seconds, cpu_seconds)), steady(1, [0, seconds]), window) is finding


def test_idle_spell_does_not_hide_a_violation():
    burner = usage((0, 0), (40, 0), (120, 56))
    assert burner.overall.at_most < BOUND
    assert judge(burner, steady(1, [0, 120]), 120) is Finding.EXCEEDED


def test_spare_cpu_is_shared_among_a_nodes_burners():
    burner, spare = steady(0.5, [0, 10, 130]), steady(0.15, [0, 120])
    assert [judge(burner, spare, 120, count) for count in (1, 2)] == [Finding.HELD, Finding.NO_SPARE]


def test_no_pass_before_the_witness_has_reported():
    assert judge(steady(0.5, [0, 10, 130]), Usage(), 120) is Finding.TOO_SOON


@seeded
@given(st.floats(0, 60), st.integers(1, 15), windows)
def test_a_burner_that_is_slow_to_start_passes_a_window_after_it_burns(idle, period, window):
    times = range(0, int(idle) + 4 * period + max(window, 42), period)
    burner = usage(*((moment, 0.5 * max(moment - idle, 0)) for moment in times))
    assert findings(burner, times, window)[-1] is Finding.HELD
    assert burner.burning.samples[0].second >= idle - 1


@pytest.mark.parametrize(("cores", "finding"), [(0.56, Finding.HELD), (0.62, Finding.EXCEEDED)])
def test_a_wider_bound(cores, finding):
    assert judge(steady(cores, [0, 10, 130]), steady(1, [0, 120]), 120, bound=0.6) is finding


@seeded
@given(st.floats(BOUND, 0.7), st.floats(0, 30), st.integers(5, 15), windows)
def test_a_slow_start_hides_no_excess(cores, idle, period, window):
    times = range(0, 200, period)
    burner = usage(*((moment, cores * max(moment - idle, 0)) for moment in times))
    assert Finding.HELD not in findings(burner, times, window)

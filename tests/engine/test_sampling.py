"""How long the sampler warms and samples, and how sure its figures claim to be."""

import gc

import pytest
from scipy import stats

from kbench.engine.timing.bracket import Bracket
from kbench.engine.timing.measure import Budget, measure
from kbench.engine.timing.sampler import Sampler
from kbench.model.protocols import PROTOCOLS
from kbench.stats.intervals import median_interval
from kbench.stats.pairs import block_ratio
from tests.timing.simulator import MS, RESOLUTION_NS, US, Known, Simulator


def warm(subject, protocol="cold"):
    device = subject.device
    sampler = Sampler(device, subject, PROTOCOLS[protocol], clock=device.clock, sleep=device.sleep)
    sampler.warm()
    return sampler


def test_warming_outlasts_a_slow_start():
    subject = Known(Simulator(), 1 * MS)
    subject.drift = lambda now: max(1, 2 - now / (50 * MS))
    assert warm(subject).block(5) == pytest.approx([1 * MS] * 5, abs=RESOLUTION_NS)


def test_warming_ends_early_once_the_time_is_steady():
    device = Simulator()
    warm(Known(device, 1 * MS))
    assert 20 * MS <= device.now < 50 * MS


def test_the_collector_is_off_within_a_sample_and_only_there():
    collecting = []
    Bracket(Simulator()).time(lambda: collecting.append(gc.isenabled()))
    assert (collecting, gc.isenabled()) == ([False], True)


def test_a_batch_divides_the_timers_step_among_its_calls():
    found = measure(warm(Known(Simulator(), 2 * US), "batch"), budget=Budget(samples=20))
    low, high = found.timing.interval_ns
    assert high - low < RESOLUTION_NS / 100
    assert found.timing.stop_reason == "stable"
    assert "near_timer_resolution" not in found.warnings


@pytest.mark.parametrize("seed", range(3))
def test_a_repeat_agrees_with_a_stable_time(seed):
    device = Simulator(seed=seed)
    timing, repeat = (measure(warm(Known(device, 1 * MS, noise=0.03))).timing for _ in range(2))
    assert timing.stop_reason == "stable"
    assert timing.interval_ns == pytest.approx((timing.median_ns,) * 2, rel=0.015)
    assert repeat.median_ns == pytest.approx(timing.median_ns, rel=0.01)


def test_a_disturbed_baseline_taints_the_speedup_but_its_own_habits_do_not():
    crowded = Simulator()
    crowded.processes, crowded.throttled_until, crowded.throttled_mhz = 2, float("inf"), 1900
    baseline = warm(Known(crowded, 1 * MS, syncs=True))
    found = measure(warm(Known(Simulator(), 1 * MS)), baseline)
    assert "host_sync" in baseline.warnings
    assert found.warnings == {"device_shared", "throttled"}


def test_a_speedup_is_no_surer_than_the_timer_even_if_every_sample_agrees():
    device = Simulator()
    samplers = warm(Known(device, 4 * RESOLUTION_NS)), warm(Known(device, 8 * RESOLUTION_NS))
    speedup = measure(*samplers, Budget(samples=100)).speedup
    low, high = speedup.interval
    assert speedup.ratio == pytest.approx(2)
    assert (high - low) / speedup.ratio >= 1 / 4


@pytest.mark.parametrize(("statistic", "ratio"), [("median", 0.5), ("mean", 2 / 3)])
def test_a_ratio_is_of_the_protocols_statistic(statistic, ratio):
    assert block_ratio([10, 10, 40], [20, 20, 50], statistic) == pytest.approx(ratio)


def test_a_medians_interval_is_the_narrowest_that_covers_95_percent():
    for count in range(6, 60):
        outside, top = median_interval(range(count))
        assert top == count - 1 - outside
        risk, narrower = 2 * stats.binom.cdf([outside, outside + 1], count, 0.5)
        assert risk <= 0.05 < narrower

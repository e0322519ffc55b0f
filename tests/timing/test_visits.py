"""Intervals over visits, on a simulated device whose speed wanders."""

import itertools
import math
import random
from functools import partial

import pytest

from benchmarks import gpu_series
from kbench.engine.timing.measure import Budget, Series, measure
from kbench.plugins import Telemetry
from kbench.stats.intervals import median_interval
from kbench.stats.visits import time_interval
from tests.support import published
from tests.timing.simulator import MS, Known, Simulator
from tests.timing.test_protocols import warm


def wandering(seed, spread=0.05, spell_ns=100 * MS):
    """A speed that keeps each level for a spell. Its median is 1."""
    return lambda now: random.Random(f"{seed} {now // spell_ns}").lognormvariate(0, spread)


def among_other_rows(seed, budget=None, true_ns=(4 * MS,)):
    device = Simulator(seed=seed)
    subjects = [Known(device, each, noise=0.02) for each in true_ns]
    for subject in subjects:
        subject.drift = wandering(seed)
    series = Series(*map(warm, subjects), budget=budget or Budget())
    while not (found := series.visit()):
        device.now += 200 * MS
    return found


def holds(interval, value):
    return interval[0] <= value <= interval[1]


def test_an_interval_holds_where_one_over_consecutive_samples_does_not():
    found = [among_other_rows(seed).timing for seed in range(60)]
    assert sum(holds(each.interval_ns, 4 * MS) for each in found) >= 54
    assert sum(holds(median_interval(each.samples_ns), 4 * MS) for each in found) < 45
    assert not any(each.stop_reason == "stable" for each in found)


def test_an_interval_ends_near_the_fastest_and_the_slowest_visit():
    visits = [[time] * 5 for time in (40, 42, 60, 80, 80, 82, 81, 80)]
    assert time_interval(visits, "median", 0) == pytest.approx((40 / 1.02, 82 * 1.02))


def test_a_speedup_of_a_tenth_is_told_from_none_on_that_device():
    same = [among_other_rows(n, true_ns=(4 * MS, 4 * MS)).speedup for n in range(40)]
    faster = [among_other_rows(n, true_ns=(4 * MS, 4.4 * MS)).speedup for n in range(10)]
    assert sum(holds(each.interval, 1) for each in same) >= 36
    assert all(each.interval[0] > 1.05 for each in faster)


def test_a_larger_budget_is_spent_and_buys_a_narrower_interval():
    def width(budget):
        found = [among_other_rows(seed, budget).timing for seed in range(8)]
        assert all(0.7 < sum(each.samples_ns) / budget.time_ns < 1.1 for each in found)
        return sum(math.log(each.interval_ns[1] / each.interval_ns[0]) for each in found)

    assert width(Budget.of(2.4)) < 0.7 * width(Budget.of(0.4))


def test_a_change_of_speed_is_reported_and_mere_scatter_is_not():
    subject = Known(device := Simulator(), 4 * MS, noise=0.02)
    sampler, began = warm(subject), device.now
    subject.drift = lambda now: 1.3 if now > began + 200 * MS else 1
    found = measure(sampler, budget=Budget.of(0.4))
    assert "device_drift" in found.warnings
    assert 0.2 < float(found.labels["drift"]) <= 0.3
    scattered = [measure(warm(Known(Simulator(seed=n), 4 * MS, noise=0.2))) for n in range(20)]
    assert sum("device_drift" in each.warnings for each in scattered) <= 1


def crowd(subject, pattern, *, others_are_busy=True):
    """In the calls that `pattern` marks, a thread waits 8 ms for a core."""
    device, pattern, waited = subject.device, itertools.cycle(pattern), [0]

    def drift(now):
        return 1 + waited[-1] / subject.true_ns

    def work(order, work=subject.work):
        return lambda: (waited.append(8 * MS * next(pattern)), work(order)())

    subject.work, subject.drift, device.waited_ns = work, drift, lambda: sum(waited)
    device.telemetry = lambda: Telemetry(contended=others_are_busy)
    return warm(subject)


def against_a_crowded_baseline(pattern, **options):
    device = Simulator()
    baseline = crowd(Known(device, 1 * MS), pattern, **options)
    return measure(warm(Known(device, 2 * MS)), baseline)


def test_samples_that_waited_for_a_core_do_not_count_even_if_they_are_the_most():
    assert against_a_crowded_baseline([1, 1, 0]).speedup.ratio == pytest.approx(0.5, rel=0.01)
    found = measure(crowd(Known(Simulator(), 1 * MS), [1, 1, 0]))
    assert max(found.timing.samples_ns) < 1.01 * MS
    assert int(found.labels["interrupted_samples"]) > len(found.timing.samples_ns)
    assert (found.warnings, found.timing.stop_reason) == ({"device_shared"}, "max_time")


def test_a_baseline_that_always_waits_behind_others_gives_no_speedup():
    found = against_a_crowded_baseline([1])
    assert found.speedup is None
    assert "disturbed" in found.warnings


@pytest.mark.parametrize(("busy", "disturbed"), [({3}, False), ({3, 6}, True)])
def test_one_burst_is_not_why_a_kernels_threads_wait_in_every_visit(busy, disturbed):
    device = Simulator()
    baseline = crowd(Known(device, 1 * MS), [1], others_are_busy=False)
    series = Series(warm(Known(device, 2 * MS)), baseline)
    for number in itertools.count():
        device.telemetry = partial(Telemetry, contended=number in busy)
        if found := series.visit():
            break
    assert "device_shared" in found.warnings
    assert ("disturbed" in found.warnings) == disturbed
    assert disturbed or found.speedup.ratio == pytest.approx(4.5, rel=0.01)


def test_a_disturbed_row_is_no_evidence_that_the_device_drifted():
    found = measure(crowd(Known(Simulator(), 1 * MS), [1] * 12 + [4] * 12))
    assert found.warnings & {"disturbed", "device_drift"} == {"disturbed"}


def test_threads_that_wait_for_each_other_on_a_quiet_machine_are_the_kernels_own_cost():
    found = against_a_crowded_baseline([1], others_are_busy=False)
    assert found.speedup.ratio == pytest.approx(4.5, rel=0.01)
    assert not found.warnings


@pytest.mark.parametrize("card", ["A100", "A4000", "MI250X"])
def test_the_halves_of_real_gpu_series_seldom_get_disjoint_intervals(card):
    disjoint, width, stable, agree = gpu_series.figures(published("samples/gpu-times"), card)
    assert stable.value > 50 and agree.value >= 90
    assert disjoint.value <= 10
    assert width.value < 1

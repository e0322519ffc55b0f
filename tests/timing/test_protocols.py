"""Each protocol against a simulated device, where the true time is known."""

import itertools
import statistics

import pytest

from kbench.engine.timing.measure import Budget, measure
from kbench.engine.timing.sampler import Sampler
from kbench.model.outcome import Failure
from kbench.model.protocols import PROTOCOLS
from tests.timing.simulator import MS, RESOLUTION_NS, US, Known, Simulator


def warm(subject, protocol="cold"):
    device = subject.device
    sampler = Sampler(device, subject, PROTOCOLS[protocol], clock=device.clock, sleep=device.sleep)
    sampler.warm()
    return sampler


def timed(subject, protocol="cold", **options):
    return measure(warm(subject, protocol), **options)


@pytest.mark.parametrize("protocol", ["cold", "batch"])
@pytest.mark.parametrize("python_ns", [0, 200 * US, 30 * MS])
@pytest.mark.parametrize("true_ns", [2 * US, 100 * US, 10 * MS])
def test_the_time_is_the_kernels_whatever_python_does(true_ns, python_ns, protocol):
    found = timed(Known(Simulator(), true_ns, python_ns=python_ns), protocol)
    assert found.timing.median_ns == pytest.approx(true_ns, abs=RESOLUTION_NS)
    assert python_ns <= found.timing.host_ns <= python_ns + 10 * US
    assert "host_sync" not in found.warnings


def test_a_cold_sample_loads_and_evicts_behind_the_hold_and_is_checked():
    device = Simulator()
    sampler = warm(Known(device, 50 * US))
    device.log.clear()
    sampler.block(2)
    assert device.log == 2 * ["restore", "spoil", "hold", "load", "evict", "call", "verify"]


@pytest.mark.parametrize("trick", ["pins", "prefetches"])
def test_a_kernel_cannot_keep_or_fetch_its_inputs_past_the_eviction(trick):
    subject = Known(Simulator(), 100 * US, python_ns=100 * US)
    setattr(subject, trick, True)
    assert timed(subject).timing.median_ns == pytest.approx(100 * US, abs=RESOLUTION_NS)


def test_a_backend_whose_eviction_synchronises_still_keeps_python_out():
    class Waiting(Simulator):
        def evict(self):
            super().evict()
            self.synchronize()

    found = timed(Known(Waiting(), 10 * US, python_ns=200 * US))
    assert found.timing.median_ns == pytest.approx(10 * US, abs=RESOLUTION_NS)
    assert "host_sync" not in found.warnings


def test_the_closing_calls_on_the_host_clock_have_no_hold_in_their_time():
    subject = Known(Simulator(), 10 * US)
    bracket = warm(subject, "host").single_call_bracket()
    assert bracket.time(subject.work([0])).device_ns < 30 * US


def test_hot_is_cache_warm_and_says_so():
    found = timed(Known(Simulator(), 100 * US), "hot")
    assert found.timing.median_ns == pytest.approx(50 * US, rel=0.001)
    assert "cache_warm" in found.warnings
    assert "cache_warm" not in timed(Known(Simulator(), 100 * US), "batch").warnings


def test_a_ring_too_small_for_the_cache_is_called_warm():
    assert "cache_warm" in timed(Known(Simulator(), 2 * US, slot_bytes=256), "batch").warnings


def test_batch_resolves_less_than_the_timer_does():
    sampler = warm(Known(Simulator(), 1234.0), "batch")
    assert measure(sampler).timing.median_ns == pytest.approx(1234.0, rel=0.001)
    assert sampler.labels["graph"] == "replayed"


def test_batch_without_a_graph_does_not_fill_the_launch_queue():
    sampler = warm(Known(Simulator(captures=False), 2 * US, python_ns=20 * US), "batch")
    found = measure(sampler)
    assert found.timing.median_ns == pytest.approx(2 * US, rel=0.01)
    assert sampler.labels["graph"] == "not_captured"
    assert "host_sync" not in found.warnings


def test_host_includes_what_a_python_caller_waits_for():
    found = timed(Known(Simulator(), 100 * US, python_ns=200 * US), "host")
    assert 300 * US < found.timing.median_ns < 315 * US


def test_kernelbench_takes_100_unheld_samples_after_fills():
    device = Simulator()
    subject = Known(device, 1 * MS, noise=0.05)
    timing = timed(subject, "kernelbench").timing
    assert (len(timing.samples_ns), subject.calls) == (100, 104)
    assert device.log.count("fill 256 MiB") == 104
    assert "hold" not in device.log
    half = 1.96 * statistics.stdev(timing.samples_ns) / 10
    low, high = timing.interval_ns
    assert low <= timing.mean_ns - half * 0.999 < timing.mean_ns + half * 0.999 <= high


@pytest.mark.parametrize("protocol", ["cold", "batch"])
def test_a_call_that_synchronises_is_named_and_the_hold_stays_out_of_its_time(protocol):
    found = timed(Known(Simulator(), 100 * US, python_ns=50 * US, syncs=True), protocol)
    assert "host_sync" in found.warnings
    assert 100 * US < found.timing.median_ns < 175 * US


def test_a_sample_whose_hold_lapsed_is_taken_again():
    subject = Known(Simulator(), 10 * US, python_ns=10 * US)
    sampler = warm(subject)
    subject.python_ns = 2 * MS
    assert sampler.block(20) == pytest.approx([10 * US] * 20, abs=RESOLUTION_NS)
    assert "host_sync" not in sampler.warnings


@pytest.mark.parametrize("protocol", ["batch", "hot"])
def test_a_case_that_mutates_cannot_be_batched(protocol):
    subject = Known(Simulator(), 10 * US)
    subject.unbatchable = "restore `mutates` inputs"
    with pytest.raises(Failure, match="mutates") as caught:
        warm(subject, protocol)
    assert caught.value.status == "skipped"


def throttled(duration_ns, mhz):
    device = Simulator()
    sampler = warm(Known(device, 1 * MS, noise=0.001))
    device.throttled_until, device.throttled_mhz = device.now + duration_ns, mhz
    return measure(sampler), [entry for entry in device.log if entry.startswith("sleep")]


def test_samples_far_below_the_default_clock_are_dropped_and_the_device_gets_a_rest():
    found, pauses = throttled(600 * MS, mhz=1400)
    assert pauses == [f"sleep {length} ms" for length in (50, 100, 200, 400)]
    assert max(found.timing.samples_ns) < 1.01 * MS
    assert (found.timing.stop_reason, found.warnings) == ("stable", set())


def test_lasting_throttling_ends_the_pauses_and_is_named():
    found, pauses = throttled(float("inf"), mhz=1400)
    assert 2000 <= sum(int(pause.split()[1]) for pause in pauses) <= 2400
    assert "throttled" in found.warnings


def test_a_slight_power_cap_is_named_and_costs_no_pause():
    found, pauses = throttled(float("inf"), mhz=1600)
    assert (pauses, found.warnings) == ([], {"throttled"})


def test_another_process_on_the_device_is_named():
    device = Simulator()
    assert "device_shared" not in timed(Known(device, 1 * MS)).warnings
    device.processes = 2
    assert "device_shared" in timed(Known(device, 1 * MS)).warnings


def test_sampling_stops_for_each_of_its_reasons():
    steady = timed(Known(Simulator(), 1 * MS, noise=0.001))
    assert (steady.timing.stop_reason, steady.warnings) == ("stable", set())
    assert 10 <= len(steady.timing.samples_ns) < 50

    noisy = timed(Known(Simulator(), 5 * MS, noise=0.3))
    assert (noisy.timing.stop_reason, noisy.warnings) == ("max_time", {"unstable"})

    capped = timed(Known(Simulator(), 100 * US, noise=0.3), budget=Budget(samples=50))
    assert (capped.timing.stop_reason, len(capped.timing.samples_ns)) == ("max_samples", 50)

    slow = timed(Known(Simulator(), 30_000 * MS))
    assert (slow.timing.stop_reason, slow.warnings) == ("max_time", {"low_sample_count"})


def test_an_interval_is_never_narrower_than_the_timer():
    found = timed(Known(Simulator(), 1 * US), budget=Budget(samples=100))
    low, high = found.timing.interval_ns
    assert high - low >= RESOLUTION_NS
    assert found.timing.stop_reason != "stable"
    assert {"near_timer_resolution", "short_measured_duration"} <= found.warnings


@pytest.mark.parametrize(("faulting", "expected"), [([1, 1, 1, 0], 1 * MS), ([1], 9 * MS)])
def test_page_faults_are_kept_out_unless_every_call_has_them(faulting, expected):
    device, pattern, faults = Simulator(), itertools.cycle(faulting), [0]
    subject = Known(device, 1 * MS)

    def arm(indices):
        faulted = next(pattern)
        subject.true_ns = 9 * MS if faulted else 1 * MS
        subject.drift = lambda now: faults.append(1000 * faulted) or 1

    subject.arm, device.page_faults = arm, lambda: sum(faults)
    assert timed(subject).timing.median_ns == pytest.approx(expected, rel=0.01)


def test_intervals_cover_the_true_median():
    found = [timed(Known(Simulator(seed=n), 1 * MS, noise=0.04)).timing for n in range(200)]
    assert sum(low <= 1 * MS <= high for low, high in (t.interval_ns for t in found)) >= 180


def speedup_under_drift(seed):
    device = Simulator(seed=seed)
    candidate, baseline = Known(device, 1 * MS, noise=0.02), Known(device, 3 * MS, noise=0.02)
    samplers = warm(candidate), warm(baseline)
    began = device.now
    candidate.drift = baseline.drift = lambda now: 1 + (now - began) / (100 * MS)
    speedup = measure(*samplers).speedup
    assert candidate.drift(device.now) > 2
    return speedup


def test_a_speedup_survives_a_drift_that_doubles_both_times():
    found = [speedup_under_drift(seed) for seed in range(100)]
    assert [speedup.ratio for speedup in found] == pytest.approx([3] * 100, rel=0.04)
    assert sum(low <= 3 <= high for low, high in (each.interval for each in found)) >= 90

"""When to stop sampling, and what the samples say."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, median

from kbench.outcome import Speedup, StopReason, Timing
from kbench.timing import statistics
from kbench.timing.sampler import Sampler

_PRECISION = 0.01
_MIN_SAMPLES = 10
_MIN_ROUNDS = 6  # the fewest that give a median a 95% interval
_MIN_MEASURED_NS = 1e6
_UNSTABLE = 1.10
_BLOCK_NS = 10e6
_MAX_BLOCK = 5


@dataclass(frozen=True)
class Budget:
    """Wall time for each side, eviction and checks included."""

    time_ns: float = 0.4e9
    limit_ns: float = 20e9  # for kernels so slow that even the fewest samples take this long
    samples: int = 2000


@dataclass(frozen=True)
class Measurement:
    timing: Timing
    speedup: Speedup | None
    warnings: frozenset[str]


class _Series:
    def __init__(self, sampler: Sampler) -> None:
        self.sampler = sampler
        self.samples: list[float] = []
        self.spent_ns = 0.0

    def take(self, count: int) -> list[float]:
        clock = self.sampler.bracket.clock
        began = clock() - self.sampler.paused_ns
        block = self.sampler.block(count)
        self.spent_ns += clock() - self.sampler.paused_ns - began
        self.samples += block
        return block

    def block_size(self) -> int:
        """Short, so that drift hits both sides alike; longer where switching would dominate."""
        if not self.samples:
            return 1
        fitting = _BLOCK_NS * len(self.samples) / max(self.spent_ns, 1.0)
        return max(1, min(_MAX_BLOCK, int(fitting)))


def measure(
    candidate: Sampler,
    baseline: Sampler | None = None,
    budget: Budget = Budget(),
) -> Measurement:
    """Both samplers must be warm."""
    series = _Series(candidate)
    speedup = _interleave(series, _Series(baseline), budget) if baseline else None
    fixed = candidate.protocol.samples
    while not (reason := _stop_reason(series, budget)):
        series.take(min(series.block_size(), (fixed or budget.samples) - len(series.samples)))
    if baseline:  # they taint the speedup
        candidate.warnings |= baseline.warnings & {"throttled", "device_shared"}
    return replace(conclude(candidate, series.samples, reason), speedup=speedup)


def conclude(sampler: Sampler, samples: Sequence[float], reason: StopReason) -> Measurement:
    timing = Timing(
        samples_ns=tuple(samples),
        median_ns=median(samples),
        mean_ns=fmean(samples),
        interval_ns=_interval(sampler, samples),
        stop_reason=reason,
        host_ns=sampler.host_ns,
        calls_per_sample=sampler.calls_per_sample,
    )
    warnings = sampler.warnings | sample_warnings(timing, sampler.resolution_ns)
    return Measurement(timing, None, frozenset(warnings))


def sample_warnings(timing: Timing, resolution_ns: float) -> set[str]:
    samples = timing.samples_ns
    found = {
        "short_measured_duration": sum(samples) * timing.calls_per_sample < _MIN_MEASURED_NS,
        "low_sample_count": len(samples) < _MIN_SAMPLES,
        "unstable": statistics.quantile(samples, 0.9) > _UNSTABLE * timing.median_ns,
        "near_timer_resolution": timing.median_ns < 20 * resolution_ns,
    }
    return {warning for warning, applies in found.items() if applies}


def _interleave(candidate: _Series, baseline: _Series, budget: Budget) -> Speedup:
    """Rounds of A B B A, so that a steady drift cancels within each."""
    centre = _centre(candidate.sampler)
    fixed = candidate.sampler.protocol.samples
    floors = baseline.sampler.resolution_ns, candidate.sampler.resolution_ns
    ratios: list[float] = []
    while True:
        count = _MAX_BLOCK if fixed else min(candidate.block_size(), baseline.block_size())
        first, own, last = baseline.take(count), candidate.take(2 * count), baseline.take(count)
        ratios.append(max(centre(first + last), floors[0]) / max(centre(own), floors[1]))
        ratio, interval = statistics.ratio_of_pairs(ratios)
        spent = max(candidate.spent_ns, baseline.spent_ns)
        if len(candidate.samples) + 2 * _MAX_BLOCK > (fixed or budget.samples):
            break
        if fixed:
            continue
        if len(ratios) < _MIN_ROUNDS:
            if spent >= budget.limit_ns and len(ratios) > 1:
                candidate.sampler.warnings.add("low_sample_count")
                break
        elif spent >= budget.time_ns or statistics.is_within(interval, ratio, _PRECISION):
            break
    times = max(centre(baseline.samples), floors[0]), max(centre(candidate.samples), floors[1])
    blur = math.hypot(floors[0] / times[0], floors[1] / times[1])
    return Speedup(ratio, statistics.at_least(interval, ratio, blur * ratio), times[0])


def _stop_reason(series: _Series, budget: Budget) -> StopReason | None:
    samples, sampler = series.samples, series.sampler
    if sampler.protocol.samples:
        return "max_samples" if len(samples) >= sampler.protocol.samples else None
    if len(samples) < _MIN_SAMPLES:
        return "max_time" if series.spent_ns >= budget.limit_ns else None
    precise = statistics.is_within(_interval(sampler, samples), median(samples), _PRECISION)
    if precise and sum(samples) * sampler.calls_per_sample >= _MIN_MEASURED_NS:
        return "stable"
    if len(samples) >= budget.samples:
        return "max_samples"
    return "max_time" if series.spent_ns >= budget.time_ns else None


def _centre(sampler: Sampler) -> Callable[[Sequence[float]], float]:
    return fmean if sampler.protocol.statistic == "mean" else median


def _interval(sampler: Sampler, samples: Sequence[float]) -> statistics.Interval:
    of_mean = sampler.protocol.statistic == "mean"
    interval = (statistics.mean_interval if of_mean else statistics.median_interval)(samples)
    return statistics.at_least(interval, _centre(sampler)(samples), sampler.resolution_ns)

"""When to stop sampling, and what the samples say."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean, median

from kbench.engine.timing.sampler import Sampler
from kbench.model.outcome import Speedup, StopReason, Timing
from kbench.stats.intervals import (
    centre,
    interval_of,
    is_within,
    median_interval,
    quantile,
    widened,
)
from kbench.stats.pairs import (
    MAX_BLOCK,
    abba,
    block_ratio,
    block_size,
    median_ratio,
    unresolved_share,
)

_PRECISION = 0.01
_MIN_SAMPLES = 10
_MIN_ROUNDS = 6  # No fewer rounds can give a median a 95% interval.
_MIN_MEASURED_NS = 1e6
_UNSTABLE = 1.10
_BLOCK_NS = 10e6


@dataclass(frozen=True)
class Budget:
    """Wall time for each side, eviction and checks included."""

    time_ns: float = 0.4e9
    limit_ns: float = 20e9  # This stops kernels too slow to give even the fewest samples.
    samples: int = 2000


@dataclass(frozen=True)
class Measurement:
    timing: Timing
    speedup: Speedup | None
    warnings: frozenset[str]


class _Samples:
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
        return block_size(len(self.samples), self.spent_ns, _BLOCK_NS)

    def time_ns(self) -> float:
        return max(
            centre(self.samples, self.sampler.protocol.statistic), self.sampler.resolution_ns
        )


def measure(
    candidate: Sampler,
    baseline: Sampler | None = None,
    budget: Budget = Budget(),
) -> Measurement:
    """Sample the candidate, in turns with the baseline if there is one. Both must be warm."""
    series = _Samples(candidate)
    speedup = _interleave(series, _Samples(baseline), budget) if baseline else None
    fixed = candidate.protocol.samples
    while not (reason := _stop_reason(series, budget)):
        series.take(min(series.block_size(), (fixed or budget.samples) - len(series.samples)))
    if baseline:  # A disturbed baseline taints the speedup.
        candidate.warnings |= baseline.warnings & {"throttled", "device_shared"}
    return replace(conclude(candidate, series.samples, reason), speedup=speedup)


def conclude(sampler: Sampler, samples: Sequence[float], reason: StopReason) -> Measurement:
    timing = Timing(
        samples_ns=tuple(samples),
        median_ns=median(samples),
        mean_ns=fmean(samples),
        interval_ns=interval_of(samples, sampler.protocol.statistic, sampler.resolution_ns),
        stop_reason=reason,
        host_ns=sampler.host_ns,
        calls_per_sample=sampler.calls_per_sample,
        resolution_ns=sampler.resolution_ns,
    )
    warnings = sampler.warnings | sample_warnings(timing, sampler.resolution_ns)
    return Measurement(timing, None, frozenset(warnings))


def sample_warnings(timing: Timing, resolution_ns: float) -> set[str]:
    samples = timing.samples_ns
    found = {
        "short_measured_duration": sum(samples) * timing.calls_per_sample < _MIN_MEASURED_NS,
        "low_sample_count": len(samples) < _MIN_SAMPLES,
        "unstable": quantile(samples, 0.9) > _UNSTABLE * timing.median_ns,
        "near_timer_resolution": timing.median_ns < 20 * resolution_ns,
    }
    return {warning for warning, applies in found.items() if applies}


def _interleave(candidate: _Samples, baseline: _Samples, budget: Budget) -> Speedup:
    """Run rounds of A B B A, until the speedup is precise or the budget is spent."""
    statistic = candidate.sampler.protocol.statistic
    fixed = candidate.sampler.protocol.samples
    floors = baseline.sampler.resolution_ns, candidate.sampler.resolution_ns
    ratios: list[float] = []
    while True:
        count = MAX_BLOCK if fixed else min(candidate.block_size(), baseline.block_size())
        theirs, own = abba((baseline.take, candidate.take), count)
        ratios.append(block_ratio(theirs, own, statistic, floors))
        ratio, interval = median_ratio(ratios), median_interval(ratios)
        spent = max(candidate.spent_ns, baseline.spent_ns)
        if len(candidate.samples) + 2 * MAX_BLOCK > (fixed or budget.samples):
            break
        if fixed:
            continue
        if len(ratios) < _MIN_ROUNDS:
            if spent >= budget.limit_ns and len(ratios) > 1:
                candidate.sampler.warnings.add("low_sample_count")
                break
        elif spent >= budget.time_ns or is_within(interval, ratio, _PRECISION):
            break
    times = baseline.time_ns(), candidate.time_ns()
    quantisation = unresolved_share(zip(times, floors, strict=True))
    return Speedup(ratio, widened(interval, ratio, quantisation * ratio), times[0])


def _stop_reason(series: _Samples, budget: Budget) -> StopReason | None:
    samples, sampler = series.samples, series.sampler
    if sampler.protocol.samples:
        return "max_samples" if len(samples) >= sampler.protocol.samples else None
    if len(samples) < _MIN_SAMPLES:
        return "max_time" if series.spent_ns >= budget.limit_ns else None
    statistic = sampler.protocol.statistic
    interval = interval_of(samples, statistic, sampler.resolution_ns)
    precise = is_within(interval, centre(samples, statistic), _PRECISION)
    if precise and sum(samples) * sampler.calls_per_sample >= _MIN_MEASURED_NS:
        return "stable"
    if len(samples) >= budget.samples:
        return "max_samples"
    return "max_time" if series.spent_ns >= budget.time_ns else None

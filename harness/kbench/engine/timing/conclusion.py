"""What a row's samples say, and how far that can be trusted."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from statistics import fmean, median

from kbench.engine.timing.sampler import Sampler
from kbench.model.outcome import Speedup, StopReason, Timing
from kbench.stats.intervals import centre, quantile, widened
from kbench.stats.pairs import block_ratio, median_ratio, uninterrupted, unresolved_share
from kbench.stats.sequential import over_rounds
from kbench.stats.visits import drift, is_stable, time_interval

MIN_SAMPLES = 10
MIN_MEASURED_NS = 1e6
_USABLE_VISITS, _USABLE_SAMPLES = 4, 6
_UNSTABLE = 1.10
_DRIFT = 0.05
_OF_THE_DEVICE = {"throttled", "device_shared"}


@dataclass(frozen=True)
class Measurement:
    timing: Timing
    speedup: Speedup | None
    warnings: frozenset[str]
    labels: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Visit:
    """Each turn is the baseline's samples and the candidate's, from one A B B A."""

    turns: list[tuple[list[float], list[float]]] = field(default_factory=list)
    contended: bool = False

    @property
    def samples(self) -> list[float]:
        return [sample for _, own in self.turns for sample in own]

    @property
    def is_usable(self) -> bool:
        return any(
            uninterrupted(own) and (uninterrupted(theirs) or not theirs)
            for theirs, own in self.turns
        )

    def uninterrupted(self) -> "Visit":
        return Visit([(uninterrupted(theirs), uninterrupted(own)) for theirs, own in self.turns])

    def ratios(self, baseline: Sampler, candidate: Sampler) -> list[float]:
        floors = baseline.resolution_ns, candidate.resolution_ns
        statistic = candidate.protocol.statistic
        return [block_ratio(*turn, statistic, floors) for turn in self.turns if all(turn)]


def conclude(
    candidate: Sampler, baseline: Sampler | None, visits: Sequence[Visit], reason: StopReason
) -> Measurement:
    """Samples in which a thread waited for a core are left out, as long as enough remain.

    Otherwise all count. If no other process was busy, the waiting is the kernel's own doing.
    """
    clean = [visit.uninterrupted() for visit in visits]
    fixed = candidate.protocol.samples
    has_time = sum(bool(visit.samples) for visit in clean) >= min(_USABLE_VISITS, len(visits))
    taken = sum(len(visit.samples) for visit in visits)
    kept = sum(len(visit.samples) for visit in clean)
    has_time &= kept >= (fixed or min(_USABLE_SAMPLES, taken))
    has_both = has_time and sum(v.is_usable for v in visits) >= min(_USABLE_VISITS, len(visits))
    groups = _first([v.samples for v in (clean if has_time else visits)], fixed or taken)

    warnings = set(candidate.warnings)
    if baseline:  # A disturbed baseline taints the speedup.
        warnings |= baseline.warnings & _OF_THE_DEVICE
    # One burst does not explain why threads waited in many other visits.
    excused = 1 if len(visits) > _USABLE_VISITS else 0
    if not has_both and sum(visit.contended for visit in visits) > excused:
        warnings.add("disturbed")
    labels = {"visits": str(len(groups))}
    if has_time and kept < taken:
        labels["interrupted_samples"] = str(taken - kept)
    # Samples that waited for a core say nothing of the device's own speed.
    if has_time and (moved := drift(groups, candidate.resolution_ns)) > _DRIFT:
        warnings.add("device_drift")
        labels["drift"] = f"{moved:.3f}"

    timing = timing_of(candidate, groups, reason, steady=not warnings & _OF_THE_DEVICE)
    speedup = None
    if baseline and "disturbed" not in warnings:
        speedup = _speedup(candidate, baseline, clean if has_both else visits, timing)
        if len(groups) < _USABLE_SAMPLES and len(visits) < _USABLE_SAMPLES:
            warnings.add("low_sample_count")
    return Measurement(timing, speedup, frozenset(warnings | sample_warnings(timing)), labels)


def timing_of(
    sampler: Sampler, visits: Sequence[Sequence[float]], reason: StopReason, *, steady: bool = False
) -> Timing:
    """A time is `stable` if the device was `steady` and the visits agree."""
    samples, statistic = tuple(map(float, chain(*visits))), sampler.protocol.statistic
    interval = time_interval(visits, statistic, sampler.resolution_ns)
    is_enough = len(samples) >= MIN_SAMPLES and not sampler.protocol.samples
    is_enough &= sum(samples) * sampler.calls_per_sample >= MIN_MEASURED_NS
    agree = is_stable(interval, centre(samples, statistic))
    return Timing(
        samples_ns=samples,
        median_ns=median(samples),
        mean_ns=fmean(samples),
        interval_ns=interval,
        stop_reason="stable" if steady and is_enough and agree else reason,
        host_ns=sampler.host_ns,
        calls_per_sample=sampler.calls_per_sample,
        resolution_ns=sampler.resolution_ns,
    )


def sample_warnings(timing: Timing) -> set[str]:
    samples = timing.samples_ns
    found = {
        "short_measured_duration": sum(samples) * timing.calls_per_sample < MIN_MEASURED_NS,
        "low_sample_count": len(samples) < MIN_SAMPLES,
        "unstable": quantile(samples, 0.9) > _UNSTABLE * timing.median_ns,
        "near_timer_resolution": timing.median_ns < 20 * timing.resolution_ns,
    }
    return {warning for warning, applies in found.items() if applies}


def _first(visits: Sequence[Sequence[float]], count: int) -> list[Sequence[float]]:
    """The visits that hold the first `count` samples."""
    kept = []
    for visit in visits:
        if part := visit[:count]:
            kept.append(part)
            count -= len(part)
    return kept


def _speedup(
    candidate: Sampler, baseline: Sampler, visits: Sequence[Visit], timing: Timing
) -> Speedup:
    statistic = candidate.protocol.statistic
    each = (visit.ratios(baseline, candidate) for visit in visits)
    estimate = over_rounds([math.log(median_ratio(ratios)) for ratios in each if ratios], 0.05)
    ratio, interval = estimate.speedup, estimate.interval
    theirs = [sample for visit in visits for block, _ in visit.turns for sample in block]
    baseline_ns = max(float(centre(theirs, statistic)), baseline.resolution_ns)
    quantisation = unresolved_share(
        [(baseline_ns, baseline.resolution_ns), (timing.time_ns(statistic), timing.resolution_ns)]
    )
    return Speedup(ratio, widened(interval, ratio, quantisation * ratio), baseline_ns)

"""Levels, steps and drift in a noisy series of times, and whether it stands regressed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from kbench.model.history import State
from kbench.stats.sequential import ALPHA

Values = NDArray[np.float64]

MIN_NOISE = 0.002  # No two nights agree better than this, whatever a short series suggests.
_LEVEL_RUNS = 3  # This many runs make a level, and fewer make a spike.
_WINDOW = 5


def noise(values: Values) -> float:
    """The standard deviation from night to night, which neither steps nor a slope inflate."""
    differences = np.diff(values)
    if len(differences) < _WINDOW:
        return MIN_NOISE
    deviations = np.sort(np.abs(differences - np.median(differences)))
    # The median alone is too small by chance in a short series, and zero among ties.
    rough = max(1.4826 * float(np.median(deviations)), MIN_NOISE)
    ordinary = deviations[deviations <= 4 * rough]
    return max(float(np.sqrt(np.mean(ordinary**2) / 2)) if len(ordinary) else 0, MIN_NOISE)


def segment(values: Values, sigma: float) -> list[range]:
    """The split into constant levels with the least squared error, at a price for each level.

    This is optimal partitioning (Jackson and others, 2005), at about twice the price of the
    Bayesian information criterion: a missed small step still shows as drift.
    """
    count = len(values)
    price = 4 * sigma**2 * np.log(max(count, 20))
    sums = np.concatenate(([0.0], np.cumsum(values - values[0])))
    lengths = np.arange(count, 0, -1, dtype=np.float64)
    # The sum of squares is the same for every split, so it is left out of the cost.
    cost, start = np.zeros(count + 1), [0] * (count + 1)
    for end in range(1, count + 1):
        options = cost[:end] - (sums[end] - sums[:end]) ** 2 / lengths[-end:]
        start[end] = int(options.argmin())
        cost[end] = options[start[end]] + price
    spans, end = [], count
    while end:
        spans.append(range(start[end], end))
        end = start[end]
    return spans[::-1]


def levels(values: Values, sigma: float) -> list[range]:
    """As `segment`, but a spike of a run or two that goes away again splits nothing."""
    merged: list[range] = []
    for span in segment(values, sigma):
        for back in range(1, min(_LEVEL_RUNS, len(merged))):
            earlier = merged[-back - 1]
            if span.start - earlier.stop < _LEVEL_RUNS and _came_back(values, earlier, span, sigma):
                span = range(earlier.start, span.stop)
                del merged[-back - 1 :]
                break
        merged.append(span)
    return merged


def _came_back(values: Values, before: range, after: range, sigma: float) -> bool:
    old, new = _level(values, before), _level(values, after)
    between = values[before.stop : after.start]
    is_spike = between.min() > max(old, new) or between.max() < min(old, new)
    margin = 4 * sigma * np.sqrt(1 / len(before) + 1 / len(after))
    return bool(is_spike and abs(new - old) <= margin)


def _level(values: Values, span: range) -> float:
    return float(np.median(values[span.start : span.stop]))


def around(index: int, spans: Sequence[range]) -> range:
    """Return the runs nearest to `index` on its level, or that run alone on a short level."""
    span = next(span for span in spans if index in span)
    if len(span) < _WINDOW:
        return range(index, index + 1)
    start = min(max(index - _WINDOW // 2, span.start), span.stop - _WINDOW)
    return range(start, start + _WINDOW)


@dataclass(frozen=True)
class Trend:
    state: State
    steps: tuple[tuple[int, float], ...]  # Each has a new level's first run, and the change in %.
    baseline_ns: float
    latest_ns: float
    lost_gain: tuple[int, float] | None = None  # A better level ended at this run, by this change.


def follow(
    times_ns: Sequence[float],
    baseline: int,
    threshold_percent: float,
    series: int = 1,
    min_noise: float = 0,
) -> Trend:
    """Find a series' trend. The chance of a false alarm is split among `series` such series."""
    values = np.log(np.asarray(times_ns, dtype=np.float64))
    sigma = max(noise(values), min_noise)
    spans = levels(values, sigma)
    limit = math.log1p(threshold_percent / 100)
    margin = NormalDist().inv_cdf(1 - ALPHA / series / 2) * sigma
    first, last = around(baseline, spans), around(len(values) - 1, spans)

    def rise(since: range) -> float:
        """Return the change up to the latest level, or zero if within the threshold or noise."""
        change = _level(values, last) - _level(values, since)
        doubt = margin * math.hypot(_error_of_median(since), _error_of_median(last))
        return change if abs(change) > max(limit, doubt) else 0.0

    # A gain that held for a while and was then lost is a regression too.
    held = [span for span in spans[:-1] if span.start > baseline and len(span) >= _LEVEL_RUNS]
    best = max(held, key=rise, default=None)
    lost_gain = None
    if best and rise(first) <= 0 < rise(best):
        lost_gain = (best[-1], _percent(rise(best)))
    state: State = "improved" if rise(first) < 0 else "steady"
    if rise(first) > 0 or lost_gain:
        state = "regressed"
    baseline_ns, latest_ns = (math.exp(_level(values, span)) for span in (first, last))
    return Trend(state, _steps(values, spans, limit / 2), baseline_ns, latest_ns, lost_gain)


def _steps(values: Values, spans: Sequence[range], least: float) -> tuple[tuple[int, float], ...]:
    jumps = [
        (after.start, _level(values, after[:20]) - _level(values, before[-20:]))
        for before, after in pairwise(spans)
    ]
    return tuple((index, _percent(jump)) for index, jump in jumps if abs(jump) >= least)


def _error_of_median(span: range) -> float:
    return min(1.0, 1.25 / math.sqrt(len(span)))


def _percent(log_change: float) -> float:
    return 100 * math.expm1(log_change)

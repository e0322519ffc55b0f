"""Levels, steps and drift in a noisy series of times, and whether it stands regressed."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

import numpy as np
from numpy.typing import NDArray

from kbench.model.history import State
from kbench.stats.between_runs import critical_z

Values = NDArray[np.float64]

MIN_NOISE = 0.002  # No two nights agree better than this, whatever a short series suggests.
LEVEL_RUNS = 3  # This many runs make a level, and fewer make a spike.
_WINDOW = 5
_BLOCK = 64  # Levels that end at this many runs are priced at once, which spares calls to numpy.
_PRICE_AT_A_CAUSE = 0.3  # A step is far likelier where the code or the software changed.


def noise(values: Values) -> float:
    """The standard deviation from night to night, which neither steps nor a slope inflate."""
    differences = np.diff(values)
    if len(differences) < _WINDOW:
        return MIN_NOISE
    deviations = np.sort(np.abs(differences - median(differences.tolist())))
    # The median alone is too small by chance in a short series, and zero among ties.
    rough = max(1.4826 * float(median(deviations.tolist())), MIN_NOISE)
    ordinary = deviations[deviations <= 4 * rough]
    return max(float(np.sqrt(np.mean(ordinary**2) / 2)) if len(ordinary) else 0, MIN_NOISE)


def segment(values: Values, sigma: float, causes: Collection[int] = ()) -> list[range]:
    """The split into constant levels with the least squared error, at a price for each level.

    This is optimal partitioning (Jackson and others, 2005), at about twice the price of the
    Bayesian information criterion: a missed small step still shows as drift.
    """
    count = len(values)
    prices = np.full(count + 1, 4 * sigma**2 * np.log(max(count, 20)))
    prices[list(causes)] *= _PRICE_AT_A_CAUSE
    sums = np.concatenate(([0.0], np.cumsum(values - values[0])))
    # The sum of squares is the same for every split, so it is left out of the cost.
    cost, start = np.full(count + 1, np.inf), [0]
    cost[0] = 0.0
    for first in range(1, count + 1, _BLOCK):
        stop = min(first + _BLOCK, count + 1)
        lengths = np.arange(first, stop)[:, None] - np.arange(stop)
        gains = (sums[first:stop, None] - sums[:stop]) ** 2 / np.maximum(lengths, 1)
        gains[lengths < 1] = -np.inf
        # Each pass lets the block hold one more level, until that lowers no cost.
        while True:
            options = cost[:stop] - gains
            lowest = options.min(axis=1) + prices[first:stop]
            if not (lowest < cost[first:stop]).any():
                break
            cost[first:stop] = lowest
        start += options.argmin(axis=1).tolist()
    spans, end = [], count
    while end:
        spans.append(range(start[end], end))
        end = start[end]
    return spans[::-1]


def levels(values: Values, sigma: float, causes: Collection[int] = ()) -> list[range]:
    """As `segment`, but a spike of a run or two that goes away again splits nothing."""
    merged: list[range] = []
    for span in segment(values, sigma, causes):
        for back in range(1, min(LEVEL_RUNS, len(merged))):
            earlier = merged[-back - 1]
            if span.start - earlier.stop < LEVEL_RUNS and _came_back(values, earlier, span, sigma):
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
    return float(median(values[span.start : span.stop].tolist()))


def around(index: int, spans: Sequence[range], causes: Collection[int] = ()) -> range:
    """Return the runs nearest to `index` on its level.

    A short level may be a piece of a slope, so the run stands alone unless causes bound the level.
    """
    span = next(span for span in spans if index in span)
    if len(span) < _WINDOW:
        edges = {0, spans[-1].stop, *causes}
        bounded = {span.start, span.stop} <= edges and edges.isdisjoint(span[1:])
        return span if bounded else range(index, index + 1)
    start = min(max(index - _WINDOW // 2, span.start), span.stop - _WINDOW)
    return range(start, start + _WINDOW)


@dataclass(frozen=True)
class Doubt:
    """What is known of a series' noise besides its values. Each is a standard error of a log."""

    series: int = 1  # The chance of a false alarm is split among this many series.
    least: float = 0.0  # The noise from run to run is at least this.
    wanders: bool = False  # Neighbouring runs share their noise, so more of them do not shrink it.
    of_run: Callable[[int], float] = lambda index: 0.0  # It may be costly, so it is seldom asked.


@dataclass(frozen=True)
class Trend:
    state: State
    steps: tuple[tuple[int, float], ...]  # Each has a new level's first run, and the change in %.
    baseline_level: float
    latest_level: float
    since: range  # The state compares these runs with the latest.
    latest: range
    lasting: bool  # The change shows in enough of the latest runs to be no spike.
    lost_gain: tuple[int, float] | None = None  # A better level ended at this run, by this change.

    @property
    def drift_percent(self) -> float:
        return 100 * (self.latest_level / self.baseline_level - 1)

    @property
    def direction(self) -> int:
        return {"regressed": 1, "improved": -1}.get(self.state, 0)

    def change_of(self, logs: Sequence[float]) -> float:
        """Return how far another series moved between the runs that this trend compares."""
        return median(logs[i] for i in self.latest) - median(logs[i] for i in self.since)


def follow(
    logs: Sequence[float],
    baseline: int,
    threshold_percent: float,
    doubt: Doubt = Doubt(),
    causes: Collection[int] = (),
) -> Trend:
    """Find the trend of some log times. Something was changed just before each of `causes`."""
    values = np.asarray(logs, dtype=np.float64)
    sigma = max(noise(values), doubt.least)
    spans = levels(values, sigma, causes)
    limit = math.log1p(threshold_percent / 100)
    first, last = around(baseline, spans, causes), around(len(values) - 1, spans, causes)
    latest = _level(values, last)

    def error(span: range, own: float = 0.0) -> float:
        share = _error_of_median(span)
        return max(own * share, sigma * (1 if doubt.wanders else share))

    def rise(since: range) -> float:
        """Return the change up to the latest level, or zero if within the threshold or noise."""
        change = latest - _level(values, since)
        if abs(change) <= limit:
            return 0.0
        errors = (error(span, median(map(doubt.of_run, span[-_WINDOW:]))) for span in (since, last))
        return change if abs(change) > critical_z(doubt.series) * math.hypot(*errors) else 0.0

    # A gain that held for a while and was then lost is a regression too.
    held = [span for span in spans[:-1] if span.start > baseline and len(span) >= LEVEL_RUNS]
    best = max(held, key=rise, default=None)
    since, lost_gain = first, None
    if best and rise(first) <= 0 < rise(best):
        since, lost_gain = best, (best[-1], _percent(rise(best)))
    before = _level(values, since)
    change = abs(latest - before)
    state: State = "inconclusive"
    if rise(since):
        state = "regressed" if latest > before else "improved"
    elif (
        change <= limit
        and change + critical_z(1) * math.hypot(error(first), error(last)) <= 2 * limit
    ):
        state = "steady"
    recent = (values[-LEVEL_RUNS:] - before) * np.sign(latest - before)
    lasting = len(values) - since.stop >= LEVEL_RUNS and bool(recent.min() > change / 2)
    steps = _steps(values, spans, limit / 2)
    ends = math.exp(_level(values, first)), math.exp(latest)
    return Trend(state, steps, *ends, since, last, lasting, lost_gain)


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

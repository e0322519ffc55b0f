"""Intervals over visits: short spells of sampling, with other work between one and the next.

Consecutive samples drift together, so they are no independent evidence. Visits nearly are.
"""

import math
from collections.abc import Sequence
from itertools import chain, pairwise
from statistics import median, stdev
from typing import TypeVar

from kbench.stats.intervals import Interval, centre, critical_t, interval_of, is_within

_PARTS = 3
_BOUNDING_VISITS = 6  # This many independent visits straddle their true median 97% of the time.
_BEYOND_VISITS = 1.02
_STABLE_WITHIN = 0.015  # Two such times agree within 3%.
_MAD_TO_ERROR = 1.86  # This turns a median deviation into the standard error of a median of one.
_ERRORS = 2.5
_T = TypeVar("_T")

Visits = Sequence[Sequence[float]]


def split(values: Sequence[_T], parts: int) -> list[Sequence[_T]]:
    """Consecutive parts of nearly equal length. None is empty, so there may be fewer."""
    count = min(parts, len(values))
    return [values[len(values) * i // count : len(values) * (i + 1) // count] for i in range(count)]


def time_interval(visits: Visits, statistic: str, resolution: float) -> Interval:
    """The 95% interval of the statistic: the widest of those over samples, visits and thirds.

    Thirds allow for a drift so slow that neighbouring visits agree with each other. So few values
    can give ends that no visit came near, which are drawn in.
    """
    samples = list(chain(*visits))
    low, high = interval_of(samples, statistic, resolution)
    if len(visits) < _PARTS:
        return low, high
    thirds = [list(chain(*part)) for part in split(visits, _PARTS)]
    each, each_third = (
        [_log(centre(group, statistic), resolution) for group in groups]
        for groups in (visits, thirds)
    )
    factor = math.exp(max(_half_width(each), _half_width(each_third)))
    value = centre(samples, statistic)
    lower, upper = value / factor, value * factor
    if len(visits) >= _BOUNDING_VISITS:
        lower = max(lower, math.exp(min(each)) / _BEYOND_VISITS)
        upper = min(upper, math.exp(max(each)) * _BEYOND_VISITS)
    return min(low, lower), max(high, upper)


def is_stable(interval: Interval, time: float) -> bool:
    return is_within(interval, time, _STABLE_WITHIN)


def drift(visits: Visits, resolution: float) -> float:
    """By what share the slowest visit surely exceeds the fastest, given the scatter within each."""
    logs = [[_log(sample, resolution) for sample in visit] for visit in visits]
    steps = [abs(b - a) for visit in logs for a, b in pairwise(visit)]
    if not steps:
        return 0.0
    margin = _ERRORS * _MAD_TO_ERROR * median(steps) / math.sqrt(2)
    slowest = max(median(visit) - margin / math.sqrt(len(visit)) for visit in logs)
    fastest = min(median(visit) + margin / math.sqrt(len(visit)) for visit in logs)
    return max(math.expm1(slowest - fastest) - resolution / math.exp(fastest), 0.0)


def _half_width(logs: Sequence[float]) -> float:
    return critical_t(len(logs) - 1, 0.05) * stdev(logs) / math.sqrt(len(logs))


def _log(time: float, resolution: float) -> float:
    """A timer can read zero, so a time counts as one step at least."""
    return math.log(max(time, resolution) or 1.0)

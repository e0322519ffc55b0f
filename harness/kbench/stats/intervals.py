"""The centre of some samples, and its interval. A median's interval assumes no distribution."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from statistics import fmean, median, stdev

from kbench.model.protocols import by_statistic

Interval = tuple[float, float]


def centre(samples: Sequence[float], statistic: str) -> float:
    of_median: Callable[[Sequence[float]], float] = median
    return by_statistic(statistic, of_median, fmean)(samples)


def interval_of(samples: Sequence[float], statistic: str, resolution: float) -> Interval:
    """The 95% interval of the statistic, which is never narrower than the timer's resolution."""
    interval = by_statistic(statistic, median_interval, mean_interval)(samples)
    return widened(interval, centre(samples, statistic), resolution)


def quantile(values: Sequence[float], fraction: float) -> float:
    ordered = sorted(values)
    position = fraction * (len(ordered) - 1)
    below, above = ordered[math.floor(position)], ordered[math.ceil(position)]
    return below + (above - below) * (position % 1)


def median_interval(values: Sequence[float]) -> Interval:
    """The 95% interval from order statistics. Under six values it is the range, covering less."""
    ordered = sorted(values)
    outside = _ranks_outside(len(ordered))
    return ordered[outside], ordered[-1 - outside]


def mean_interval(values: Sequence[float]) -> Interval:
    mean = fmean(values)
    half = 1.96 * stdev(values) / math.sqrt(len(values)) if len(values) > 1 else 0.0
    return max(mean - half, 0.0), mean + half


def widened(interval: Interval, value: float, width: float) -> Interval:
    """Widen an interval to at least `width` around `value`, as the timer sees nothing finer."""
    return max(min(interval[0], value - width / 2), 0.0), max(interval[1], value + width / 2)


def is_within(interval: Interval, value: float, fraction: float) -> bool:
    return max(value - interval[0], interval[1] - value) <= fraction * value


@cache
def critical_t(freedom: int, alpha: float) -> float:
    """The value that Student's |t| exceeds with probability `alpha`."""
    import mpmath  # Torch brings this, whereas scipy would be most of an offline bundle.

    def excess(log_t: float) -> float:
        edge = freedom / (freedom + mpmath.exp(2 * log_t))
        return float(mpmath.log(mpmath.betainc(freedom / 2, 0.5, 0, edge, True) / alpha))

    return math.exp(mpmath.findroot(excess, (-10, 40), solver="bisect", tol=1e-11, verify=False))


@cache
def _ranks_outside(count: int) -> int:
    """How many values may lie beyond each end, with at most 2.5% risk that the median does."""
    tail, ways = 0, 1
    for rank in range(count):
        tail += ways
        if 40 * tail > 2**count:
            return max(rank - 1, 0)
        ways = ways * (count - rank) // (rank + 1)
    return 0

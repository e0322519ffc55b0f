"""The noise between separate runs. Changes and errors are in logarithms of times."""

import math
from collections.abc import Iterable, Sequence
from functools import cache
from statistics import NormalDist, median, stdev

from kbench.stats.intervals import centre
from kbench.stats.sequential import ALPHA, Estimate
from kbench.stats.visits import split

_BLOCKS = 3
_T_FOR_BLOCKS = 4.303  # This is Student's t for 95%, with two degrees of freedom.
_Z_95 = 1.96
_MEDIAN_DEVIATION = 0.6745  # Half of a normal distribution lies within this many deviations.
_RUNS_FOR_A_SLOPE = 8
_ASSUMED_RUNS = 2  # An assumed noise weighs as much as this many observations.


@cache
def critical_z(rows: int) -> float:
    """The multiple of its error that none of `rows` unchanged rows should exceed."""
    return NormalDist().inv_cdf(1 - ALPHA / max(rows, 1) / 2)


def speedup_of(change: float, error: float, rows: int) -> Estimate:
    """The speedup that a rise in log time means, with an interval that holds for all `rows`."""
    return Estimate.from_logs(-change, critical_z(rows) * error)


def interval_error(value: float, interval: tuple[float, float]) -> float:
    """The standard error that the longer arm of a 95% interval stands for."""
    return max(value - interval[0], interval[1] - value, 0) / value / _Z_95


def block_error(samples: Sequence[float], statistic: str) -> float | None:
    """The error that a t interval over three consecutive blocks of the samples stands for.

    Neighbouring samples drift together, so an interval that takes them one by one is too narrow.
    """
    if len(samples) < _BLOCKS or (whole := centre(samples, statistic)) <= 0:
        return None
    spread = stdev(centre(block, statistic) for block in split(samples, _BLOCKS)) / whole
    return _T_FOR_BLOCKS * spread / math.sqrt(_BLOCKS) / _Z_95


def common_change(changes: Iterable[float]) -> float:
    """The median, taken towards zero, so that one of two rows cannot move both."""
    ordered = sorted(changes)
    middle = ordered[(len(ordered) - 1) // 2 : len(ordered) // 2 + 1]
    return min(max(0.0, middle[0]), middle[-1]) if middle else 0.0


def scatter(deviations: Iterable[float], assumed: float) -> float:
    """The deviations' standard size, at least `assumed`, which a few real changes cannot raise."""
    sizes = [abs(deviation) / _MEDIAN_DEVIATION for deviation in deviations]
    return max(median([*sizes, *[assumed] * _ASSUMED_RUNS]), assumed)


def run_noise(differences: Sequence[float], assumed: float) -> float:
    """One run's noise from the differences between neighbours. `assumed` fades as they add up."""
    count = len(differences)
    slope = median(differences) if count >= _RUNS_FOR_A_SLOPE else 0.0
    typical = median(abs(each - slope) for each in differences) if differences else 0.0
    seen = typical / _MEDIAN_DEVIATION / math.sqrt(2)
    return math.sqrt((_ASSUMED_RUNS * assumed**2 + count * seen**2) / (_ASSUMED_RUNS + count))

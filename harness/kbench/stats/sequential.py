"""Intervals over paired rounds, and when to stop adding rounds. Every function is pure.

The round is the unit, because samples from one process share its memory layout and its luck.
The chance of a false alarm is split between the rows, and each row's share between its looks
at the data, so neither many rows nor looking again can raise it above `ALPHA`.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from kbench.model.comparison import Verdict
from kbench.stats.intervals import critical_t

ALPHA = 0.05
THRESHOLD_PERCENT = 3.0  # Interleaved rounds report no smaller change.
MIN_ROUNDS = 4
MAX_ROUNDS = 40
_TRIMMED_FROM = 8


@dataclass(frozen=True)
class Estimate:
    speedup: float
    interval: tuple[float, float]

    @classmethod
    def from_logs(cls, centre: float, half_width: float) -> "Estimate":
        half_width = min(half_width, 50.0)  # JSON needs both ends to be finite.
        low, high = math.exp(centre - half_width), math.exp(centre + half_width)
        return cls(math.exp(centre), (low, high))


def looks(max_rounds: int) -> tuple[int, ...]:
    """The numbers of rounds after which a verdict may be given: 4, 6, 9, 14, 21, 32, 40."""
    counts = [MIN_ROUNDS]
    while counts[-1] < max_rounds:
        counts.append(min(round(counts[-1] * 1.5), max_rounds))
    return tuple(counts)


def over_rounds(log_ratios: Sequence[float], alpha: float, min_half_width: float = 0) -> Estimate:
    """A t interval on the trimmed mean (Tukey and McLaughlin), one log ratio for each round.

    Trimming a fifth from each end keeps the rounds that met a burst of load from widening the
    interval for good. Under eight rounds nothing is trimmed, and it is the ordinary t interval.
    """
    count = len(log_ratios)
    cut = count // 5 if count >= _TRIMMED_FROM else 0
    kept = sorted(log_ratios)[cut : count - cut]
    winsorised = [kept[0]] * cut + kept + [kept[-1]] * cut
    mean = statistics.fmean(winsorised)
    squares = math.fsum((value - mean) ** 2 for value in winsorised)
    error = math.sqrt(squares / (len(kept) * (len(kept) - 1)))
    half_width = critical_t(len(kept) - 1, alpha) * error
    return Estimate.from_logs(statistics.fmean(kept), max(half_width, min_half_width))


def judge(estimate: Estimate, threshold_percent: float) -> Verdict:
    limit = 1 + threshold_percent / 100
    low, high = estimate.interval
    if low > 1 and estimate.speedup > limit:
        return "faster"
    if high < 1 and estimate.speedup < 1 / limit:
        return "slower"
    return "same" if low >= 1 / limit and high <= limit else "inconclusive"


@dataclass(frozen=True)
class SequentialTest:
    """The sequential test that every row of one comparison is held to."""

    threshold_percent: float
    rows: int = 1
    max_rounds: int = MAX_ROUNDS

    def decide(
        self, log_ratios: Sequence[float], min_half_width: float = 0, out_of_time: bool = False
    ) -> tuple[Verdict, Estimate] | None:
        """The verdict on these rounds, or None if another round is needed.

        Giving up early, as `inconclusive`, cannot add a false alarm.
        """
        planned = looks(self.max_rounds)
        if len(log_ratios) not in planned:
            return None
        # Many rows make a false alarm likelier, but they do not make any one row's `same` so.
        # A change lies on one side only, so only one end of the interval can make `same` false.
        alone = over_rounds(log_ratios, 2 * ALPHA / len(planned), min_half_width)
        if judge(alone, self.threshold_percent) == "same":
            return "same", alone
        alpha = ALPHA / self.rows / len(planned)
        estimate = over_rounds(log_ratios, alpha, min_half_width)
        verdict = judge(estimate, self.threshold_percent)
        timer_bound = estimate != over_rounds(log_ratios, alpha)  # More rounds cannot narrow it.
        is_last = out_of_time or timer_bound or len(log_ratios) == planned[-1]
        return (verdict, estimate) if is_last or verdict != "inconclusive" else None

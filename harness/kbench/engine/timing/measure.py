"""Sampling one row in visits: how long each lasts, and when there have been enough."""

import math
from dataclasses import dataclass
from itertools import chain

from kbench.engine.timing.conclusion import (
    MIN_MEASURED_NS,
    MIN_SAMPLES,
    Measurement,
    Visit,
    conclude,
)
from kbench.engine.timing.sampler import Sampler
from kbench.model.outcome import StopReason
from kbench.model.protocols import KERNEL_SPANS
from kbench.stats.intervals import centre, interval_of, is_within, median_interval
from kbench.stats.pairs import MAX_BLOCK, abba, block_size, median_ratio, uninterrupted

_DEFAULT_NS = 0.4e9
_VISIT_NS = 50e6
_VISITS, _MOST_VISITS = 8, 48
_FEWEST_VISITS = 6  # A kernel so slow that it overruns the budget still gets this many.
_SPARE_VISITS = 1.5  # Visits that other processes spoiled are made up for, up to this multiple.
_MOST_SAMPLES = 50_000
_BLOCK_NS = 10e6
_TRACED_BLOCK = (25e6, 40)  # A block lasts this long, and has this many samples at most.
_SHORT_NS = 2e6


@dataclass(frozen=True)
class Budget:
    """Wall time for each side, eviction and checks included."""

    time_ns: float = _DEFAULT_NS
    limit_ns: float = 20e9  # This stops kernels too slow to give even the fewest samples.
    samples: int = 2000
    precision: float = 0.005  # Visits end early once the samples alone would give this.

    @classmethod
    def of(cls, seconds: float | None) -> "Budget":
        """A budget that the user gives is spent in full."""
        if seconds is None:
            return cls(_DEFAULT_NS)
        time_ns = seconds * 1e9
        samples = min(max(round(cls.samples * time_ns / cls.time_ns), cls.samples), _MOST_SAMPLES)
        return cls(time_ns, max(cls.limit_ns, time_ns), samples, precision=0)

    @property
    def visits(self) -> int:
        return min(max(round(self.time_ns / _VISIT_NS), _VISITS), _MOST_VISITS)


class _Side:
    def __init__(self, sampler: Sampler) -> None:
        self.sampler = sampler
        self.samples: list[float] = []
        self.spent_ns = 0.0

    def take(self, count: int) -> list[float]:
        began = self._budget_clock()
        block = self.sampler.block(count)
        self.spent_ns += self._budget_clock() - began
        self.samples += block
        return block

    def block_size(self) -> int:
        if self.sampler.protocol.timer == KERNEL_SPANS:  # Each block starts the profiler anew.
            return block_size(len(self.samples), self.spent_ns, *_TRACED_BLOCK)
        return block_size(len(self.samples), self.spent_ns, _BLOCK_NS)

    def _budget_clock(self) -> float:
        sampler = self.sampler
        return sampler.bracket.clock() - sampler.paused_ns - sampler.profiler_ns

    @property
    def is_short(self) -> bool:
        """Whether a first sample after a pause would pay much for waking threads and code."""
        return min(self.samples, default=math.inf) * self.sampler.calls_per_sample < _SHORT_NS


class Series:
    """One row's visits. In each, the candidate takes turns with the baseline if there is one."""

    def __init__(
        self, candidate: Sampler, baseline: Sampler | None = None, budget: Budget = Budget()
    ) -> None:
        self._candidate = _Side(candidate)
        self._sides = [_Side(baseline), self._candidate] if baseline else [self._candidate]
        self._budget = budget
        self._fixed = candidate.protocol.samples
        self._planned = self._fixed // (2 * MAX_BLOCK) if self._fixed else budget.visits
        self._visits: list[Visit] = []
        self._ratios: list[float] = []

    def visit(self, own_processes: int = 1, *, after_another: bool = False) -> Measurement | None:
        """Make one more visit with warm samplers. The last returns what they all say.

        A kernel that is called `after_another` case may first plan or allocate for this one again.
        """
        for side in self._sides:
            side.sampler.resume(own_processes)
            if self._visits and (after_another or (side.is_short and not self._fixed)):
                side.sampler.block(1)
        self._visits.append(visit := Visit())
        while True:
            self._turn(visit)
            if reason := self._visit_ends(len(self._visits) / self._planned):
                break
        contended = any(side.sampler.contended for side in self._sides)
        self._visits[-1] = Visit(visit.turns, contended)
        if not self._has_enough():
            return None
        baseline = self._sides[0].sampler if len(self._sides) > 1 else None
        return conclude(self._candidate.sampler, baseline, self._visits, reason)

    def _turn(self, visit: Visit) -> None:
        room = math.ceil(self._budget.samples * len(self._visits) / self._planned)
        room -= len(self._candidate.samples)
        count = min(side.block_size() for side in self._sides)
        if len(self._sides) == 1:
            count = 2 * MAX_BLOCK if self._fixed else max(min(count, room), 1)
            visit.turns.append(([], self._candidate.take(count)))
            return
        count = MAX_BLOCK if self._fixed else max(min(count, room // 2), 1)
        theirs, own = abba([side.take for side in self._sides], count)
        visit.turns.append((theirs, own))
        turn = Visit([(theirs, own)])
        self._ratios += turn.ratios(self._sides[0].sampler, self._candidate.sampler)

    def _visit_ends(self, share: float) -> StopReason | None:
        """By the end of each visit, the row has had that visit's `share` of everything."""
        budget, count = self._budget, len(self._candidate.samples)
        if self._fixed or count >= share * budget.samples:
            return "max_samples"
        if self._spent_ns() >= budget.limit_ns:
            return "max_time"
        if self._too_few(count):
            return None
        if self._spent_ns() >= share * budget.time_ns or self._is_precise(share):
            return "max_time"
        return None

    def _too_few(self, count: int) -> bool:
        return count < MIN_SAMPLES * len(self._visits) / _FEWEST_VISITS

    def _is_precise(self, share: float) -> bool:
        sampler, precision = self._candidate.sampler, self._budget.precision / math.sqrt(share)
        if not precision:
            return False
        samples, statistic = uninterrupted(self._candidate.samples), sampler.protocol.statistic
        measured_ns = sum(samples) * sampler.calls_per_sample
        if self._too_few(len(samples)) or measured_ns < share * MIN_MEASURED_NS:
            return False
        interval = interval_of(samples, statistic, sampler.resolution_ns)
        if not is_within(interval, centre(samples, statistic), precision):
            return False
        if len(self._sides) == 1 or not self._ratios:
            return len(self._sides) == 1
        return is_within(median_interval(self._ratios), median_ratio(self._ratios), precision)

    def _has_enough(self) -> bool:
        made, spent_ns = len(self._visits), self._spent_ns()
        if made >= _SPARE_VISITS * self._planned:
            return True
        if self._fixed:
            return len(uninterrupted(chain(*(v.samples for v in self._visits)))) >= self._fixed
        if spent_ns >= self._budget.limit_ns:
            return made >= len(self._sides)  # A speedup's interval takes two visits.
        usable = sum(visit.is_usable for visit in self._visits)
        is_over = made >= self._planned or spent_ns >= self._budget.time_ns
        return is_over and usable >= _FEWEST_VISITS

    def _spent_ns(self) -> float:
        return max(side.spent_ns for side in self._sides)


def measure(
    candidate: Sampler, baseline: Sampler | None = None, budget: Budget = Budget()
) -> Measurement:
    """Make all of a row's visits, with nothing between them."""
    series = Series(candidate, baseline, budget)
    while not (measurement := series.visit()):
        pass
    return measurement

"""Paired rounds: two fresh workers take turns on the device, until each row has a verdict."""

import contextlib
import itertools
import math
import os
import statistics
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from kbench.drive.machine import Machine
from kbench.drive.process import RestartingWorker
from kbench.model.case import Case, Implementation
from kbench.model.comparison import Checkout, Verdict
from kbench.model.outcome import Outcome, as_reference_outcome
from kbench.stats.intervals import centre, median_interval, widened
from kbench.stats.pairs import abba, block_ratio, block_size, median_ratio, unresolved_share
from kbench.stats.sequential import Estimate, SequentialTest

_ROUND_S = 0.25  # A round samples for this long, eviction and checks included.
_SLOW_ROUND_S = 5.0  # Past this, one A B B A is enough.
_MIN_QUADS, _MAX_QUADS = 3, 24
_BLOCK_S = 0.005

Sides = tuple[Implementation | None, Implementation | None]  # The base comes before the head.
Outcomes = tuple[Outcome | None, Outcome | None]


_BUDGET_S = 120.0  # After this long, a row gets no rounds beyond its next look.
_PER_ROUND_WARNINGS = {"short_measured_duration", "low_sample_count", "unstable"}


@dataclass(frozen=True)
class Testbed:
    """Where the two sides run: on one device, and each in its own checkout if it has one."""

    machine: Machine
    checkouts: tuple[Checkout | None, Checkout | None] = (None, None)
    cores: int | None = None  # The sides share this many cores, or else all of them.

    def worker(self, side: int, round_number: int | None = None) -> RestartingWorker:
        cpus: tuple[int, ...] = ()
        if round_number is not None:
            # The cores move on every other round, so that one busy core cannot spoil all rounds.
            allowed = allowed_cores()
            first = round_number // 2 % max(len(allowed), 1)
            cpus = (allowed[first:] + allowed[:first])[: self.cores]
        return self.machine.worker(checkout=self.checkouts[side], cpus=cpus, own_processes=2)


@dataclass(frozen=True)
class Round:
    outcomes: Outcomes
    speedup: float | None = None  # If both sides passed, this is the base's time over the head's.


class WorkerPair(contextlib.ExitStack):
    """Two fresh workers on the same cores. Which side goes first alternates with `number`."""

    def __init__(self, testbed: Testbed, number: int) -> None:
        super().__init__()
        self._workers = [self.enter_context(testbed.worker(side, number)) for side in (0, 1)]
        self._order = (1, 0) if number % 2 else (0, 1)
        self._statistic = testbed.machine.method.statistic

    def run(self, case: Case, oracle: Path, sides: Sides) -> Round:
        """Run one round. A side that is alone, or whose other side fails, is timed by itself."""
        runs = {i: _SideRun(self._workers[i]) for i in self._order if sides[i]}
        for side, run in runs.items():
            run.step("open", case, sides[side], oracle)
        for run in runs.values():
            run.step("warm")
        quads = _interleave(runs)
        for run in runs.values():
            run.step("close")
        base, head = (runs[i].outcome if i in runs else None for i in (0, 1))
        if not (base and head and base.status == head.status == "passed"):
            return Round((base, head))
        ratios = [block_ratio(quad[0], quad[1], self._statistic) for quad in quads]
        return Round((base, head), median_ratio(ratios))


def store_oracle(worker: RestartingWorker, case: Case, folder: Path) -> Outcome | None:
    """Write the case's inputs and right answers, or return the outcome that says why not."""
    folder.mkdir(parents=True)
    failed = worker.attempt("store_oracle", case, folder)
    return as_reference_outcome(failed) if failed else None


def allowed_cores() -> tuple[int, ...]:
    """Return the cores that this process may use, or none if the system cannot pin a process."""
    return tuple(sorted(os.sched_getaffinity(0))) if hasattr(os, "sched_getaffinity") else ()


class _SideRun:
    """One side's part in one round. Once it has an outcome, every step does nothing."""

    def __init__(self, worker: RestartingWorker) -> None:
        self._worker = worker
        self.outcome: Outcome | None = None

    def step(self, method: str, *arguments: object) -> Any:
        result = self.outcome or self._worker.attempt(method, *arguments)
        if isinstance(result, Outcome):
            self.outcome = result
            return None
        return result

    def block(self, count: int) -> list[float]:
        return self.step("block", count) or []


def _interleave(runs: dict[int, _SideRun]) -> list[dict[int, list[float]]]:
    """Each side's samples in each A B B A."""
    quads: list[dict[int, list[float]]] = []
    began, count, samples = time.monotonic(), 1, 0
    while not all(run.outcome for run in runs.values()):
        quads.append(
            dict(zip(runs, abba([run.block for run in runs.values()], count), strict=True))
        )
        samples += 2 * len(runs) * count
        spent = time.monotonic() - began
        limit = _ROUND_S if len(quads) >= _MIN_QUADS else _SLOW_ROUND_S
        if spent >= limit or len(quads) == _MAX_QUADS:
            break
        count = block_size(samples, spent, _BLOCK_S)
    return quads


@dataclass(frozen=True)
class PairedCase:
    case: Case
    oracle: Path
    sides: Sides


@dataclass(frozen=True)
class PairedResult:
    outcomes: Outcomes  # Each side's outcome is pooled over the rounds.
    rounds: int = 0
    verdict: Verdict | None = None  # Without one, the statuses decide.
    estimate: Estimate | None = None
    reason: str | None = None


@dataclass
class _RoundsSoFar:
    rounds: list[Round] = field(default_factory=list)
    spent_s: float = 0.0


def run_rounds(
    testbed: Testbed, cases: Sequence[PairedCase], test: SequentialTest
) -> Iterator[tuple[int, PairedResult]]:
    """Yield each case's index and result as it ends. All must be of the same two functions.

    A round's two workers serve every undecided case in turn, since opening a GPU takes seconds.
    """
    undecided = {index: _RoundsSoFar() for index in range(len(cases))}
    for number in itertools.count():
        if not undecided:
            return
        with WorkerPair(testbed, number) as pair:
            for index, so_far in undecided.items():
                job, began = cases[index], time.monotonic()
                so_far.rounds.append(pair.run(job.case, job.oracle, job.sides))
                so_far.spent_s += time.monotonic() - began
        for index, so_far in list(undecided.items()):
            if result := _result(testbed, cases[index], so_far, test):
                del undecided[index]
                yield index, result


def _result(
    testbed: Testbed, job: PairedCase, so_far: _RoundsSoFar, test: SequentialTest
) -> PairedResult | None:
    ratios = [math.log(each.speedup) for each in so_far.rounds if each.speedup]
    if len(ratios) < len(so_far.rounds):
        return _without_a_ratio(testbed, job, so_far.rounds[-1].outcomes)
    quantisation = _quantisation(so_far.rounds[-1].outcomes)
    decision = test.decide(ratios, quantisation, out_of_time=so_far.spent_s > _BUDGET_S)
    if decision is None:
        return None
    verdict, estimate = decision
    reason = None
    if verdict == "inconclusive":
        coarse = math.log(estimate.interval[1] / estimate.speedup) < 1.001 * quantisation
        reason = f"undecided after {len(ratios)} rounds: too noisy, or too near the threshold"
        reason = "the timer is too coarse for this call; try --protocol batch" if coarse else reason
    sides = zip(*(each.outcomes for each in so_far.rounds), strict=True)
    base, head = (_pooled(side, testbed.machine.method.statistic) for side in sides)
    return PairedResult((base, head), len(ratios), verdict, estimate, reason)


def _without_a_ratio(testbed: Testbed, job: PairedCase, outcomes: Outcomes) -> PairedResult:
    """Rerun alone a side that may have failed only because the other side held the memory."""
    settled = list(outcomes)
    for side, outcome in enumerate(outcomes):
        other = outcomes[1 - side]
        crowded = other and other.status == "passed"
        if crowded and outcome and outcome.status in ("skipped", "resource_exceeded"):
            alone = (job.sides[0], None) if side == 0 else (None, job.sides[1])
            with WorkerPair(testbed, 0) as pair:
                settled[side] = pair.run(job.case, job.oracle, alone).outcomes[side]
    result = PairedResult((settled[0], settled[1]))
    if all(outcome and outcome.status == "passed" for outcome in settled):
        reason = "each side passes alone, but the two do not fit on the device at once"
        return replace(result, verdict="incomparable", reason=reason)
    return result


def _quantisation(outcomes: Outcomes) -> float:
    """Half of what the timer cannot resolve, as a share of the ratio."""
    timings = (outcome.timing for outcome in outcomes if outcome and outcome.timing)
    return unresolved_share((each.median_ns, each.resolution_ns) for each in timings) / 2


def _pooled(rounds: Sequence[Outcome | None], statistic: str) -> Outcome:
    """Pool one side's outcomes over all its rounds. The interval is over rounds too."""
    outcomes = [outcome for outcome in rounds if outcome]
    timings = [outcome.timing for outcome in outcomes if outcome.timing]
    samples = tuple(sample for timing in timings for sample in timing.samples_ns)
    low, high = median_interval([timing.time_ns(statistic) for timing in timings])
    timing = replace(
        timings[0],
        samples_ns=samples,
        median_ns=statistics.median(samples),
        mean_ns=statistics.fmean(samples),
        interval_ns=widened((low, high), centre(samples, statistic), 0),
        host_ns=statistics.median(timing.host_ns for timing in timings),
    )
    warnings = {warning for outcome in outcomes for warning in outcome.warnings}
    return replace(
        outcomes[0],
        timing=timing,
        warnings=tuple(sorted(warnings - _PER_ROUND_WARNINGS)),
        accuracy=max(
            (outcome.accuracy for outcome in outcomes if outcome.accuracy),
            key=lambda accuracy: accuracy.allowance_used,
            default=None,
        ),
    )

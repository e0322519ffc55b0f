"""Rounds in fresh workers, added until each row has a verdict."""

import itertools
import math
import statistics
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from kbench.drive.rounds import Outcomes, Round, Sides, Testbed, WorkerPair
from kbench.model.case import Case
from kbench.model.comparison import Verdict
from kbench.model.outcome import Outcome
from kbench.stats.intervals import centre, median_interval, widened
from kbench.stats.pairs import unresolved_share
from kbench.stats.sequential import Estimate, SequentialTest

_BUDGET_S = 120.0  # After this long, a row gets no rounds beyond its next look.
_PER_ROUND_WARNINGS = {"short_measured_duration", "low_sample_count", "unstable"}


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

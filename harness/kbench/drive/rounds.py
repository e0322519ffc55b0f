"""Round after round of paired timing, until each row has a verdict."""

import itertools
import math
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from kbench.drive.losses import running
from kbench.drive.pairs import Outcomes, Round, Sides, Testbed, WorkerPair
from kbench.model.case import Case
from kbench.model.comparison import Verdict
from kbench.model.launches import DROPPED_SAMPLES
from kbench.model.outcome import Outcome
from kbench.stats.pairs import unresolved_share
from kbench.stats.sequential import Estimate, SequentialTest
from kbench.stats.visits import time_interval

_BUDGET_S = 120.0  # After this long, a row gets no rounds beyond its next look.
_MOST_DISTURBED = 8
_DISTURBED = (
    "other processes kept taking the cores, and threads that wait for each other turn that into "
    "any ratio; wait for a quiet machine, or set OMP_NUM_THREADS=1"
)
# Another function in the same worker can cause these. A crash or a wrong answer always stands.
_CLASHES = ("compile_error", "skipped", "resource_exceeded")
_PER_ROUND_WARNINGS = {"short_measured_duration", "low_sample_count", "unstable"}


@dataclass(frozen=True)
class PairedCase:
    case: Case
    oracle: Path
    sides: Sides

    @property
    def name(self) -> str:
        return next(side.name for side in reversed(self.sides) if side)


@dataclass(frozen=True)
class PairedResult:
    outcomes: Outcomes  # Each side's outcome is pooled over the rounds.
    rounds: int = 0
    verdict: Verdict | None = None  # Without one, the statuses decide.
    estimate: Estimate | None = None
    reason: str | None = None


@dataclass
class _RoundsSoFar:
    job: PairedCase
    rounds: list[Round] = field(default_factory=list)
    disturbed: list[Round] = field(default_factory=list)
    spent_s: float = 0.0
    shares: bool = True

    @property
    def is_proven(self) -> bool:
        return self.shares and bool(self.rounds or self.disturbed)

    @property
    def functions(self) -> object:
        return tuple(side and side.code for side in self.job.sides)

    @property
    def company(self) -> object:
        """Rows with the same company share their workers, since opening a GPU takes seconds.

        A function meets no other until it has passed the gate, and then only those of its own
        language and folder, whose imports by name find the same files.
        """
        folders = tuple(side and (side.path.parent, side.language) for side in self.job.sides)
        return folders if self.is_proven else self.functions

    def play(self, pair: WorkerPair, *, among_others: bool) -> None:
        began = time.monotonic()
        with running(self.job.case, self.job.name):
            played = pair.run(self.job.case, self.job.oracle, self.job.sides)
        self.spent_s += time.monotonic() - began
        if among_others and any(each and each.status in _CLASHES for each in played.outcomes):
            self.shares = False
        else:
            (self.disturbed if played.disturbed else self.rounds).append(played)


def run_rounds(
    testbed: Testbed, cases: Sequence[PairedCase], test: SequentialTest
) -> Iterator[tuple[int, PairedResult]]:
    """Yield each case's index and result as soon as it is settled."""
    undecided = {index: _RoundsSoFar(job) for index, job in enumerate(cases)}
    for number in itertools.count():
        if not undecided:
            return
        companies: dict[object, dict[int, _RoundsSoFar]] = defaultdict(dict)
        for index, so_far in undecided.items():
            companies[so_far.company][index] = so_far
        for rows in companies.values():
            among_others = len({so_far.functions for so_far in rows.values()}) > 1
            proven = all(so_far.is_proven for so_far in rows.values())
            with WorkerPair(testbed, number, proven=proven) as pair:
                for so_far in rows.values():
                    so_far.play(pair, among_others=among_others)
            for index, so_far in rows.items():
                if result := _result(testbed, so_far, test):
                    del undecided[index]
                    yield index, result


def _result(testbed: Testbed, so_far: _RoundsSoFar, test: SequentialTest) -> PairedResult | None:
    ratios = [math.log(each.speedup) for each in so_far.rounds if each.speedup]
    if len(ratios) < len(so_far.rounds):
        return _without_a_ratio(testbed, so_far.job, so_far.rounds[-1].outcomes)
    if len(so_far.disturbed) >= max(_MOST_DISTURBED, len(ratios)):
        outcomes = _pool(testbed, so_far.disturbed, "disturbed")
        return PairedResult(outcomes, len(ratios), "inconclusive", reason=_DISTURBED)
    if not ratios:
        return None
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
    return PairedResult(_pool(testbed, so_far.rounds), len(ratios), verdict, estimate, reason)


def _without_a_ratio(testbed: Testbed, job: PairedCase, outcomes: Outcomes) -> PairedResult:
    """Rerun alone a side that may have failed only because the other side held the memory."""
    settled = list(outcomes)
    for side, outcome in enumerate(outcomes):
        other = outcomes[1 - side]
        crowded = other and other.status == "passed"
        if crowded and outcome and outcome.status in ("skipped", "resource_exceeded"):
            alone = (job.sides[0], None) if side == 0 else (None, job.sides[1])
            with WorkerPair(testbed, 0) as pair, running(job.case, job.name):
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


def _pool(testbed: Testbed, rounds: Sequence[Round], *warnings: str) -> Outcomes:
    sides = zip(*(each.outcomes for each in rounds), strict=True)
    base, head = (_pooled(side, testbed.machine.method.statistic, set(warnings)) for side in sides)
    return base, head


def _pooled(rounds: Sequence[Outcome | None], statistic: str, warnings: set[str]) -> Outcome:
    """Pool one side's outcomes over all its rounds, each of which counts as a visit."""
    outcomes = [outcome for outcome in rounds if outcome]
    timings = [outcome.timing for outcome in outcomes if outcome.timing]
    visits = [timing.samples_ns for timing in timings]
    samples = tuple(itertools.chain(*visits))
    timing = replace(
        timings[0],
        samples_ns=samples,
        median_ns=statistics.median(samples),
        mean_ns=statistics.fmean(samples),
        interval_ns=time_interval(visits, statistic, timings[0].resolution_ns),
        host_ns=statistics.median(timing.host_ns for timing in timings),
    )
    warnings |= {warning for outcome in outcomes for warning in outcome.warnings}
    # Only the round that put the row through the gate made the untimed calls.
    gated = next(
        (each for each in outcomes if each.launches is not None or each.why_no_launches),
        outcomes[0],
    )
    labels = {**gated.labels, "visits": str(len(visits))}
    if dropped := sum(int(each.labels.get(DROPPED_SAMPLES, 0)) for each in outcomes):
        labels[DROPPED_SAMPLES] = str(dropped)
    return replace(
        gated,
        timing=timing,
        labels=labels,
        warnings=tuple(sorted(warnings - _PER_ROUND_WARNINGS)),
        accuracy=max(
            (outcome.accuracy for outcome in outcomes if outcome.accuracy),
            key=lambda accuracy: accuracy.allowance_used,
            default=None,
        ),
    )

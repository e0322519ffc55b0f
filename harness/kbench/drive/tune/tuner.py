"""`kbench tune`: a search, a second look at its best, and a fresh comparison with the default."""

import math
import shutil
import statistics
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from kbench.analysis.verdicts import changed_kernels
from kbench.drive.compare.checkouts import scratch_folder
from kbench.drive.completion import complete_cases
from kbench.drive.devices import Devices
from kbench.drive.machine import open_machine
from kbench.drive.pairs import Round, Testbed, WorkerPair, store_oracle
from kbench.drive.process import Spawner
from kbench.drive.progress import Progress
from kbench.drive.rounds import PairedCase, PairedResult, run_rounds
from kbench.drive.tune.search import Search
from kbench.errors import InputError
from kbench.model.case import Case, Implementation
from kbench.model.options import Options
from kbench.model.outcome import Outcome, is_failure
from kbench.model.rows import Row
from kbench.model.tuning import Conclusion, TunedRow, Tuning
from kbench.spec.implementations import with_case_tunables
from kbench.spec.load import load_cases
from kbench.stats.sequential import THRESHOLD_PERCENT, SequentialTest

_FINALISTS = 3
_FINAL_ROUNDS = 3
_FINALIST_SHARE = 0.8  # One round's noise cannot put the best below this share of the leader.


def tune_cases(options: Options, budget_s: float, progress: Progress) -> Tuning:
    if not 0 < budget_s < math.inf:
        raise InputError("--budget is a number of seconds above 0")
    cases = [case for case in load_cases(options.cases, options.selection) if _tunable(case)]
    if not cases:
        raise InputError(
            "no chosen candidate has a `tunableSpace`. Give one the values to try for its "
            "function's parameters: tunableSpace: {BLOCK: [64, 128, 256]}"
        )
    total = sum(len(_tunable(case)) for case in cases)
    rows: list[TunedRow] = []
    with (
        scratch_folder() as scratch,
        Spawner() as spawner,
        open_machine(spawner, options) as machine,
        progress.of(total),
    ):
        progress.say(f"tuning on {machine.environment.device_name()}")
        testbed = Testbed(machine.without_launches("tuning shows none"))
        test = SequentialTest(THRESHOLD_PERCENT, total)
        for case in complete_cases(Devices([machine]), cases, progress):
            for row in _tune_case(testbed, case, scratch / "oracle", test, budget_s):
                rows.append(row)
                progress.finished(f"{row.case} {row.implementation}", row.verdict)
            shutil.rmtree(scratch / "oracle")
    return Tuning(machine.environment.device_name(), machine.method.label, tuple(rows))


def _tunable(case: Case) -> list[Implementation]:
    return [candidate for candidate in case.candidates if candidate.tunable_space]


def _tune_case(
    testbed: Testbed, case: Case, oracle: Path, test: SequentialTest, budget_s: float
) -> Iterator[TunedRow]:
    with testbed.worker(side=1) as worker:
        failure = store_oracle(worker, case, oracle)
    for candidate in _tunable(case):
        if failure is None:
            yield _Tuner(testbed, case, candidate, oracle, test).run(budget_s)
        else:
            verdict: Conclusion = "skipped" if failure.status == "skipped" else "failed"
            default = Row.of(case, candidate, failure)
            yield TunedRow(case.op, case.name, candidate.name, verdict, default, failure.reason)


class _Tuner:
    """Every configuration is timed in turns with one anchor, so that drift cannot rank them.

    The anchor is the default or, if that does not run, the first configuration that does.
    """

    def __init__(
        self,
        testbed: Testbed,
        case: Case,
        candidate: Implementation,
        oracle: Path,
        test: SequentialTest,
    ) -> None:
        self._testbed = testbed
        self._case = case
        self._candidate = candidate
        self._oracle = oracle
        self._test = test
        self._search = Search(candidate.tunable_space, candidate.tunables)
        self._trials: list[Row] = []
        self._anchor: Implementation | None = None
        self._default = Row.of(case, candidate, Outcome("skipped"))

    def run(self, budget_s: float) -> TunedRow:
        with WorkerPair(self._testbed, 0) as pair:
            self._default = self._trial(self._candidate.tunables, self._round(pair, {}))
            if self._default.status == "checked":
                return self._row("skipped", f"it cannot be timed here: {self._default.reason}")
            if self._default.status == "passed":
                self._anchor = self._candidate
            self._explore(pair, time.monotonic() + budget_s)
        self._rerank_finalists()
        for index in self._ranking():
            if row := self._confirm(index):
                return row
        if self._default.status == "passed":
            return self._row("kept", "no other configuration passed")
        failed = any(trial.failed for trial in (self._default, *self._trials))
        return self._row("failed" if failed else "skipped", self._default.reason)

    def _explore(self, pair: WorkerPair, deadline: float) -> None:
        for tunables in self._search:
            measured = self._round(pair, tunables)
            trial, (anchor, outcome) = self._trial(tunables, measured), measured.outcomes
            if outcome and outcome.tunables is not None:
                self._search.narrow(outcome.tunables)
            if trial.status == "passed" and self._anchor is None:
                self._anchor, trial = self._variant(tunables), replace(trial, speedup=1.0)
            self._trials.append(trial)
            # A default that passes only sometimes is wrong.
            if anchor and is_failure(anchor.status) and self._anchor == self._candidate:
                self._default = self._trial(self._default.tunables, Round((None, anchor)))
            if trial.speedup:
                self._search.score(trial.speedup)
            if time.monotonic() > deadline:
                break

    def _ranking(self) -> list[int]:
        speedups = {index: t.speedup for index, t in enumerate(self._trials) if t.speedup}
        return sorted(speedups, key=lambda index: -speedups[index])

    def _rerank_finalists(self) -> None:
        """The leaders of one round each are partly the luckiest, so new rounds order them."""
        speedups = {index: self._trials[index].speedup or 0 for index in self._ranking()}
        least = _FINALIST_SHARE * max(speedups.values(), default=0)
        finalists = [index for index in speedups if speedups[index] >= least][:_FINALISTS]
        if len(finalists) < 2:
            return
        seen: dict[int, list[Row]] = {index: [] for index in finalists}
        for number in range(1, _FINAL_ROUNDS + 1):
            with WorkerPair(self._testbed, number) as pair:
                for index, trials in seen.items():
                    tunables = self._trials[index].tunables
                    trials.append(self._trial(tunables, self._round(pair, tunables)))
        for index, trials in seen.items():
            ratios = [trial.speedup for trial in (self._trials[index], *trials) if trial.speedup]
            again = replace(self._trials[index], speedup=statistics.median(ratios))
            self._trials[index] = next((t for t in trials if t.status != "passed"), again)

    def _confirm(self, index: int) -> TunedRow | None:
        """Compare a trial afresh with the default. Return None if it fails after all."""
        tunables, own = self._trials[index].tunables, self._candidate.tunables
        is_default = all(name in own and own[name] == value for name, value in tunables.items())
        if self._default.status == "passed" and is_default:
            return self._row("kept", "the default was the fastest in the search")
        paired = PairedCase(self._case, self._oracle, (self._candidate, self._variant(tunables)))
        [(_, result)] = run_rounds(self._testbed, [paired], self._test)
        winner = self._trial(tunables, Round(result.outcomes))
        if winner.status != "passed":
            self._trials[index] = winner
            return None
        if not self._default.failed:
            self._default = self._trial(self._default.tunables, Round((None, result.outcomes[0])))
        return self._conclude(winner, result)

    def _conclude(self, winner: Row, result: PairedResult) -> TunedRow:
        tunables = {**self._default.tunables, **winner.tunables}
        if self._default.status != "passed":
            reason = f"the default is {self._default.status}: {self._default.reason}"
            return replace(self._row("fixed", reason), tunables=tunables, median_ns=winner.time_ns)
        if result.verdict != "faster" or not result.estimate:
            return self._row("kept", f"the search's best, compared afresh, was {result.verdict}")
        return replace(
            self._row("tuned"),
            tunables=tunables,
            median_ns=winner.time_ns,
            speedup=result.estimate.speedup,
            interval=result.estimate.interval,
            changes=changed_kernels(self._default.kernels, winner.kernels),
        )

    def _variant(self, tunables: Mapping[str, Any]) -> Implementation:
        return with_case_tunables(self._candidate, tunables, {})

    def _round(self, pair: WorkerPair, tunables: Mapping[str, Any]) -> Round:
        return pair.run(self._case, self._oracle, (self._anchor, self._variant(tunables)))

    def _trial(self, tunables: Mapping[str, Any], measured: Round) -> Row:
        """The row of a round's second side, with only the tunables that its function took."""
        outcome = measured.outcomes[1]
        assert outcome
        if outcome.tunables is not None:
            tunables = {name: value for name, value in tunables.items() if name in outcome.tunables}
        row = Row.of(self._case, self._candidate, outcome, self._testbed.machine.method.statistic)
        return replace(row, tunables=tunables, speedup=measured.speedup)

    def _row(self, verdict: Conclusion, reason: str | None = None) -> TunedRow:
        kept = verdict == "kept"
        return TunedRow(
            self._case.op,
            self._case.name,
            self._candidate.name,
            verdict,
            self._default,
            reason,
            tunables=self._default.tunables if kept else {},
            median_ns=self._default.time_ns if kept else None,
            space_size=self._search.size,
            trials=tuple(self._trials),
        )

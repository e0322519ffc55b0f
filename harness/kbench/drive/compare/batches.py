"""Every row of a plan, in batches that share their oracles and their workers."""

import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from kbench.drive.compare.pairings import Pairing
from kbench.drive.losses import Losses, running
from kbench.drive.machine import Machine
from kbench.drive.pairs import Testbed, store_oracle
from kbench.drive.process import RestartingWorker
from kbench.drive.rounds import PairedCase, PairedResult, run_rounds
from kbench.model.case import REFERENCE, Case
from kbench.model.memory import stored_bytes
from kbench.model.outcome import Outcome
from kbench.stats.sequential import SequentialTest

# A batch's oracles are on disk together. A case that takes more than this is a batch by itself.
_BATCH_BYTES = 1 << 30
_BATCH_CASES = 16

_Measured = Iterator[tuple[Pairing, PairedResult]]


@dataclass(frozen=True)
class BatchRunner:
    testbed: Testbed
    test: SequentialTest
    oracle_folder: Path
    lost: Losses

    def on(self, machine: Machine) -> "BatchRunner":
        folder = self.oracle_folder / str(machine.environment.index)
        return replace(self, testbed=replace(self.testbed, machine=machine), oracle_folder=folder)

    def measure(self, pairings: Sequence[Pairing]) -> _Measured:
        for batch in _batches(pairings):
            self.oracle_folder.mkdir(parents=True)
            results = self._batch(batch)
            yield from (
                _by_whole_cases(batch, results) if self.testbed.machine.one_of_several else results
            )
            shutil.rmtree(self.oracle_folder)

    def _batch(self, batch: list[list[Pairing]]) -> _Measured:
        oracles = [self.oracle_folder / str(number) for number in range(len(batch))]
        with self.testbed.worker(side=1) as worker:
            failures = [
                self._store_oracle(worker, rows[0].case, oracle)
                for rows, oracle in zip(batch, oracles, strict=True)
            ]
        paired: list[tuple[Pairing, PairedCase]] = []
        for rows, oracle, failure in zip(batch, oracles, failures, strict=True):
            for row in rows:
                if lost := self.lost.of(row.case, row.name):
                    outcomes = (None, lost) if row.head else (lost, None)
                    yield row, PairedResult(outcomes, verdict="incomparable", reason=lost.reason)
                elif failure:
                    yield row, self._without_an_oracle(row, failure, oracle / "base")
                else:
                    paired.append((row, PairedCase(row.case, oracle, (row.base, row.head))))
        for index, result in run_rounds(self.testbed, [case for _, case in paired], self.test):
            yield paired[index][0], result

    def _store_oracle(self, worker: RestartingWorker, case: Case, folder: Path) -> Outcome | None:
        with running(case):
            return self.lost.of(case) or store_oracle(worker, case, folder)

    def _without_an_oracle(self, row: Pairing, failure: Outcome, folder: Path) -> PairedResult:
        """The reference's row takes the blame, and nothing else can be judged."""
        result = PairedResult((None, failure if row.head else None), verdict="incomparable")
        if row.name != REFERENCE:
            return replace(result, reason="the reference gives no answer to check it against")
        reason = f"{failure.status}: {failure.reason}"
        if failure.status != "skipped":
            return replace(result, verdict="broken", reason=reason)
        if row.base:
            with self.testbed.worker(side=0) as worker:
                if not store_oracle(worker, replace(row.case, reference=row.base), folder):
                    return replace(result, verdict="broken", reason=f"newly {reason}")
        return replace(result, reason=reason)


def _by_whole_cases(batch: list[list[Pairing]], results: _Measured) -> _Measured:
    """If one of several devices dies, another does the whole case, so none of it is kept early."""
    sizes = {rows[0].key[:2]: len(rows) for rows in batch}
    waiting = defaultdict(list)
    for row, result in results:
        waiting[case := row.key[:2]].append((row, result))
        if len(waiting[case]) == sizes[case]:
            yield from waiting.pop(case)


def disk_needed(pairings: Sequence[Pairing]) -> int:
    """The most that the oracles take at any moment."""
    return max(map(_disk_bytes, _batches(pairings)), default=0)


def _disk_bytes(batch: list[list[Pairing]]) -> int:
    return sum(stored_bytes(rows[0].case) for rows in batch)


def _folder(rows: list[Pairing]) -> Path:
    """A batch's references share a worker, so their imports by name must find the same files."""
    return rows[0].case.reference.path.parent


def _batches(pairings: Sequence[Pairing]) -> Iterator[list[list[Pairing]]]:
    """Yield batches of cases from one folder, where each case is the list of its rows."""
    cases: dict[object, list[Pairing]] = defaultdict(list)
    for row in pairings:
        cases[row.case.op, row.case.name].append(row)
    batch: list[list[Pairing]] = []
    for rows in cases.values():
        size = _disk_bytes([*batch, rows])
        is_full = size > _BATCH_BYTES or len(batch) == _BATCH_CASES
        if batch and (is_full or _folder(batch[0]) != _folder(rows)):
            yield batch
            batch = []
        batch.append(rows)
    if batch:
        yield batch

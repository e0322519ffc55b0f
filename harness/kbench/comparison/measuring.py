"""Every row of a plan, in batches that share their oracles and their workers."""

import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from kbench.comparison.bench import Bench, Contender, Seat
from kbench.comparison.checkouts import Checkout
from kbench.comparison.matches import Match, Result, play_out
from kbench.comparison.plan import Pairing
from kbench.comparison.rounds import Sides
from kbench.comparison.statistics import Rule
from kbench.outcome import Outcome
from kbench.spec.memory import stored_bytes
from kbench.spec.model import REFERENCE

# A batch's oracles are on disk together. A case that takes more than this is a batch by itself.
_BATCH_BYTES = 1 << 30
_BATCH_CASES = 16

_Measured = Iterator[tuple[Pairing, Result]]


@dataclass(frozen=True)
class Measurer:
    bench: Bench
    base: Checkout
    head: Checkout
    rule: Rule
    folder: Path  # for oracles

    def measure(self, pairings: Sequence[Pairing]) -> _Measured:
        for batch in _batches(pairings):
            yield from self._batch(batch)
            shutil.rmtree(self.folder)

    def _batch(self, batch: list[list[Pairing]]) -> _Measured:
        oracles = [self.folder / str(number) for number in range(len(batch))]
        with Seat(self.bench) as seat:
            failures = [
                seat.store_oracle(self.head, rows[0].case, oracle)
                for rows, oracle in zip(batch, oracles, strict=True)
            ]
        alike: dict[object, list[tuple[Pairing, Match]]] = defaultdict(list)
        for rows, oracle, failure in zip(batch, oracles, failures, strict=True):
            for row in rows:
                if failure:
                    yield row, self._without_an_oracle(row, failure, oracle / "base")
                else:
                    alike[_functions(row)].append((row, Match(row.case, oracle, self._sides(row))))
        for group in alike.values():
            for index, result in play_out(self.bench, [match for _, match in group], self.rule):
                yield group[index][0], result

    def _sides(self, row: Pairing) -> Sides:
        return (
            Contender(row.base, self.base) if row.base else None,
            Contender(row.head, self.head) if row.head else None,
        )

    def _without_an_oracle(self, row: Pairing, failure: Outcome, folder: Path) -> Result:
        """The reference's row takes the blame, and nothing else can be judged."""
        result = Result((None, failure if row.head else None), verdict="incomparable")
        if row.name != REFERENCE:
            return replace(result, reason="the reference gives no answer to check it against")
        reason = f"{failure.status}: {failure.reason}"
        if failure.status != "skipped":
            return replace(result, verdict="broken", reason=reason)
        if row.base:
            with Seat(self.bench) as seat:
                if not seat.store_oracle(self.base, replace(row.case, reference=row.base), folder):
                    return replace(result, verdict="broken", reason=f"newly {reason}")
        return replace(result, reason=reason)


def disk_needed(pairings: Sequence[Pairing]) -> int:
    """The most that the oracles take at any moment."""
    return max(map(_disk_bytes, _batches(pairings)), default=0)


def _disk_bytes(batch: list[list[Pairing]]) -> int:
    return sum(stored_bytes(rows[0].case) for rows in batch)


def _functions(row: Pairing) -> object:
    return tuple(
        side and (side.path, side.function, side.language) for side in (row.base, row.head)
    )


def _batches(pairings: Sequence[Pairing]) -> Iterator[list[list[Pairing]]]:
    """Lists of cases from one file, each case as its rows."""
    cases: dict[object, list[Pairing]] = defaultdict(list)
    for row in pairings:
        cases[row.case.op, row.case.name].append(row)
    batch: list[list[Pairing]] = []
    for rows in cases.values():
        size = _disk_bytes([*batch, rows])
        is_full = size > _BATCH_BYTES or len(batch) == _BATCH_CASES
        if batch and (is_full or batch[0][0].case.file != rows[0].case.file):
            yield batch
            batch = []
        batch.append(rows)
    if batch:
        yield batch

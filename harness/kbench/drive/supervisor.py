"""Runs every row in workers, so that whatever happens to one row costs no other."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Protocol

from kbench.drive.machine import Machine
from kbench.drive.process import RestartingWorker
from kbench.drive.progress import Progress
from kbench.model.case import REFERENCE, Case, Implementation
from kbench.model.outcome import Outcome, as_reference_outcome, is_failure
from kbench.model.rows import Row
from kbench.stats.roofline import with_roofline
from kbench.text import duration


class Rows(Protocol):
    """Where a run's rows go."""

    def done(self, case: Case, implementation: Implementation) -> Row | None:
        """The row, if it has been added, in this run or in the one that is being resumed."""

    def add(self, case: Case, implementation: Implementation, outcome: Outcome) -> Row:
        """Keep the outcome, and return the row that it became."""


class RowsInMemory:
    """The rows of a run that is not stored."""

    def __init__(self) -> None:
        self._rows: dict[tuple[str, str, str], Row] = {}

    def done(self, case: Case, implementation: Implementation) -> Row | None:
        return self._rows.get((case.op, case.name, implementation.name))

    def add(self, case: Case, implementation: Implementation, outcome: Outcome) -> Row:
        row = Row.of(case, implementation, outcome)
        self._rows[row.key] = row
        return row

    def in_order(self, cases: Sequence[Case]) -> tuple[Row, ...]:
        rows = (self.done(case, each) for case in cases for each in case.implementations)
        return tuple(filter(None, rows))


def supervise(
    machine: Machine,
    cases: Sequence[Case],
    rows: Rows,
    progress: Progress,
    how_to_repeat: Callable[[Case, Implementation], str] = lambda *_: "",
) -> None:
    """Add each row that `rows` does not have yet. A failure's reason ends in `how_to_repeat`."""
    # One worker takes a whole list, so it imports a language once and meets no other candidate.
    lists: dict[object, list[tuple[Case, Implementation]]] = {}
    for case in cases:
        for implementation in case.implementations:
            jobs = lists.setdefault((case.file, implementation.name), [])
            if not rows.done(case, implementation):
                jobs.append((case, implementation))
    with progress.of(sum(map(len, lists.values()))):
        for jobs in lists.values():
            with machine.worker() as worker:
                for case, implementation in jobs:
                    progress.starting(f"{case.name} {implementation.name}")
                    reference = rows.done(case, case.reference)
                    outcome = _outcome(machine, worker, case, implementation, reference)
                    if is_failure(outcome.status) and not (reference and reference.failed):
                        reason = f"{outcome.reason}\n{how_to_repeat(case, implementation)}"
                        outcome = replace(outcome, reason=reason)
                    _announce(rows.add(case, implementation, outcome), outcome.log, progress)


def _outcome(
    machine: Machine,
    worker: RestartingWorker,
    case: Case,
    implementation: Implementation,
    reference: Row | None,
) -> Outcome:
    if reference and reference.status == "skipped":
        return Outcome("skipped", reference.reason)
    if reference and reference.failed:
        return Outcome("invalid_reference", reference.reason)
    against_reference = reference is not None and reference.status == "passed"
    outcome: Outcome = worker.attempt("run", case, implementation, against_reference)
    if is_failure(outcome.status) and implementation.name == REFERENCE:
        return as_reference_outcome(outcome)
    if machine.ceilings is None:
        return outcome
    cache_bytes = machine.environment.device.cache_bytes
    return with_roofline(outcome, case, machine.ceilings, machine.method, cache_bytes)


def _announce(row: Row, log: str, progress: Progress) -> None:
    result = row.status if row.time_ns is None else f"{row.status} {duration(row.time_ns)}"
    progress.printed(row.implementation, log, failed=row.failed)
    progress.finished(f"{row.case} {row.implementation}", result, failed=row.failed)

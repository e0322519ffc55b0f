"""Outcomes on their way to becoming rows. A row waits for its case's reference and baseline."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from kbench.drive.machine import Conditions
from kbench.drive.progress import Progress
from kbench.model.case import REFERENCE, Case, Implementation
from kbench.model.outcome import Outcome, as_reference_outcome, has_time, is_failure
from kbench.model.rows import Row
from kbench.stats.roofline import with_roofline
from kbench.text import duration

_DISTURBED = (
    "other processes kept taking the cores, so its time is not to be trusted and it has no "
    "speedup; wait for a quiet machine, or set OMP_NUM_THREADS=1"
)


class Rows(Protocol):
    """Where a run's rows go."""

    def done(self, case: Case, implementation: Implementation) -> Row | None:
        """The row, if it has been added, in this run or in the one that is being resumed."""

    def add(self, case: Case, implementation: Implementation, outcome: Outcome) -> Row:
        """Keep the outcome, and return the row that it became."""


class RowsInMemory:
    """The rows of a run that is not stored."""

    def __init__(self, statistic: str = "median") -> None:
        self._statistic = statistic
        self._rows: dict[tuple[str, str, str], Row] = {}

    def done(self, case: Case, implementation: Implementation) -> Row | None:
        return self._rows.get((case.op, case.name, implementation.name))

    def add(self, case: Case, implementation: Implementation, outcome: Outcome) -> Row:
        row = Row.of(case, implementation, outcome, self._statistic)
        self._rows[row.key] = row
        return row

    def in_order(self, cases: Sequence[Case]) -> tuple[Row, ...]:
        rows = (self.done(case, each) for case in cases for each in case.implementations)
        return tuple(filter(None, rows))


@dataclass
class Ledger:
    machine: Conditions
    rows: Rows
    progress: Progress
    baseline_name: str
    how_to_repeat: Callable[[Case, Implementation], str]  # A failure's reason ends in this.
    _waiting: dict[tuple[str, str], dict[str, Outcome]] = field(default_factory=dict)

    def baseline(self, case: Case) -> Implementation | None:
        return next((i for i in case.implementations if i.name == self.baseline_name), None)

    def result(self, case: Case, implementation: Implementation) -> Row | Outcome | None:
        waiting = self._waiting.get((case.op, case.name), {})
        return self.rows.done(case, implementation) or waiting.get(implementation.name)

    def without_a_reference(self, case: Case) -> Outcome | None:
        """What becomes of a case's candidates, if its reference gives no answer."""
        reference = self.result(case, case.reference) if case.reference.name == REFERENCE else None
        if reference and reference.status == "skipped":
            return Outcome("skipped", reference.reason)
        if reference and is_failure(reference.status):
            return Outcome("invalid_reference", reference.reason)
        return None

    def finish(self, case: Case, implementation: Implementation, outcome: Outcome) -> None:
        if is_failure(outcome.status) and implementation.name == REFERENCE:
            outcome = as_reference_outcome(outcome)
        self._waiting.setdefault((case.op, case.name), {})[implementation.name] = outcome
        if all(self.result(case, i) for i in filter(None, (case.reference, self.baseline(case)))):
            waiting = self._waiting[case.op, case.name]
            for each in case.implementations:
                if each.name in waiting:
                    self._add(case, each, waiting[each.name])
            del self._waiting[case.op, case.name]

    def _add(self, case: Case, implementation: Implementation, outcome: Outcome) -> None:
        overruled = implementation.name != REFERENCE and self.without_a_reference(case)
        if overruled:
            outcome = overruled
        elif is_failure(outcome.status):
            reason = f"{outcome.reason}\n{self.how_to_repeat(case, implementation)}".rstrip()
            outcome = replace(outcome, reason=reason)
        elif outcome.timing:
            outcome = self._timed(case, outcome)
        row = self.rows.add(case, implementation, outcome)
        result = row.status if row.time_ns is None else f"{row.status} {duration(row.time_ns)}"
        self.progress.printed(row.implementation, outcome.log, failed=row.failed)
        self.progress.finished(f"{row.case} {row.implementation}", result, failed=row.failed)

    def _timed(self, case: Case, outcome: Outcome) -> Outcome:
        name, baseline, machine = self.baseline_name, self.baseline(case), self.machine
        remarks = [outcome.reason, _DISTURBED if "disturbed" in outcome.warnings else None]
        if name != REFERENCE:
            outcome = replace(outcome, labels={**outcome.labels, "baseline": name})
            result = baseline and self.result(case, baseline)
            if not (result and has_time(result.status)):
                why = f"is {result.status}" if result else "is not in this case's file"
                remarks.append(f"there is no speedup, as the baseline {name} {why}")
                outcome = replace(outcome, speedup=None)
        outcome = replace(outcome, reason="\n".join(filter(None, remarks)) or None)
        if machine.ceilings is None or not (
            outcome.bytes_per_call is not None or case.flops_per_call
        ):
            return outcome
        cache_bytes = machine.environment.device.cache_bytes
        return with_roofline(outcome, case, machine.ceilings, machine.method, cache_bytes)

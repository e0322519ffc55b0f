"""Outcomes on their way to becoming rows. A row waits for its case's reference and baseline."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from kbench.drive.losses import Losses
from kbench.drive.machine import Conditions
from kbench.drive.progress import Progress
from kbench.model.case import REFERENCE, Case, Implementation
from kbench.model.outcome import (
    Outcome,
    as_reference_outcome,
    has_time,
    is_failure,
    was_lost_with_device,
)
from kbench.model.rows import Row
from kbench.stats.roofline import with_roofline
from kbench.text import duration

_DISTURBED = (
    "other processes kept taking the cores, so its time is not to be trusted and it has no "
    "speedup; wait for a quiet machine, or set OMP_NUM_THREADS=1"
)


# It gives the words that end a failure's reason, for a row and the index of its device.
HowToRepeat = Callable[[Case, Implementation, int], str]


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
    how_to_repeat: HowToRepeat
    lost: Losses = field(default_factory=Losses)
    storing: contextlib.AbstractContextManager[object] = field(
        default_factory=contextlib.nullcontext
    )
    _waiting: dict[tuple[str, str], dict[str, Outcome]] = field(default_factory=dict)

    def baseline(self, case: Case) -> Implementation | None:
        return next((i for i in case.implementations if i.name == self.baseline_name), None)

    def result(self, case: Case, implementation: Implementation) -> Row | Outcome | None:
        waiting = self._waiting.get((case.op, case.name), {})
        return self.rows.done(case, implementation) or waiting.get(implementation.name)

    def can_pair_with(self, case: Case, baseline: Implementation) -> bool:
        """A reference whose row went down with a device still runs, as it gives the answers."""
        result = self.result(case, baseline)
        is_lost = result is not None and was_lost_with_device(result.reason)
        return bool(result and result.status == "passed") or (
            is_lost and baseline.name == REFERENCE
        )

    def without_a_reference(self, case: Case) -> Outcome | None:
        """What becomes of a case's candidates, if its reference gives no answer."""
        reference = self.result(case, case.reference) if case.reference.name == REFERENCE else None
        if reference and reference.status == "skipped":
            return Outcome("skipped", reference.reason)
        if reference and _is_to_blame(reference):
            return Outcome("invalid_reference", reference.reason)
        return None

    def finish(self, case: Case, implementation: Implementation, outcome: Outcome) -> None:
        if _is_to_blame(outcome) and implementation.name == REFERENCE:
            outcome = as_reference_outcome(outcome)
        self._waiting.setdefault((case.op, case.name), {})[implementation.name] = outcome
        # If one of several devices dies, another does the whole case, so none of it is kept early.
        whole = self.machine.one_of_several
        needed = case.implementations if whole else (case.reference, self.baseline(case))
        if all(self.result(case, each) for each in filter(None, needed)):
            waiting = self._waiting[case.op, case.name]
            with self.storing:
                for each in case.implementations:
                    if each.name in waiting:
                        self._add(case, each, waiting[each.name])
            del self._waiting[case.op, case.name]

    def _add(self, case: Case, implementation: Implementation, outcome: Outcome) -> None:
        overruled = implementation.name != REFERENCE and self.without_a_reference(case)
        if overruled:
            outcome = overruled
        elif is_failure(outcome.status):
            repeat = self.how_to_repeat(case, implementation, self.machine.environment.index)
            outcome = replace(outcome, reason=f"{outcome.reason}\n{repeat}".rstrip())
        elif outcome.timing:
            outcome = self._timed(case, outcome)
        row = self.rows.add(case, implementation, self.machine.labelled(outcome))
        show_row(self.progress, row, outcome.log)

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


def is_finished(rows: Rows, case: Case) -> bool:
    return all(rows.done(case, each) for each in case.implementations)


def show_row(progress: Progress, row: Row, log: str) -> None:
    result = row.status if row.time_ns is None else f"{row.status} {duration(row.time_ns)}"
    result += f", {row.speedup:.2f}×" if row.speedup else ""
    result += "" if row.device_index is None else f" (device {row.device_index})"
    progress.printed(row.implementation, log, failed=row.failed)
    progress.finished(f"{row.case} {row.implementation}", result)


def _is_to_blame(result: Row | Outcome) -> bool:
    return is_failure(result.status) and not was_lost_with_device(result.reason)

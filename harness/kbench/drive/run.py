"""`kbench run` and `kbench check`. Each row runs in a worker, so its fate costs no other row."""

import os
import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Protocol

from kbench.drive.machine import Machine, open_machine
from kbench.drive.process import RestartingWorker, Spawner
from kbench.drive.progress import Progress
from kbench.model.case import REFERENCE, Case, Implementation
from kbench.model.options import Options, take_shard
from kbench.model.outcome import Outcome, as_reference_outcome, is_failure
from kbench.model.rows import Row, Run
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


def run_cases(options: Options, progress: Progress) -> Run:
    stored = options.mode == "time" or options.out is not None
    with Spawner() as spawner:
        # Importing these here overlaps with the spawner's import of torch.
        from kbench.spec.load import load_cases
        from kbench.store.folder import check_writable
        from kbench.store.writer import RunWriter

        cases = take_shard(load_cases(options.cases, options.selection), options.shard)
        if stored and not options.resume:
            check_writable(options.out)
        repeat = partial(_repeat_command, options)
        with open_machine(spawner, options, cases) as machine:
            if not stored:
                supervise(machine, cases, kept := RowsInMemory(), progress, repeat)
                return Run(kept.in_order(cases), machine.environment)
            with RunWriter(
                options.out,
                command=options.command,
                environment=machine.environment,
                method=machine.method,
                cases=cases,
                ceilings=machine.ceilings,
                shard=options.shard,
                resume=options.resume,
            ) as writer:
                try:
                    supervise(machine, cases, writer, progress, repeat)
                except BaseException:
                    folder = shlex.quote(str(writer.path))
                    progress.say(
                        f"the rows so far are kept; to finish, add: --out {folder} --resume"
                    )
                    raise
                return writer.finish()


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


def _repeat_command(options: Options, case: Case, implementation: Implementation) -> str:
    chosen, defaults = options.selection, Options()
    relative = os.path.relpath(case.file)
    file = str(case.file) if relative.startswith("../..") else relative
    flags = [
        ("--op", chosen.op),
        ("--reference", chosen.reference),
        *(("--candidate", each) for each in chosen.candidates if implementation.function in each),
        *(("--set", f"{name}={value}") for name, value in chosen.variables.items()),
        ("--case", case.name),
        ("--impl", implementation.name),
        ("--backend", options.backend),
        ("--device", options.device),
        ("--protocol", options.protocol != defaults.protocol and options.protocol),
        ("--timeout", options.timeout != defaults.timeout and f"{options.timeout:g}"),
    ]
    words = ["kbench", "run" if options.mode == "time" else "check", file]
    words += [word for flag, value in flags if value for word in (flag, str(value))]
    return f"repeat with: {shlex.join(words)}"

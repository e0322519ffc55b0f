"""Runs every row in workers, so that whatever happens to one row costs no other."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Protocol

from kbench.outcome import Failure, Outcome, as_reference_failure, is_failure
from kbench.records.rows import Row
from kbench.runner.machine import Machine
from kbench.runner.plan import Job, passes
from kbench.runner.process import Spawner, Worker, machine_errors
from kbench.runner.progress import Progress
from kbench.runner.setup import SESSION
from kbench.spec.model import REFERENCE, Case, Implementation
from kbench.timing.roofline import place


class Results(Protocol):
    def done(self, case: Case, implementation: Implementation) -> Row | None: ...
    def add(self, case: Case, implementation: Implementation, outcome: Outcome) -> Row: ...


class Supervisor:
    def __init__(
        self,
        spawner: Spawner,
        machine: Machine,
        timeout_s: float,
        repeat_command: Callable[[Case, Implementation], str],
    ) -> None:
        self._spawner = spawner
        self._machine = machine
        self._timeout_s = timeout_s
        self._repeat_command = repeat_command
        self._worker: Worker | None = None

    def run(self, cases: Sequence[Case], results: Results, progress: Progress) -> None:
        """Adds each row that `results` does not have yet."""
        lists = [[job for job in jobs if not results.done(*job)] for jobs in passes(cases)]
        with progress.of(sum(map(len, lists))):
            for jobs in lists:
                try:
                    for case, implementation in jobs:
                        progress.starting(case.name, implementation.name)
                        reference = results.done(case, case.reference)
                        outcome = self._outcome((case, implementation), reference)
                        progress.finished(results.add(case, implementation, outcome), outcome.log)
                finally:
                    self._dismiss()

    def _outcome(self, job: Job, reference: Row | None) -> Outcome:
        if reference and reference.status == "skipped":
            return Outcome("skipped", reference.reason)
        if reference and reference.failed:
            return Outcome("invalid_reference", reference.reason)
        outcome = self._attempt(job, paired=reference is not None and reference.status == "passed")
        if is_failure(outcome.status):
            self._dismiss()
            if job[1].name == REFERENCE:
                failure = as_reference_failure(Failure(outcome.status, outcome.reason or ""))
                outcome = replace(outcome, status=failure.status, reason=failure.reason)
        if is_failure(outcome.status):
            return replace(outcome, reason=f"{outcome.reason}\n{self._repeat_command(*job)}")
        machine = self._machine
        if machine.ceilings is None:
            return outcome
        cache_bytes = machine.environment.device.cache_bytes
        return place(outcome, job[0], machine.ceilings, machine.method, cache_bytes)

    def _attempt(self, job: Job, *, paired: bool) -> Outcome:
        if self._worker is None:
            profiled = self._machine.setup.mode == "profile"
            self._worker = self._spawner.spawn(self._timeout_s, profiled=profiled)
            with machine_errors("open the device"):
                self._worker.create(SESSION, self._machine.setup)
        try:
            outcome: Outcome = self._worker.call("run", *job, paired)
        except Failure as failure:
            outcome = Outcome(failure.status, failure.reason)
        return replace(outcome, log=self._worker.printed())

    def _dismiss(self) -> None:
        if self._worker:
            worker, self._worker = self._worker, None
            worker.close()

"""The order of a run's work: rows are opened in batches, and each batch's rows visited in turn.

Each implementation has a worker of its own, which imports a language once and meets no other
candidate. A row's samples span its whole batch, so its interval shows how the device moved.
"""

import contextlib
import itertools
import time
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from kbench.drive.losses import running
from kbench.drive.machine import Machine
from kbench.drive.process import RestartingWorker
from kbench.drive.run.ledger import Ledger
from kbench.drive.run.limits import Limits
from kbench.errors import MachineError
from kbench.model.case import REFERENCE, Case, Implementation
from kbench.model.outcome import (
    BASELINE_FAILED,
    Outcome,
    is_failure,
    lacked_memory,
    needs_fresh_worker,
)


@dataclass(eq=False)
class _Job:
    case: Case
    implementation: Implementation
    place: tuple[int, int, int]  # These count its file, its turn within the case, and its case.
    baseline: Implementation | None = None
    is_open: bool = False
    was_lost: bool = False
    alone: bool = False  # It did not work in company, so no other row or worker is left open.
    remark: str = ""  # It says why the row is timed without its baseline.
    log: str = ""

    @property
    def owner(self) -> tuple[Path, str]:
        return self.case.file, self.implementation.name

    @property
    def ticket(self) -> int:
        return self.place[2]


class Schedule:
    def __init__(self, machine: Machine, ledger: Ledger) -> None:
        self._ledger = ledger
        self._machine = machine
        self._limits = Limits.of(machine)
        self._most_workers = self._limits.workers
        self._own_processes = 0
        self._workers: dict[tuple[Path, str], RestartingWorker] = {}
        self._batch: list[_Job] = []
        self._put_off: list[_Job] = []
        self._queue: deque[_Job] = deque()

    def run(self, shares: Iterable[Sequence[Case]]) -> None:
        """Finish each share of the cases before taking the next. Workers stay open between them."""
        with contextlib.ExitStack() as afterwards:
            afterwards.callback(self._keep_only, set())
            for cases in shares:
                self._queue = deque(sorted(self._jobs(cases), key=self._order))
                while self._queue:
                    self._fill_batch()
                    self._visit_batch()
                    self._queue.extendleft(sorted(self._put_off, key=self._order, reverse=True))
                    self._put_off.clear()

    def _jobs(self, cases: Sequence[Case]) -> Iterable[_Job]:
        files = {file: n for n, file in enumerate(dict.fromkeys(case.file for case in cases))}
        return (
            _Job(case, implementation, (files[case.file], turn, index))
            for index, case in enumerate(cases)
            for turn, implementation in enumerate(self._in_turn(case))
            if not self._ledger.rows.done(case, implementation)
        )

    def _in_turn(self, case: Case) -> list[Implementation]:
        """Nothing is timed against a baseline before that has been through the gate."""
        first = self._ledger.baseline_name
        return sorted(case.implementations, key=lambda each: each.name != first)

    def _group(self, job: _Job) -> tuple[int, int]:
        """Jobs of one group have their workers open together."""
        return job.place[0], job.place[1] // self._most_workers

    def _order(self, job: _Job) -> tuple[int, ...]:
        return *self._group(job), job.place[2], job.place[1]

    def _fill_batch(self) -> None:
        self._own_processes = 0
        began, first = time.monotonic(), self._queue[0]
        file, group = first.case.file, self._group(first)
        names = [each.name for each in self._in_turn(first.case)][group[1] * self._most_workers :]
        self._keep_only(
            {(file, name) for name in names[: 0 if first.alone else self._most_workers]}
        )
        while self._queue and not self._put_off:
            job = self._queue[0]
            if job is not first and (first.alone or job.alone or self._group(job) != group):
                return
            if self._batch and not self._has_room(job, time.monotonic() - began):
                return
            self._batch.append(self._queue.popleft())
            self._open(job)

    def _has_room(self, job: _Job, spent_s: float) -> bool:
        cases = [each.case for each in self._batch]
        if job.case is cases[-1]:
            return self._limits.fit([*cases, job.case])
        cases += [job.case] * min(len(job.case.implementations), self._most_workers)
        return (
            self._limits.fit(cases)
            and self._limits.end_soon(len(cases), spent_s)
            and all(
                self._workers[owner].attempt("takes_another") is True
                for owner in {each.owner for each in self._batch if each.is_open}
            )
        )

    def _visit_batch(self) -> None:
        for number in itertools.count(1):
            if not self._batch:
                return
            for job in list(self._batch):
                if job not in self._batch:
                    continue
                if not (job.is_open and self._workers[job.owner].alive):
                    self._open(job)
                    continue
                self._ledger.progress.starting(f"timing {_name(job)}, visit {number}")
                self._step(job, "visit", job.ticket, self._own_processes)

    def _open(self, job: _Job) -> None:
        case, implementation, ledger = job.case, job.implementation, self._ledger
        if outcome := ledger.lost.of(case, implementation.name):
            return self._finish(job, outcome)
        if implementation.name != REFERENCE and (outcome := ledger.without_a_reference(case)):
            return self._finish(job, outcome)
        baseline = ledger.baseline(case)
        job.baseline = None
        if baseline and baseline is not implementation and not job.remark:
            is_open = any(j.case is case and j.implementation is baseline for j in self._batch)
            job.baseline = baseline if is_open or ledger.can_pair_with(case, baseline) else None
        ledger.progress.starting(f"checking {_name(job)}")
        worker = self._workers.get(job.owner) or self._machine.worker()
        self._workers[job.owner] = worker
        if not worker.alive:
            self._lose_rows_of(job)
        job.is_open = True
        try:
            return self._step(job, "open", case, implementation, None, job.baseline, job.ticket)
        except MachineError:
            if worker.alive or not any(other.alive for other in self._workers.values()):
                raise
        # A device in exclusive mode admits one process at a time.
        self._most_workers = 1
        self._queue = deque(sorted(self._queue, key=self._order))
        del self._workers[job.owner]
        return self._run_later_alone(job)

    def _step(self, job: _Job, method: str, *arguments: object) -> None:
        worker = self._workers[job.owner]
        others = sum(other.alive for other in self._workers.values() if other is not worker)
        in_company = others > 0 or len(self._batch) > 1
        # The count never falls within a batch, as a driver may still list a worker that has ended.
        self._own_processes = max(self._own_processes, others + 1)
        with running(job.case, job.implementation.name):
            outcome = worker.attempt(method, *arguments)
        if outcome is None:
            job.log = job.log or worker.printed()
            return
        unprofiled = self._machine.after_profiler_failure(outcome)
        if unprofiled or needs_fresh_worker(outcome):
            self._machine = unprofiled or self._machine
            return self._start_afresh(job)
        if not worker.alive:
            self._lose_rows_of(job)
        if lacked_memory(outcome) and in_company:
            self._run_later_alone(job)
        elif self._baseline_is_to_blame(job, outcome):
            job.remark = f"there is no speedup, as {BASELINE_FAILED}"
            self._run_later_alone(job)
        else:
            self._finish(job, replace(outcome, log=job.log + outcome.log))

    def _start_afresh(self, job: _Job) -> None:
        """Open the row again in a new worker. The old one's other rows follow, at no fault."""
        self._workers.pop(job.owner).close()
        for other in self._batch:
            if other.owner == job.owner:
                other.is_open, other.log = False, ""
        self._open(job)

    def _baseline_is_to_blame(self, job: _Job, outcome: Outcome) -> bool:
        """A crash names no culprit, so it is the baseline's only if that failed by itself too."""
        if job.baseline is None or job.baseline.name == REFERENCE:
            return False
        result = self._ledger.result(job.case, job.baseline)
        crashed = outcome.status in ("runtime_error", "timeout") and not outcome.sources
        failed_too = result is not None and is_failure(result.status)
        return (outcome.reason or "").startswith(BASELINE_FAILED) or (crashed and failed_too)

    def _lose_rows_of(self, job: _Job) -> None:
        """A worker's other rows end with it. Each starts again, and the second time alone."""
        for other in list(self._batch):
            if other is not job and other.owner == job.owner and other.is_open:
                if other.was_lost:
                    self._run_later_alone(other)
                other.is_open, other.was_lost, other.log = False, True, ""

    def _run_later_alone(self, job: _Job) -> None:
        job.alone, job.is_open, job.log = True, False, ""
        self._batch.remove(job)
        self._put_off.append(job)

    def _finish(self, job: _Job, outcome: Outcome) -> None:
        self._batch.remove(job)
        if job.remark and outcome.timing:
            outcome = replace(outcome, reason="\n".join(filter(None, (outcome.reason, job.remark))))
        self._ledger.finish(job.case, job.implementation, outcome)

    def _keep_only(self, owners: set[tuple[Path, str]]) -> None:
        for owner in self._workers.keys() - owners:
            self._workers.pop(owner).close()


def _name(job: _Job) -> str:
    return f"{job.case.name} {job.implementation.name}"

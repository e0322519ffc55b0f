"""What a worker does for the parent: it opens rows, and times them in steps."""

import contextlib
import gc
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import torch

from kbench.engine.check.oracle import Oracle
from kbench.engine.check.reference import blaming_reference
from kbench.engine.check.tamper import PatchDetector
from kbench.engine.kernel import Kernel
from kbench.engine.timing.measure import Budget
from kbench.engine.timing.sampler import scratch_bytes
from kbench.engine.trial import Trial
from kbench.model.case import KERNELBENCH, REFERENCE, Case, Implementation
from kbench.model.memory import needed_bytes
from kbench.model.options import WorkerSetup
from kbench.model.outcome import PROFILED_BEFORE, Failure, Outcome, SourceFile, Status, too_large
from kbench.model.protocols import KERNELS, protocol_of
from kbench.plugins import Unavailable
from kbench.tracing import profiler_lingers
from kbench.worker.backends import load_language, located, open_device
from kbench.worker.functions import Functions
from kbench.worker.loader import enter_checkout
from kbench.worker.problem_sets import namespaces_of
from kbench.worker.problem_sets.kernelbench_inputs import outlined
from kbench.worker.problem_sets.kernelbench_oracle import Reseeding, WatchedOracle, restoring_seed
from kbench.worker.sources import SourceTracker
from kbench.worker.stored_oracle import StoredOracle
from kbench.worker.supplies import completed, live_oracle

_SLOW_CALL_S = 0.05


@dataclass
class _Row:
    """What is known of a row so far, which a failure reports too."""

    kernel: Kernel | None = None
    sources: SourceTracker | None = None
    trial: Trial | None = None
    watched: WatchedOracle | None = None
    files: tuple[SourceFile, ...] = ()  # They are noted at the gate, before later cases load more.
    is_sampled: bool = False

    def with_sources(self, outcome: Outcome) -> Outcome:
        files = self.files or (self.sources.files() if self.sources else ())
        return replace(self.watched.remarked(outcome) if self.watched else outcome, sources=files)

    def failed(self, failure: Failure) -> Outcome:
        outcome = failure.outcome()
        if kernel := self.kernel:
            labels = kernel.context.labels() | (self.trial.judged_by if self.trial else {})
            outcome = replace(outcome, tunables=kernel.tunables, labels=labels)
        return self.with_sources(outcome)


class Session:
    """After any failure but `skipped`, the process can no longer be trusted: replace it.

    Several rows can be open at once. The caller tells them apart by a `ticket` of its choice.
    """

    def __init__(self, setup: WorkerSetup) -> None:
        if setup.cpus:
            os.sched_setaffinity(0, setup.cpus)
            torch.set_num_threads(min(len(setup.cpus), torch.get_num_threads()))
        if setup.checkout:
            enter_checkout(setup.checkout)
        self._setup = setup
        self._protocol = protocol_of(setup.protocol, setup.timer)
        self._budget = Budget.of(setup.budget)
        self._device = open_device(
            located(setup.environment) if setup.one_of_several else setup.environment
        )
        self._functions = Functions(self._device)
        self._detector: PatchDetector | None = None
        self._rows: dict[int, _Row] = {}
        self._latest: int | None = None  # The row of this ticket was the last to be called.
        # Recording a row's launches then slows the host in every later row of this process.
        self._profiler_lingers = profiler_lingers(self._device) and not (
            setup.timer == KERNELS or setup.proven or setup.why_no_launches
        )
        self._was_profiled = self._counts_the_host = False

    def run(self, case: Case, implementation: Implementation, paired: bool) -> Outcome:
        """Run a whole row. `paired` times it in turns with the reference, for a speedup."""
        outcome = self.open(case, implementation, None, case.reference if paired else None)
        while outcome is None:
            outcome = self.visit()
        return outcome

    def complete(self, case: Case) -> Case:
        """Run what it takes to know a case that is `pending`."""
        with self._detecting_patches(), blaming_reference():
            self._begin(case, case.reference)
            if case.problem_kind == KERNELBENCH:
                self._check_fit(needed_bytes(outlined(case)))
            done = completed(case, self._functions, self._device.torch_device)
        self._device.give_back_memory()
        return done

    def store_oracle(self, case: Case, folder: Path) -> None:
        with self._detecting_patches():
            self._begin(case, case.reference)
            reference, check = self._reference(case), self._functions.check_of(case)
            oracle = live_oracle(case, reference, self._functions, check)
            with restoring_seed():
                StoredOracle.write(Reseeding(oracle), folder)

    def open(
        self,
        case: Case,
        implementation: Implementation,
        oracle: Path | None = None,
        baseline: Implementation | None = None,
        ticket: int = 0,
    ) -> Outcome | None:
        """Load a row and put it through the gate. Return its outcome now if it cannot be timed."""
        self._rows[ticket] = row = _Row()
        self._latest = ticket
        try:
            self._require_unprofiled()
            with self._detecting_patches():
                timed = self._open(row, case, implementation, oracle, baseline)
        except Failure as failure:
            return self._rows.pop(ticket).failed(failure)
        del row
        if not timed:
            return self.close(ticket)
        self._device.give_back_memory()
        self._device.rest()
        return None

    def takes_another(self) -> bool:
        """Whether the open rows would be timed the same with another case's row open too.

        Compiling for another shape replaces torch's compiled code. A graph keeps the addresses of
        a kernel's own workspace, which the kernel may free when it meets another shape. Each
        change of case also costs an untimed call, which is too much for a slow kernel.
        """
        dynamo = sys.modules.get("torch._dynamo.utils")
        compiled = dynamo and dynamo.counters["stats"]["unique_graphs"]
        slow = any(row.trial and row.trial.call_s > _SLOW_CALL_S for row in self._rows.values())
        return not (compiled or slow or (self._protocol.batched and self._device.asynchronous))

    def visit(self, ticket: int = 0, own_processes: int = 1) -> Outcome | None:
        """Sample a row for a short while. The last visit closes it, and returns its outcome.

        Where the profiler lingers, no row closes while another is still being sampled.
        """
        if not self._rows[ticket].is_sampled:
            switched, self._latest = self._latest != ticket, ticket
            try:
                with self._step(ticket) as trial:
                    done = trial.visit(self._budget, own_processes, after_another=switched)
                    self._require_unprofiled(trial)
            except Failure as failure:
                return self._rows.pop(ticket).failed(failure)
            del trial
            self._rows[ticket].is_sampled = done
        waits_for = self._rows if self._profiler_lingers else [ticket]
        return self.close(ticket) if all(self._rows[t].is_sampled for t in waits_for) else None

    def warm(self) -> None:
        with self._step(0) as trial:
            trial.sampler.warm(briefly=self._setup.proven)
            self._require_unprofiled(trial)

    def block(self, count: int) -> list[float]:
        # Each side of a pair would keep to a core of its own, and cores differ. Pinning briefly
        # moves the calling thread, but leaves the threads that it starts free to use other cores.
        if len(cpus := self._setup.cpus) > 1:
            os.sched_setaffinity(0, cpus[:1])
            os.sched_setaffinity(0, cpus)
        with self._step(0) as trial:
            return trial.block(count)

    def close(self, ticket: int = 0) -> Outcome:
        switched, self._latest = self._latest != ticket, ticket
        try:
            with self._step(ticket) as trial:
                self._was_profiled |= self._profiler_lingers and trial.timed
                outcome = trial.close(
                    why_no_launches=self._setup.why_no_launches, after_another=switched
                )
                outcome = self._rows[ticket].with_sources(outcome)
                self._check_for_patches()
        except Failure as failure:
            return self._rows.pop(ticket).failed(failure)
        del trial, self._rows[ticket]
        if outcome.timing:
            gc.collect()
        self._device.give_back_memory()  # Other workers go on, perhaps with a larger case.
        return outcome

    def _require_unprofiled(self, warm: Trial | None = None) -> None:
        """Have the parent replace this worker, sooner than give a time that the profiler slowed."""
        self._counts_the_host |= bool(warm and warm.counts_the_host)
        if self._was_profiled and self._counts_the_host:
            raise Failure("skipped", PROFILED_BEFORE)

    def _open(
        self,
        row: _Row,
        case: Case,
        implementation: Implementation,
        folder: Path | None,
        baseline: Implementation | None,
    ) -> bool:
        self._begin(case, implementation, baseline, stored_oracle=folder is not None)
        reference = None if folder else self._reference(case)
        check = self._functions.check_of(case)
        row.kernel = kernel = self._load(case, implementation)
        row.sources = self._functions.load(implementation).sources
        oracle: Oracle
        if reference:
            oracle = live_oracle(case, reference, self._functions, check)
        else:
            assert folder
            oracle = StoredOracle(folder, self._device.torch_device, check)
        if case.problem_kind == KERNELBENCH and implementation.name != REFERENCE:
            oracle = row.watched = WatchedOracle(oracle)
        setup = self._setup
        row.trial = trial = Trial(kernel, oracle, setup.mode, self._protocol, setup.own_processes)
        with restoring_seed():
            trial.gate(proven=setup.proven)
        row.files = row.sources.files()
        if baseline and trial.timed:
            trial.pair(self._load(case, baseline))
        if setup.mode == "profile":
            trial.profile(f"{case.name}/{implementation.name}")
        return trial.timed

    def _begin(
        self,
        case: Case,
        implementation: Implementation,
        baseline: Implementation | None = None,
        *,
        stored_oracle: bool = False,
    ) -> None:
        if case.pending and case.pending.failure:
            status, reason = case.pending.failure
            raise Failure(cast(Status, status), reason)
        if implementation.missing:
            raise Failure("compile_error", implementation.missing)
        # Languages open first: they set what a kernel's imports read, and must be watched too.
        try:
            if implementation.name != REFERENCE:
                backend = self._setup.environment.backend
                load_language(implementation.language).require(self._device, backend)
            for each in filter(None, (implementation, case.reference, baseline)):
                self._functions.language(each.language)
        except Unavailable as missing:
            raise Failure("skipped", str(missing)) from None
        self._detector = self._detector or PatchDetector(self._device)
        self._check_fit(needed_bytes(case, stored_oracle=stored_oracle))

    def _check_fit(self, needed: int) -> None:
        if self._setup.mode == "time":
            needed += scratch_bytes(self._protocol, self._device.info)
        if needed > self._device.free_bytes() // 2:
            gc.collect()
            if needed > (free := self._device.free_bytes()):
                raise too_large(needed, free)

    def _reference(self, case: Case) -> Kernel:
        with blaming_reference():
            kernel = self._load(case, case.reference, for_oracle=True)
        if case.problem_kind and self._detector:
            self._detector.watch(*namespaces_of(self._functions.load(case.reference).function))
        return kernel

    def _load(self, case: Case, implementation: Implementation, for_oracle: bool = False) -> Kernel:
        kernel = self._functions.kernel(case, implementation, for_oracle=for_oracle)
        self._check_for_patches()
        return kernel

    @contextlib.contextmanager
    def _step(self, ticket: int) -> Iterator[Trial]:
        trial = self._rows[ticket].trial
        assert trial, "no row is open"
        try:
            yield trial
        except Failure:
            self._check_for_patches()
            raise
        self._device.rest()

    @contextlib.contextmanager
    def _detecting_patches(self) -> Iterator[None]:
        """Within this, no verdict, good or bad, stands if the kernel has patched the checks."""
        try:
            yield
        except Failure:
            self._check_for_patches()
            raise
        self._check_for_patches()

    def _check_for_patches(self) -> None:
        if self._detector:
            self._detector.check()

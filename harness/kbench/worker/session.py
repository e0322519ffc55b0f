"""What a worker does for the parent: one row at once, or a row in steps."""

import contextlib
import gc
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import torch

from kbench import heartbeat
from kbench.engine.check.oracle import LiveOracle, Oracle
from kbench.engine.check.own_check import OwnCheck
from kbench.engine.check.reference import blaming_reference
from kbench.engine.check.tamper import PatchDetector
from kbench.engine.kernel import Kernel, KernelContext
from kbench.engine.language import Language
from kbench.engine.timing.sampler import scratch_bytes
from kbench.engine.trial import Trial
from kbench.model.case import REFERENCE, Case, Implementation
from kbench.model.memory import needed_bytes
from kbench.model.options import WorkerSetup
from kbench.model.outcome import Failure, Outcome
from kbench.model.protocols import PROTOCOLS
from kbench.plugins import Unavailable
from kbench.worker.backends import load_language, open_device
from kbench.worker.loader import enter_checkout, load_function
from kbench.worker.sources import SourceTracker
from kbench.worker.stored_oracle import StoredOracle


class _LoadedFunction:
    """A function from a file, with what it keeps from one case to the next."""

    def __init__(self, implementation: Implementation, language: Language) -> None:
        self.sources = SourceTracker(implementation.path)
        self._context = KernelContext(language, self.sources.watch)
        with self._context.active(), self.sources.watch():
            self.function = load_function(implementation)

    def kernel(self, case: Case, implementation: Implementation) -> Kernel:
        return Kernel(
            self.function,
            case,
            self._context,
            label=implementation.label,
            tunables=implementation.tunables,
            is_reference=implementation.name == REFERENCE,
        )


class Session:
    """After any failure but `skipped`, the process can no longer be trusted: replace it."""

    def __init__(self, setup: WorkerSetup) -> None:
        if setup.cpus:
            os.sched_setaffinity(0, setup.cpus)
            torch.set_num_threads(min(len(setup.cpus), torch.get_num_threads()))
        if setup.checkout:
            enter_checkout(setup.checkout)
        self._setup = setup
        self._protocol = PROTOCOLS[setup.protocol]
        self._device = open_device(setup.environment)
        self._languages: dict[str, Language] = {}
        self._functions: dict[object, _LoadedFunction] = {}
        self._detector: PatchDetector | None = None
        self._kernel: Kernel | None = None
        self._sources: SourceTracker | None = None
        self._trial: Trial | None = None
        self._judged_by: dict[str, str] = {}

    def run(self, case: Case, implementation: Implementation, paired: bool) -> Outcome:
        """Run a whole row. `paired` times it in turns with the reference, for a speedup."""
        try:
            with self._detecting_patches():
                trial, reference = self._open(case, implementation, None)
                if trial.timed:
                    trial.measure(reference if paired else None)
                elif self._setup.mode == "profile":
                    trial.profile(f"{case.name}/{implementation.name}")
                return self._with_sources(trial.close())
        except Failure as failure:
            return self._failed(failure)

    def store_oracle(self, case: Case, folder: Path) -> None:
        with self._detecting_patches():
            self._begin(case, case.reference)
            StoredOracle.write(LiveOracle(self._reference(case), check=self._check(case)), folder)

    def open(self, case: Case, implementation: Implementation, oracle: Path) -> Outcome | None:
        """Load a row and put it through the gate. Return its outcome now if it cannot be timed."""
        try:
            with self._detecting_patches():
                self._trial, _ = self._open(case, implementation, oracle)
                self._device.give_back_memory()
                self._device.rest()
        except Failure as failure:
            return self._failed(failure)
        return None if self._trial.timed else self.close()

    def warm(self) -> None:
        with self._step() as trial:
            trial.sampler.warm()

    def block(self, count: int) -> list[float]:
        # Each side of a pair would keep to a core of its own, and cores differ. Pinning briefly
        # moves the calling thread, but leaves the threads that it starts free to use other cores.
        if len(cpus := self._setup.cpus) > 1:
            os.sched_setaffinity(0, cpus[:1])
            os.sched_setaffinity(0, cpus)
        with self._step() as trial:
            return trial.block(count)

    def close(self) -> Outcome:
        with self._detecting_patches(), self._step() as trial:
            self._trial = None
            outcome = self._with_sources(trial.close())
        # The other side of a pair goes on, and may be given a larger case before this one is.
        del trial
        gc.collect()
        self._device.give_back_memory()
        return outcome

    def _open(
        self, case: Case, implementation: Implementation, folder: Path | None
    ) -> tuple[Trial, Kernel | None]:
        self._begin(case, implementation, stored_oracle=folder is not None)
        reference = None if folder else self._reference(case)
        check = self._check(case)
        self._kernel = kernel = self._load(case, implementation)
        self._sources = self._functions[implementation.code].sources
        oracle: Oracle
        if reference:
            oracle = LiveOracle(reference, check=check)
        else:
            assert folder
            oracle = StoredOracle(folder, self._device.torch_device, check)
        trial = Trial(kernel, oracle, self._setup.mode, self._protocol, self._setup.own_processes)
        self._judged_by = trial.judged_by
        trial.gate()
        self._check_for_patches()
        return trial, reference

    def _begin(
        self, case: Case, implementation: Implementation, *, stored_oracle: bool = False
    ) -> None:
        self._kernel = self._sources = self._trial = None
        self._judged_by = {}
        # Languages open first: they set what a kernel's imports read, and must be watched too.
        try:
            if implementation.name != REFERENCE:
                backend = self._setup.environment.backend
                load_language(implementation.language).require(self._device, backend)
            self._language(implementation.language)
            self._language(case.reference.language)
        except Unavailable as missing:
            raise Failure("skipped", str(missing)) from None
        self._detector = self._detector or PatchDetector(self._device)
        self._check_fit(needed_bytes(case, stored_oracle=stored_oracle))

    def _language(self, name: str) -> Language:
        if name not in self._languages:
            heartbeat.beat(f"loading {name}")
            self._languages[name] = load_language(name)(self._device)
            gc.freeze()
        return self._languages[name]

    def _check_fit(self, needed: int) -> None:
        if self._setup.mode == "time":
            needed += scratch_bytes(self._protocol, self._device.info)
        if needed > self._device.free_bytes() // 2:
            gc.collect()
            if needed > (free := self._device.free_bytes()):
                raise Failure(
                    "skipped",
                    f"needs {needed:,} bytes ({needed / 2**30:.1f} GiB) with its oracle; "
                    f"the device has {free / 2**30:.0f} GiB free",
                )

    def _reference(self, case: Case) -> Kernel:
        with blaming_reference():
            return self._load(case, case.reference)

    def _check(self, case: Case) -> OwnCheck | None:
        if case.check is None:
            return None
        try:
            function = self._loaded(case.check).function
        except Failure as failure:
            raise Failure("invalid_reference", f"the `check` does not load: {failure}") from None
        return OwnCheck(function, case, case.check.label)

    def _load(self, case: Case, implementation: Implementation) -> Kernel:
        kernel = self._loaded(implementation).kernel(case, implementation)
        self._check_for_patches()
        return kernel

    def _loaded(self, implementation: Implementation) -> _LoadedFunction:
        if implementation.code not in self._functions:
            language = self._language(implementation.language)
            self._functions[implementation.code] = _LoadedFunction(implementation, language)
        return self._functions[implementation.code]

    def _with_sources(self, outcome: Outcome) -> Outcome:
        return replace(outcome, sources=self._sources.files() if self._sources else ())

    def _failed(self, failure: Failure) -> Outcome:
        """The failure, with what is known of the kernel if that was loaded."""
        outcome = failure.outcome()
        if kernel := self._kernel:
            labels = kernel.context.labels() | self._judged_by
            outcome = replace(outcome, tunables=kernel.binding.tunables, labels=labels)
        return self._with_sources(outcome)

    @contextlib.contextmanager
    def _step(self) -> Iterator[Trial]:
        assert self._trial, "no row is open"
        yield self._trial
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

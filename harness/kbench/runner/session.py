"""What a worker does for the supervisor: one row at once, or a row in steps."""

import contextlib
import gc
import os
from collections.abc import Iterator
from pathlib import Path

import torch

from kbench.check.oracle import LiveOracle, Oracle, StoredOracle, blaming_reference
from kbench.check.tamper import Seal
from kbench.outcome import Failure, Outcome
from kbench.plugins import Unavailable
from kbench.runner import compile_reports, pulse
from kbench.runner.backends import open_device, require_language
from kbench.runner.kernel import Code, Kernel
from kbench.runner.language import Language, open_language
from kbench.runner.loader import enter_checkout
from kbench.runner.setup import Setup
from kbench.runner.trial import Trial, describe
from kbench.spec.memory import needed_bytes
from kbench.spec.model import REFERENCE, Case, Implementation
from kbench.timing.protocols import PROTOCOLS
from kbench.timing.sampler import scratch_bytes


class Session:
    """After any failure but `skipped`, the process can no longer be trusted: replace it."""

    def __init__(self, setup: Setup) -> None:
        if setup.cpus:
            os.sched_setaffinity(0, setup.cpus)
            torch.set_num_threads(min(len(setup.cpus), torch.get_num_threads()))
        if setup.checkout:
            enter_checkout(setup.checkout)
        self._setup = setup
        self._device = open_device(setup.environment)
        self._languages: dict[str, Language] = {}
        self._codes: dict[tuple[object, ...], Code] = {}
        self._seal: Seal | None = None
        self._kernel: Kernel | None = None
        self._trial: Trial | None = None

    def run(self, case: Case, implementation: Implementation, paired: bool) -> Outcome:
        """A whole row. `paired` times it in turns with the reference, for a speedup."""
        try:
            with self._judging():
                trial, reference = self._open(case, implementation, None)
                if trial.timed:
                    trial.measure(reference if paired else None)
                elif self._setup.mode == "profile":
                    trial.profile(f"{case.name}/{implementation.name}")
                return trial.close()
        except Failure as failure:
            return describe(self._kernel, failure)

    def store_oracle(self, case: Case, folder: Path) -> None:
        with self._judging():
            self._begin(case, case.reference)
            StoredOracle.write(LiveOracle(self._reference(case)), folder)

    def open(self, case: Case, implementation: Implementation, folder: Path | None) -> bool:
        """Load it and put it through the gate. Returns whether it can be timed."""
        with self._judging():
            self._trial, _ = self._open(case, implementation, folder)
            self._device.give_back_memory()
            self._device.rest()
        return self._trial.timed

    def warm(self) -> None:
        with self._step() as trial:
            trial.sampler.warm()

    def block(self, count: int) -> list[float]:
        with self._step() as trial:
            return trial.block(count)

    def close(self) -> Outcome:
        with self._judging(), self._step() as trial:
            self._trial = None
            outcome = trial.close()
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
        self._kernel = kernel = self._load(case, implementation)
        oracle: Oracle
        if reference:
            oracle = LiveOracle(reference)
        else:
            assert folder
            oracle = StoredOracle(folder, self._device.torch_device)
        trial = Trial(kernel, oracle, self._setup)
        trial.gate()
        self._check_seal()
        return trial, reference

    def _begin(
        self, case: Case, implementation: Implementation, *, stored_oracle: bool = False
    ) -> None:
        self._kernel = self._trial = None
        # Languages first: they set what a kernel's imports read, and the seal must cover them.
        try:
            if implementation.name != REFERENCE:
                backend = self._setup.environment.backend
                require_language(self._device, backend, implementation.language)
            self._language(implementation.language)
            self._language(case.reference.language)
        except Unavailable as missing:
            raise Failure("skipped", str(missing)) from None
        self._seal = self._seal or Seal(self._device)
        self._check_fit(needed_bytes(case, stored_oracle=stored_oracle))

    def _language(self, name: str) -> Language:
        if name not in self._languages:
            pulse.beat(f"loading {name}")
            self._languages[name] = open_language(name, self._device)
            compile_reports.prepare(name)
            gc.freeze()
        return self._languages[name]

    def _check_fit(self, needed: int) -> None:
        if self._setup.mode == "time":
            needed += scratch_bytes(PROTOCOLS[self._setup.protocol], self._device.info)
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

    def _load(self, case: Case, implementation: Implementation) -> Kernel:
        key = (implementation.path, implementation.function, implementation.language)
        if key not in self._codes:
            self._codes[key] = Code(implementation, self._language(implementation.language))
        kernel = self._codes[key].for_case(case, implementation)
        self._check_seal()
        return kernel

    @contextlib.contextmanager
    def _step(self) -> Iterator[Trial]:
        assert self._trial, "no row is open"
        yield self._trial
        self._device.rest()

    @contextlib.contextmanager
    def _judging(self) -> Iterator[None]:
        """No verdict, good or bad, stands if the kernel has tampered with the judge."""
        try:
            yield
        except Failure as failure:
            self._check_seal()
            if kernel := self._kernel:
                raise kernel.code.language.explain(failure, kernel.case) from None
            raise
        self._check_seal()

    def _check_seal(self) -> None:
        if self._seal:
            self._seal.check()

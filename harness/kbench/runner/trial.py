"""One implementation on one case, from the gate to the closing guards."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from time import monotonic

from kbench.check.oracle import Answer, Oracle, blaming_reference, with_own_tolerances
from kbench.check.ordering import check_waits_for_its_inputs
from kbench.check.subject import CheckedSubject
from kbench.check.unseen import check_unseen
from kbench.outcome import Failure, KernelReport, Outcome
from kbench.runner import compile_reports
from kbench.runner.kernel import Kernel
from kbench.runner.setup import Setup
from kbench.spec.formula import mismatch
from kbench.spec.model import REFERENCE
from kbench.timing.measure import Measurement, conclude, measure
from kbench.timing.protocols import PROTOCOLS
from kbench.timing.sampler import Sampler

_UNTIMED_REPEATS = 3  # a race gets a few chances to show, even with no timed calls to check


class _Baseline(CheckedSubject):
    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        with blaming_reference(), super().active():
            yield


class Trial:
    """Raises `Failure` at the first thing that is wrong."""

    def __init__(self, kernel: Kernel, oracle: Oracle, setup: Setup) -> None:
        self._kernel = kernel
        self._oracle = oracle
        self._setup = setup
        self._language = kernel.code.language
        self._device = self._language.device
        role = "the reference" if kernel.implementation.name == REFERENCE else "the kernel"
        self._subject = CheckedSubject(kernel, self._held_to(oracle.seeded), role)
        self._labels = {"oracle_dtype": oracle.seeded.oracle_dtype}
        self._reports: list[KernelReport] = []
        self._samples: list[float] = []
        self._measurement: Measurement | None = None
        self.timed = setup.mode == "time" and not self._language.untimed_because

    def gate(self) -> None:
        subject = self._subject
        subject.check_call(around=self._kernel.code.sources.watch())
        self._language.confirm()
        if not self._language.interpreted:
            subject.check_call(around=self._observing())
            for _ in range(0 if self.timed else _UNTIMED_REPEATS):
                subject.check_call()
            if self._device.asynchronous:
                check_waits_for_its_inputs(subject)
        if centred := self._oracle.redraw("centred"):
            subject.check_call(self._held_to(centred))

    @cached_property
    def sampler(self) -> Sampler:
        return self._sampler_of(self._subject)

    def measure(self, reference: Kernel | None) -> None:
        began = monotonic()
        self.sampler.warm()
        baseline = None
        if reference and not reference.code.language.untimed_because:
            baseline = self._sampler_of(_Baseline(reference, self._oracle.seeded, "the reference"))
            baseline.warm()
        self._measurement = measure(self.sampler, baseline)
        self._labels["sampling_s"] = f"{monotonic() - began:.3f}"

    def block(self, count: int) -> list[float]:
        samples = self.sampler.block(count)
        self._samples += samples
        return samples

    def profile(self, label: str) -> None:
        """The gate's calls have warmed it."""
        subject = self._subject
        with subject.active():
            subject.arm([0])
            work = subject.work([0])
            self._device.synchronize()
            with self._device.profiling(label):
                work()
                self._device.synchronize()
            subject.verify([0])

    def close(self) -> Outcome:
        subject = self._subject
        if self._samples:
            self._measurement = conclude(self.sampler, self._samples, "max_samples")
        with subject.active():
            subject.audit()
        if fresh := self._oracle.redraw("fresh"):
            bracket = self.sampler.single_call_bracket() if self._measurement else None
            check_unseen(subject, self._held_to(fresh), bracket)
        return self._outcome()

    def _held_to(self, answer: Answer) -> Answer:
        """A case's own tolerance is for its candidates: the reference may well exceed it."""
        if self._kernel.implementation.name == REFERENCE:
            return answer
        return with_own_tolerances(answer, self._kernel.case)

    def _sampler_of(self, subject: CheckedSubject) -> Sampler:
        protocol = PROTOCOLS[self._setup.protocol]
        return Sampler(self._device, subject, protocol, own_processes=self._setup.own_processes)

    @contextlib.contextmanager
    def _observing(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            stack.enter_context(self._language.noting(self._labels))
            if self._setup.mode == "time":
                language = self._kernel.implementation.language
                watcher = compile_reports.observe(language, self._device.info)
                self._reports = stack.enter_context(watcher)
            yield

    def _outcome(self) -> Outcome:
        case, answer, found = self._kernel.case, self._subject.seeded, self._measurement
        moved = self._subject.slot_bytes + sum(answer.values[name].nbytes for name in case.mutates)
        warnings = set(found.warnings if found else ())
        if any(right.weak for right in answer.expected.values()):
            warnings.add("weak_case")
        if mismatch(case.bytes_per_call, moved):
            warnings.add("formula_mismatch")
        outcome = describe(self._kernel)
        return replace(
            outcome,
            status="passed" if found else "checked",
            reason=None if self._setup.mode == "check" else self._language.untimed_because,
            warnings=tuple(sorted(warnings)),
            timing=found.timing if found else None,
            speedup=found.speedup if found else None,
            accuracy=self._subject.accuracy,
            bytes_per_call=moved if case.bytes_per_call is None else case.bytes_per_call,
            labels={**outcome.labels, **self._labels, **(self.sampler.labels if found else {})},
            kernels=tuple(self._reports),
        )


def describe(kernel: Kernel | None, failure: Failure | None = None) -> Outcome:
    """What is known of a row without a time. `kernel` is None if it never loaded."""
    outcome = Outcome("checked")
    if failure:
        outcome = Outcome(failure.status, failure.reason, accuracy=failure.accuracy)
    if kernel is None:
        return outcome
    code = kernel.code
    return replace(
        outcome,
        sources=code.sources.files(),
        tunables=kernel.binding.tunables,
        labels=code.labels(),
    )

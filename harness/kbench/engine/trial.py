"""One kernel on one workload, from the gate to the closing guards."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from time import monotonic

from kbench.engine.check import impostors
from kbench.engine.check.answer import Answer, with_own_tolerances
from kbench.engine.check.guards import check_unseen, check_waits_for_its_inputs, privately_kept
from kbench.engine.check.oracle import Oracle, Redraw
from kbench.engine.check.subject import CheckedSubject
from kbench.engine.compiling import observe
from kbench.engine.kernel import Kernel
from kbench.engine.launches import Launches, record_launches
from kbench.engine.timing.conclusion import Measurement, sample_warnings, timing_of
from kbench.engine.timing.measure import Budget, Series
from kbench.engine.timing.sampler import Sampler
from kbench.model.memory import formula_is_off, tensor_bytes
from kbench.model.options import Mode
from kbench.model.outcome import (
    Failure,
    KernelReport,
    Outcome,
    as_baseline_failure,
    as_reference_failure,
)
from kbench.model.protocols import PROTOCOLS, Protocol
from kbench.stats.pairs import uninterrupted

_UNTIMED_REPEATS = 3  # A race gets a few chances to show, even with no timed calls to check.
_OWN_COPY = (
    "cache_warm: it is right without reading {names}, so it probably keeps one copy of its own, "
    "which stays in the cache; make that copy in a `setup`, from an input with `static: true`"
)


class _Baseline(CheckedSubject):
    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        try:
            with super().active():
                yield
        except Failure as failure:
            if self.kernel.is_reference:
                raise as_reference_failure(failure) from None
            raise as_baseline_failure(failure) from None


class Trial:
    """Call `gate`, then `pair` and `visit`, `block` or `profile` as wanted, and last `close`.

    Each raises `Failure` at the first thing that is wrong. `own_processes` is how many of kbench's
    processes have the device open, so that they are not taken for a neighbour.
    """

    def __init__(
        self,
        kernel: Kernel,
        oracle: Oracle,
        mode: Mode = "time",
        protocol: Protocol = PROTOCOLS["cold"],
        own_processes: int = 1,
    ) -> None:
        self._kernel = kernel
        self._oracle = oracle
        self._mode = mode
        self._language = kernel.language
        self._device = self._language.device
        self._sampler_of = partial(
            Sampler, self._device, protocol=protocol, own_processes=own_processes
        )
        self._subject = CheckedSubject(kernel, self._with_tolerances(oracle.seeded), oracle.check)
        self._impostors = oracle.seeded.impostors
        self.judged_by = self._judged_by()
        self._labels = dict(self.judged_by)
        self._reports: list[KernelReport] = []
        self._samples: list[float] = []
        self._baseline: Sampler | None = None
        self._series: Series | None = None
        self._sampling_s = 0.0
        self._proven = False
        self._rings = protocol.batched and protocol.cache != "warm"
        self._peak_bytes: int | None = None
        self._launches = Launches()
        self._kept_copies: list[str] = []
        self.call_s = 0.0  # The gate finds roughly how long a call takes.
        self._measurement: Measurement | None = None
        self.timed = mode == "time" and not self._language.untimed_because

    def gate(self, *, proven: bool = False) -> None:
        """A kernel that is `proven` elsewhere gets one call here. Timed calls are still checked."""
        subject, self._proven = self._subject, proven
        subject.check_call(first=True)
        self._language.confirm()
        if proven:
            return
        if not self._language.interpreted:
            subject.check_call(around=self._observing())
            for _ in range(0 if self.timed else _UNTIMED_REPEATS):
                subject.check_call()
            if self._device.asynchronous:
                check_waits_for_its_inputs(subject)
        self._check_on("centred")
        if self._impostors:
            self._check_on("rescaled")
        # A tolerance is the user's own word on what is close enough, so it gets only the warning.
        lax = impostors.ALL_ZEROS in self._impostors and not self._kernel.is_reference
        if lax and (self._oracle.check or not self._kernel.workload.own_tolerances):
            raise Failure("invalid_reference", f"this case proves nothing, as {self._weakness()}")

    @cached_property
    def sampler(self) -> Sampler:
        return self._sampler_of(self._subject)

    def pair(self, baseline: Kernel, oracle: Oracle | None = None) -> None:
        """Have the visits take turns with this kernel, for a speedup. Its oracle may differ."""
        if not baseline.language.untimed_because:
            answer = self._with_tolerances((oracle or self._oracle).seeded, baseline)
            subject = _Baseline(baseline, answer, self._oracle.check)
            if not baseline.is_reference:
                subject.check_call()  # A first call may compile.
            self._baseline = self._sampler_of(subject)

    def visit(self, budget: Budget, own_processes: int = 1, *, after_another: bool = False) -> bool:
        """Sample for a short while, and say whether that was the last visit."""
        began = monotonic()
        if self._series is None:
            for sampler in filter(None, (self.sampler, self._baseline)):
                sampler.warm()
            self._series = Series(self.sampler, self._baseline, budget)
        self._measurement = self._series.visit(own_processes, after_another=after_another)
        self._sampling_s += monotonic() - began
        self._labels["sampling_s"] = f"{self._sampling_s:.3f}"
        return self._measurement is not None

    def block(self, count: int) -> list[float]:
        samples = self.sampler.block(count)
        self._samples += samples
        return samples

    def profile(self, label: str) -> None:
        """Make one call under the profiler. The gate's calls have already warmed the kernel."""
        subject = self._subject
        with subject.active():
            subject.arm([0])
            work = subject.work([0])
            self._device.synchronize()
            with self._device.profiling(label):
                work()
                self._device.synchronize()
            subject.verify([0])

    @property
    def counts_the_host(self) -> bool:
        """Once warm, whether the host's share of a launch is in its time or its baseline's."""
        return any(each.counts_the_host for each in filter(None, (self.sampler, self._baseline)))

    def close(self, *, why_no_launches: str | None = None, after_another: bool = False) -> Outcome:
        """A timed row's launches are recorded, unless there is a reason not to."""
        subject = self._subject
        self._series = self._baseline = None  # The last check needs their memory.
        if self._samples:
            samples = uninterrupted(self._samples) or self._samples
            timing = timing_of(self.sampler, [samples], "max_samples")
            warnings = frozenset(self.sampler.warnings | sample_warnings(timing))
            self._measurement = Measurement(timing, None, warnings)
        with subject.active():
            subject.audit()
        subject.shrink()
        if self._measurement and not self._proven:
            if after_another:  # The kernel may plan or allocate for this case again.
                subject.check_call()
            self._peak_bytes = subject.peak_bytes()
            self._launches = self._record_launches(why_no_launches)
            if self._rings and subject.seeded.judged:
                self._kept_copies = privately_kept(subject)
            subject.shrink()
        if not self._proven and (fresh := self._oracle.redraw("fresh")):
            bracket = self.sampler.single_call_bracket() if self._measurement else None
            check_unseen(subject, self._with_tolerances(fresh), bracket)
        return self._outcome()

    def _record_launches(self, why_not: str | None) -> Launches:
        if why_not:
            return Launches(why_none=why_not)
        began = monotonic()
        launches = record_launches(self.sampler, self._language)
        self._labels["profiling_s"] = f"{monotonic() - began:.3f}"
        return launches

    def _check_on(self, kind: Redraw) -> None:
        self._subject.shrink()
        if answer := self._oracle.redraw(kind):
            self._subject.check_call(self._with_tolerances(answer))
            self._impostors &= answer.impostors

    def _weakness(self) -> str:
        checked = self._oracle.check is not None
        return impostors.describe(self._impostors, self._kernel.workload, checked=checked)

    def _judged_by(self) -> dict[str, str]:
        answer, check = self._subject.seeded, self._oracle.check
        if not answer.judged:
            return {}
        rules = sorted({right.rule for right in answer.expected.values()})
        labels = {
            "rule": f"check {check.label}" if check else ", ".join(rules),
            "precision": self._kernel.workload.precision,
            "oracle_dtype": answer.oracle_dtype,
        }
        return {name: value for name, value in labels.items() if value}

    def _with_tolerances(self, answer: Answer, kernel: Kernel | None = None) -> Answer:
        """A case's own tolerance is for its candidates: the reference may well exceed it."""
        if (kernel or self._kernel).is_reference or self._oracle.check:
            return answer
        return with_own_tolerances(answer, self._kernel.workload)

    @contextlib.contextmanager
    def _observing(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            stack.enter_context(self._language.record_labels(self._labels))
            if self._mode == "time":
                self._reports = stack.enter_context(observe(self._language.watch_launches))
            began = monotonic()
            yield
            self._device.synchronize()
            self.call_s = monotonic() - began

    def _outcome(self) -> Outcome:
        workload, answer, found = self._kernel.workload, self._subject.seeded, self._measurement
        shapes = {name: tuple(right.values.shape) for name, right in answer.expected.items()}
        outputs = tuple(replace(each, shape=shapes[each.name]) for each in workload.outputs)
        moved = tensor_bytes(replace(workload, outputs=outputs))
        warnings = set(found.warnings if found else ())
        remarks = [None if self._mode == "check" else self._language.untimed_because]
        if self._impostors:
            remarks.append(f"weak_case: {self._weakness()}")
        if self._impostors or any(r.constant or r.residue for r in answer.expected.values()):
            warnings.add("weak_case")
        if answer.narrow:
            warnings.add("narrow_oracle")
        if moved is not None and formula_is_off(workload.bytes_per_call, moved):
            warnings.add("formula_mismatch")
        if self._kept_copies:
            warnings.add("cache_warm")
            remarks.append(_OWN_COPY.format(names=", ".join(self._kept_copies)))
        if not answer.judged:
            warnings.add("unchecked")
        setup = self._kernel.setup
        labels = {**self._kernel.context.labels(), **self._labels}
        return Outcome(
            status=("passed" if answer.judged else "timed") if found else "checked",
            reason="\n".join(filter(None, remarks)) or None,
            warnings=tuple(sorted(warnings)),
            timing=found.timing if found else None,
            speedup=found.speedup if found else None,
            accuracy=self._subject.accuracy if answer.judged else None,
            bytes_per_call=moved if workload.bytes_per_call is None else workload.bytes_per_call,
            tunables=self._kernel.tunables,
            labels={**labels, **self.sampler.labels, **found.labels} if found else labels,
            kernels=tuple(self._reports),
            peak_bytes=self._peak_bytes,
            setup_ns=setup.time_ns if setup else None,
            launches=self._launches.launches,
            idle_share=self._launches.idle_share,
            why_no_launches=self._launches.why_none,
        )

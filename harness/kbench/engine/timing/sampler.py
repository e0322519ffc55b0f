"""Taking samples of one implementation under one protocol."""

import itertools
import math
import typing
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import partial
from statistics import median
from time import perf_counter_ns, sleep

from kbench import heartbeat
from kbench.engine.timing.bracket import Bracket, Reading
from kbench.engine.timing.spans import SpanTimer, TracedSample, open_trace
from kbench.engine.timing.timer import Clock, open_timer
from kbench.model.launches import DROPPED_SAMPLES, IN_THE_PROFILER
from kbench.model.outcome import Failure
from kbench.model.protocols import KERNEL_SPANS, KERNELBENCH_FILL_BYTES, Protocol
from kbench.plugins import Device, DeviceInfo, Telemetry
from kbench.stats.pairs import Interrupted
from kbench.tracing import CannotTrace, Trace, TracedCall

_WARM_AT_LEAST_NS, _WARM_AT_MOST_NS = 20e6, 100e6
_WARM_BRIEFLY_NS = 10e6
_STEADY_SHARE = 0.02
_BATCH_NS, _LONGEST_BATCH_NS = 8e6, 20e6  # A batch must dilute its first, coldest call.
_RING_BYTES = 32 << 20
_MAX_SLOTS = 256
_MAX_CALLS = 1024
_MAX_QUEUED_CALLS = 32  # More could fill the launch queue behind the hold.
_LOWEST_CLOCK_SHARE = 0.75  # nvbench uses the same share of the default clock.
_FIRST_PAUSE_NS, _LONGEST_PAUSE_NS, _ALL_PAUSES_NS = 50e6, 400e6, 2e9
_STRAY_FAULTS = 32  # The interpreter itself can cause this many.
_FAULT_RETRIES = 10  # A kernel that faults in more samples in a row really has that cost.
_WAITING_SHARE = 0.05
_TRACE_TRIES = 3
_DROPPED_SHARE = 0.1
_WAKING_NS = 100e3  # A sleeping thread takes up to this long to start, even on an idle core.
_T = typing.TypeVar("_T")


class Subject(typing.Protocol):
    """What is timed: calls on numbered sets of buffers, the slots.

    One sample goes `arm`, `withhold`, `supply`, `settle`, the work, `peek` and `verify`. Only the
    work is timed. Where the stream is not held, `withhold` and `supply` are left out.
    """

    slot_bytes: int  # This counts one slot's inputs and outputs.
    shares_outputs: bool  # This turns true once calls on two slots have returned the same memory.

    @property
    def unbatchable(self) -> str | None:
        """What would have to be done between the calls of a batch, if anything would."""

    def active(self) -> AbstractContextManager[None]:
        """The context that every other method is called within."""

    def grow(self, count: int) -> None:
        """Have exactly this many slots, each with buffers of its own."""

    def work(self, order: Sequence[int]) -> Callable[[], None]:
        """A function that makes one call on each of these slots in turn, and does nothing else."""

    def capture(self, order: Sequence[int]) -> Callable[[], None] | None:
        """The same calls as a graph's replay, or None unless the replay does all of their work."""

    def arm(self, indices: Sequence[int]) -> None:
        """Undo whatever the last call did to these slots' inputs."""

    def withhold(self, index: int) -> None:
        """Leave nothing worth reading in a slot's inputs, and wait until that is so."""

    def supply(self, index: int) -> None:
        """Queue a copy of the slot's right inputs, without waiting for the device."""

    def settle(self) -> None:
        """After the eviction, make the host ready for the work, without touching the buffers."""

    def peek(self, indices: Sequence[int]) -> None:
        """Note what the last slot's outputs hold as the timer stops, without waiting."""

    def verify(self, indices: Sequence[int], *, keep: bool = False) -> None:
        """Raise `Failure` unless these slots' outputs are right, and then spoil them.

        With `keep`, what the calls returned must stay allocated, because a graph writes there.
        """


@dataclass(frozen=True)
class _Batch:
    work: Callable[[], None]
    indices: tuple[int, ...]  # The batch uses these slots, and ends on the last of them.


class Sampler:
    def __init__(
        self,
        device: Device,
        subject: Subject,
        protocol: Protocol,
        *,
        own_processes: int = 1,
        clock: Clock = perf_counter_ns,
        sleep: Callable[[float], None] = sleep,
    ) -> None:
        if protocol.batched and subject.unbatchable:
            raise Failure("skipped", f"--protocol {protocol.name} cannot {subject.unbatchable}")
        self.device = device
        self.protocol = protocol
        self.bracket = Bracket(device, open_timer(protocol.timer, device, clock), clock)
        self.calls_per_sample = 1
        self.warnings: set[str] = set()
        self.labels: dict[str, str] = {}
        self.paused_ns = 0.0  # Pauses let a throttled device recover.
        self.profiler_ns = 0.0  # Starting the profiler and reading its records took this long.
        self.contended = False  # It holds for the present visit.
        self._sleep = sleep
        self._subject = subject
        self._own_processes = own_processes
        self._waited_ns = 0.0
        self._batches: typing.Iterator[_Batch] = iter(())
        self._graphed = False
        self._fault_retries = _FAULT_RETRIES
        self._host_ns: list[float] = []
        self._call_host_ns = 0.0
        self._spans: SpanTimer | None = None

    @property
    def host_ns(self) -> float:
        """How long one call takes to return."""
        return self._call_host_ns if self._graphed else median(self._host_ns)

    @property
    def counts_the_host(self) -> bool:
        """Whether the host's share of a launch is in the samples."""
        return not self.bracket.holds

    @property
    def resolution_ns(self) -> float:
        return self.bracket.timer.resolution_ns / self.calls_per_sample

    def warm(self, *, briefly: bool = False) -> None:
        """Warming `briefly` is for a device that has been busy until just now."""
        with self._subject.active():
            self._use([[0]])
            if self.protocol.warmup_calls:
                for _ in range(self.protocol.warmup_calls):
                    self._sample()
            else:
                self._learn_host_time()
                if self.protocol.batched:
                    self._plan_batches()
                self._warm_until_steady(_WARM_BRIEFLY_NS if briefly else _WARM_AT_MOST_NS)
            if self.protocol.timer == KERNEL_SPANS:
                # The host's times stay those of the warm-up, as the profiler would lengthen them.
                take = partial(self._traced, partial(open_trace, self.device))
                self._spans = SpanTimer(take, is_cpu=self.device.info.is_cpu)
                self._spans.learn()
            else:
                self._host_ns.clear()
        self.device.telemetry()

    def resume(self, own_processes: int) -> None:
        """Go on after other rows have had the device, whose use of it was no disturbance."""
        self._own_processes = own_processes
        self.contended = False
        self.device.telemetry()

    def block(self, count: int) -> list[float]:
        """Return `count` times of one call. A block far below the default clock is retaken."""
        pause_ns = _FIRST_PAUSE_NS
        with self._subject.active():
            while True:
                samples = self._samples(count)
                state = self.device.telemetry()
                if not _is_far_too_slow(state) or self.paused_ns >= _ALL_PAUSES_NS:
                    break
                self._pause(pause_ns)
                pause_ns = min(2 * pause_ns, _LONGEST_PAUSE_NS)
        if self._subject.shares_outputs:
            self.warnings.add("cache_warm")
        if state.throttled:
            self.warnings.add("throttled")
        self.contended |= state.contended
        if state.contended or state.processes > self._own_processes:
            self.warnings.add("device_shared")
        if self.bracket.host_sync:
            self.warnings.add("host_sync")
        if state.clock_mhz:
            self.labels["clock_mhz"] = str(state.clock_mhz)
        return samples

    def single_call_bracket(self) -> Bracket:
        """The bracket, set for one call whatever the protocol. Sampling is over after this."""
        self._batches = iter(())
        self.bracket.expect(self._call_host_ns)
        return self.bracket

    def trace_one_call(self, start_trace: Callable[[], Trace]) -> TracedCall:
        """Record one call, made as a sample's is. Sampling is over after this."""
        if self.protocol.held:
            self.bracket.expect(self._call_host_ns)
        with self._subject.active():
            self._use([[0]])
            try:
                calls = (self._traced(start_trace, 1)[0].call for _ in range(_TRACE_TRIES))
                return next((call for call in calls if call is not None), None)
            except CannotTrace as error:
                failure = error  # Raised in here, it would count as the kernel's.
            finally:
                self._batches = iter(())
        raise failure

    def _samples(self, count: int) -> list[float]:
        if not (timer := self._spans):
            return [self._sample() for _ in range(count)]
        spans = timer.spans(count)
        if timer.dropped:
            self.labels[DROPPED_SAMPLES] = str(timer.dropped)
        self.warnings.discard("launches_vary")
        if timer.dropped > _DROPPED_SHARE * timer.kept:
            self.warnings.add("launches_vary")
        return [span / self.calls_per_sample for span in spans]

    def _traced(self, start_trace: Callable[[], Trace], count: int) -> list[TracedSample]:
        readings = []
        trace = self._in_the_profiler(start_trace)
        try:
            while count:
                reading = self._read(trace)
                readings.append((reading, self.bracket.holds))
                count -= not reading.lapsed
        except BaseException:
            with suppress(Exception):  # It is the first error that says what went wrong.
                trace.finish()
            raise
        calls = self._in_the_profiler(trace.finish)
        return [
            TracedSample(call, reading.device_ns if held else None)
            for call, (reading, held) in zip(calls, readings, strict=True)
            if not reading.lapsed
        ]

    def _in_the_profiler(self, step: Callable[[], _T]) -> _T:
        heartbeat.beat(IN_THE_PROFILER)
        began = self.bracket.clock()
        try:
            return step()
        finally:
            self.profiler_ns += self.bracket.clock() - began
            heartbeat.beat("sampling")

    def _pause(self, duration_ns: float) -> None:
        self._sleep(duration_ns / 1e9)
        self.paused_ns += duration_ns
        self.labels["throttle_pauses_s"] = f"{self.paused_ns / 1e9:g}"
        self.device.telemetry()  # What happened in the pause says nothing of the next block.

    def _sample(self) -> float:
        # This ends, because the bracket lengthens its hold and finally drops it.
        while (reading := self._read()).lapsed or self._retry_for(reading.page_faults):
            pass
        self._host_ns.append(reading.host_ns / self.calls_per_sample)
        sample = reading.device_ns / self.calls_per_sample
        waited = self._waited_ns > max(_WAITING_SHARE * reading.device_ns, _WAKING_NS)
        return Interrupted(sample) if waited else sample

    def _retry_for(self, page_faults: int) -> bool:
        """Whether to retake a sample. Our allocations split the heap, so outputs get new pages."""
        if self._fault_retries:
            faulted = page_faults > _STRAY_FAULTS
            self._fault_retries = self._fault_retries - 1 if faulted else _FAULT_RETRIES
            return faulted
        return False

    def _read(self, trace: Trace | None = None) -> Reading:
        batch, subject, device = next(self._batches), self._subject, self.device
        subject.arm(batch.indices)
        # The device idles through the hold, where another stream could do the work untimed.
        if withheld := self.bracket.holds_prelude:
            subject.withhold(batch.indices[-1])
        if self.protocol.cache == "evict":
            device.unpin_cache()

        def prelude() -> None:
            if withheld:
                subject.supply(batch.indices[-1])
            if self.protocol.cache == "evict":
                device.evict()
            elif self.protocol.cache == "fill":
                device.fill(KERNELBENCH_FILL_BYTES)
            self._waited_ns = -device.waited_ns()
            subject.settle()

        work = partial(trace.call, batch.work) if trace else batch.work
        reading = self.bracket.time(work, lambda: subject.peek(batch.indices), prelude)
        self._waited_ns += device.waited_ns()
        subject.verify(batch.indices, keep=self._graphed)
        return reading

    def _use(
        self, orders: Sequence[Sequence[int]], graph: Callable[[], None] | None = None
    ) -> None:
        self._batches = itertools.cycle(
            [
                _Batch(graph or self._subject.work(order), tuple(dict.fromkeys(order[::-1]))[::-1])
                for order in orders
            ]
        )
        self.calls_per_sample = len(orders[0])
        self._graphed = graph is not None

    def _learn_host_time(self) -> None:
        if self.device.asynchronous:
            self._call_host_ns = min(self._read().host_ns for _ in range(2))
            if self.protocol.held:
                self.bracket.expect(self._call_host_ns)

    def _plan_batches(self) -> None:
        call_ns = max(min(self._sample() for _ in range(2)), self.resolution_ns)
        slots = self._ring_size()
        self._subject.grow(slots)
        if call_ns < _BATCH_NS / 4:  # A lone short call reads too long, so time a batch instead.
            self._use([[call % slots for call in range(8)]])
            self.bracket.expect(8 * self._call_host_ns)
            call_ns = max(min(self._sample() for _ in range(2)), self.resolution_ns)
        calls = max(math.ceil(_BATCH_NS / call_ns), min(slots, int(_LONGEST_BATCH_NS / call_ns)))
        calls = min(calls, _MAX_CALLS)
        if self.device.asynchronous:
            order = [call % slots for call in range(calls)]
            graph = None if self.bracket.host_sync else self._subject.capture(order)
            self.labels["graph"] = "replayed" if graph else "not_captured"
            if graph:
                self._use([order], graph)
                self.bracket.expect(self._call_host_ns)
                return
            calls = min(calls, _MAX_QUEUED_CALLS)
        starts = range(0, slots, calls)
        self._use([[(start + call) % slots for call in range(calls)] for start in starts])
        self.bracket.expect(calls * self._call_host_ns)

    def _ring_size(self) -> int:
        slot_bytes = max(self._subject.slot_bytes, 1)
        needed = math.ceil(_ring_bytes(self.device.info) / slot_bytes)
        slots = 1 if self.protocol.cache == "warm" else min(needed, _MAX_SLOTS)
        if slots < needed or self.protocol.cache == "warm":
            self.warnings.add("cache_warm")
        self.labels["ring_slots"] = str(slots)
        return slots

    def _warm_until_steady(self, at_most_ns: float) -> None:
        began = self.bracket.clock()
        readings = [self._sample()]
        longest_ns = at_most_ns / self._own_processes  # Every process warms the same device.
        while (spent := self.bracket.clock() - began) < longest_ns:
            if spent >= _WARM_AT_LEAST_NS and len(readings) >= 4:
                half = len(readings) // 2
                earlier, later = median(readings[-2 * half : -half]), median(readings[-half:])
                if abs(earlier - later) <= max(_STEADY_SHARE * later, self.resolution_ns):
                    return
            readings.append(self._sample())


def scratch_bytes(protocol: Protocol, device: DeviceInfo) -> int:
    """What timing adds to a case's memory. The kernel and its baseline each have a ring."""
    rings = 2 * _ring_bytes(device) if protocol.batched and protocol.cache != "warm" else 0
    fill = KERNELBENCH_FILL_BYTES if protocol.cache == "fill" else 0
    return 2 * device.cache_bytes + rings + fill


def _ring_bytes(device: DeviceInfo) -> int:
    return max(_RING_BYTES, 2 * device.cache_bytes)


def _is_far_too_slow(state: Telemetry) -> bool:
    """A low clock alone proves nothing: it is read between samples, when the device may idle."""
    if state.throttled and state.clock_mhz and state.default_clock_mhz:
        return state.clock_mhz < _LOWEST_CLOCK_SHARE * state.default_clock_mhz
    return state.throttled

"""`--timer kernels`: a sample is the span of one call's launches, in the device's own record."""

import random
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from kbench.engine.timing.timer import step_of
from kbench.model.outcome import Failure
from kbench.plugins import Device
from kbench.stats.activities import signature, span_ns
from kbench.tracing import CannotTrace, Trace, Traceable, TracedCall

_VOTES, _MOST_VOTES = 3, 12
_SPARE_DROPS = 16
_GAP_SHARE, _GAP_SAMPLES = 0.1, 8
_GAP_NS, _CPU_GAP_NS = 30e3, 200e3  # Events lie this far outside a call's kernels at the very most.
_STEP_READINGS, _STEP_SPIN_NS = 256, 20e3
_USE_EVENTS = "time it with --timer events"


@dataclass(frozen=True)
class TracedSample:
    call: TracedCall
    events_ns: float | None  # The events read this around the call. It is None if not held.


class SpanTimer:
    """`take` makes that many traced calls. Only calls that launch the usual things give samples."""

    def __init__(self, take: Callable[[int], list[TracedSample]], *, is_cpu: bool) -> None:
        self._take = take
        self._usual: Hashable = None
        self._gap_ns = _CPU_GAP_NS if is_cpu else _GAP_NS
        self._unexplained: list[float] = []  # It ends with the first call that the record explains.
        self.kept = self.dropped = 0

    def learn(self) -> None:
        """Find what a call usually launches."""
        votes: Counter[Hashable] = Counter()
        for _ in range(0, _MOST_VOTES, _VOTES):
            calls = [sample.call for sample in self._traced(_VOTES)]
            votes.update(signature(call) for call in calls if call is not None)
            if max(votes.values(), default=0) > 1:
                break
        else:
            why = "no two calls launched the same" if votes else "the profiler kept losing kernels"
            raise Failure("skipped", f"{why}; {_USE_EVENTS}")
        self._usual = votes.most_common(1)[0][0]
        if self._usual == signature(()):
            raise Failure("skipped", f"it launched nothing that was recorded; {_USE_EVENTS}")

    def spans(self, count: int) -> list[float]:
        spans: list[float] = []
        while len(spans) < count:
            for sample in self._traced(count - len(spans)):
                if sample.call is not None and signature(sample.call) == self._usual:
                    spans.append(span_ns(sample.call))
                    self._require_recorded(spans[-1], sample.events_ns)
                    self.kept += 1
                else:
                    self.dropped += 1
            if self.dropped > self.kept + _SPARE_DROPS:
                raise Failure(
                    "skipped",
                    "most calls launched something else than the first ones did, or the profiler "
                    f"lost their kernels; {_USE_EVENTS}",
                )
        return spans

    def _traced(self, count: int) -> list[TracedSample]:
        try:
            return self._take(count)
        except CannotTrace as error:
            raise Failure("skipped", f"{error}; or {_USE_EVENTS}") from None

    def _require_recorded(self, span: float, events_ns: float | None) -> None:
        """Work that no record shows is missing from every sample alike. Only the events see it."""
        if events_ns is None or len(self._unexplained) < self.kept:
            return
        if events_ns - span > self._gap_ns + _GAP_SHARE * span:
            self._unexplained.append(1 - span / events_ns)
        if len(self._unexplained) >= _GAP_SAMPLES:
            raise Failure(
                "skipped",
                f"the record of its launches leaves out {min(self._unexplained):.0%} of every "
                f"call, such as a library's own launches; {_USE_EVENTS}",
            )


def open_trace(device: Device) -> Trace:
    if not isinstance(device, Traceable):
        raise CannotTrace("only the cuda, rocm and opencl backends record their kernels")
    return device.trace()


def measure_span_step(device: Device) -> float | None:
    """The step of the record's clock, which is often finer than that of the device's events.

    Raise `CannotTrace` unless the device gives a record.
    """
    rng, trace = random.Random(0), open_trace(device)
    try:
        device.spin(0)  # Its first call may time itself, with launches of its own.
        for _ in range(_STEP_READINGS):
            trace.call(lambda: device.spin(rng.uniform(0, _STEP_SPIN_NS)))
    finally:
        calls: Sequence[TracedCall] = trace.finish()
    if not (spans := [span_ns(call) for call in calls if call]):
        raise CannotTrace("the profiler recorded no kernels")
    return step_of(spans)

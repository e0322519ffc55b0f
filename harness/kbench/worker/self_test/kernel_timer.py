"""The check of `--timer kernels`, against the device's events. It runs in a worker."""

from collections.abc import Callable
from functools import partial
from statistics import median

from kbench.engine.timing.bracket import Bracket
from kbench.engine.timing.spans import open_trace
from kbench.model.environment import Finding
from kbench.plugins import Device
from kbench.stats.activities import span_ns
from kbench.text import duration
from kbench.tracing import CannotTrace, TracedCall
from kbench.worker.self_test.readings import rounds

_SPIN_NS = 1e6
_SHARE = 0.03
_READINGS = 9


def kernel_timer(device: Device) -> Finding:
    """Two spins make one call. The hold and the eviction before it must not be taken for its."""

    def call() -> None:
        device.spin(_SPIN_NS / 2)
        device.spin(_SPIN_NS / 2)

    for _ in rounds("recording kernels"):
        try:
            traced = _read(device, call)
        except CannotTrace as error:
            return Finding("skipped", f"there is no --timer kernels, as {error}")
        whole = [(kernels, events_ns) for kernels, events_ns in traced if kernels is not None]
        if len(whole) < len(traced) / 2:
            finding = Finding("failed", "the profiler lost the kernels of most calls")
            continue
        if wrong := [kernels for kernels, _ in whole if len(kernels) != 2]:
            names = ", ".join(each.name for each in wrong[0]) or "nothing"
            return Finding("failed", f"a call that launched two spins was recorded as: {names}")
        finding = _compare([(span_ns(kernels), events_ns) for kernels, events_ns in whole])
        if finding.status == "passed":
            break
    return finding


def _read(device: Device, call: Callable[[], None]) -> list[tuple[TracedCall, float]]:
    """Each call's record, with what the events read around that same call."""
    trace, bracket = open_trace(device), Bracket(device)
    try:
        call()
        bracket.expect(bracket.time(call).host_ns)
        work = partial(trace.call, call)
        readings = [bracket.time(work, prelude=device.evict) for _ in range(_READINGS)]
    finally:
        calls = trace.finish()
    return [(each, reading.device_ns) for each, reading in zip(calls, readings, strict=True)]


def _compare(pairs: list[tuple[int, float]]) -> Finding:
    """The events lie outside the kernels, and a busy host only moves them further out."""
    ratios = [span / max(events, 1) for span, events in pairs]
    span, events = pairs[ratios.index(max(ratios))]
    summary = f"the record read {duration(span)} and the events {duration(events)}"
    summary += f": {max(ratios) - 1:+.1%}"
    figures = {"span_ns": float(span), "events_ns": events}
    if max(ratios) < 1 - _SHARE or median(ratios) > 1 + _SHARE:
        return Finding("failed", f"{summary}, where {_SHARE:.0%} is allowed", figures)
    return Finding("passed", summary, figures)

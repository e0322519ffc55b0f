"""The checks of a device's timer and hold. They run in a worker."""

import math
import time
from collections.abc import Callable
from functools import partial
from time import perf_counter_ns

from kbench import heartbeat
from kbench.engine.timing.bracket import Bracket
from kbench.engine.timing.timer import HostTimer, measure_step
from kbench.model.environment import Finding
from kbench.plugins import Device
from kbench.text import duration
from kbench.worker.self_test.readings import LEAST_ROUNDS, doubt, read, rounds, typical

_LONG_NS = 50e6
_LONG_SHARE = 0.03
_SHORT_NS = (10e3, 100e3, 1e6)
_SCALE_NS = 3e6
_PYTHON_NS = 200e3
_LEAD_NS = 100e3
_SHORT_SHARE, _SHORT_FLOOR_NS = 0.05, 1e3
_WAKING_NS = 10e3  # A CPU driver's threads may or may not fall asleep between kernels.
_READINGS = 9
_COARSEST_STEP_NS = 10e3
_SYNCHRONISING_CALLS = 12  # The bracket gives up its hold within this many calls.


def long_call(device: Device) -> Finding:
    """Compare the timer with the host's clock. The host only adds time, so the best try counts."""
    work = _long_work(device)
    # A CPU's backend may rightly count the time that the process used.
    clocks = [perf_counter_ns, *([time.process_time_ns] if device.info.is_cpu else [])]
    tries: list[list[tuple[float, float]]] = [[] for _ in clocks]
    for number in rounds("timing a long call"):
        device.synchronize()
        began = [clock() for clock in clocks]
        start = device.record()
        work()
        stop = device.record()
        device.synchronize()
        ended = [clock() for clock in clocks]
        for each, first, last in zip(tries, began, ended, strict=True):
            each.append((device.elapsed_ns(start, stop), last - first))
        closest = (max(each, key=lambda pair: pair[0] / pair[1]) for each in tries)
        timer_ns, host_ns = min(closest, key=lambda pair: abs(pair[0] / pair[1] - 1))
        error = timer_ns / host_ns - 1
        if abs(error) <= _LONG_SHARE and number >= LEAST_ROUNDS:
            break
    summary = f"the timer read {duration(timer_ns)} and the host {duration(host_ns)}: {error:+.1%}"
    figures = {"timer_ns": timer_ns, "host_ns": host_ns}
    if abs(error) <= _LONG_SHARE:
        return Finding("passed", summary, figures)
    # A host that wakes late makes a right timer look slow, but by a different amount each time.
    ratios = [timer / host for timer, host in tries[0]]
    if 0 < -error - _LONG_SHARE < max(ratios) - min(ratios):
        return Finding("skipped", f"the machine is too busy to tell: {summary}", figures)
    return Finding("failed", f"{summary}, where {_LONG_SHARE:.0%} is allowed", figures)


def short_calls(device: Device) -> Finding:
    if not _can_spin(device):
        return Finding("skipped", "the backend has no `spin`, so no duration is known")
    step_ns = min(measure_step(device) or 0.0, _COARSEST_STEP_NS)
    floor_ns = _SHORT_FLOOR_NS + 2 * step_ns
    floor_ns += _WAKING_NS if device.info.is_cpu and device.asynchronous else 0.0
    points = [(spin, python) for python in (0.0, _PYTHON_NS) for spin in _SHORT_NS]
    series: dict[tuple[float, float], list[float]] = {
        point: [] for point in [(0.0, 0.0), (_SCALE_NS, 0.0), *points]
    }
    # In a sample the eviction keeps the device busy while a driver submits what follows the hold.
    lead = partial(device.spin, _LEAD_NS) if device.asynchronous else None
    for _ in rounds("timing short calls"):
        for point, readings in series.items():
            readings += read(device, partial(_spin_after_python, device, *point), _READINGS, lead)
        empty = series[0.0, 0.0]
        net = {point: typical(readings) - typical(empty) for point, readings in series.items()}
        # A spin counts cycles, whose rate may have moved since the backend measured it.
        scales = 1.0, net[_SCALE_NS, 0.0] / _SCALE_NS
        excess = {}
        for spin, python in points:
            counted = 0.0 if device.asynchronous else python  # A synchronous device counts Python.
            error = min(abs(net[spin, python] - counted - spin * scale) for scale in scales)
            excess[spin, python] = error - _SHORT_SHARE * spin - floor_ns
        wrong = [point for point in points if excess[point] > doubt(series[point], empty)]
        if max(excess.values()) <= 0:
            break

    def listed(python: float) -> str:
        return ", ".join(duration(max(net[spin, python], 0)) for spin in _SHORT_NS)

    summary = (
        f"10 µs, 100 µs and 1 ms read {listed(0.0)}; behind 200 µs of Python"
        f"{'' if device.asynchronous else ', which counts on this device'}, {listed(_PYTHON_NS)}"
    )
    figures = {f"{spin:.0f}_behind_{python:.0f}_ns": net[spin, python] for spin, python in points}
    figures["empty_ns"] = typical(empty)
    if max(excess.values()) <= 0:
        return Finding("passed", summary, figures)
    if wrong:
        return Finding("failed", summary, figures)
    return Finding("skipped", f"the machine is too busy to tell: {summary}", figures)


def step(device: Device) -> Finding:
    heartbeat.beat("finding the timer's step")
    if (step_ns := measure_step(device)) is None:
        return Finding("failed", "the timer hardly moves in a tenth of a second")
    if step_ns > _COARSEST_STEP_NS:
        summary = f"{duration(step_ns)}, which is longer than many kernels"
        return Finding("failed", summary, {"step_ns": step_ns})
    return Finding("passed", duration(step_ns), {"step_ns": step_ns})


def synchronising_call(device: Device) -> Finding:
    """Time a call that synchronises. If it hangs, the parent's timeout makes that the finding."""
    if not device.asynchronous:
        return Finding("skipped", "the device is synchronous, so nothing is ever held")
    heartbeat.beat("timing a call that synchronises")
    bracket, longest_ns = Bracket(device), 0
    bracket.expect(0)

    def call() -> None:
        device.synchronize()
        _wait(_PYTHON_NS)

    for _ in range(_SYNCHRONISING_CALLS):
        began = perf_counter_ns()
        bracket.time(call)
        longest_ns = max(longest_ns, perf_counter_ns() - began)
    summary, figures = f"it returned within {duration(longest_ns)}", {"longest_ns": longest_ns}
    if bracket.host_sync:
        return Finding("passed", f"{summary}, and was marked host_sync", figures)
    return Finding("failed", f"{summary}, but `fired` never said that the hold had ended", figures)


def _can_spin(device: Device) -> bool:
    try:
        device.spin(0)
    except NotImplementedError:
        return False
    return True


def _long_work(device: Device) -> Callable[[], object]:
    if _can_spin(device):
        return partial(device.spin, _LONG_NS)

    def evict(count: int) -> None:
        for _ in range(count):
            device.evict()

    on_the_host = Bracket(device, HostTimer(device))
    once_ns = min(on_the_host.time(partial(evict, 8)).device_ns for _ in range(3)) / 8
    return partial(evict, math.ceil(_LONG_NS / once_ns))


def _spin_after_python(device: Device, spin_ns: float, python_ns: float) -> None:
    _wait(python_ns)
    device.spin(spin_ns)


def _wait(duration_ns: float) -> None:
    end = perf_counter_ns() + duration_ns
    while perf_counter_ns() < end:
        pass

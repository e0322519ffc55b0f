"""Timers, which read the length of one piece of work, and the step that a timer moves by."""

import math
import random
import typing
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import pairwise
from time import perf_counter_ns
from typing import Any

from kbench.model.protocols import HOST_CLOCK, KERNEL_SPANS
from kbench.plugins import Device

Clock = Callable[[], float]  # A clock gives the host's time in nanoseconds.


# Each attempt has a longest pause and a number of readings. Only long pauses move a coarse timer.
_ATTEMPTS = ((20e3, 256), (200e3, 128), (2e6, 64), (20e6, 32), (100e6, 16))
_ENOUGH_GAPS = 4
_MAJORITY = 0.75
_JITTER_NS = 4.0  # An MI250X's readings stray this far from its grid.


class Timer(typing.Protocol):
    """A sample calls `start`, the work, `stop`, and then `elapsed_ns` once the device is idle."""

    resolution_ns: float  # Two readings cannot differ by less than this.
    on_device: bool  # Its marks queue behind a hold, which keeps the host's time out of a sample.

    def start(self) -> Any:
        """Mark where the work begins, and return the mark."""

    def stop(self) -> Any:
        """Mark where the work ends. If `on_device` is true, this must not wait for the device."""

    def has_passed(self, mark: Any, /) -> bool:
        """Say, without waiting, whether the device has reached a mark. Only a held sample asks."""

    def elapsed_ns(self, start: Any, stop: Any, /) -> float:
        """The time that the work between two marks took."""


class EventTimer:
    """The device's own events. It takes their methods unwrapped, since a call adds to a sample."""

    def __init__(self, device: Device) -> None:
        self.resolution_ns = device.info.resolution_ns
        self.on_device = device.asynchronous
        self.start = self.stop = device.record
        self.has_passed = device.fired
        self.elapsed_ns = device.elapsed_ns


class HostTimer:
    """The host's clock, stopped when the device has finished all its work."""

    resolution_ns = 1.0
    on_device = False

    def __init__(self, device: Device, clock: Clock = perf_counter_ns) -> None:
        self._device = device
        self.start = clock
        self.stop = self._after_synchronising if device.asynchronous else clock

    def has_passed(self, mark: float) -> bool:
        return True

    def elapsed_ns(self, start: float, stop: float) -> float:
        return stop - start

    def _after_synchronising(self) -> float:
        self._device.synchronize()
        return self.start()


# A protocol chooses one of these by its `timer`, and records carry that name.
TIMERS: dict[str, Callable[[Device, Clock], Timer]] = {
    HOST_CLOCK: HostTimer,
    # Events still tell whether the hold lasted. The samples themselves come from spans.py.
    KERNEL_SPANS: lambda device, _: EventTimer(device),
}


def open_timer(name: str | None, device: Device, clock: Clock = perf_counter_ns) -> Timer:
    return TIMERS[name](device, clock) if name else EventTimer(device)


def measure_step(device: Device) -> float | None:
    """Return the timer's step in nanoseconds, or None if it hardly moves in a tenth of a second."""
    rng = random.Random(0)  # Evenly spaced pauses would make a grid of their own.
    for longest_ns, count in _ATTEMPTS:
        readings = [_read_pause(device, rng.uniform(0, longest_ns)) for _ in range(count)]
        if step := step_of(readings):
            return step
    return None


def step_of(readings: Sequence[float]) -> float | None:
    """The coarsest grid that most readings lie on, or None if they take too few values.

    Only the commonest values count: an A4000 can step by 32 ns, but mostly steps by 1,024.
    """
    common, covered = [], 0
    for value, count in Counter(map(round, readings)).most_common():
        if covered < _MAJORITY * len(readings):
            common.append(value)
            covered += count
    # Use the gaps, because the readings themselves may all carry the same offset.
    gaps = [high - low for low, high in pairwise(sorted(common))]
    if len(gaps) < _ENOUGH_GAPS:
        return None
    fitting = (step for step in sorted(set(gaps), reverse=True) if _fits(step, gaps))
    step = next(fitting, math.gcd(*gaps))  # On a busy machine, every gap may span several steps.
    # With few gaps, most can be an even number of steps by chance. A gap half as long reveals that.
    return step / 2 if step / 2 in gaps else float(step)


def _fits(step: int, gaps: Sequence[int]) -> bool:
    slack = max(min(_JITTER_NS, step / 8), step / 1000)
    misses = [abs(gap - step * round(gap / step)) for gap in gaps if gap > slack]
    return sum(miss <= slack for miss in misses) >= max(_ENOUGH_GAPS, _MAJORITY * len(misses))


def _read_pause(device: Device, pause_ns: float) -> float:
    start = device.record()
    device.synchronize()
    end = perf_counter_ns() + pause_ns
    while perf_counter_ns() < end:
        pass
    stop = device.record()
    device.synchronize()
    return device.elapsed_ns(start, stop)

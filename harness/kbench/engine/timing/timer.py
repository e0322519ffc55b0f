"""Timers: what reads the length of one piece of work, apart from the device that does it."""

import typing
from collections.abc import Callable
from time import perf_counter_ns
from typing import Any

from kbench.model.protocols import HOST_CLOCK
from kbench.plugins import Device

Clock = Callable[[], float]  # A clock gives the host's time in nanoseconds.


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
TIMERS: dict[str, Callable[[Device, Clock], Timer]] = {HOST_CLOCK: HostTimer}


def open_timer(name: str | None, device: Device, clock: Clock = perf_counter_ns) -> Timer:
    return TIMERS[name](device, clock) if name else EventTimer(device)

"""A record of what a device ran, call by call. It is private, and may change between releases."""

import abc
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar


@dataclass(frozen=True, slots=True)
class Activity:
    """One kernel, copy or fill, on the device's clock. What the device does not report is None."""

    name: str
    start_ns: int
    end_ns: int
    grid: tuple[int, ...] | None = None
    block: tuple[int, ...] | None = None
    registers: int | None = None
    shared_bytes: int | None = None


TracedCall = Sequence[Activity] | None  # It is None if the profiler lost a part of the call.


class CannotTrace(Exception):
    """There is no record of the device's work. The message says why."""


class Trace(abc.ABC):
    """Making one starts recording. That and `finish` may raise `CannotTrace`."""

    shows_idle_time: ClassVar[bool] = True  # Nothing but the activities keeps the device busy.

    @abc.abstractmethod
    def call(self, work: Callable[[], object]) -> None:
        """Run `work` without waiting for the device. Whatever it launches is one call's."""

    @abc.abstractmethod
    def finish(self) -> list[TracedCall]:
        """Stop recording, wait for the device, and return the calls in the order made."""


class Traceable(abc.ABC):
    """A `Device` that is also this has `--timer kernels`."""

    # A profiler that cannot be detached makes the host's part of every later launch longer.
    profiler_lingers: ClassVar[bool] = False

    @abc.abstractmethod
    def trace(self) -> Trace:
        """Start recording."""


def profiler_lingers(device: object) -> bool:
    return isinstance(device, Traceable) and device.profiler_lingers

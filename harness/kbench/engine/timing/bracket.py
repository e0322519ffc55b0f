"""One timed region, with the stream held so that the timer sees the device and not Python."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from time import perf_counter_ns

from kbench.collector import collector_paused
from kbench.engine.timing.timer import Clock, EventTimer, Timer
from kbench.plugins import Device

_HOLD_MARGIN_NS = 200e3
_HOLD_GROWTH_LIMIT_NS = 20e6
_HOLD_LIMIT_NS = 2e9
_FIRST_PRELUDE_NS = 2e6
_LAPSES_MEANING_SYNC = 5


@dataclass(frozen=True)
class Reading:
    device_ns: float
    host_ns: float
    lapsed: bool = False  # If the hold ended before all was queued, `device_ns` includes Python.
    page_faults: int = 0


def _nothing() -> None:
    pass


class Bracket:
    """Times work. First calls synchronise, so it holds the stream only after `expect`."""

    def __init__(
        self, device: Device, timer: Timer | None = None, clock: Clock = perf_counter_ns
    ) -> None:
        self.device = device
        self.clock = clock
        self.host_sync = False
        self.timer = timer or EventTimer(device)
        self._hold_ns = self._shortest_ns = 0.0
        self._lapses = 0
        self._prelude_ns = _FIRST_PRELUDE_NS  # The host takes this long to queue the prelude.
        self._prelude_waited = False  # This refers to the latest reading only.
        self._prelude_always_waits = False

    @property
    def holds(self) -> bool:
        return bool(self._hold_ns)

    @property
    def holds_prelude(self) -> bool:
        return self.holds and not self._prelude_always_waits

    def expect(self, host_ns: float) -> None:
        if self.timer.on_device and not self.host_sync:
            self._hold_ns = self._shortest_ns = min(2 * host_ns + _HOLD_MARGIN_NS, _HOLD_LIMIT_NS)

    def time(
        self,
        work: Callable[[], object],
        after_stop: Callable[[], None] = _nothing,
        prelude: Callable[[], object] | None = None,
    ) -> Reading:
        """Time `work`. `prelude` queues behind the hold, so no other stream can get ahead of it."""
        device = self.device
        if prelude and not self.holds_prelude:
            prelude()
            prelude = None
        faults = device.page_faults()
        reading = self._time(work, after_stop, prelude)
        return replace(reading, page_faults=device.page_faults() - faults)

    def _time(
        self,
        work: Callable[[], object],
        after_stop: Callable[[], None],
        prelude: Callable[[], object] | None,
    ) -> Reading:
        device, timer, clock = self.device, self.timer, self.clock
        mark_stop = timer.stop  # Look it up now, so that the lookup is not in the sample.
        with collector_paused(), contextlib.ExitStack() as afterwards:
            afterwards.callback(device.release)
            self._begin(prelude)
            if not device.asynchronous:
                start = timer.start()
                work()
                stop = mark_stop()
                after_stop()
                elapsed_ns = timer.elapsed_ns(start, stop)
                return Reading(elapsed_ns, elapsed_ns)
            start = timer.start()
            began = clock()
            work()
            host_ns = clock() - began
            stop = mark_stop()
            lapsed = bool(self._hold_ns) and timer.has_passed(start)
            after_stop()
        device.synchronize()
        self._adapt(lapsed)
        return Reading(timer.elapsed_ns(start, stop), host_ns, lapsed)

    def _begin(self, prelude: Callable[[], object] | None) -> None:
        device = self.device
        self._prelude_waited = False
        if prelude:
            hold_ns = self._hold_ns + 2 * self._prelude_ns
            device.hold(hold_ns)
            began = self.clock()
            prelude()
            spent_ns = self.clock() - began
            self._prelude_waited = spent_ns > hold_ns / 2
            self._prelude_ns = min(spent_ns, 2 * self._prelude_ns, _HOLD_GROWTH_LIMIT_NS)
        elif self._hold_ns:
            device.hold(self._hold_ns)
        elif device.asynchronous and (self.host_sync or not self.timer.on_device):
            # Work that is still queued would hide some of the Python that such a call pays for.
            device.synchronize()

    def _adapt(self, lapsed: bool) -> None:
        if not lapsed:
            self._lapses = 0
            self._hold_ns = max(self._shortest_ns, self._hold_ns * 0.75)
            return
        self._lapses += 1
        self._hold_ns = min(4 * self._hold_ns, self._shortest_ns + _HOLD_GROWTH_LIMIT_NS)
        if self._lapses < _LAPSES_MEANING_SYNC:
            return
        if self._prelude_waited:  # The backend's eviction synchronises, rather than the call.
            self._prelude_always_waits = True
            self._lapses, self._hold_ns = 0, self._shortest_ns
        else:
            self.host_sync = True
            self._hold_ns = self._shortest_ns = 0.0

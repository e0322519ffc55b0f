"""A sound asynchronous backend on the host's clock, and backends that are each wrong in one way."""

import faulthandler
import os
from pathlib import Path
from time import perf_counter_ns

from kbench.tracing import Activity, Trace, Traceable
from kbench_backends.cpu import CpuDevice


class Queue(CpuDevice):
    """Spins and holds are only booked, on a timeline that the host's clock then catches up with."""

    asynchronous = True
    priority = 0

    def __init__(self, index, info):
        super().__init__(index, info)
        self.idle_at = 0

    def spin(self, duration_ns):
        self.idle_at = max(self.idle_at, perf_counter_ns()) + duration_ns

    def hold(self, duration_ns):
        Queue.spin(self, duration_ns)

    def record(self):
        Queue.spin(self, 0)
        return self.idle_at

    def fired(self, event):
        return event <= perf_counter_ns()

    def synchronize(self):
        while perf_counter_ns() < self.idle_at:
            pass


class RunsFast(Queue):
    def elapsed_ns(self, start, stop):
        return 1.1 * (stop - start)


class WrongUnit(Queue):
    def elapsed_ns(self, start, stop):
        return (stop - start) / 1000


class NeverHolds(Queue):
    def hold(self, duration_ns):
        pass


class HasAFloor(Queue):
    def elapsed_ns(self, start, stop):
        return max(stop - start, 40e3)


class Coarse(Queue):
    def elapsed_ns(self, start, stop):
        return (stop // 1e6 - start // 1e6) * 1e6


class HoldsUntilReleased(Queue):
    def hold(self, duration_ns):
        self.idle_at = float("inf")

    def release(self):
        self.idle_at = 0


class NeverFires(Queue):
    def fired(self, event):
        return False


class Recorded(Queue, Traceable):
    rate = 1.0
    others = ()

    def __init__(self, index, info):
        super().__init__(index, info)
        self.spins = []

    def spin(self, duration_ns):
        super().spin(duration_ns)
        times = (self.rate * (self.idle_at - duration_ns), self.rate * self.idle_at)
        self.spins.append(Activity("spin", *times))

    def trace(self):
        return _Trace(self)


class _Trace(Trace):
    def __init__(self, device):
        self._device, self._calls = device, []

    def call(self, work):
        self._device.spins = list(self._device.others)
        work()
        self._calls.append(self._device.spins)

    def finish(self):
        return self._calls


class RecordRunsFast(Recorded):
    rate = 1.1


class RecordsTheEviction(Recorded):
    others = (Activity("evict", 0, 1),)


class NeverEvicts(CpuDevice):
    def evict(self):
        pass


class WedgedByACrash(CpuDevice):
    def __init__(self, index, info):
        super().__init__(index, info)
        path = Path(os.environ["CRASH_MARK"])
        if path.exists() and path.stat().st_size:
            raise RuntimeError("the device is busy or unavailable")
        faulthandler.enable(path.open("w"))

"""Stand-ins whose profilers have the faults of real ones."""

import ctypes

from kbench.tracing import Activity, CannotTrace, Trace, Traceable
from tests.standin.device import StandIn

SLOWED_NS = 1e12
OPENED = []


class _OneKernel(Trace):
    def __init__(self):
        self._calls = []

    def call(self, work):
        work()
        self._calls.append([Activity("kernel", 0, 1000, (8, 1, 1), (128, 1, 1), 32, 4096)])

    def finish(self):
        return self._calls


class Lingers(StandIn, Traceable):
    """Once it has been profiled, a reading that no hold covered is absurdly long."""

    profiler_lingers = True
    _profiled = False

    def claim_process(self):
        OPENED.append(self)

    def trace(self):
        self._profiled = True
        return _OneKernel()

    def record(self):
        return super().record(), self._held

    def elapsed_ns(self, start, stop):
        return stop[0] - start[0] + (SLOWED_NS if self._profiled and not stop[1] else 0)


class Forbidden(StandIn, Traceable):
    def trace(self):
        raise CannotTrace("this user may not profile the GPU")


class Crashes(StandIn, Traceable):
    def trace(self):
        ctypes.string_at(0)

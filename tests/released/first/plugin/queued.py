"""An asynchronous backend that overrides every method of the first release's protocol."""

import os
import time
from contextlib import contextmanager
from pathlib import Path

from kbench.plugins import API_VERSION, Device, DeviceInfo, Probe, Telemetry, Unavailable

assert API_VERSION == 1
_noted = set()


def note(method):
    """Leave a file for each method that kbench calls, for the program to find."""
    if method not in _noted:
        _noted.add(method)
        Path(os.environ["QUEUED_CALLS"], method).touch()


class Queued(Device):
    api_version = 1
    priority = 0
    languages = ("torch",)
    asynchronous = True

    @classmethod
    def find(cls):
        info = DeviceInfo(
            vendor="example",
            product="Queued",
            architecture="q1",
            timer="queued_clock",
            resolution_ns=1.0,
            memory_bytes=1 << 32,
            cache_bytes=1 << 16,
            eviction="read twice the cache",
            is_cpu=True,
            uuid="queued-0",
            driver="1.0",
            toolkit="2.0",
            libraries={"queue": "3.0"},
            settings={"threads": "1"},
        )
        return [info]

    def __init__(self, index, info):
        super().__init__(index, info)
        assert (self.index, self.info) == (index, info)
        self.torch_device = "cpu"
        self.held = False

    def record(self):
        note("record")
        return {"at": time.perf_counter_ns()}

    def elapsed_ns(self, start, stop):
        note("elapsed_ns")
        return float(stop["at"] - start["at"])

    def fired(self, event):
        note("fired")
        return not self.held

    def synchronize(self):
        note("synchronize")
        self.held = False

    def hold(self, duration_ns):
        note("hold")
        self.held = True

    def release(self):
        note("release")
        self.held = False

    def evict(self):
        note("evict")
        super().evict()

    def fill(self, nbytes):
        note("fill")
        super().fill(min(nbytes, 1 << 16))

    def capture(self, work):
        note("capture")
        return None

    def telemetry(self):
        note("telemetry")
        return Telemetry(throttled=False, processes=1, contended=False, clock_mhz=1000)

    def page_faults(self):
        note("page_faults")
        return 0

    def free_bytes(self):
        note("free_bytes")
        return super().free_bytes()

    def rest(self):
        note("rest")

    def poisoned_allocations(self, sizes):
        note("poisoned_allocations")
        return super().poisoned_allocations(sizes)

    @contextmanager
    def profiling(self, label):
        note("profiling")
        yield

    def probes(self, nbytes):
        note("probes")
        return [Probe(probe.kind, probe.call) for probe in super().probes(min(nbytes, 1 << 20))]


class Absent(Device):
    api_version = 1

    @classmethod
    def find(cls):
        raise Unavailable("plug the card in")

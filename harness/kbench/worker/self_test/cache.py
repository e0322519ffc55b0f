"""The check that a backend's eviction really empties the cache. It runs in a worker.

A buffer is read three ways: again at once, after the backend's eviction, and after a sweep of far
more memory. The second should cost about what the third does. A sweep also pushes out code and
page tables, so the time of a tiny read in the same conditions is subtracted from each time.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from statistics import fmean

import psutil

from kbench import heartbeat
from kbench.installation import self_test_folder
from kbench.model.case import Implementation
from kbench.model.environment import Finding
from kbench.plugins import Device
from kbench.text import duration
from kbench.worker.loader import load_function
from kbench.worker.self_test.readings import LEAST_ROUNDS, read, rounds, typical

_Call = Callable[[], object]

_TINY_BYTES = 256 << 10
_SIZES = (1 << 20, 4 << 20, 16 << 20)  # These ignore the declared cache size, which may be wrong.
_LEAST_SWEEP_BYTES = 256 << 20
_READINGS = 5
_LEAST_GAIN, _CLEAR_GAIN = 0.15, 0.4  # Both are shares of the warm time.
_LEAST_SHARE = 0.5
_ROUNDS_THAT_AGREE = 0.7
_BUSY_CORES = 0.25


@dataclass
class _Reader:
    what: str
    call: _Call
    unpinned: _Call  # This does the same work, on lines that any sweep displaces.
    warm: list[float] = field(default_factory=list)
    evicted: list[float] = field(default_factory=list)
    swept: list[float] = field(default_factory=list)

    def take(self, device: Device, sweep: _Call) -> None:
        self.warm += read(device, self.call, _READINGS)
        self.evicted += read(device, self.call, _READINGS, device.evict)
        self.swept += read(device, self.unpinned, _READINGS, sweep)

    def penalties(self, tiny: "_Reader", part: slice = slice(None)) -> tuple[float, float]:
        """What the data costs beyond its warm time, after the eviction and after the sweep."""
        warm = typical(self.warm[part]) - typical(tiny.warm[part])
        return (
            typical(self.evicted[part]) - typical(tiny.evicted[part]) - warm,
            typical(self.swept[part]) - typical(tiny.swept[part]) - warm,
        )


def eviction(device: Device) -> Finding:
    sweep_bytes = max(8 * device.info.cache_bytes, _LEAST_SWEEP_BYTES)
    sweep_bytes = min(sweep_bytes, device.free_bytes() // 4) & ~0xFFFFF
    sweep = _read_probe(device, sweep_bytes)
    calls = {nbytes: _read_probe(device, nbytes) for nbytes in (_TINY_BYTES, *_SIZES)}
    readers = [_Reader(f"{n >> 20} MiB", call, call) for n, call in calls.items() if call]
    if sweep is None or len(readers) < len(calls):
        return Finding("skipped", "the backend's `probes` cannot read enough memory")
    began, others = time.monotonic(), _others_cpu_s()
    plain = _judge(device, sweep, *readers)
    busy = _others_cpu_s() - others > _BUSY_CORES * (time.monotonic() - began)
    if plain.status == "failed" and device.info.is_cpu and busy:
        # A read that follows the long sweep may have lost a core, which would inflate its time.
        # So only an eviction that is too brief to have displaced the data is known to be wrong.
        evict_ns, sweep_ns = (typical(read(device, c, _READINGS)) for c in (device.evict, sweep))
        if evict_ns > sweep_ns * max(_SIZES) / sweep_bytes:
            summary = f"the machine is too busy to tell: {plain.summary}"
            return Finding("skipped", summary, plain.figures)
    if device.info.is_cpu or "triton" not in device.languages or not find_spec("triton"):
        return plain
    pinned = _pinned(device, sweep)
    return Finding(
        "failed" if pinned.status == "failed" else plain.status,
        f"{plain.summary}; {pinned.summary}",
        {**plain.figures, **{f"pinned_{name}": value for name, value in pinned.figures.items()}},
    )


def _others_cpu_s() -> float:
    """The processor time that all other processes have taken."""
    every = psutil.cpu_times()
    return every.user + every.system - time.process_time()


def _judge(device: Device, sweep: _Call, tiny: _Reader, *readers: _Reader) -> Finding:
    for number in rounds("timing reads around an eviction"):
        for reader in (tiny, *readers):
            reader.take(device, sweep)
        found = _finding(_clearest(readers, tiny), tiny)
        if found.status == "passed" and number >= LEAST_ROUNDS:
            break
    return found


def _clearest(readers: Sequence[_Reader], tiny: _Reader) -> _Reader:
    """The size that gains most from the cache, of those that clearly stay in it if any does.

    A size that a shared cache cannot keep also gains a little, but from page tables and not data.
    """

    def gain(reader: _Reader) -> tuple[bool, float]:
        swept = reader.penalties(tiny)[1]
        return swept > _CLEAR_GAIN * typical(reader.warm), swept

    return max(readers, key=gain)


def _finding(reader: _Reader, tiny: _Reader) -> Finding:
    warm = typical(reader.warm)
    evicted, swept = reader.penalties(tiny)
    figures = {"warm_ns": warm, "eviction_adds_ns": evicted, "sweep_adds_ns": swept}
    summary = (
        f"a warm read of {reader.what} takes {duration(warm)}; eviction adds "
        f"{duration(max(evicted, 0))}, and a far larger sweep {duration(max(swept, 0))}"
    )
    if swept <= _LEAST_GAIN * warm:
        return Finding("skipped", f"no cache shows: {summary}", figures)
    if evicted >= _LEAST_SHARE * swept:
        return Finding("passed", summary, figures)
    starts = range(0, len(reader.warm), _READINGS)
    each_round = [reader.penalties(tiny, slice(at, at + _READINGS)) for at in starts]
    if fmean(some < _LEAST_SHARE * whole for some, whole in each_round) >= _ROUNDS_THAT_AGREE:
        return Finding("failed", summary, figures)
    return Finding("skipped", f"the machine is too busy to tell: {summary}", figures)


def _pinned(device: Device, sweep: _Call) -> Finding:
    """Inductor marks many of its loads `evict_last`, which asks the cache to keep them."""
    kernel = Implementation("pinned", self_test_folder() / "pinned.py", "reader")
    try:
        make = load_function(kernel)
        heartbeat.beat("compiling a Triton kernel")
        readers = [
            _Reader(
                f"{nbytes >> 10:,} KiB marked evict_last",
                make(nbytes, device.torch_device, "evict_last"),
                make(nbytes, device.torch_device, ""),
            )
            for nbytes in (_TINY_BYTES, min(device.info.cache_bytes // 4, max(_SIZES)))
        ]
    except Exception as error:  # Triton needs a C compiler, which a container may lack.
        reason = str(error).strip().partition("\n")[0]
        return Finding("skipped", f"`evict_last` was not tried, as Triton failed: {reason}")
    return _judge(device, sweep, *readers)


def _read_probe(device: Device, nbytes: int) -> _Call | None:
    probes = {probe.kind: probe.call for probe in device.probes(nbytes)}
    return probes.get("read") or probes.get("update") or probes.get("copy")

"""Any OpenCL device, on its queue's profiling events. The oracle stays on the CPU."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from kbench.plugins import Device, DeviceInfo, Probe, Telemetry
from kbench.tracing import Trace, Traceable
from kbench_backends import host, opencl_cards, opencl_devices, pocl
from kbench_backends.contention import Contention
from kbench_backends.opencl_trace import OpenClTrace
from kbench_backends.packages import versions

if TYPE_CHECKING:
    import pyopencl as cl

# Drivers report anything from the L1 up as the cache, so evict as for the largest GPU's.
_GPU_CACHE_BYTES = 256 << 20
_SHORTEST_HOLD_NS = 10e6  # `release` ends a hold early, so a long one costs nothing.
_VECTOR_BYTES = 64
_CALIBRATION_NS = 2e6
_SOURCE = """
kernel void mark(void) {}
kernel void spin(global uint *out, uint steps) {
    uint value = steps;
    for (uint step = 0; step < steps; ++step) value = value * value + 1;
    *out = value;
}
kernel void read_all(global const uint16 *in, global uint16 *never) {
    uint16 value = in[get_global_id(0)];
    if (all(value == (uint16)0xFFFFFFFFu)) never[0] = value;
}
kernel void fill_all(global uint16 *out) { out[get_global_id(0)] = (uint16)1; }
kernel void copy_all(global const uint16 *in, global uint16 *out) {
    out[get_global_id(0)] = in[get_global_id(0)];
}
"""


class OpenClDevice(Device, Traceable):
    api_version = 1
    priority = 10
    languages = ("opencl",)
    asynchronous = True

    @classmethod
    def find(cls) -> list[DeviceInfo]:
        return [_describe(device) for device in opencl_devices.devices()]

    def __init__(self, index: int, info: DeviceInfo) -> None:
        import pyopencl as cl

        super().__init__(index, info)
        self._cl = cl
        self.queue = opencl_devices.open_queue(opencl_devices.devices()[index])
        # PyOpenCL waits for a transfer when its event is dropped, which a hold would deadlock.
        self.transfers: list[cl.Event] = []
        program = cl.Program(self.queue.context, _SOURCE).build(options=["-w"])
        self._kernels = {kernel.function_name: kernel for kernel in program.all_kernels()}
        self._buffers: dict[tuple[int, int], cl.Buffer] = {}
        self._gate: list[cl.UserEvent] = []
        self._timer: threading.Timer | None = None
        self._monitor = opencl_cards.monitor(self.queue.device)
        self._contention = Contention() if info.is_cpu else None
        # PoCL submits a command once the one before it is done, and then wakes a thread to start
        # it. Waking one for our marker takes tens of microseconds, which are not the call's.
        self._submits_when_ready = info.is_cpu and pocl.is_pocl(self.queue.device)
        self.record().wait()

    def claim_process(self) -> None:
        host.keep_freed_memory()

    def record(self) -> cl.Event:
        """Enqueue an empty kernel, since some drivers give markers no times."""
        return self._cl.enqueue_nd_range_kernel(self.queue, self._kernels["mark"], (1,), None)

    def elapsed_ns(self, start: cl.Event, stop: cl.Event) -> float:
        end_ns = stop.profile.submit if self._submits_when_ready else stop.profile.start
        return float(max(end_ns - start.profile.end, 0))

    def fired(self, event: cl.Event) -> bool:
        """Say yes once the hold has ended, since a pending event may then only await a flush."""
        return not self._gate

    def synchronize(self) -> None:
        self.queue.finish()
        self.transfers.clear()

    def hold(self, duration_ns: float) -> None:
        gate = self._cl.UserEvent(self.queue.context)
        self._gate.append(gate)
        self._cl.enqueue_barrier(self.queue, wait_for=[gate])
        self._timer = threading.Timer(max(duration_ns, _SHORTEST_HOLD_NS) / 1e9, self._open_gate)
        self._timer.start()

    def release(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer.join()
            self._timer = None
            # Open the gate first: PyOpenCL keeps the GIL in a flush, where a driver may block.
            self._open_gate()
            self.queue.flush()

    def spin(self, duration_ns: float) -> None:
        self._spin(int(duration_ns * self._steps_per_ns))

    def trace(self) -> Trace:
        return OpenClTrace()

    def evict(self) -> None:
        nbytes = self._within_limit(2 * self.info.cache_bytes)
        self._launch(
            "read_all", nbytes, self._kept_buffer(nbytes), self._kept_buffer(_VECTOR_BYTES)
        )

    def fill(self, nbytes: int) -> None:
        nbytes = self._within_limit(nbytes)
        self._launch("fill_all", nbytes, self._kept_buffer(nbytes, 1))

    def telemetry(self) -> Telemetry:
        if self._contention:
            return Telemetry(contended=self._contention.since_last_look())
        return self._monitor.read() if self._monitor else Telemetry()

    def give_back_memory(self) -> None:
        host.return_freed_memory()

    def free_bytes(self) -> int:
        host.return_freed_memory()
        # The device holds about a quarter of what a case needs; the rest is the oracle's.
        return min(host.available_bytes(), 2 * self.queue.device.global_mem_size)

    def rest(self) -> None:
        host.stop_openmp_threads()

    @contextlib.contextmanager
    def poisoned_allocations(self, sizes: list[int]) -> Iterator[None]:
        blocks = [self._filled(size, 0xFF) for size in sizes if size]
        self.synchronize()
        del blocks
        with host.poisoning_malloc():
            yield

    def probes(self, nbytes: int) -> list[Probe]:
        size, queue = self._within_limit(nbytes), self.queue
        if size < nbytes:
            return []
        source, target = self._kept_buffer(size), self._kept_buffer(size, 1)
        return [
            Probe("copy", lambda: self._launch("copy_all", size, source, target)),
            Probe("copy", lambda: self._cl.enqueue_copy(queue, target, source)),
            Probe("fill", lambda: self._launch("fill_all", size, target)),
            Probe("read", lambda: self._launch("read_all", size, source, target)),
            Probe("launch", self.record),
        ]

    @cached_property
    def _steps_per_ns(self) -> float:
        steps = 1000
        while True:
            events = [self._spin(steps) for _ in range(3)]
            self.synchronize()
            elapsed_ns: int = min(event.profile.end - event.profile.start for event in events)
            if elapsed_ns >= _CALIBRATION_NS or steps > 1e8:
                return steps / max(elapsed_ns, 1)
            steps *= 4

    def _spin(self, steps: int) -> cl.Event:
        out = self._kept_buffer(_VECTOR_BYTES)
        event: cl.Event = self._kernels["spin"](self.queue, (1,), None, out, np.uint32(steps))
        return event

    def _open_gate(self) -> None:
        if self._gate:
            self._gate.pop().set_status(self._cl.command_execution_status.COMPLETE)

    def _launch(self, name: str, nbytes: int, *buffers: cl.Buffer) -> None:
        self._kernels[name](self.queue, (nbytes // _VECTOR_BYTES,), None, *buffers)

    def _within_limit(self, nbytes: int) -> int:
        return min(nbytes, self.queue.device.max_mem_alloc_size) & ~0xFFFF

    def _kept_buffer(self, nbytes: int, number: int = 0) -> cl.Buffer:
        if (nbytes, number) not in self._buffers:
            self._buffers[nbytes, number] = self._filled(nbytes, 1)
        return self._buffers[nbytes, number]

    def _filled(self, nbytes: int, byte: int) -> cl.Buffer:
        buffer = self._cl.Buffer(self.queue.context, self._cl.mem_flags.READ_WRITE, nbytes)
        self._cl.enqueue_fill_buffer(self.queue, buffer, np.array([byte], np.uint8), 0, nbytes)
        return buffer


def _describe(device: Any) -> DeviceInfo:
    on_cpu = opencl_devices.is_cpu(device)
    cache = host.last_level_cache_bytes() if on_cpu else _GPU_CACHE_BYTES
    return DeviceInfo(
        vendor=opencl_cards.vendor(device),
        product=device.name.strip(),
        architecture="opencl",
        timer="opencl_profiling_events",
        resolution_ns=float(max(device.profiling_timer_resolution, 1)),
        memory_bytes=None if on_cpu else device.global_mem_size,
        cache_bytes=cache or DeviceInfo.cache_bytes,
        is_cpu=on_cpu,
        uuid=host.identity() if on_cpu else opencl_cards.identity(device),
        driver=device.driver_version.strip(),
        toolkit=" ".join(device.version.split()[:2]),
        libraries=versions(pyopencl=("pyopencl",)),
    )

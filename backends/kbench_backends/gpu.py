"""What CUDA and ROCm share: torch drives both through `torch.cuda`."""

import contextlib
import itertools
import os
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch

from kbench.plugins import Device, DeviceInfo, Unavailable
from kbench.tracing import Trace, Traceable
from kbench_backends.gpu_trace import GpuTrace, ProfilerHistory

_EVENTS = 8
_CALIBRATION_NS = 1e6


def device_properties(platform: str, built_for: str | None, remedy: str) -> list[Any]:
    if built_for is None:
        raise Unavailable(f"torch {torch.__version__} has no {platform} support; {remedy}")
    if not torch.cuda.is_available():
        raise Unavailable(f"torch sees no {platform} device; check the driver and what is visible")
    return [torch.cuda.get_device_properties(i) for i in range(_count_devices())]


def _count_devices() -> int:
    """Torch may take its count from AMD SMI or NVML, which can find none on a working card."""
    # Torch checks every index against this, in the kernel's calls as well as in ours.
    count: int = torch._C._cuda_getDeviceCount()
    torch.cuda._cached_device_count = count
    return count


def default_clock_mhz(properties: Any) -> int | None:
    return getattr(properties, "clock_rate", 0) // 1000 or None


def bus_id(properties: Any) -> str:
    domain, bus, device = properties.pci_domain_id, properties.pci_bus_id, properties.pci_device_id
    return f"{domain:04x}:{bus:02x}:{device:02x}.0"


class TorchGpu(Device, Traceable):
    """Times the default stream, so that launches which name no stream are timed too."""

    priority = 30
    languages = ("torch", "inductor", "triton", "cupy")
    asynchronous = True
    profiler_lingers = True

    def __init__(self, index: int, info: DeviceInfo) -> None:
        super().__init__(index, info)
        self.torch_device = f"cuda:{index}"
        # If a shell left this set, Triton's interpreter would be timed, under inductor too.
        os.environ["TRITON_INTERPRET"] = "0"
        _count_devices()
        torch.cuda.set_device(index)
        self._stream = torch.cuda.default_stream(index)
        self._side = torch.cuda.Stream(index)  # The default stream cannot be captured.
        # Torch creates an event when it is first recorded, which must not be inside a sample.
        self._events = itertools.cycle(
            [torch.cuda.Event(enable_timing=True) for _ in range(_EVENTS)]
        )
        for _ in range(_EVENTS):
            self.record()
        self._ticks_per_ns = self._calibrate()
        self._profiler = ProfilerHistory()

    def record(self) -> torch.cuda.Event:
        event = next(self._events)
        event.record(self._stream)
        return event

    def elapsed_ns(self, start: torch.cuda.Event, stop: torch.cuda.Event) -> float:
        return float(start.elapsed_time(stop)) * 1e6

    def fired(self, event: torch.cuda.Event) -> bool:
        return bool(event.query())

    def synchronize(self) -> None:
        torch.cuda.synchronize(self.index)

    def hold(self, duration_ns: float) -> None:
        self.spin(duration_ns)

    def spin(self, duration_ns: float) -> None:
        torch.cuda._sleep(int(duration_ns * self._ticks_per_ns))

    def trace(self) -> Trace:
        return GpuTrace(self._profiler)

    def capture(self, work: Callable[[], None]) -> Callable[[], None] | None:
        graph, pool = torch.cuda.CUDAGraph(), torch.cuda.graph_pool_handle()
        self.synchronize()
        try:
            with torch.cuda.stream(self._side):
                with _refusing_to_synchronise():
                    work()  # Libraries set up a workspace for each new stream.
                self.synchronize()
                self.use_stream(self._side)  # The work may leave another stream current.
                graph.capture_begin(pool)
                try:
                    work()
                finally:
                    self.use_stream(self._side)
                    graph.capture_end()
        except Exception:
            self._abandon_capture(pool)
            return None
        finally:
            self.synchronize()
        return graph.replay

    def free_bytes(self) -> int:
        self.give_back_memory()
        return torch.cuda.mem_get_info(self.index)[0]

    def give_back_memory(self) -> None:
        torch.cuda.empty_cache()

    @contextlib.contextmanager
    def profiling(self, label: str) -> Iterator[None]:
        self.switch_profiler(on=True)
        try:
            with torch.cuda.nvtx.range(label.replace("{", "{{").replace("}", "}}")):
                yield
        finally:
            self.switch_profiler(on=False)

    def switch_profiler(self, *, on: bool) -> None:
        raise NotImplementedError

    def _calibrate(self) -> float:
        """`_sleep` counts ticks, whose rate differs twentyfold between devices."""
        ticks = 10_000
        while True:
            # The first launch, a stalled host and another process all make a reading too long.
            elapsed_ns = min(self._time_sleep(ticks) for _ in range(3))
            if elapsed_ns >= _CALIBRATION_NS or ticks > 1e9:
                return ticks / max(elapsed_ns, 1.0)
            ticks *= 4

    def _time_sleep(self, ticks: int) -> float:
        start = self.record()
        torch.cuda._sleep(ticks)
        stop = self.record()
        self.synchronize()
        return self.elapsed_ns(start, stop)

    def _abandon_capture(self, pool: tuple[int, int]) -> None:
        # After a failed capture, torch 2.11's allocator still counts it as under way, and the
        # next `empty_cache` fails an assertion. Where it has been ended already, this raises.
        with contextlib.suppress(RuntimeError):
            torch._C._cuda_endAllocateToPool(self.index, pool)
        self._side = torch.cuda.Stream(self.index)  # ROCm 7.2 leaves the old one invalidated.
        # The runtime hands the capture's error to the next launch: let that be ours.
        with contextlib.suppress(RuntimeError):
            torch.ones(1, device=self.torch_device)


@contextlib.contextmanager
def _refusing_to_synchronise() -> Iterator[None]:
    """Make a synchronisation raise, since failing here is cleaner than failing mid-capture."""
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # Torch warns that the mode is a prototype.
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(before)

"""The backend protocol.

A backend is a subclass of `Device`, named in the entry point group `kbench.backends`. The
defaults describe a synchronous device on the host clock; override what differs. A command
imports backends in worker processes only.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from time import perf_counter_ns as _host_clock
from typing import TYPE_CHECKING, Any, ClassVar, Literal

if TYPE_CHECKING:
    import torch

__all__ = ["API_VERSION", "Device", "DeviceInfo", "Probe", "Telemetry", "Unavailable"]

API_VERSION = 1


class Unavailable(Exception):
    """This machine lacks a device or a library. The message says how to get it."""


@dataclass(frozen=True, kw_only=True)
class DeviceInfo:
    """What identifies a device. All but `uuid` goes into records, so none of it may drift."""

    vendor: str
    product: str
    architecture: str
    timer: str = "host_clock"
    resolution_ns: float = 1.0
    memory_bytes: int | None = None
    cache_bytes: int = 32 << 20  # This counts the last-level cache only.
    eviction: str = "read twice the last-level cache"
    is_cpu: bool = False
    uuid: str | None = None  # Runs on devices with the same uuid take turns.
    driver: str | None = None
    toolkit: str | None = None
    libraries: Mapping[str, str] = field(default_factory=dict)
    settings: Mapping[str, str] = field(default_factory=dict)  # These also change the work.


@dataclass(frozen=True, kw_only=True)
class Telemetry:
    throttled: bool = False
    processes: int = 0  # The count of processes on the device includes kbench's own.
    contended: bool = False  # Others took device time. Use this where processes cannot be counted.
    clock_mhz: int | None = None
    default_clock_mhz: int | None = None  # The device runs at this under load, unless throttled.


@dataclass(frozen=True)
class Probe:
    # `update` rewrites a buffer in place; `launch` does next to nothing.
    kind: Literal["copy", "fill", "read", "update", "launch"]
    call: Callable[[], object]


class Device:
    """One open device with its timer. Work is queued in order, as on a stream."""

    api_version: ClassVar[int]  # Declare the API_VERSION that the backend was written against.
    priority: ClassVar[int] = 0  # With no --backend the highest wins; 0 is used only by name.
    languages: ClassVar[tuple[str, ...]] = ("torch", "inductor")  # The device can run these.
    asynchronous: ClassVar[bool] = False  # Set this if a call returns before its work is done.

    @classmethod
    def find(cls) -> list[DeviceInfo]:
        """The devices, in `--device` order. Raises `Unavailable` where there are none."""
        raise NotImplementedError

    def __init__(self, index: int, info: DeviceInfo) -> None:
        """Open the device that `find` gave at this index, and set `torch_device` to match."""
        self.index = index
        self.info = info
        self.torch_device = "cpu"  # The inputs and the oracle live here.
        self._scratch: dict[int, torch.Tensor] = {}

    def claim_process(self) -> None:
        """Change what belongs to the whole process. A worker calls this, and `bench` does not."""

    def record(self) -> Any:
        """Queue an event that notes the time when the work before it is done."""
        return _host_clock()

    def elapsed_ns(self, start: Any, stop: Any) -> float:
        """The time between two events of `record`, both of which have fired."""
        return float(stop - start)

    def fired(self, event: Any) -> bool:
        """Say, without waiting, whether an event of `record` has happened."""
        return True

    def synchronize(self) -> None:
        """Wait for all the work on the device, in every stream."""

    def hold(self, duration_ns: float) -> None:
        """Keep later work from starting until `release`, or for `duration_ns` at most."""

    def release(self) -> None:
        """End the hold early, where the device can."""

    def current_stream(self) -> Any:
        """The stream that this thread's launches go to, or None on a device without streams."""
        import torch

        if torch.device(self.torch_device).type == "cpu":
            return None
        module = torch.get_device_module(self.torch_device)
        return module.current_stream() if hasattr(module, "set_stream") else None

    def use_stream(self, stream: Any) -> None:
        """Send this thread's launches to a stream that `current_stream` gave."""
        import torch

        torch.get_device_module(self.torch_device).set_stream(stream)

    def spin(self, duration_ns: float) -> None:
        """Queue work that takes about this long, in proportion. Only the self-test calls it."""
        if self.asynchronous:
            raise NotImplementedError
        end = _host_clock() + duration_ns
        while _host_clock() < end:
            pass

    def unpin_cache(self) -> None:
        """Let `evict` displace the lines that a finished kernel asked the cache to keep."""

    def evict(self) -> None:
        """Push everything out of the caches, in the way that `info.eviction` describes."""
        # Reading leaves clean lines, so the timed kernel pays for no write-back of ours.
        self._buffer(2 * self.info.cache_bytes).sum()

    def fill(self, nbytes: int) -> None:
        """Overwrite a scratch buffer of this size."""
        self._buffer(nbytes).zero_()

    def capture(self, work: Callable[[], None]) -> Callable[[], None] | None:
        """Record `work` as a graph and return its replay, or None if it does not capture.

        Python's collector is paused meanwhile, so that no older graph is destroyed in the capture.
        """
        return None

    def telemetry(self) -> Telemetry:
        """The state of the device now, or since the last call."""
        return Telemetry()

    def page_faults(self) -> int:
        """A running count, where the work runs in this process. A sample with many is retaken."""
        return 0

    def waited_ns(self) -> float:
        """A running total of how long the work was ready to run while something else ran."""
        return 0.0

    def free_bytes(self) -> int:
        """The memory that is left for a case, counting what the allocator only keeps for reuse."""
        import psutil

        return int(psutil.virtual_memory().available)

    def peak_bytes(self, work: Callable[[], object]) -> int | None:
        """Run untimed work, and return the most that it had allocated at once, if that is known.

        This is asked only where `torch_device` is not the CPU.
        """
        import torch

        module, device = torch.get_device_module(self.torch_device), self.torch_device
        if not hasattr(module, "reset_peak_memory_stats"):
            work()
            return None
        module.reset_peak_memory_stats(device)
        before = module.memory_stats(device)
        work()
        after = module.memory_stats(device)
        # A block may be up to a megabyte larger than was asked for, by chance. Some allocators
        # count only blocks.
        kind = "requested" if after.get("requested_bytes.all.peak") else "allocated"
        return int(after[f"{kind}_bytes.all.peak"] - before[f"{kind}_bytes.all.current"])

    def give_back_memory(self) -> None:
        """Return what the allocator keeps for reuse, because another process needs room."""

    def rest(self) -> None:
        """Stop any busy waiting, because another process is about to be timed."""

    def poisoned_allocations(self, sizes: list[int]) -> AbstractContextManager[None]:
        """Within this, new tensors of these sizes in bytes hold junk and no earlier result."""
        import torch

        # Caching allocators hand these same blocks back.
        blocks = [
            torch.full((size,), 0xFF, dtype=torch.uint8, device=self.torch_device)
            for size in 2 * sizes
        ]
        del blocks
        return nullcontext()

    def profiling(self, label: str) -> AbstractContextManager[None]:
        """Within this, an attached profiler is on, inside a named range."""
        return nullcontext()

    def probes(self, nbytes: int) -> list[Probe]:
        """Calls that show the device's ceilings, on buffers of this size. The best counts."""
        import torch

        source = self._buffer(nbytes)
        target = torch.ones_like(source)
        return [
            Probe("copy", lambda: target.copy_(source)),
            Probe("fill", target.zero_),
            Probe("read", source.sum),
            Probe("launch", target[:1].zero_),
        ]

    def _buffer(self, nbytes: int) -> torch.Tensor:
        import torch

        if nbytes not in self._scratch:
            # Write it once, because untouched pages would all map to one cached page of zeros.
            self._scratch[nbytes] = torch.ones(
                nbytes // 4, dtype=torch.float32, device=self.torch_device
            )
        return self._scratch[nbytes]

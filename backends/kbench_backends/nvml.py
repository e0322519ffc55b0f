"""An NVIDIA GPU's clocks, throttling and processes, from NVML."""

import contextlib
from typing import Any

from kbench.plugins import Telemetry

# The bits mean power cap, hardware slowdown, software thermal, hardware thermal and power brake.
_THROTTLED = 0x04 | 0x08 | 0x20 | 0x40 | 0x80


class Nvml:
    """A read-only view of one GPU. NVML's own numbering ignores CUDA_VISIBLE_DEVICES."""

    def __init__(self, library: Any, handle: Any, default_clock_mhz: int | None) -> None:
        self._library = library
        self._handle = handle
        self._default_clock_mhz = default_clock_mhz

    @classmethod
    def open(cls, uuid: str, bus: str, default_clock_mhz: int | None = None) -> "Nvml | None":
        try:
            import pynvml
        except ImportError:
            return None
        with contextlib.suppress(pynvml.NVMLError):
            pynvml.nvmlInit()
            try:
                handle = pynvml.nvmlDeviceGetHandleByUUID(uuid)
            except pynvml.NVMLError:  # A MIG instance's clocks are its parent's.
                handle = pynvml.nvmlDeviceGetHandleByPciBusId(bus)
            return cls(pynvml, handle, default_clock_mhz)
        return None

    def uuid(self) -> str | None:
        uuid: str | None = self._ask("GetUUID")
        return uuid

    def read(self) -> Telemetry:
        reasons = self._ask("GetCurrentClocksEventReasons")
        if reasons is None:  # The query had another name before driver 535.
            reasons = self._ask("GetCurrentClocksThrottleReasons")
        return Telemetry(
            throttled=bool((reasons or 0) & _THROTTLED),
            processes=len(self._ask("GetComputeRunningProcesses") or ()),
            clock_mhz=self._ask("GetClockInfo", self._library.NVML_CLOCK_SM),
            default_clock_mhz=self._default_clock_mhz,
        )

    def _ask(self, query: str, *arguments: object) -> Any:
        try:
            return getattr(self._library, f"nvmlDevice{query}")(self._handle, *arguments)
        except (self._library.NVMLError, AttributeError):  # The driver or bindings lack it.
            return None

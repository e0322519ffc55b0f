"""An AMD GPU's clocks, throttling and processes, from AMD SMI."""

import contextlib
import time
from typing import Any

from kbench.plugins import Telemetry

# These count the time spent throttled, on parts that have no `throttle_status`.
_RESIDENCIES = (
    "prochot_residency_acc",
    "ppt_residency_acc",
    "socket_thm_residency_acc",
    "vr_thm_residency_acc",
    "hbm_thm_residency_acc",
)
_RECOUNT_S = 1.0


class AmdSmi:
    """A read-only view of one GPU. A field that a part lacks comes back as the text "N/A"."""

    def __init__(self, library: Any, handle: Any, default_clock_mhz: int | None) -> None:
        self._library = library
        self._handle = handle
        self._default_clock_mhz = default_clock_mhz
        self._throttled_for: int | None = None
        self._count, self._recount_at = 0, 0.0

    @classmethod
    def open(cls, bus: str, default_clock_mhz: int | None) -> "AmdSmi | None":
        with contextlib.suppress(Exception):  # Without ROCm, the import fails in many ways.
            import amdsmi

            amdsmi.amdsmi_init()
            return cls(amdsmi, amdsmi.amdsmi_get_processor_handle_from_bdf(bus), default_clock_mhz)
        return None

    def read(self) -> Telemetry:
        given = self._ask("amdsmi_get_gpu_metrics_info") or {}
        metrics = {name: value for name, value in given.items() if isinstance(value, int)}
        before, self._throttled_for = (
            self._throttled_for,
            sum(metrics.get(n, 0) for n in _RESIDENCIES),
        )
        grew = before is not None and self._throttled_for > before
        return Telemetry(
            throttled=grew or bool(metrics.get("throttle_status")),
            processes=self._processes(),
            clock_mhz=metrics.get("current_gfxclk"),
            default_clock_mhz=self._default_clock_mhz,
        )

    def _processes(self) -> int:
        """The list is slow to make, and some releases put every GPU's processes in it."""
        if time.monotonic() >= self._recount_at:
            listed = self._ask("amdsmi_get_gpu_process_list") or ()
            held = (each.get("memory_usage", {}).get("vram_mem") for each in listed)
            self._count = sum(isinstance(size, int) and size > 0 for size in held)
            self._recount_at = time.monotonic() + _RECOUNT_S
        return self._count

    def _ask(self, query: str) -> Any:
        try:
            return getattr(self._library, query)(self._handle)
        except self._library.AmdSmiException:
            return None

"""Measuring a device's own ceilings."""

from collections.abc import Callable, Sequence
from functools import partial
from statistics import median

import torch

from kbench import heartbeat
from kbench.engine import torch_state
from kbench.engine.inputs.tensors import torch_dtype
from kbench.engine.timing.bracket import Bracket
from kbench.engine.timing.timer import measure_step
from kbench.model.outcome import Ceilings
from kbench.plugins import Device
from kbench.stats.roofline import TF32

_PASSES = 3  # Several passes keep one slow moment from lowering a ceiling.
_REPEATS = 4
_SHORT_REPEATS = 15
_MATRIX_SIZES = (128, 256, 512, 1024, 2048, 4096, 8192)
_LONG_ENOUGH_NS = 10e6
_TF32_GAIN = 1.25  # A device without TF32 accepts the switch, and runs float32 again.


class CeilingMeter:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._bracket = Bracket(self._device)

    def measure(self, dtypes: Sequence[str]) -> tuple[Ceilings, bool]:
        """The ceilings, and whether anything disturbed the device meanwhile."""
        heartbeat.beat("measuring the ceilings")
        device = self._device
        device.telemetry()
        past_cache = max(4 * device.info.cache_bytes, 128 << 20 if device.info.is_cpu else 1 << 30)
        nbytes = min(past_cache, device.free_bytes() // 4) & ~0xFFFFF
        rates: dict[str, float] = {}
        launches = []
        for probe in _PASSES * device.probes(nbytes):
            if probe.kind == "launch":
                launches.append(median(self._times(probe.call, _SHORT_REPEATS, cold=True)))
            else:
                moved = 2 * nbytes if probe.kind in ("copy", "update") else nbytes
                rate = moved * 1e9 / min(self._times(probe.call, _REPEATS))
                rates[probe.kind] = max(rate, rates.get(probe.kind, 0.0))
        state = device.telemetry()
        matrix = {dtype: self._matrix_rate(dtype) for dtype in dtypes}
        if matrix.get("float32") and not device.info.is_cpu:
            rate = self._tf32_rate()
            matrix[TF32] = rate if rate > _TF32_GAIN * matrix["float32"] else 0.0
        ceilings = Ceilings(
            bracket_ns=median(self._times(lambda: None, _SHORT_REPEATS)),
            bytes_per_s=rates,
            flops_per_s={dtype: rate for dtype, rate in matrix.items() if rate},
            launch_ns=min(launches, default=0.0),
            step_ns=measure_step(device) or 0.0,
        )
        return ceilings, state.throttled or state.contended or state.processes > 1

    def _tf32_rate(self) -> float:
        before = torch_state.current()
        torch_state.apply({"matmul_fp32": "tf32"})
        try:
            return self._matrix_rate("float32")
        finally:
            torch_state.apply(before)

    def _matrix_rate(self, dtype: str) -> float:
        """Return torch's best matmul rate on ever larger squares, or 0 if it has none here."""
        best = 0.0
        for size in _MATRIX_SIZES if "torch" in self._device.languages else ():
            heartbeat.beat(f"measuring the {dtype} matrix rate")
            # Small whole numbers toggle few bits, so a power limit holds the ceiling down least.
            square = torch.ones(
                size, size, dtype=torch_dtype(dtype), device=self._device.torch_device
            )
            product = partial(torch.matmul, square, square, out=torch.empty_like(square))
            try:
                time_ns = min(self._times(product, 3))
            except RuntimeError:
                break
            best = max(best, 2 * size**3 * 1e9 / time_ns)
            if time_ns > _LONG_ENOUGH_NS:
                break
        return best

    def _times(self, call: Callable[[], object], count: int, *, cold: bool = False) -> list[float]:
        device = self._device
        call()
        device.synchronize()
        self._bracket.expect(self._bracket.time(call).host_ns)
        times = []
        for _ in range(count):
            if cold:
                device.evict()
            times.append(max(self._bracket.time(call).device_ns, device.info.resolution_ns))
        return times

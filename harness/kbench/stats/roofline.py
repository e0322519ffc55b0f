"""Where a time stands against the device's measured ceilings."""

from collections.abc import Mapping
from dataclasses import replace

from kbench.model.case import Workload
from kbench.model.outcome import Ceilings, Outcome, Roofline
from kbench.model.protocols import Method

MATRIX_DTYPES = ("float64", "float32", "float16", "bfloat16")
TF32 = "tf32"
_CLEARLY_ABOVE = 1.15


def matrix_dtypes(workload: Workload) -> tuple[str, ...]:
    """The types whose matrix rates bound a workload. A 16-bit kernel may compute in float32."""
    floats = [tensor for tensor in workload.inputs if tensor.dtype.kind == "float"]
    if not (workload.flops_per_call and floats):
        return ()
    dtype = min(floats, key=lambda tensor: tensor.dtype.size).dtype
    if dtype.name not in MATRIX_DTYPES:
        return ()
    return (dtype.name, "float32") if dtype.size == 2 else (dtype.name,)


def with_roofline(
    outcome: Outcome, workload: Workload, ceilings: Ceilings, method: Method, cache_bytes: int
) -> Outcome:
    """The outcome with its roofline, and with `above_roofline` if it is too good to be true."""
    if outcome.timing is None:
        return outcome
    time_ns = outcome.timing.time_ns(method.statistic)
    total = outcome.bytes_per_call or 0.0
    read = min(total, sum(tensor.nbytes for tensor in workload.inputs))
    memory_ns = _memory_ns(read, total - read, ceilings.bytes_per_s)
    rate = _matrix_rate(outcome, workload, ceilings.flops_per_s, time_ns)
    arithmetic_ns = (workload.flops_per_call or 0.0) * 1e9 / rate if rate else 0.0
    least_ns = max(memory_ns, arithmetic_ns)
    if time_ns <= 0 or not ceilings.bytes_per_s:
        return outcome
    roofline = Roofline("arithmetic" if arithmetic_ns > memory_ns else "memory", least_ns / time_ns)
    if least_ns < ceilings.launch_ns:
        roofline = replace(roofline, bound="launch")
    # A cache can swallow its own size in writes, and drain after the timer has stopped.
    unavoidable_ns = _memory_ns(read, max(total - read - cache_bytes, 0), ceilings.bytes_per_s)
    cold = method.eviction and "cache_warm" not in outcome.warnings
    warnings = outcome.warnings
    if cold and max(unavoidable_ns, arithmetic_ns) > _CLEARLY_ABOVE * time_ns:
        warnings = tuple(sorted({*warnings, "above_roofline"}))
    return replace(outcome, roofline=roofline, warnings=warnings)


def _matrix_rate(
    outcome: Outcome, workload: Workload, rates: Mapping[str, float], time_ns: float
) -> float:
    dtypes = matrix_dtypes(workload)
    rate = max((rates.get(dtype, 0.0) for dtype in dtypes), default=0.0)
    if dtypes != ("float32",):
        return rate
    on_matrix_units = any(kernel.mix and kernel.mix.get("matrix") for kernel in outcome.kernels)
    # A library's kernel has no report, and then only its speed shows what it used.
    too_fast = (workload.flops_per_call or 0.0) * 1e9 > _CLEARLY_ABOVE * rate * time_ns
    if on_matrix_units or too_fast or outcome.labels.get("tf32_matmul") == "true":
        return rates.get(TF32, rate)
    return rate


def _memory_ns(read: float, written: float, rates: Mapping[str, float]) -> float:
    """Return the quicker of copying the bytes that pair up, and reading and filling all apart."""
    if not rates:
        return 0.0
    best = max(rates.values())
    copy, fill, reading = (rates.get(kind, best) for kind in ("copy", "fill", "read"))
    copy = max(copy, rates.get("update", 0.0))
    copied = min(read, written)
    mixed = 2 * copied / copy + (read - copied) / reading + (written - copied) / fill
    return 1e9 * min(mixed, read / reading + written / fill)

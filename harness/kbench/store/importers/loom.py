"""The JSON result of one benchmark, from the Loom benchmark tool."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from kbench.errors import InputError
from kbench.model.case import SAFE_INTEGER
from kbench.model.outcome import KernelReport
from kbench.model.protocols import Method
from kbench.model.rows import Row
from kbench.store.importers.result import (
    UNKNOWN,
    UNKNOWN_DEVICE,
    Imported,
    Origin,
    ToolResult,
    from_results,
)
from kbench.text import printable

_Time = Annotated[float, Field(gt=0, le=SAFE_INTEGER)]


class _Part(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class _Times(_Part):
    count: Annotated[int, Field(gt=0, le=SAFE_INTEGER)] | None = None
    p50: _Time
    p90: _Time | None = None
    mean: _Time | None = None
    min: _Time | None = None
    max: _Time | None = None


class _Interpretation(_Part):
    warnings: list[str] = []


class _Cache(_Part):
    cache_policy: str = UNKNOWN
    hot_reuse: bool = False


class _Entry(_Part):
    function: str = UNKNOWN
    instruction_count: int | None = None
    code_byte_count: int | None = None
    private_memory_bytes: int | None = None
    local_memory_bytes: int | None = None
    allocation_spill_count: int | None = None
    register_pressure_peak_live_units: int | None = None
    static_instruction_mix: dict[str, int] = {}


class _Entries(_Part):
    rows: list[_Entry] = []


class _Access(_Part):
    function: str | None = None
    bank_conflict_kind: str | None = None


class _Lowering(_Part):
    memory_rows: list[_Access] = []


class _Compilation(_Part):
    status_code: int = 0
    function: str | None = None
    backend: str | None = None
    target_key: str | None = None
    entries: _Entries = _Entries()
    source_low: _Lowering = _Lowering()


class _Result(_Part):
    benchmark: str
    case: str
    status: str
    measure: str = UNKNOWN
    stop_reason: str | None = None
    correctness_failed_sample_count: int = 0
    benchmark_failed_sample_count: int = 0
    operation_timing_ns: Any = None  # It is read only if the benchmark passed.
    timing_interpretation: _Interpretation = _Interpretation()
    data_cache: _Cache = _Cache()
    compile_report: _Compilation | None = None


def read(data: Any, origin: Origin) -> Imported:
    within: tuple[str, ...] = ()
    try:
        result = _Result.model_validate(data)
        within = ("operation_timing_ns",)
        passed = _verdict(result)[0] == "passed"
        times = _Times.model_validate(result.operation_timing_ns) if passed else None
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, (*within, *first["loc"])))
        cause = "it is missing" if first["input"] is None else first["msg"]
        raise InputError(
            printable(f"{origin.file} is not a whole Loom result: {field}: {cause}")
        ) from None
    cache = result.data_cache
    eviction = f"cache policy {cache.cache_policy}{', reusing warm data' * cache.hot_reuse}"
    description = f"measures {result.measure}, {eviction}"
    method = Method("loom", result.measure, "median", eviction, description, version=0)
    # The compiler's target is no proof of the device that ran the code.
    return from_results("Loom", [_tool_result(result, times)], method, UNKNOWN_DEVICE, origin)


def _verdict(result: _Result) -> tuple[str, str | None]:
    if result.compile_report and (code := result.compile_report.status_code):
        return "compile_error", f"Loom's compiler returned status {code}"
    if failed := result.correctness_failed_sample_count:
        return "incorrect_numerical", f"{failed} of Loom's correctness samples failed"
    if result.status != "ok":
        return "runtime_error", f"Loom reported the status {result.status}"
    if failed := result.benchmark_failed_sample_count:
        return "runtime_error", f"{failed} of Loom's benchmark samples failed"
    return "passed", None


def _tool_result(result: _Result, times: _Times | None) -> ToolResult:
    report = result.compile_report or _Compilation()
    status, reason = _verdict(result)
    row = Row(
        case=result.case,
        implementation=report.function or "loom",
        status=status,
        reason=reason,
        warnings=tuple(result.timing_interpretation.warnings),
        op=result.benchmark,
        group=result.case,
        stop_reason=result.stop_reason,
        kernels=tuple(_kernel(entry, report) for entry in report.entries.rows),
    )
    work = f"{result.benchmark}, case {result.case}"
    metrics = dict(_compile_metrics(report))
    if times is None:
        return ToolResult(row, work, metrics=metrics)
    figures = {"median": times.p50, "mean": times.mean, "minimum": times.min, "maximum": times.max}
    metrics |= {f"{k}_ns": v for k, v in times.model_dump(exclude={"count"}).items() if v}
    row = replace(row, median_ns=times.p50, mean_ns=times.mean, sample_count=times.count)
    return ToolResult(
        row, work, latency_ns={k: v for k, v in figures.items() if v}, metrics=metrics
    )


def _kernel(entry: _Entry, report: _Compilation) -> KernelReport:
    accesses = (a for a in report.source_low.memory_rows if a.function == entry.function)
    notes = list(dict.fromkeys(a.bank_conflict_kind for a in accesses if a.bank_conflict_kind))
    # Loom counts live values and spills, which are not registers and bytes.
    if (live := entry.register_pressure_peak_live_units) is not None:
        notes.append(f"peak register pressure {live}")
    if entry.allocation_spill_count:
        notes.append(f"{entry.allocation_spill_count} spills")
    mix = {name.removesuffix("_count"): n for name, n in entry.static_instruction_mix.items() if n}
    mix.pop("descriptor", None)  # The descriptor count is the total of the others.
    return KernelReport(
        name=entry.function,
        target=report.target_key or UNKNOWN,
        toolchain=f"Loom {report.backend or ''}".rstrip(),
        spill_bytes=0 if entry.allocation_spill_count == 0 else None,
        shared_bytes=entry.local_memory_bytes,
        private_bytes=entry.private_memory_bytes,
        code_bytes=entry.code_byte_count,
        instructions=entry.instruction_count,
        mix=mix or None,
        note="; ".join(notes) or None,
    )


def _compile_metrics(report: _Compilation) -> Iterator[tuple[str, float]]:
    """A record has room for the figures of one kernel."""
    if len(report.entries.rows) == 1:
        figures = report.entries.rows[0].model_dump()
        yield from ((name, value) for name, value in figures.items() if isinstance(value, int))

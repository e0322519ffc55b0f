"""One result of Loom's benchmark tool, with its fields side by side or nested."""

from dataclasses import replace
from typing import Any

from pydantic import AliasChoices, AliasPath, BaseModel, Field

from kbench.model.protocols import Method
from kbench.model.rows import Row
from kbench.store.importers.loom_compile import Compilation, compile_metrics, kernels
from kbench.store.importers.parsing import Count, Name, Time, Unreadable, checked
from kbench.store.importers.result import UNKNOWN, ToolResult


def _under(*paths: str, default: Any = None) -> Any:
    """A field that is read from the first of these dotted paths that the result has."""
    choices = AliasChoices(*(AliasPath(*path.split(".")) for path in paths))
    return Field(default, validation_alias=choices)


def _measured(name: str, default: Any = None) -> Any:
    return _under(name, f"measurement.{name}", default=default)


class _Times(BaseModel):
    count: Count | None = None
    p50: Time
    p90: Time | None = None
    mean: Time | None = None
    min: Time | None = None
    max: Time | None = None


class _Interpretation(BaseModel):
    warnings: list[str] = []


class _Cache(BaseModel):
    cache_policy: str = UNKNOWN
    hot_reuse: bool = False
    binding_ring_count: int | None = None
    ring_byte_target_met: bool | None = None  # Later versions give this in place of `hot_reuse`.


class Failure(BaseModel):
    stage: str = UNKNOWN
    kind: str = UNKNOWN
    message: str | None = None
    diagnostic: str | None = Field(None, validation_alias=AliasPath("diagnostics", 0, "message"))

    def __str__(self) -> str:
        cause = f"Loom failed at the stage {self.stage} ({self.kind})"
        return ": ".join(filter(None, (cause, self.message, self.diagnostic)))


class _Result(BaseModel):
    benchmark: str | None = None
    case: str | None = _under("case", "scenario")
    state: str | None = _under("state", "status")
    failure: Failure | None = None

    parameters: dict[str, bool | int | float | str] = _under("sample.parameters", default={})
    sample_index: int | None = None
    configuration_ordinal: int | None = None  # This and the next two select a scenario's trial.
    trial_index: int | None = None
    trial_ordinal: int | None = None
    sample_compilation: str | None = None

    candidate_id: str | None = None
    comparison_group: Name | None = None  # Only the windows of a comparison have one.
    order_index: int | None = None

    measure: str = _under("measure", "policy.measure", default=UNKNOWN)
    checked_samples: int | None = _under("correctness_sample_count", "correctness.sample_count")
    wrong_samples: int = _under(
        "correctness_failed_sample_count", "correctness.failed_sample_count", default=0
    )
    failed_samples: int = _under(
        "benchmark_failed_sample_count", "measurement.failed_sample_count", default=0
    )
    stop_reason: str | None = _measured("stop_reason")
    samples_per_iteration: int | None = _measured("samples_per_iteration")
    operations_per_batch: int | None = _measured("logical_operations_per_batch")
    # Times are read only if the benchmark passed. A whole case's time is `timing_ns`.
    operation_timing_ns: Any = _measured("operation_timing_ns")
    timing_ns: Any = _measured("timing_ns")
    interpretation: _Interpretation = _measured("timing_interpretation", _Interpretation())
    data_cache: _Cache = _Cache()
    compile_report: Compilation | None = None


def read_result(data: Any, device: str) -> ToolResult:
    result = checked(_Result, data)
    report = result.compile_report or Compilation()
    row, work = _named_row(result, report.function, part_of_run="candidate_id" in data)
    status, reason = _verdict(result, report)
    counts = {
        "operations_per_batch": result.operations_per_batch,
        "samples_per_iteration": result.samples_per_iteration,
    }
    unchecked = ["no_correctness_samples"] * (status == "passed" and result.checked_samples == 0)
    row = replace(
        row,
        status=status,
        reason=reason,
        warnings=(*result.interpretation.warnings, *unchecked),
        stop_reason=result.stop_reason,
        kernels=kernels(report),
        labels={name: str(count) for name, count in counts.items() if count and count > 1},
    )
    found = ToolResult(row, work, _method(result), device, metrics=dict(compile_metrics(report)))
    if status != "passed":
        return found
    whole_case = result.operation_timing_ns is None and result.timing_ns is not None
    field = "timing_ns" if whole_case else "operation_timing_ns"
    return _with_times(found, checked(_Times, getattr(result, field), field))


def _named_row(result: _Result, function: str | None, part_of_run: bool) -> tuple[Row, str]:
    """A row that has only its names, and the description of its work."""
    point = _point(result)
    values = f"[{','.join(f'{name}={value}' for name, value in point.items())}]" if point else ""
    if op := result.comparison_group:
        # The snapshot layout names a candidate only by its id.
        name = result.benchmark or result.candidate_id or UNKNOWN
        row = Row(f"window {result.order_index}{values}", name, "passed", op=op, group="windows")
        return row, f"{op}, comparison{values}"
    if not (result.benchmark and result.case):
        raise Unreadable(f"{'case' if result.benchmark else 'benchmark'}: it is missing")
    name = function or "loom"
    if part_of_run and result.sample_compilation == "per_sample":  # A run can hold both kinds.
        name += " (per_sample)"
    case = result.case + values
    row = Row(case, name, "passed", op=result.benchmark, group=result.case, point=point)
    return row, f"{result.benchmark}, case {case}"


def _point(result: _Result) -> dict[str, Any]:
    point: dict[str, Any] = {
        name: int(value) if isinstance(value, float) and value.is_integer() else value
        for name, value in sorted(result.parameters.items())
    }
    if any(isinstance(value, str) for value in point.values()):
        point["sample"] = result.sample_index  # Loom writes "<string>" for every text value.
    for name in ("configuration_ordinal", "trial_index", "trial_ordinal"):
        point[name] = getattr(result, name)
    return {name: value for name, value in point.items() if value is not None}


def _verdict(result: _Result, report: Compilation) -> tuple[str, str | None]:
    failure = result.failure
    if result.state is None:
        raise Unreadable("state: it is missing")
    if result.state == "compile_failed" or (failure and failure.stage == "compile"):
        return "compile_error", str(failure or "Loom's compiler rejected it")
    if report.status_code:
        return "compile_error", f"Loom's compiler returned status {report.status_code}"
    if result.wrong_samples:
        return "incorrect_numerical", f"{result.wrong_samples} of Loom's correctness samples failed"
    if result.failed_samples:
        return "runtime_error", f"{result.failed_samples} of Loom's benchmark samples failed"
    if result.state == "ok" and not failure:
        return "passed", None
    status = "skipped" if result.state in ("skipped", "planned") else "runtime_error"
    return status, str(failure or f"Loom reported the state {result.state}")


def _method(result: _Result) -> Method:
    cache = result.data_cache
    eviction = f"cache policy {cache.cache_policy}"
    one_set = cache.ring_byte_target_met is not None and cache.binding_ring_count == 1
    if cache.hot_reuse or one_set:
        eviction += ", reusing warm data"
    elif cache.ring_byte_target_met is False:
        eviction += ", with a ring below its target size"
    description = f"measures {result.measure}, {eviction}"
    return Method("loom", result.measure, "median", eviction, description, version=0)


def _with_times(found: ToolResult, times: _Times) -> ToolResult:
    figures = {"median": times.p50, "mean": times.mean, "minimum": times.min, "maximum": times.max}
    native = {f"{k}_ns": v for k, v in times.model_dump(exclude={"count"}).items() if v}
    return replace(
        found,
        row=replace(found.row, median_ns=times.p50, mean_ns=times.mean, sample_count=times.count),
        latency_ns={name: figure for name, figure in figures.items() if figure},
        metrics={**found.metrics, **native},
    )

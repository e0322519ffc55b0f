"""One row of a FlagGems benchmark, from a table or a record, as a result for each side."""

import ast
import math
from dataclasses import dataclass, replace

from kbench.model.protocols import Method, Statistic
from kbench.model.rows import Row
from kbench.store.importers.parsing import Unreadable
from kbench.store.importers.result import UNKNOWN, ToolResult

TOOL = "FlagGems"
LONGEST_MS = 1e9
_LONGEST_DETAIL = 100_000
# These modes divide a loop's time by its length. The others take the median of Triton's timer.
_MEAN_MODES = ("cpu", "operator", "wrapper")


@dataclass(frozen=True)
class Table:
    op: str
    dtype: str
    mode: str
    baseline: str = "torch"
    device: str = UNKNOWN


@dataclass(frozen=True)
class Line:
    size: int | None = None  # Tables gave only this until October 2024, and `arguments` since.
    arguments: str = UNKNOWN
    baseline_ms: float | None = None
    gems_ms: float | None = None
    speedup: float | None = None
    baseline_gbps: float | None = None
    gems_gbps: float | None = None
    tflops: float | None = None
    error: str | None = None  # It is empty for a failure without a message.


def plain_arguments(printed: str) -> str:
    """Drop what JSON cannot hold, so that a table and a record describe their work alike."""
    text = "".join(printed.split())
    if len(text) > _LONGEST_DETAIL:
        raise Unreadable(f"a size detail is over the limit of {_LONGEST_DETAIL:,} characters")
    try:
        return _plain(ast.parse(text, mode="eval").body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return text  # A benchmark may print any object.


def _plain(node: ast.expr | None) -> str:
    match node:
        case ast.List(items) | ast.Tuple(items):
            return f"[{','.join(map(_plain, items))}]"
        case ast.Dict(keys, values):
            pairs = (f"{_plain(k)}:{_plain(v)}" for k, v in zip(keys, values, strict=True))
            return f"{{{','.join(sorted(pairs))}}}"
        case ast.Call(ast.Attribute(attr="Size"), [shape]):
            return _plain(shape)
        case ast.Constant(str(text)):
            return text
    return ast.unparse(node).removesuffix(".0") if node else ""


def results_of(table: Table, line: Line) -> tuple[ToolResult, ToolResult]:
    dtype, sized = table.dtype.removeprefix("torch."), line.size is not None
    variable, value = ("size", line.size) if sized else ("args", line.arguments)
    row = Row(
        case=f"{table.op}[dtype={dtype},{variable}={value}]",
        implementation=table.baseline,
        status="passed",
        op=table.op,
        group=table.op,
        point={"dtype": dtype, variable: value},
    )
    work = f"{table.op}, dtype {dtype}" + ("" if sized else f", size detail {line.arguments}")
    axes = {} if line.size is None else {"size": line.size}
    baseline = ToolResult(row, work, _method(table.mode), table.device, axes)
    gems = replace(baseline, row=replace(row, implementation="gems"))
    if line.error is not None:
        reason = "FlagGems marked the row FAILED, which may be either side's fault"
        reason += f": {line.error}" if line.error else ""
        return _untimed(baseline, "runtime_error", reason), _untimed(gems, "runtime_error", reason)
    baseline = _timed(baseline, line.baseline_ms, line.baseline_gbps, None)
    gems = _timed(gems, line.gems_ms, line.gems_gbps, line.tflops)
    if baseline.latency_ns and gems.latency_ns and (speedup := _positive(line.speedup)):
        labels = {"baseline": table.baseline}
        baseline = replace(baseline, row=replace(baseline.row, labels=labels))
        row = replace(gems.row, speedup=speedup, labels=labels)
        gems = replace(gems, row=row, metrics={**gems.metrics, "speedup": speedup})
    return baseline, gems


def _method(mode: str) -> Method:
    statistic: Statistic = "mean" if mode in _MEAN_MODES else "median"
    description = f"mode {mode}; the log gives no interval, sample count or check of the results"
    return Method(f"flaggems_{mode}", UNKNOWN, statistic, "", description, version=0)


def _untimed(result: ToolResult, status: str, reason: str) -> ToolResult:
    return replace(result, row=replace(result.row, status=status, reason=reason))


def _timed(
    result: ToolResult, time_ms: float | None, gbps: float | None, tflops: float | None
) -> ToolResult:
    if time_ms is None:
        return _untimed(result, "skipped", "FlagGems did not time it")
    if not 0 < time_ms < LONGEST_MS or not (time_ns := round(time_ms * 1e6, 3)):
        return _untimed(result, "incomplete_evidence", f"FlagGems gave it {time_ms:g} ms")
    statistic, gbps, tflops = result.method.statistic, _positive(gbps), _positive(tflops)
    row = replace(
        result.row,
        median_ns=time_ns if statistic == "median" else None,
        mean_ns=time_ns if statistic == "mean" else None,
        # A row holds work, not rates. These amounts give back the published rates.
        bytes_per_call=gbps and gbps * time_ns,
        flops_per_call=tflops and tflops * 1e3 * time_ns,
    )
    figures = {"latency_ms": time_ms, "gbps": gbps, "tflops": tflops}
    metrics = {name: figure for name, figure in figures.items() if figure}
    return replace(result, row=row, latency_ns={statistic: time_ns}, metrics=metrics)


def _positive(figure: float | None) -> float | None:
    return figure if figure and 0 < figure < math.inf else None

"""Rows as CSV, with figures unrounded and in base units."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import Any

from kbench.analysis.summary import baseline_of, speedup_of
from kbench.model.comparison import ComparedRow, Comparison
from kbench.model.launches import launch_count
from kbench.model.rows import Row, Run
from kbench.store.record import instant
from kbench.text import visible, visible_lines

_Line = dict[str, Any]


def run_csv(run: Run) -> str:
    lines = [_run_line(row, part) for part in run.stored_runs for row in part.results]
    return _written(_run_line(Row("", "", ""), run), lines)


def comparison_csv(comparisons: Sequence[Comparison]) -> str:
    lines = [_compared_line(row, each) for each in comparisons for row in each.results]
    return _written(_compared_line(ComparedRow("", "", "", "same"), comparisons[0]), lines)


def _run_line(row: Row, run: Run) -> _Line:
    low_ns, high_ns = row.interval_ns or (None, None)
    low, high = row.speedup_interval or (None, None)
    return {
        "op": row.op,
        "case": row.case,
        "implementation": row.implementation,
        "status": row.status,
        "statistic": row.statistic if row.time_ns is not None else None,
        "median_ns": row.median_ns,
        "mean_ns": row.mean_ns,
        "low_ns": low_ns,
        "high_ns": high_ns,
        "samples": row.sample_count,
        "stop_reason": row.stop_reason,
        "speedup": row.speedup,
        "speedup_low": low,
        "speedup_high": high,
        "bytes_per_s": row.bytes_per_s,
        "flops_per_s": row.flops_per_s,
        "ceiling_fraction": row.roofline and row.roofline.fraction,
        "bound": row.roofline and row.roofline.bound,
        "host_ns": row.host_ns,
        "warnings": " ".join(row.warnings),
        "reason": _message(row.reason),
        "device": run.environment.device.product,
        "backend": run.environment.backend,
        "protocol": run.method and run.method.protocol,
        "commit": run.commit,
        "dirty": run.dirty if run.commit else None,
        "started_at": run.started_at and instant(run.started_at),
        "imported_from": row.imported_from,
        "run": run.path,
        "baseline": baseline_of(row) if speedup_of(row) else None,
        "workload_digest": row.workload_digest,
        "implementation_digest": row.implementation_digest,
        "peak_bytes": row.peak_bytes,
        "setup_ns": row.setup_ns,
        "timer": run.method and run.method.timer,
        "launches": None if row.launches is None else launch_count(row.launches),
        "idle_share": row.idle_share,
        **{f"var.{name}": value for name, value in row.point.items()},
    }


def _compared_line(row: ComparedRow, comparison: Comparison) -> _Line:
    low, high = row.interval or (None, None)
    return {
        "op": row.op,
        "case": row.case,
        "implementation": row.implementation,
        "verdict": row.verdict,
        "speedup": row.speedup,
        "speedup_low": low,
        "speedup_high": high,
        "base_ns": row.base and row.base.median_ns,
        "head_ns": row.head and row.head.median_ns,
        "reason": _message(row.reason),
        "changes": "; ".join(row.changes),
        "base": comparison.base.commit or comparison.base.label,
        "head": comparison.head.commit or comparison.head.label,
        "device": comparison.device,
        "base_peak_bytes": row.base and row.base.peak_bytes,
        "head_peak_bytes": row.head and row.head.peak_bytes,
    }


def _written(headings: Iterable[str], lines: Sequence[_Line]) -> str:
    names = dict.fromkeys([*headings, *(name for line in lines for name in line)])
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_cell, names))
    writer.writerows([_cell(line.get(name)) for name in names] for line in lines)
    return text.getvalue()


def _message(reason: str | None) -> str:
    return " ".join(line.strip() for line in visible_lines(reason or ""))


def _cell(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    if value is None or isinstance(value, int | float):
        return value
    text = visible(value)
    # Without the quote, a spreadsheet would run such text as a formula.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text

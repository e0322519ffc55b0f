"""What FlagGems' benchmarks write with `--record log` and `--record json`."""

import re
from typing import Any

from pydantic import BaseModel, Field, StrictInt

from kbench.store.importers.flaggems import TOOL, Line, Table, plain_arguments, results_of
from kbench.store.importers.parsing import (
    Name,
    Number,
    Unreadable,
    check_size,
    checked,
    json_at,
    line_at,
)
from kbench.store.importers.result import UNKNOWN, Reading

# The log also has lists of recommended shapes, and whatever else was logged.
_RECORD = re.compile(r'\[INFO\]\s+(?=\{\s*"op_name")')


class _Metrics(BaseModel):
    shape_detail: Any
    latency_base: Number | None
    latency: Number | None
    speedup: Number | None = None
    gbps_base: Number | None = None
    gbps: Number | None = None
    tflops: StrictInt | Number | None = None
    error_msg: str | None = None


class _Record(BaseModel):
    op_name: Name = Field(min_length=1)
    dtype: str
    mode: str
    result: list[_Metrics]


class _Test(BaseModel):
    details: list[Any] = []
    result: str | None = None
    reason: str | None = None


def recognises_log(text: str) -> bool:
    return _RECORD.search(text) is not None


def recognises_report(data: Any) -> bool:
    return isinstance(data, dict) and any(
        isinstance(test, dict) and ("details" in test or "test_case" in test)
        for test in data.values()
    )


def read_log(text: str) -> Reading:
    records = []
    for match in _RECORD.finditer(text):
        data = json_at(text, match.end())[0]
        try:
            records.append(checked(_Record, data))
        except Unreadable as error:
            raise Unreadable(f"{line_at(text, match.start())}: {error}") from None
    return _reading(records, [])


def read_report(data: dict[str, Any]) -> Reading:
    records, warnings = [], []
    for name, entry in data.items():
        test = checked(_Test, entry, name)
        for number, detail in enumerate(test.details):
            place = f"{name}: details.{number}"
            try:  # A few benchmarks store their record as text.
                fields = json_at(detail, 0)[0] if isinstance(detail, str) else detail
            except Unreadable:
                raise Unreadable(f"{place}: it is not a record") from None
            records.append(checked(_Record, fields, place))
        if test.result not in (None, "passed"):
            reason = (test.reason or "no reason is given").partition("\n")[0][:200]
            warnings.append(f"the test of {name} is marked {test.result}: {reason}")
    return _reading(records, warnings)


def _reading(records: list[_Record], warnings: list[str]) -> Reading:
    check_size(2 * sum(len(record.result) for record in records))
    results = [
        result
        for record in records
        for metrics in record.result
        for result in results_of(Table(record.op_name, record.dtype, record.mode), _line(metrics))
    ]
    empty = [f"{r.op_name} has no rows for {r.dtype}" for r in records if not r.result]
    return Reading(TOOL, results, [*warnings, *empty])


def _line(metrics: _Metrics) -> Line:
    detail = metrics.shape_detail
    return Line(
        arguments=UNKNOWN if detail is None else plain_arguments(str(detail)),
        baseline_ms=metrics.latency_base,
        gems_ms=metrics.latency,
        speedup=metrics.speedup,
        baseline_gbps=metrics.gbps_base,
        gems_gbps=metrics.gbps,
        # Until the end of November 2024 this field held a count of operations, which is no rate.
        tflops=None if isinstance(metrics.tflops, int) else metrics.tflops,
        error=metrics.error_msg,
    )

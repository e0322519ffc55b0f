"""KernelBench's baseline times: for each level and problem, statistics in milliseconds."""

import re
from dataclasses import replace
from typing import Annotated, Any

from pydantic import BaseModel, Field

from kbench.model.protocols import Method
from kbench.model.rows import Row
from kbench.spec.nodes import quote
from kbench.store.importers.parsing import Count, Finite, Name, Unreadable, check_size, checked
from kbench.store.importers.result import UNKNOWN, Reading, ToolResult

_METHOD = Method(
    protocol="kernelbench_baseline",
    timer=UNKNOWN,
    statistic="mean",
    eviction="",
    description="the reference module, to three digits; the file gives no shapes, dtype or timer",
    version=0,
)
_EAGER = re.compile(r"baseline_time_torch(?:[^a-z]|copy)*$")
_COMPILED = re.compile(
    r"baseline_time_torch_compile(?:_(inductor|cudagraphs)|_mode)?"
    r"(?:_(default|reduce-overhead|max-autotune(?:-no-cudagraphs)?))?"
)
_Milliseconds = Annotated[Finite, Field(ge=1e-6, lt=1e9)]


class _Entry(BaseModel):
    mean: _Milliseconds
    std: Annotated[Finite, Field(ge=0, lt=1e9)]
    min: _Milliseconds
    max: _Milliseconds
    num_trials: Count
    hardware: Name | None = None


def recognises(data: Any) -> bool:
    return isinstance(data, dict) and any(
        level.startswith("level")
        and isinstance(problems, dict)
        and any(name.endswith(".py") for name in problems)
        for level, problems in data.items()
    )


def read(data: dict[str, Any], file_stem: str) -> Reading:
    entries: list[tuple[str, str, _Entry | None]] = []
    for level, problems in data.items():
        if not isinstance(problems, dict):
            raise Unreadable(f"{level}: expected a mapping of problems, not {quote(problems)}")
        check_size(len(entries) + len(problems))
        for name, entry in problems.items():
            figures = None if entry is None else checked(_Entry, entry, f"{level}: {name}")
            entries.append((level, name, figures))
    # A null entry names no device. It is given the file's, if the file has only one.
    devices = {entry.hardware or UNKNOWN for _, _, entry in entries if entry}
    usual = devices.pop() if len(devices) == 1 else UNKNOWN
    implementation = _implementation(file_stem.lower())
    results = [_result(*entry, implementation, usual) for entry in entries]
    warning = (
        "only the file's name can say whether torch.compile was used, and this one does not; "
        "KernelBench's names are like baseline_time_torch.json and "
        "baseline_time_torch_compile_inductor_default.json"
    )
    return Reading("KernelBench", results, [warning] if implementation == UNKNOWN else [])


def _implementation(file_stem: str) -> str:
    if compiled := _COMPILED.search(file_stem):
        return "-".join(filter(None, ("torch-compile", *compiled.groups())))
    return "torch-eager" if _EAGER.search(file_stem) else UNKNOWN


def _result(
    level: str, name: str, entry: _Entry | None, implementation: str, usual_device: str
) -> ToolResult:
    problem = name.rpartition("/")[2].removesuffix(".py")  # The oldest files hold whole paths.
    row = Row(problem, implementation, "passed", op=level, group=problem)
    work = f"{level}, problem {problem}"
    if entry is None:
        row = replace(row, status="runtime_error", reason="KernelBench failed to time it")
        return ToolResult(row, work, _METHOD, usual_device)
    if not entry.min <= entry.mean <= entry.max:
        raise Unreadable(f"{level}: {name}: the mean lies outside the minimum and maximum")
    figures = {"mean": entry.mean, "minimum": entry.min, "maximum": entry.max}
    latency_ns = {statistic: round(time_ms * 1e6, 3) for statistic, time_ms in figures.items()}
    return ToolResult(
        replace(row, mean_ns=latency_ns["mean"], sample_count=entry.num_trials),
        work,
        _METHOD,
        entry.hardware or UNKNOWN,
        latency_ns=latency_ns,
        deviation_ns=round(entry.std * 1e6, 3),
        metrics={f"{key}_ms": getattr(entry, key) for key in ("mean", "std", "min", "max")},
    )

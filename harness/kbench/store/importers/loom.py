"""The files of Loom's benchmark tool: a snapshot, JSON Lines, or results cut out of either."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import AliasChoices, AliasPath, BaseModel, Field

from kbench.spec.nodes import quote
from kbench.store.digests import Json
from kbench.store.importers.loom_result import Failure, read_result
from kbench.store.importers.parsing import Count, Name, Time, Unreadable, check_size, checked
from kbench.store.importers.result import UNKNOWN, Reading, ToolResult

# These rows hold what a result repeats or sums up, or profiles of a separate, instrumented run.
_OTHER_ROWS = ("plan", "compile", "sample", "profile")


class _Identity(BaseModel):
    display_name: Name | None = None


class _Device(BaseModel):
    logical: _Identity = Field(_Identity(), validation_alias=AliasPath("device_spec", "identity"))
    physical: list[_Identity] = Field(
        [], validation_alias=AliasPath("device_spec", "physical_devices")
    )


class _Settings(BaseModel):
    dry_run: bool = False
    sanitizer: str = Field("none", validation_alias=AliasPath("sanitizer", "checks"))


class _Snapshot(BaseModel):
    device: Json = {}
    work_items: list[Json] = []
    benchmarks: list[Json] = []
    failures: list[Json] = []
    repetitions: list[Json] = []
    comparisons: list[Json] = []


class _Event(BaseModel):
    row: str
    benchmark_result: Json = {}


class _Link(BaseModel):
    work_item_index: int | None = None
    result: Json = {}


def _either(flat: str, nested: str) -> Any:
    return Field(validation_alias=AliasChoices(flat, AliasPath("p50_ns", nested)))


class _Comparison(BaseModel):
    baseline_candidate_id: str
    candidate_id: str
    baseline_repetition_count: Count
    candidate_repetition_count: Count
    baseline_ns: Time = _either("baseline_p50_ns", "baseline")
    candidate_ns: Time = _either("candidate_p50_ns", "candidate")
    speedup: Time = _either("speedup_p50", "speedup")


@dataclass
class _Invocation:
    """What one run of the tool wrote. Each part comes with its place in the file."""

    settings: Json = field(default_factory=dict)
    device: Json = field(default_factory=dict)
    results: list[tuple[str, Json]] = field(default_factory=list)
    comparisons: list[tuple[str, Json]] = field(default_factory=list)
    failures: list[tuple[str, Json]] = field(default_factory=list)
    unfinished: bool = False


def recognises(data: Any) -> bool:
    return any(
        isinstance(document, dict)
        and (
            _is_snapshot(document)
            or "benchmark" in document
            or ("row" in document and ("run_id" in document or "benchmark_result" in document))
        )
        for document in (data if isinstance(data, list) else [data])
    )


def _is_snapshot(document: Json) -> bool:
    return document.get("output_format") == "snapshot" or "work_items" in document


def read(data: Any) -> Reading:
    warnings: list[str] = []
    invocations = _invocations(data if isinstance(data, list) else [data], warnings)
    check_size(sum(len(invocation.results) for invocation in invocations))
    results = [result for each in invocations for result in _results(each, warnings)]
    # A result that never ran says nothing of the cache, which is no reason to store it apart.
    usual = {r.method.timer: r.method for r in reversed(results) if r.latency_ns}
    results = [
        r if r.latency_ns else replace(r, method=usual.get(r.method.timer, r.method))
        for r in results
    ]
    return Reading("Loom", results, list(dict.fromkeys(warnings)))


def _invocations(documents: list[Any], warnings: list[str]) -> list[_Invocation]:
    snapshots = []
    streams: dict[str, _Invocation] = defaultdict(_Invocation)
    runs_of: dict[str, int] = defaultdict(int)
    for number, document in enumerate(documents, 1):
        place = f"row {number}" if len(documents) > 1 else ""
        if not isinstance(document, dict):
            raise Unreadable(f"{place}: expected a mapping, not {quote(document)}")
        if _is_snapshot(document):
            snapshots.append(_from_snapshot(document, place))
            continue
        # A run's id is unique only within its process, and files can be joined.
        run_id = str(document.get("run_id"))
        runs_of[run_id] += document.get("row") == "run"
        invocation = streams[f"{run_id} {runs_of[run_id]}"]
        if "row" in document:
            _add_event(invocation, document, place, warnings)
        else:
            invocation.results.append((place, document))
    return [*snapshots, *streams.values()]


def _add_event(invocation: _Invocation, document: Json, place: str, warnings: list[str]) -> None:
    event = checked(_Event, document, place)
    match event.row:
        case "run":
            invocation.settings, invocation.unfinished = document, True
        case "summary":
            invocation.unfinished = False
        case "device":
            invocation.device = document
        case "benchmark" | "benchmark.repetition":
            invocation.results.append((place, document | event.benchmark_result))
        case "comparison":
            invocation.comparisons.append((place, document))
        case "failure":
            invocation.failures.append((place, document))
        case kind if not kind.startswith(_OTHER_ROWS):
            warnings.append(f"its rows of the unknown kind {quote(kind)} were left out")


def _from_snapshot(document: Json, place: str) -> _Invocation:
    def placed(name: str) -> list[tuple[str, Json]]:
        entries = enumerate(getattr(snapshot, name))
        return [(f"{place} {name}.{number}".lstrip(), entry) for number, entry in entries]

    snapshot = checked(_Snapshot, document, place)
    items = {checked(_Link, i, at).work_item_index: (at, i) for at, i in placed("work_items")}
    if len(items) < len(snapshot.work_items):
        raise Unreadable("work_items: two items have the same work_item_index")
    results, used = [], set()
    for at, benchmark in placed("benchmarks"):  # Several benchmarks can share one work item.
        link = checked(_Link, benchmark, at)
        if (index := link.work_item_index) is not None and index not in items:
            raise Unreadable(f"{at}: work_items lacks the item {index}")
        used.add(index)
        results.append((at, (link.result if index is None else items[index][1]) | benchmark))
    results += [item for index, item in items.items() if index not in used]
    results += placed("repetitions")
    return _Invocation(
        document, snapshot.device, results, placed("comparisons"), placed("failures")
    )


def _results(invocation: _Invocation, warnings: list[str]) -> Iterator[ToolResult]:
    settings = checked(_Settings, invocation.settings)
    warnings += (str(checked(Failure, failure, at)) for at, failure in invocation.failures)
    if settings.dry_run:
        warnings.append("it records a dry run, which times nothing")
        return
    if settings.sanitizer not in ("none", ""):
        warnings.append(f"its kernels were built with the sanitizer checks {settings.sanitizer}")
    if invocation.unfinished:
        warnings.append("it ends before Loom's summary, so the run may have been interrupted")
    device = _device_name(checked(_Device, invocation.device, "device"))
    windows: dict[str, list[ToolResult]] = defaultdict(list)
    for place, data in invocation.results:
        try:
            result = read_result(data, device)
        except Unreadable as error:
            raise Unreadable(f"{place}: {error}" if place else str(error)) from None
        if "comparison_group" in data:
            windows[str(data.get("candidate_id"))].append(result)
        yield result
    compared: dict[str, ToolResult] = {}
    for place, data in invocation.comparisons:
        comparison = checked(_Comparison, data, place)
        if {comparison.baseline_candidate_id, comparison.candidate_id} <= windows.keys():
            compared |= _compared(comparison, windows)
        else:
            warnings.append("a comparison was left out, since the file lacks its repetitions")
    yield from compared.values()


def _device_name(device: _Device) -> str:
    """The compiler's target is no proof of the device that ran the code, so it is not used."""
    names = dict.fromkeys(filter(None, (part.display_name for part in device.physical)))
    return " + ".join(names) or device.logical.display_name or UNKNOWN


def _compared(found: _Comparison, windows: dict[str, list[ToolResult]]) -> dict[str, ToolResult]:
    baseline_id, candidate_id = found.baseline_candidate_id, found.candidate_id
    baseline = _overall(windows[baseline_id], found.baseline_ns, found.baseline_repetition_count)
    other = _overall(windows[candidate_id], found.candidate_ns, found.candidate_repetition_count)
    if baseline.latency_ns and other.latency_ns:
        labels = {**other.row.labels, "baseline": baseline.row.implementation}
        row = replace(other.row, speedup=found.speedup, labels=labels)
        other = replace(other, row=row, metrics={**other.metrics, "speedup_p50": found.speedup})
    return {baseline_id: baseline, candidate_id: other}


def _overall(windows: list[ToolResult], median_ns: float, count: int) -> ToolResult:
    """Loom's median over a candidate's windows. It passes over failed ones, and kbench does not."""
    result = next((window for window in windows if not window.latency_ns), windows[0])
    row = replace(result.row, case="all windows", group="all windows", kernels=())
    if not result.latency_ns:
        return replace(result, row=row)
    warnings = tuple(dict.fromkeys(text for window in windows for text in window.row.warnings))
    row = replace(row, median_ns=median_ns, mean_ns=None, sample_count=count)
    row = replace(row, warnings=warnings, stop_reason=None)
    return replace(result, row=row, latency_ns={"median": median_ns}, metrics={"p50_ns": median_ns})

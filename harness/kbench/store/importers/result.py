"""What an importer found, and the records for a tool that writes none of its own."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from kbench.errors import InputError
from kbench.model.environment import Environment
from kbench.model.protocols import Method
from kbench.model.rows import Row, Run
from kbench.plugins import DeviceInfo
from kbench.spec.nodes import listing
from kbench.store.digests import Json, Object, manifest_digest
from kbench.store.naming import clip, manifest, record_name, slug, token, without_empty
from kbench.store.record import benchmark_run
from kbench.text import at_most

UNKNOWN = "unknown"
UNKNOWN_DEVICE = DeviceInfo(
    vendor=UNKNOWN,
    product=UNKNOWN,
    architecture=UNKNOWN,
    timer=UNKNOWN,
    resolution_ns=0,
    cache_bytes=0,
    eviction=UNKNOWN,
)
_WARNINGS_SHOWN = 20


@dataclass(frozen=True)
class Imported:
    """One stored run, before it is written."""

    run: Run
    records: Mapping[str, Json]  # They are keyed by name. A skipped row has none.
    objects: tuple[Object, ...]


@dataclass(frozen=True)
class ToolResult:
    """One result, as its tool gave it."""

    row: Row
    work: str  # This holds all that the file says of the work, in words.
    method: Method
    device: str = UNKNOWN
    axes: Mapping[str, int] = field(default_factory=dict)
    latency_ns: Mapping[str, float] = field(default_factory=dict)
    deviation_ns: float | None = None
    metrics: Mapping[str, float] = field(default_factory=dict)  # They keep the tool's own names.


@dataclass(frozen=True)
class Reading:
    """All that an importer found in a file."""

    tool: str
    results: Sequence[ToolResult]
    warnings: Sequence[str] = ()  # They tell the user of what the file holds and no row shows.


@dataclass(frozen=True)
class Origin:
    file: str
    original: Object
    observed_at: datetime | None  # The user gives this with --observed-at.


RunsAndWarnings = tuple[list[Imported], list[str]]


def stored_runs(reading: Reading, origin: Origin) -> RunsAndWarnings:
    """A stored run for each device and method, and the warnings for the user."""
    if not reading.results:
        causes = at_most(list(reading.warnings), _WARNINGS_SHOWN)
        raise InputError("\n".join([f"{origin.file} holds no {reading.tool} results", *causes]))
    if origin.observed_at is None:
        raise InputError(
            f"{origin.file} is from {reading.tool} and holds no date. "
            "Say when it was measured, as in --observed-at 2026-03-05."
        )
    groups: dict[tuple[str, Method], list[ToolResult]] = defaultdict(list)
    seen: Counter[object] = Counter()
    repeats = []
    for result in reading.results:
        conditions = result.device, result.method
        seen[conditions, result.row.key] += 1
        if (number := seen[conditions, result.row.key]) > 1:
            repeats.append(result.row.case)
        groups[conditions].append(result if number == 1 else _numbered(result, number))
    runs = [
        _stored_run(reading.tool, results, origin.original, origin.observed_at)
        for results in groups.values()
    ]
    warnings = at_most(list(reading.warnings), _WARNINGS_SHOWN)
    if repeats:
        warnings.append(f"some cases are there again, and are numbered from #2: {listing(repeats)}")
    return runs, warnings


def _numbered(result: ToolResult, number: int) -> ToolResult:
    """One name can stand for different work, such as a forward and a backward pass."""
    row = result.row
    row = replace(row, case=f"{row.case} #{number}", group=f"{row.group} #{number}")
    return replace(result, row=row, work=f"{result.work}, number {number} of that name")


def _stored_run(
    tool: str, results: Sequence[ToolResult], original: Object, observed_at: datetime
) -> Imported:
    method, device = results[0].method, replace(UNKNOWN_DEVICE, product=results[0].device)
    conditions = {"protocol": _protocol(tool, method), "environment": _environment(device)}
    run = Run(
        results=(),
        environment=Environment(UNKNOWN, 0, device, UNKNOWN, UNKNOWN, UNKNOWN),
        method=method,
        started_at=observed_at,
        protocol_digest=manifest_digest(conditions["protocol"]),
        environment_digest=manifest_digest(conditions["environment"]),
        imported_from=tool,
    )
    rows, records = [], {}
    objects = [original, *map(Object.of_manifest, conditions.values())]
    for result in results:
        operation, workload, code = _describe(tool, result)
        row = replace(
            result.row,
            statistic=method.statistic,
            workload_digest=workload.digest,
            implementation_digest=code.digest,
            protocol_digest=run.protocol_digest,
            environment_digest=run.environment_digest,
            record=None if result.row.status == "skipped" else record_name(*result.row.key),
            imported_from=tool,
        )
        if row.record:
            document = _run_manifest(tool, replace(result, row=row), original, observed_at)
            records[row.record] = {"run": document, **conditions}
        rows.append(row)
        objects += [operation, workload, code]
    return Imported(replace(run, results=tuple(rows)), records, tuple(objects))


def _protocol(tool: str, method: Method) -> Json:
    spec = {
        "harness": {"name": tool},
        "measurement": {"timer": token(method.timer), "primaryStatistic": method.statistic},
        "comparability": without_empty(
            family=token(method.protocol), notes=clip(method.eviction, 1000)
        ),
    }
    return manifest("BenchmarkProtocol", tool, spec, description=clip(method.description, 2000))


def _environment(device: DeviceInfo) -> Json:
    product = clip(device.product)
    hardware = {"vendor": device.vendor, "product": product, "architecture": device.architecture}
    return manifest("ExecutionEnvironment", product, {"hardware": hardware, "software": {}})


def _describe(tool: str, result: ToolResult) -> tuple[Object, Object, Object]:
    """Build operation, workload and implementation manifests that only name the work."""
    row = result.row
    unstated = [{"name": UNKNOWN, "scalar": {"dtype": UNKNOWN}}]  # Neither list may be empty.
    expression = clip(f"{tool}: {result.work}. Arguments and mutation are not stated.", 2000)
    signature = {
        "family": slug(row.op),
        "axes": {axis: {"role": "variable", "type": "integer"} for axis in result.axes},
        "inputs": unstated,
        "outputs": unstated,
        "semantics": {"expression": expression, "mutation": "none", "determinism": "unspecified"},
    }
    operation = Object.of_manifest(manifest("OperationSpec", row.op, signature))
    workload = {
        "operationSpecDigest": operation.digest,
        "axes": dict(result.axes),
        "tensors": {},
        "correctness": {"comparator": UNKNOWN},
    }
    code = {
        "projectRevision": {},
        "operation": {"specDigest": operation.digest},
        "callable": {"language": UNKNOWN, "symbol": clip(row.implementation)},
        "support": {"hardwareArchitectures": [], "dtypes": []},
        "licensing": {},
    }
    return (
        operation,
        Object.of_manifest(manifest("WorkloadCase", f"{row.op} {row.case}", workload)),
        Object.of_manifest(manifest("ImplementationRevision", row.implementation, code)),
    )


def _run_manifest(tool: str, result: ToolResult, original: Object, observed_at: datetime) -> Json:
    row = result.row
    latency = {name: round(time_ns) for name, time_ns in result.latency_ns.items()}
    timing = without_empty(
        primaryStatistic=row.statistic, samples=row.sample_count, latencyNs=latency
    )
    native = without_empty(source=slug(tool), benchmark=clip(row.op), metrics=dict(result.metrics))
    deviation = {"metric": "latency", "unit": "ns", "statistic": "std"}
    measured = [] if result.deviation_ns is None else [deviation | {"value": result.deviation_ns}]
    return benchmark_run(
        row,
        {"imported_from": tool},
        observed_at,
        timing=timing if latency else None,
        measurements=measured,
        sourceNative=native,
        evidence={"logs": original.reference},
    )

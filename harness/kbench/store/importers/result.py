"""What an importer found, and the records for a tool that writes none of its own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from kbench.errors import InputError
from kbench.model.environment import Environment
from kbench.model.protocols import Method
from kbench.model.rows import Row, Run
from kbench.plugins import DeviceInfo
from kbench.store.digests import Json, Object, manifest_digest
from kbench.store.naming import clip, manifest, record_name, slug, token, without_empty
from kbench.store.record import benchmark_run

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


@dataclass(frozen=True)
class Imported:
    run: Run
    records: tuple[Json, ...]  # Each row has one.
    objects: tuple[Object, ...] = ()


@dataclass(frozen=True)
class ToolResult:
    """One result, as its tool gave it."""

    row: Row
    work: str  # This holds all that the file says of the work, in words.
    axes: Mapping[str, int] = field(default_factory=dict)
    latency_ns: Mapping[str, float] = field(default_factory=dict)
    metrics: Mapping[str, float] = field(default_factory=dict)  # They keep the tool's own names.


@dataclass(frozen=True)
class Origin:
    file: str
    original: Object
    observed_at: datetime | None  # The user gives this with --observed-at.


def from_results(
    tool: str, results: Sequence[ToolResult], method: Method, device: DeviceInfo, origin: Origin
) -> Imported:
    if origin.observed_at is None:
        raise InputError(
            f"{origin.file} is from {tool} and holds no date. "
            "Say when it was measured, as in --observed-at 2026-03-05."
        )
    conditions = {"protocol": _protocol(tool, method), "environment": _environment(device)}
    run = Run(
        results=(),
        environment=Environment(UNKNOWN, 0, device, UNKNOWN, UNKNOWN, UNKNOWN),
        method=method,
        started_at=origin.observed_at,
        protocol_digest=manifest_digest(conditions["protocol"]),
        environment_digest=manifest_digest(conditions["environment"]),
        imported_from=tool,
    )
    rows, records, objects = [], [], []
    for result in results:
        operation, workload, code = _describe(tool, result)
        row = replace(
            result.row,
            workload_digest=workload.digest,
            implementation_digest=code.digest,
            protocol_digest=run.protocol_digest,
            environment_digest=run.environment_digest,
            record=record_name(*result.row.key),
            imported_from=tool,
        )
        document = _run_manifest(
            tool, replace(result, row=row), origin.original, origin.observed_at
        )
        rows.append(row)
        records.append({"run": document, **conditions})
        objects += [operation, workload, code]
    return Imported(replace(run, results=tuple(rows)), tuple(records), tuple(objects))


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
    return benchmark_run(
        row,
        {"imported_from": tool},
        observed_at,
        timing=timing if latency else None,
        sourceNative=native,
        evidence={"logs": original.reference},
    )

"""A kernelindex record: `{run, protocol, environment}`."""

import re
from dataclasses import replace
from datetime import datetime
from typing import Any

from kbench.model.environment import Environment
from kbench.model.protocols import Method, Statistic
from kbench.model.rows import Row, Run
from kbench.store.digests import Json, Object, hex_of
from kbench.store.importers.result import UNKNOWN, UNKNOWN_DEVICE, Imported, Origin
from kbench.store.naming import labels, record_name
from kbench.store.validation.documents import check_record
from kbench.store.validation.findings import Findings


def read(data: Any, origin: Origin) -> Imported:
    findings = Findings()
    record = check_record(data, origin.file, findings)
    findings.raise_any()
    assert record is not None
    spec, protocol = record["run"]["spec"], record["protocol"]["spec"]
    tool = spec.get("sourceNative", {}).get("source") or protocol["harness"]["name"] or UNKNOWN
    method = _method(record["protocol"], spec.get("timing", {}))
    row = _row(record["run"], method.statistic, tool)
    run = Run(
        results=(row,),
        environment=_environment(record["environment"]["spec"]),
        method=method,
        started_at=datetime.fromisoformat(spec["observedAt"]),
        protocol_digest=row.protocol_digest,
        environment_digest=row.environment_digest,
        imported_from=tool,
    )
    # Metadata is outside the digest, so the record stays the one that was published.
    metadata = record["run"]["metadata"]
    names = {"case": row.case, "implementation": row.implementation, "imported_from": tool}
    metadata["labels"] = {**metadata.get("labels", {}), **labels(names)}
    conditions = (Object.of_manifest(record[key]) for key in ("protocol", "environment"))
    return Imported(run, {str(row.record): record}, (origin.original, *conditions))


def _row(run: Json, statistic: str, tool: str) -> Row:
    spec, metadata = run["spec"], run["metadata"]
    op, case, implementation = _names(run)
    timing = spec.get("timing", {}) if spec["status"] == "passed" else {}
    latency = timing.get("latencyNs", {})
    interval = latency.get("confidence95") if timing.get("primaryStatistic") == statistic else None
    notes = metadata.get("labels", {})
    return Row(
        case=case,
        implementation=implementation,
        status=spec["status"],
        reason=None if spec["status"] == "passed" else metadata.get("description"),
        median_ns=latency.get("median"),
        warnings=tuple(filter(None, notes.get("warnings", "").split(","))),
        op=op,
        group=case,
        statistic=statistic,
        mean_ns=latency.get("mean"),
        interval_ns=tuple(interval) if interval else None,
        sample_count=timing.get("samples"),
        stop_reason=notes.get("stop_reason"),
        workload_digest=spec["workloadDigest"],
        implementation_digest=spec["implementationDigest"],
        protocol_digest=spec["protocolDigest"],
        environment_digest=spec["environmentDigest"],
        record=record_name(op, case, implementation),
        imported_from=tool,
    )


def _names(run: Json) -> tuple[str, str, str]:
    """A record knows its work and its code by digest alone, unless its labels or title say more."""
    spec, metadata = run["spec"], run["metadata"]
    case = metadata.get("title") or metadata["name"]
    op, code = (hex_of(spec[key])[:12] for key in ("workloadDigest", "implementationDigest"))
    op, code = f"workload {op}", f"code {code}"
    if "sourceNative" in spec and len(parts := re.split(r"\s·\s", case)) == 3:
        op, code, _host = parts  # The index gives such titles to what it imported itself.
    notes = metadata.get("labels", {})
    return notes.get("op", op), notes.get("case", case), notes.get("implementation", code)


def _method(protocol: Json, timing: Json) -> Method:
    spec, latency = protocol["spec"], timing.get("latencyNs", {"median": None})
    by_mean = "mean" in latency and (
        timing["primaryStatistic"] == "mean" or "median" not in latency
    )
    statistic: Statistic = "mean" if by_mean else "median"
    comparability = spec.get("comparability", {})
    return Method(
        protocol=comparability.get("family") or protocol["metadata"]["name"],
        timer=spec["measurement"]["timer"],
        statistic=statistic,
        eviction="",
        description=comparability.get("notes", ""),
        version=0,
        warmup_calls=spec["measurement"].get("warmupIterations"),
        samples=spec["measurement"].get("samples"),
    )


def _environment(spec: Json) -> Environment:
    hardware, software = spec["hardware"], spec["software"]
    framework = software.get("framework", {})
    device = replace(
        UNKNOWN_DEVICE,
        vendor=hardware["vendor"],
        product=" ".join(filter(None, (hardware["product"], hardware.get("formFactor")))),
        architecture=hardware["architecture"],
        memory_bytes=hardware.get("memoryBytes"),
        driver=software.get("driver"),
        toolkit=software.get("cudaToolkit"),
        libraries=software.get("libraries", {}),
    )
    return Environment(
        backend=UNKNOWN,
        index=0,
        device=device,
        operating_system=software.get("operatingSystem", UNKNOWN),
        python=UNKNOWN,
        torch=framework["version"] if framework.get("name") == "pytorch" else UNKNOWN,
        image_digest=spec.get("imageDigest"),
    )

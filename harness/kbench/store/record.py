"""The run manifest of one row, and the evidence that it points to."""

import json
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, fields
from datetime import UTC, datetime

from kbench.model.outcome import KernelReport, Outcome, Timing, has_time
from kbench.model.rows import Row
from kbench.stats.intervals import quantile
from kbench.store.codec import encode
from kbench.store.digests import API_VERSION, Json, Object, pretty
from kbench.store.naming import clip, labels, without_empty


@dataclass(frozen=True)
class Evidence:
    samples: Object | None = None
    log: Object | None = None
    compile_report: Object | None = None
    artifacts: tuple[Object, ...] = ()  # These hold the compile report's listings and binaries.

    @property
    def objects(self) -> list[Object]:
        """All of the objects, each after those that it points to."""
        return [o for o in (*self.artifacts, self.compile_report, self.samples, self.log) if o]


def gather_evidence(outcome: Outcome) -> Evidence:
    timing = outcome.timing if has_time(outcome.status) else None
    reason = None if outcome.status in ("checked", "skipped") else outcome.reason
    text = "\n\n".join(filter(None, (reason, outcome.log)))
    artifacts: list[Object] = []
    kernels = [_kernel(kernel, artifacts) for kernel in outcome.kernels]
    return Evidence(
        samples=_samples(timing) if timing else None,
        log=Object.of_text(text, "log") if text else None,
        compile_report=Object.of(pretty({"kernels": kernels}), "json") if kernels else None,
        artifacts=tuple(artifacts),
    )


def instant(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def run_manifest(
    row: Row,
    samples_ns: Sequence[float],
    evidence: Evidence,
    *,
    comparator: str,
    commit: str | None,
    dirty: bool,
    observed_at: datetime,
) -> Json:
    notes = {
        "commit": commit,
        "dirty": str(dirty).lower() if commit else None,
        "compile_report": row.compile_report_digest,
    }
    return benchmark_run(
        row,
        notes,
        observed_at,
        correctness=_correctness(row, comparator),
        timing=_timing(row, samples_ns, evidence.samples) if evidence.samples else None,
        measurements=_measurements(row, samples_ns) if evidence.samples else None,
        evidence={"logs": evidence.log.reference} if evidence.log else None,
    )


def benchmark_run(
    row: Row, notes: Json, observed_at: datetime, **results: Json | list[Json] | None
) -> Json:
    """What every run manifest says of its row, with `notes` as labels and `results` in its spec."""
    own = {
        "op": row.op,
        "case": row.case,
        "implementation": row.implementation,
        "stop_reason": row.stop_reason,
        "warnings": ",".join(row.warnings),
    }
    metadata = without_empty(
        name=row.record,
        title=clip(f"{row.op} · {row.case} · {row.implementation}"),
        description=clip(row.reason or "", 2000),
        labels=labels({**row.labels, **own, **notes}),
    )
    spec = without_empty(
        implementationDigest=row.implementation_digest,
        workloadDigest=row.workload_digest,
        protocolDigest=row.protocol_digest,
        environmentDigest=row.environment_digest,
        status=row.status,
        **results,
        observedAt=instant(observed_at),
    )
    return {"apiVersion": API_VERSION, "kind": "BenchmarkRun", "metadata": metadata, "spec": spec}


def _samples(timing: Timing) -> Object:
    samples = [float(sample) for sample in timing.samples_ns]
    document = {"samples_ns": samples, "calls_per_sample": timing.calls_per_sample}
    return Object.of_text(json.dumps(document) + "\n", "json")


def _kernel(kernel: KernelReport, artifacts: list[Object]) -> Json:
    entry = {field.name: getattr(kernel, field.name) for field in fields(kernel)}
    files = {
        "listing": Object.of_text(kernel.listing) if kernel.listing else None,
        "binary": Object.of(kernel.binary, "bin") if kernel.binary else None,
    }
    artifacts += filter(None, files.values())
    entry |= {name: file.reference if file else None for name, file in files.items()}
    entry |= {"warnings": list(kernel.warnings), "occupancy": encode(kernel.occupancy)}
    return without_empty(**{**entry, "mix": dict(kernel.mix or {})})


def _correctness(row: Row, comparator: str) -> Json | None:
    if row.accuracy is None:
        return None
    figures = {
        "maximumAbsoluteError": row.accuracy.max_absolute_error,
        "maximumRelativeError": row.accuracy.max_relative_error,
        "matchedRatio": row.accuracy.matched_ratio,
    }
    return {"comparator": comparator, **{k: v for k, v in figures.items() if math.isfinite(v)}}


def _timing(row: Row, samples_ns: Sequence[float], raw: Object) -> Json:
    ordered = sorted(samples_ns)
    figures = {"mean": row.mean_ns, "minimum": ordered[0], "maximum": ordered[-1]}
    if row.statistic == "median" and row.median_ns is not None:
        figures |= {
            "median": row.median_ns,
            "p05": quantile(ordered, 0.05),
            "p95": quantile(ordered, 0.95),
            "mad": statistics.median(abs(sample - row.median_ns) for sample in ordered),
        }
    latency: Json = {k: max(0, round(v)) for k, v in figures.items() if v is not None}
    if row.interval_ns and all(map(math.isfinite, row.interval_ns)):
        low, high = row.interval_ns
        latency["confidence95"] = [max(0, math.floor(low)), math.ceil(high)]
    return {
        "primaryStatistic": row.statistic,
        "samples": len(ordered),
        "latencyNs": latency,
        "rawSamples": raw.reference,
    }


def _measurements(row: Row, samples_ns: Sequence[float]) -> list[Json]:
    low, high = row.speedup_interval or (None, None)
    figures = (
        ("latency", "ns", "std", statistics.stdev(samples_ns) if len(samples_ns) > 1 else None),
        ("bandwidth", "bytes_per_second", row.statistic, row.bytes_per_s),
        ("throughput", "flops", row.statistic, row.flops_per_s),
        ("host_time", "ns", "median", row.host_ns),
        ("peak_memory", "bytes", "maximum", row.peak_bytes),
        ("setup_time", "ns", "minimum", row.setup_ns),
        ("speedup", "ratio", "median", row.speedup),
        ("speedup", "ratio", "confidence95_low", low),
        ("speedup", "ratio", "confidence95_high", high),
        ("ceiling", "fraction", row.statistic, row.roofline.fraction if row.roofline else None),
    )
    return [
        {"metric": metric, "unit": unit, "statistic": statistic, "value": value}
        for metric, unit, statistic, value in figures
        if value is not None and math.isfinite(value)
    ]

"""A stored run: every object matches its name, every digest resolves, and its parts agree."""

import contextlib
import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kbench.errors import InputError
from kbench.folders import INDEX
from kbench.model.rows import Row, Run
from kbench.spec.document import MAX_BYTES, read_data
from kbench.spec.tree import MAX_DEPTH
from kbench.store.digests import DIGEST, Json, digest_of, manifest_digest, read_manifest
from kbench.store.index import read_index
from kbench.store.reader import record_path, samples_ns
from kbench.store.upgrade import upgraded_operation
from kbench.store.validation.documents import check_record
from kbench.store.validation.findings import Findings
from kbench.store.validation.manifests import artifacts, check_manifest, links


def check_stored(folder: Path, findings: Findings) -> Run:
    index = read_index(folder)
    run, objects = index.run, _Objects(folder, index.version, findings)
    for digest in (index.plan_digest, run.protocol_digest, run.environment_digest):
        objects.need(digest, INDEX)
    for row in run.results:
        try:
            _check_row(row, objects, findings)
        except InputError as error:
            findings.problems.append(str(error))
    named = {row.record for row in run.results}
    # A record is written before its row, so an interrupted run may have one to spare.
    for path in sorted(folder.glob("records/*.json")) if run.complete else ():
        if path.stem not in named:
            findings.problem(path, f"no row of {INDEX} has this record")
    return run


class _Objects:
    def __init__(self, folder: Path, version: int, findings: Findings) -> None:
        self._folder, self._version, self._findings = folder, version, findings
        paths = sorted(folder.glob("objects/[!.]*"))
        self._documents = {f"sha256:{path.stem}": self._read(path) for path in paths}
        self._followed: set[str] = set()

    def has(self, digest: str | None) -> bool:
        return digest in self._documents

    def need(self, digest: str | None, source: str) -> None:
        """Require an object, and all that it points to, to be in the stored run."""
        if digest is None or digest in self._followed:
            return
        self._followed.add(digest)
        if not self.has(digest):
            self._findings.problem(self._folder, f"{source} names {digest}, which objects/ lacks")
        elif isinstance(document := self._documents[digest], dict):
            for named in _named_by(document):
                self.need(named, f"the object {digest[:19]}")

    def _read(self, path: Path) -> Any:
        data = path.read_bytes()
        document: Any
        try:
            document = json.loads(data) if path.suffix == ".json" else None
        except (ValueError, RecursionError):
            document = None
        if digest_of(data) == f"sha256:{path.stem}":
            return document if not _is_manifest(document) else None
        if _is_manifest(document):
            digest = f"sha256:{path.stem}"
            if self._version == 1 and document.get("kind") == "OperationSpec":
                document = upgraded_operation(read_manifest(self._folder, digest))
                digest = manifest_digest(document)
            manifest = check_manifest(document, str(path), self._findings)
            if manifest is None or manifest_digest(manifest) == digest:
                return manifest
        self._findings.problem(path, "its contents do not match its digest: it was changed")
        return None


def _is_manifest(document: Any) -> bool:
    return isinstance(document, dict) and "apiVersion" in document


def _named_by(document: Json) -> Iterator[str]:
    yield from (artifact["digest"] for artifact in artifacts(document))
    if _is_manifest(document):
        spec = document["spec"]
        yield from (digest for _, digest in links(document))
        inner = (
            spec.get("projectRevision", {}).get("treeDigest"),
            spec.get("source", {}).get("contentDigest"),
            spec.get("semantics", {}).get("expression"),  # A long expression is stored by digest.
        )
        yield from (text for text in inner if text and DIGEST.fullmatch(text))


def _check_row(row: Row, objects: _Objects, findings: Findings) -> None:
    source = f"the row {row.case} / {row.implementation}"
    described = [row.workload_digest, row.implementation_digest]
    if row.imported_from:  # An imported record may have come without its manifests.
        described = list(filter(objects.has, described))
    evidence = (row.samples_digest, row.compile_report_digest, *(s.digest for s in row.sources))
    for digest in (*described, *evidence):
        objects.need(digest, source)
    if (path := record_path(row)) is None:
        if row.status not in ("timed", "checked", "skipped"):
            findings.problem(row.folder, f"{source} has no record")
        return
    if (record := check_record(_read_record(path), str(path), findings)) is None:
        return
    for artifact in () if row.imported_from else artifacts(record):
        objects.need(artifact["digest"], f"records/{path.name}")
    samples = samples_ns(row) if objects.has(row.samples_digest) else ()
    for name in _disagreements(row, samples, record["run"]["spec"]):
        findings.problem(path, f"its {name} disagrees with {INDEX} or with the raw samples")


def _read_record(path: Path) -> Any:
    """As `read_data`, which is slow, and so is left the files that it might have to refuse."""
    with contextlib.suppress(OSError, ValueError):
        text = path.read_bytes().decode() if path.stat().st_size <= MAX_BYTES else ""
        if text.count("{") + text.count("[") <= MAX_DEPTH:
            return json.loads(text, object_pairs_hook=_plain_mapping)
    return read_data(path)


def _plain_mapping(pairs: list[tuple[str, Any]]) -> Json:
    if len(mapping := dict(pairs)) < len(pairs) or "<<" in mapping:
        raise ValueError("a key is given twice, or merges")
    return mapping


def _disagreements(row: Row, samples: tuple[float, ...], spec: Json) -> Iterator[str]:
    timing = spec.get("timing", {}) if row.status == "passed" else {}
    latency = timing.get("latencyNs", {})
    figures = {(m["metric"], m["statistic"]): m["value"] for m in spec.get("measurements", [])}
    exact: dict[str, tuple[object, object]] = {
        "status": (row.status, spec["status"]),
        "workloadDigest": (row.workload_digest, spec["workloadDigest"]),
        "implementationDigest": (row.implementation_digest, spec["implementationDigest"]),
        "protocolDigest": (row.protocol_digest, spec["protocolDigest"]),
        "environmentDigest": (row.environment_digest, spec["environmentDigest"]),
        "count of samples": (len(samples) or row.sample_count, timing.get("samples")),
    }
    rounded = {row.statistic: (row.time_ns, latency.get(row.statistic))}
    if not row.imported_from:
        exact["rawSamples"] = (row.samples_digest, timing.get("rawSamples", {}).get("digest"))
        exact["speedup"] = (row.speedup, figures.get(("speedup", "median")))
    if samples:
        rounded["minimum"] = (min(samples), latency.get("minimum"))
        rounded["maximum"] = (max(samples), latency.get("maximum"))
        rounded["mean"] = (row.mean_ns, latency.get("mean"))
    if row.interval_ns and all(map(math.isfinite, row.interval_ns)):
        ends = zip(row.interval_ns, latency.get("confidence95", (None, None)), strict=True)
        rounded |= zip(("interval's low end", "interval's high end"), ends, strict=True)
    yield from (name for name, (ours, theirs) in exact.items() if ours != theirs)
    yield from (name for name, pair in rounded.items() if not _within_rounding(*pair))


def _within_rounding(time_ns: float | None, recorded_ns: int | None) -> bool:
    if time_ns is None or recorded_ns is None:
        return time_ns is None and recorded_ns is None
    return abs(max(time_ns, 0) - recorded_ns) < 1

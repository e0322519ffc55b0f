"""A file that holds a manifest, a record or a submission bundle."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from kbench.spec.document import LOADER, json_comment_line
from kbench.store.digests import Json, digest_of, manifest_digest
from kbench.store.validation.fields import Closed, Slug
from kbench.store.validation.findings import Findings
from kbench.store.validation.manifests import (
    WORKLOAD_KINDS,
    artifacts,
    check_manifest,
    conform,
    links,
)
from kbench.store.validation.policies import index_slug, shortfalls, unpublishable

_RECORD = {
    "run": "BenchmarkRun",
    "protocol": "BenchmarkProtocol",
    "environment": "ExecutionEnvironment",
}
_LISTS = {
    "projects": ("SoftwareProject",),
    "operations": ("OperationSpec",),
    "workloads": WORKLOAD_KINDS,
}


LARGEST_MANIFEST_BYTES = 1 << 20
_ALIAS_LIMIT = 100


class _Record(Closed):
    run: Any
    protocol: Any
    environment: Any


class _SubmittedImplementation(Closed):
    projectSlug: Slug
    manifest: Any


class _Submission(Closed, total=False):
    projects: list[Any]
    operations: list[Any]
    workloads: list[Any]
    implementations: list[_SubmittedImplementation]
    runs: list[Any]


def check_document(data: Any, path: Path, findings: Findings) -> str:
    """Check a manifest, a record or a bundle, and return in words which it is."""
    keys, raw = data.keys() if isinstance(data, dict) else set(), path.read_bytes()
    for problem in unreadable(raw):
        findings.problem(path, problem)
    if keys & _Submission.__optional_keys__:
        what, manifests = "bundle", _check_bundle(data, str(path), findings)
    elif keys & _RECORD.keys():
        record = _check_publishable(data, str(path), findings)
        what, manifests = "record", [record["run"]] if record else []
    else:
        manifest = check_manifest(data, str(path), findings)
        what, manifests = (f"{manifest['kind']} manifest", [manifest]) if manifest else ("", [])
        if len(raw) > LARGEST_MANIFEST_BYTES:
            findings.problem(path, f"a lone manifest may have {LARGEST_MANIFEST_BYTES:,} bytes")
    for shortfall in shortfalls(manifests):
        findings.warning(path, shortfall)
    _check_nearby_artifacts(data, path, findings)
    return what


def check_record(data: Any, place: str, findings: Findings) -> Json | None:
    """`{run, protocol, environment}` in normal form, or None if it does not fit the schemas."""
    if conform(_Record, data, place, findings) is None:
        return None
    parts = {k: check_manifest(data[k], f"{place}: {k}", findings, v) for k, v in _RECORD.items()}
    record = {key: manifest for key, manifest in parts.items() if manifest}
    if len(record) < len(parts):
        return None
    spec = record["run"]["spec"]
    for key in ("protocol", "environment"):
        if (found := manifest_digest(record[key])) != spec[f"{key}Digest"]:
            findings.problem(
                f"{place}: run: spec.{key}Digest",
                f"the run names {spec[f'{key}Digest']}, but its {key} has the digest {found}",
            )
    if not _is_ordered(spec.get("timing", {}).get("latencyNs", {})):
        findings.problem(
            f"{place}: run: spec.timing.latencyNs",
            "a figure lies outside the minimum and maximum, or the interval is backwards",
        )
    return record


def _is_ordered(latency: Json) -> bool:
    inner = [latency[key] for key in ("median", "mean", "p05", "p95") if key in latency]
    low, high = latency.get("confidence95", (0, 0))
    inside = (latency.get("minimum", x) <= x <= latency.get("maximum", x) for x in inner)
    return low <= high and all(inside)


def _check_publishable(data: Any, place: str, findings: Findings) -> Json | None:
    record = check_record(data, place, findings)
    for part, problem in unpublishable(record) if record else ():
        findings.problem(f"{place}: {part}", problem)
    return record


def _check_bundle(data: Json, place: str, findings: Findings) -> list[Json]:
    """Check a bundle and return its manifests, or none if one is invalid."""
    if conform(_Submission, data, place, findings) is None:
        return []
    if not any(data.values()):
        findings.problem(place, "the bundle holds no manifest")
    before = len(findings.problems)
    entries = [
        (f"{place}: {key}.{number}", entry, kinds)
        for key, kinds in _LISTS.items()
        for number, entry in enumerate(data.get(key, []))
    ]
    entries += [
        (f"{place}: implementations.{number}", entry["manifest"], ("ImplementationRevision",))
        for number, entry in enumerate(data.get("implementations", []))
    ]
    held = {
        at: m for at, entry, kinds in entries if (m := check_manifest(entry, at, findings, *kinds))
    }
    runs = {f"{place}: runs.{number}": entry for number, entry in enumerate(data.get("runs", []))}
    records = {at: r for at, run in runs.items() if (r := _check_publishable(run, at, findings))}
    if len(findings.problems) > before:
        return []  # An invalid manifest has no digest, so all that names it would seem to dangle.
    _check_links(held, records, findings)
    _check_operation_names(held, findings)
    projects = {index_slug(m) for m in held.values() if m["kind"] == "SoftwareProject"}
    for number, entry in enumerate(data.get("implementations", [])):
        if entry["projectSlug"] not in projects:
            findings.problem(
                f"{place}: implementations.{number}.projectSlug",
                f"the bundle has no project filed as {entry['projectSlug']}; "
                f"it has: {', '.join(sorted(projects)) or 'none'}",
            )
    return [*held.values(), *(record["run"] for record in records.values())]


def _check_operation_names(held: dict[str, Json], findings: Findings) -> None:
    digests: dict[str, str] = {}
    for at, manifest in held.items():
        if manifest["kind"] == "OperationSpec":
            name, digest = index_slug(manifest), manifest_digest(manifest)
            if digests.setdefault(name, digest) != digest:
                findings.problem(at, f"a different operation is also filed as {name}; rename one")


def _check_links(held: dict[str, Json], records: dict[str, Json], findings: Findings) -> None:
    present = {(manifest["kind"], manifest_digest(manifest)) for manifest in held.values()}
    present |= {("WorkloadCase", digest) for kind, digest in present if kind in WORKLOAD_KINDS}
    foreign = {
        at for at, r in records.items() if r["protocol"]["spec"]["harness"]["name"] != "kbench"
    }
    for at, manifest in (held | {at: record["run"] for at, record in records.items()}).items():
        for kind, digest in (link for link in links(manifest) if link not in present):
            message = f"no {kind} in the bundle has the digest {digest}"
            # KernelIndex's own example bundle leaves its implementation out.
            if kind == "ImplementationRevision" and at in foreign:
                findings.warning(at, f"{message}, so the index must hold it already")
            else:
                findings.problem(at, message)


def _check_nearby_artifacts(data: Any, path: Path, findings: Findings) -> None:
    """A lone file need not come with its evidence, but what does come with it has to match."""
    for artifact in artifacts(data):
        if re.fullmatch(r"objects/[0-9a-f]{64}\.\w{1,8}", artifact["uri"]):
            for folder in path.resolve().parents[:2]:
                file = folder / artifact["uri"]
                if file.is_file() and digest_of(file.read_bytes()) != artifact["digest"]:
                    findings.problem(file, f"its contents do not match the digest in {path}")


@dataclass
class _Anchor:
    weight: int = 1  # No alias inside it stands for more copies than this.
    uses: int = 1


def unreadable(raw: bytes) -> Iterator[str]:
    """Why the index could not parse a file that kbench has parsed."""
    text = raw.decode("utf-8-sig", errors="replace")
    if "\0" in text:  # UTF-16 and UTF-32, the only other encodings that kbench reads, have NULs.
        yield "KernelIndex reads only UTF-8; save the file as that"
    elif "\r" in text.replace("\r\n", "\n").strip():
        yield "KernelIndex does not take a lone carriage return for a line's end; save with LF"
    elif line := json_comment_line(text):
        yield f"line {line}: KernelIndex does not take comments in JSON"
    elif "<<" in text or "*" in text:  # Parsing is slow, and most bundles have neither.
        # What is not YAML was JSON, which has no aliases.
        with contextlib.suppress(yaml.YAMLError):
            yield from _merges_and_aliases(text)


def _merges_and_aliases(text: str) -> Iterator[str]:
    anchors: dict[str | None, _Anchor] = {}
    enclosing: list[_Anchor] = []
    for event in yaml.parse(text, Loader=LOADER):
        assert event.start_mark, "only an event made by hand has no place in the text"
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            anchor = anchors[event.anchor]
            anchor.uses += 1
            if (copies := anchor.uses * anchor.weight) > _ALIAS_LIMIT:
                yield f"line {line}: KernelIndex lets aliases make only {_ALIAS_LIMIT} copies"
                return
            for outer in enclosing:
                outer.weight = max(outer.weight, copies)
        elif isinstance(event, yaml.NodeEvent):
            anchors[event.anchor] = _Anchor()
            if isinstance(event, yaml.CollectionStartEvent):
                enclosing.append(anchors[event.anchor])
            elif text.startswith("<<:", event.start_mark.index):
                yield f"line {line}: KernelIndex does not merge with `<<`; write the keys out"
        elif isinstance(event, yaml.CollectionEndEvent):
            enclosing.pop()

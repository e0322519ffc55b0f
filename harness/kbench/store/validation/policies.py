"""What KernelIndex asks of a submission beyond its schemas.

A broken rule of its publication step is a problem. What only lowers a result's standing there is
a warning.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from kbench.store.digests import Json
from kbench.store.naming import SLUG_LIMIT, spdx_expression

_LARGEST_COLUMN = 2**31 - 1  # The index's database keeps counts and major versions in 32 bits.
_OPERATORS = ("AND", "OR", "WITH")


def index_slug(manifest: Json) -> str:
    """The name under which the index files a project or an operation."""
    return re.sub(r"[^a-z0-9]+", "-", manifest["metadata"]["name"]).strip("-")[:SLUG_LIMIT]


def unpublishable(record: Json) -> Iterator[tuple[str, str]]:
    """The place in a record, and the problem, for each rule that it breaks."""
    spec = record["run"]["spec"]
    timing, measurements = spec.get("timing"), spec.get("measurements", [])
    if spec["status"] == "passed" and not (timing or measurements):
        yield "run: spec", "a run that passed needs a timing or a measurement"
    whole = {"run: spec.timing.samples": (timing or {}).get("samples", 0)}
    for number, each in enumerate(measurements):
        place = f"run: spec.measurements.{number}"
        whole[f"{place}.sampleCount"] = each.get("sampleCount", 0)
        if each["value"] < 0 and (each["metric"] == "latency" or not (timing or number)):
            yield f"{place}.value", "a latency, or the primary measurement, cannot be negative"
    for name in ("driver", "cudaToolkit"):
        major = re.match(r"\s*([0-9]+)", record["environment"]["spec"]["software"].get(name, ""))
        whole[f"environment: spec.software.{name}"] = int(major[1]) if major else 0
    for place, value in whole.items():
        if value > _LARGEST_COLUMN:
            yield place, f"{value} is more than KernelIndex can store: {_LARGEST_COLUMN}"


def shortfalls(manifests: Iterable[Json]) -> list[str]:
    """A sentence for each reason that the index would rate some of these manifests lower."""
    manifests = list(manifests)
    totals = Counter(manifest["kind"] for manifest in manifests)
    found = Counter((m["kind"], text) for m in manifests for text in _shortfalls(m))
    nouns = {"ImplementationRevision": "implementations", "BenchmarkRun": "runs"}
    return [
        f"for {count} of {totals[kind]} {nouns[kind]}, {text}"
        for (kind, text), count in found.items()
    ]


def _shortfalls(manifest: Json) -> Iterator[str]:
    spec = manifest["spec"]
    if manifest["kind"] == "ImplementationRevision":
        yield from (f"KernelIndex will not say deployable: {why}" for why in _undeployable(spec))
    elif manifest["kind"] == "BenchmarkRun" and spec["status"] != "passed":
        yield "KernelIndex will give no rank: the kernel did not pass"
    elif manifest["kind"] == "BenchmarkRun":
        evidence = {*spec.get("timing", {}), *spec.get("evidence", {})}
        if not evidence & {"rawSamples", "logs"}:
            yield "KernelIndex will not say reproducible: there are no raw samples or logs"


def _undeployable(spec: Json) -> Iterator[str]:
    if "repository" not in spec["projectRevision"] and "source" not in spec:
        yield "there is no repository or source digest"
    if not spec.get("buildVariants"):
        yield "there is no install recipe, which takes a clean commit with a public `origin`"
    licence = spec["licensing"].get("concluded", spec["licensing"].get("declared", "")).strip()
    if not licence:
        yield "there is no licence; export with --license"
    elif not _is_spdx(licence):
        yield f"the licence {licence!r} is not an SPDX expression"


def _is_spdx(licence: str) -> bool:
    """The index corrects the letter case of a lone identifier, but of none in an expression."""
    spelt = spdx_expression(licence)
    if spelt is None:
        return False
    given, right = (
        [word for word in re.findall(r"[^\s()]+", text) if word.upper() not in _OPERATORS]
        for text in (licence, spelt)
    )
    return given == right or [licence] == given

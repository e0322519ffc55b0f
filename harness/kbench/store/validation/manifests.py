"""One manifest: whether it fits its schema, its normal form, and what it points to."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any, Literal, Required

from pydantic import TypeAdapter, ValidationError

from kbench.spec.nodes import quote
from kbench.store.digests import Json
from kbench.store.validation import fields as f
from kbench.store.validation import measurement, work
from kbench.store.validation.fields import Closed
from kbench.store.validation.findings import Findings

WORKLOAD_KINDS = ("WorkloadCase", "WorkloadSuite")
_ARTIFACT_KEYS = {"uri", "digest"}
_SPECS: dict[str, type] = {
    "SoftwareProject": work.ProjectSpec,
    "OperationSpec": work.OperationSpec,
    "WorkloadCase": work.WorkloadSpec,
    "WorkloadSuite": work.SuiteSpec,
    "ImplementationRevision": work.ImplementationSpec,
    "BenchmarkProtocol": measurement.ProtocolSpec,
    "ExecutionEnvironment": measurement.EnvironmentSpec,
    "BenchmarkRun": measurement.RunSpec,
}


class _Author(Closed, total=False):
    name: f.Text200
    github: f.Text100


class _Link(Closed):
    url: f.Url


class _Metadata(Closed, total=False):
    name: Required[f.Name]
    title: f.Text200
    description: f.Text2000
    labels: dict[f.Token, f.Text200]
    authors: list[_Author]
    sourceRefs: list[_Link]


class _Manifest(Closed):
    apiVersion: Literal["kernelindex.dev/v1alpha1"]
    kind: str
    metadata: _Metadata
    spec: Any


def check_manifest(data: Any, place: str, findings: Findings, *kinds: str) -> Json | None:
    """The manifest in normal form, or None if it has a problem. It must be of one of `kinds`."""
    manifest = conform(_Manifest, data, place, findings)
    if manifest is None:
        return None
    allowed = kinds or tuple(_SPECS)
    if manifest["kind"] not in allowed:
        findings.problem(place, f"kind: expected {' or '.join(allowed)}, not {quote(data['kind'])}")
        return None
    spec = conform(_SPECS[manifest["kind"]], manifest["spec"], place, findings, "spec")
    return None if spec is None else {**manifest, "spec": spec}


def conform(schema: type, data: Any, place: str, findings: Findings, *path: str) -> Json | None:
    try:
        return _adapter(schema).validate_python(data)
    except ValidationError as error:
        for entry in error.errors():
            # pydantic puts the names of a union's members, which have brackets, among the keys.
            keys = [str(key) for key in (*path, *entry["loc"]) if "[" not in str(key)]
            findings.problem(f"{place}: {'.'.join(keys)}" if keys else place, _explain(entry))
        return None


@functools.cache
def _adapter(schema: type) -> TypeAdapter[Json]:
    return TypeAdapter(schema)


def _explain(error: Mapping[str, Any]) -> str:
    if error["type"] in ("missing", "extra_forbidden"):
        return "this field is missing" if error["type"] == "missing" else "unknown field"
    if error["input"] is None:
        return "null is not allowed; leave out a value that is unknown"
    message: str = error["msg"].removeprefix("Value error, ")
    message = message.replace("Input should be", "expected").replace("dictionary", "mapping")
    return (
        message
        if isinstance(error["input"], dict | list)
        else f"{message}, not {quote(error['input'])}"
    )


def links(manifest: Json) -> Iterator[tuple[str, str]]:
    """The kind and digest of each manifest that this one names, beyond those of its record."""
    spec = manifest["spec"]
    if manifest["kind"] == "BenchmarkRun":
        yield "WorkloadCase", spec["workloadDigest"]
        yield "ImplementationRevision", spec["implementationDigest"]
    elif manifest["kind"] in WORKLOAD_KINDS:
        yield "OperationSpec", spec["operationSpecDigest"]
    elif manifest["kind"] == "ImplementationRevision":
        yield "OperationSpec", spec["operation"]["specDigest"]


def artifacts(value: Any) -> Iterator[Json]:
    """Every `{uri, digest}` in a document."""
    waiting = [value]
    while waiting:
        value = waiting.pop()
        if isinstance(value, list):
            waiting += reversed(value)
        elif isinstance(value, dict):
            if value.keys() != _ARTIFACT_KEYS:
                waiting += reversed(value.values())
            elif all(isinstance(item, str) for item in value.values()):
                yield value

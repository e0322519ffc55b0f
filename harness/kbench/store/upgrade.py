"""Reading format 1 as format 2, without changing what is stored.

Format 1 gave an output's size as a derived axis with no expression, which KernelIndex refuses.
Format 2 calls that axis variable. So an operation's digest differs between the two, and with it
those of its workloads and implementations.
"""

import contextlib
import json
from dataclasses import replace
from pathlib import Path

from kbench.errors import InputError
from kbench.model.rows import Run
from kbench.store.digests import Json, manifest_digest, read_manifest
from kbench.store.naming import with_spec
from kbench.store.workload import Work

# A digest means the same in every stored run, so a year of nights reads each manifest once.
_upgraded_digests: dict[str, str] = {}


def upgraded_run(run: Run) -> Run:
    """A run of format 1, with the digests that the same work and code would get today."""
    rows = (
        replace(
            row,
            workload_digest=_upgraded_digest(row.folder, row.workload_digest),
            implementation_digest=_upgraded_digest(row.folder, row.implementation_digest),
        )
        for row in run.results
    )
    return replace(run, results=tuple(rows))


def upgraded_operation(operation: Json) -> Json:
    axes = {
        name: {**axis, "role": "variable"} if axis == _axis("derived") else axis
        for name, axis in operation["spec"]["axes"].items()
    }
    return with_spec(operation, axes=axes)


def with_operation(folder: Path, digest: str) -> tuple[Json, Json]:
    """A stored workload or implementation, and its operation, both as of format 2."""
    manifest = read_manifest(folder, digest)
    spec = manifest["spec"]
    is_workload = manifest["kind"] == "WorkloadCase"
    stored = spec["operationSpecDigest"] if is_workload else spec["operation"]["specDigest"]
    operation = upgraded_operation(read_manifest(folder, stored))
    link = manifest_digest(operation)
    if is_workload:
        return with_spec(manifest, operationSpecDigest=link), operation
    return with_spec(manifest, operation={"specDigest": link}), operation


def format_1_digest(work: Work) -> str:
    """The workload's digest in the plan of an interrupted run of format 1."""
    operation, workload = json.loads(work.operation.data), json.loads(work.workload.data)
    axes = operation["spec"]["axes"]
    axes |= dict.fromkeys(axes.keys() - workload["spec"]["axes"].keys(), _axis("derived"))
    link = manifest_digest(with_spec(operation, axes=axes))
    return manifest_digest(with_spec(workload, operationSpecDigest=link))


def _axis(role: str) -> Json:
    return {"role": role, "type": "integer"}


def _upgraded_digest(folder: Path | None, digest: str | None) -> str | None:
    if folder is None or digest is None:
        return digest
    if digest not in _upgraded_digests:
        # An imported record comes without its manifests, and damage is for `validate` to name.
        with contextlib.suppress(InputError, KeyError):
            _upgraded_digests[digest] = manifest_digest(with_operation(folder, digest)[0])
    return _upgraded_digests.get(digest, digest)

"""The implementation manifest, whose digest follows the code and not the commit."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kbench.bundled import cases_folder
from kbench.outcome import SourceFile
from kbench.records.digests import Object, canonical, digest_of
from kbench.records.naming import clip, known, labels, manifest, token
from kbench.records.revision import Revision, is_bundled, is_ignored
from kbench.spec.model import Case, Implementation

_INTERFACES = {"cupy": "cupy", "opencl": "pyopencl"}


@dataclass(frozen=True)
class Code:
    manifest: Object
    tree: Object  # every source file's digest, and the tunables


def describe_code(
    case: Case,
    implementation: Implementation,
    *,
    sources: Sequence[SourceFile],
    tunables: Mapping[str, Any],
    operation_digest: str,
    architecture: str,
    revision: Revision,
) -> Code:
    """`sources` starts with the function's own file."""
    entry = implementation.path
    files = {_portable(source.path, entry, revision.root): source.digest for source in sources}
    tree = Object.of_value({"files": files, "tunables": tunables})
    path = _portable(entry, entry, revision.root)
    ours = entry.is_relative_to(revision.root) and not is_ignored(entry)
    spec = {
        "projectRevision": known(
            repository=revision.remote if ours else None, treeDigest=tree.digest
        ),
        "operation": {"specDigest": operation_digest},
        "callable": {
            "language": token(implementation.language),
            "path": clip(path, 500),
            "symbol": clip(implementation.function),
            "interface": _INTERFACES.get(implementation.language, "pytorch"),
        },
        "support": {
            "hardwareArchitectures": [token(architecture)],
            "dtypes": sorted(
                {t.dtype.token for t in case.inputs} | {t.dtype.token for t in case.outputs}
            ),
        },
        "licensing": {},
    }
    if sources:
        spec["source"] = known(
            contentDigest=sources[0].digest, fileName=clip(path), sizeBytes=sources[0].size or None
        )
    committed = ours and not revision.dirty and not any(is_ignored(s.path) for s in sources)
    notes = {"commit": revision.commit if committed else None}
    notes["tunables"] = canonical(tunables) if tunables else None
    title = f"{case.op} {implementation.name}"
    document = manifest("ImplementationRevision", title, spec, labels=labels(notes))
    return Code(Object.of_manifest(document), tree)


def read_source(path: Path) -> Object | None:
    """A source file as it is now."""
    try:
        data = path.read_bytes()
    except OSError:
        return None
    # Under objects/, .json means something that kbench wrote.
    extension = path.suffix[1:].lower()
    usable = re.fullmatch(r"[a-z0-9]{1,8}", extension) and extension != "json"
    return Object(digest_of(data), extension if usable else "txt", data)


def _portable(path: Path, entry: Path, root: Path) -> str:
    """A name that is the same in every checkout, and tells nothing of this machine."""
    if is_bundled(path):
        return path.relative_to(cases_folder().parent).as_posix()
    if path.is_relative_to(root):
        return path.relative_to(root).as_posix()
    near = os.path.relpath(path, entry.parent)
    return near if near.count("../") <= 2 else "/".join(("...", *path.parts[-2:]))

"""The implementation manifest, whose digest follows the code and not the commit."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from kbench.installation import cases_folder, is_bundled
from kbench.model.case import Case, Implementation
from kbench.model.outcome import SourceFile
from kbench.store.digests import Object, canonical, digest_of
from kbench.store.git import WorkTree, is_ignored
from kbench.store.naming import clip, labels, manifest, token, without_empty

# Any other language is its own interface.
_INTERFACES = {"torch": "pytorch", "inductor": "pytorch", "triton": "pytorch", "opencl": "pyopencl"}


@dataclass(frozen=True)
class CodeManifest:
    manifest: Object
    tree: Object  # It lists every source file's digest, and the tunables.


def describe_code(
    case: Case,
    implementation: Implementation,
    *,
    sources: Sequence[SourceFile],
    tunables: Mapping[str, Any],
    operation_digest: str,
    architecture: str,
    work_tree: WorkTree,
) -> CodeManifest:
    """Build an implementation's manifest. `sources` starts with the function's own file."""
    entry = implementation.path
    portable = partial(_portable, implementation=implementation, root=work_tree.root)
    files = {portable(source.path): source.digest for source in sources}
    setup = None
    if implementation.setup:
        setup = f"{portable(implementation.setup.path)}:{implementation.setup.function}"
    extras = without_empty(setup=setup, clobbers=sorted(implementation.clobbers))
    tree = Object.of_value({"files": files, "tunables": tunables, **extras})
    path = portable(entry)
    ours = entry.is_relative_to(work_tree.root) and not is_ignored(entry)
    spec = {
        "projectRevision": without_empty(
            repository=work_tree.remote if ours else None, treeDigest=tree.digest
        ),
        "operation": {"specDigest": operation_digest},
        "callable": {
            "language": token(implementation.language),
            "path": clip(path, 500),
            "symbol": clip(implementation.function),
            "interface": _INTERFACES.get(implementation.language, token(implementation.language)),
        },
        "support": {
            "hardwareArchitectures": [token(architecture)],
            "dtypes": sorted({tensor.dtype.token for tensor in case.tensors}),
        },
        "licensing": {},
    }
    if sources:
        spec["source"] = without_empty(
            contentDigest=sources[0].digest, fileName=clip(path), sizeBytes=sources[0].size or None
        )
    committed = ours and not work_tree.dirty and not any(is_ignored(s.path) for s in sources)
    notes = {"commit": work_tree.commit if committed else None}
    notes["tunables"] = canonical(tunables) if tunables else None
    notes["setup"] = setup
    title = f"{case.op} {implementation.name}"
    document = manifest("ImplementationRevision", title, spec, labels=labels(notes))
    return CodeManifest(Object.of_manifest(document), tree)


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


def _portable(path: Path, implementation: Implementation, root: Path) -> str:
    """Return a name that is the same in every checkout, and reveals no local folders."""
    if is_bundled(path):
        return path.relative_to(cases_folder().parent).as_posix()
    if implementation.module and {"site-packages", "dist-packages"} & set(path.parts):
        return re.sub(r".*/(site|dist)-packages/", "", path.as_posix())
    if path.is_relative_to(root):
        return path.relative_to(root).as_posix()
    near = os.path.relpath(path, implementation.path.parent)
    return near if near.count("../") <= 2 else "/".join(("...", *path.parts[-2:]))

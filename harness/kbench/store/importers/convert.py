"""From another tool's file to a stored run."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from kbench.errors import InputError
from kbench.folders import INDEX
from kbench.model.rows import Run
from kbench.spec.document import read_data, read_text
from kbench.spec.nodes import Invalid
from kbench.store.digests import Object
from kbench.store.folder import RunFolder
from kbench.store.importers import flaggems, kernelindex, loom
from kbench.store.importers.result import Imported, Origin
from kbench.store.index import index_bytes, row_text
from kbench.store.reader import load
from kbench.store.validation.documents import check_record
from kbench.store.validation.findings import Findings

_STRUCTURED = re.compile(r"""apiVersion|["']?benchmark["']?\s*:""")


def import_file(path: Path, out: Path, observed_at: datetime | None, command: Sequence[str]) -> Run:
    """Import a file as a stored run. Nothing is written unless the whole file can be read."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a file")
    try:
        text = read_text(path)
    except Invalid as error:
        raise InputError(f"{error.node.place}: {error.message}") from None
    origin = Origin(str(path), Object.of_text(text), observed_at)
    imported = _read(path, text, origin)
    findings = Findings()
    for record in imported.records:
        check_record(record, str(path), findings)
    findings.raise_any()
    _write(replace(imported, run=replace(imported.run, command=tuple(command))), origin, out)
    return load(out)


def _read(path: Path, text: str, origin: Origin) -> Imported:
    if flaggems.recognises(text):
        return flaggems.read(text, origin)
    data = read_data(path) if _STRUCTURED.search(text) else None
    if isinstance(data, dict) and "run" in data:
        return kernelindex.read(data, origin)
    if isinstance(data, dict) and "benchmark" in data:
        return loom.read(data, origin)
    raise InputError(
        f"{path} is in no format that kbench imports. Those are: one kernelindex record "
        "(run, protocol and environment), one Loom result, and a FlagGems benchmark log."
    )


def _write(imported: Imported, origin: Origin, out: Path) -> None:
    run = imported.run
    folder = RunFolder.claim(out, index_bytes(replace(run, complete=False), (), None, 0))
    try:
        conditions = (imported.records[0][key] for key in ("protocol", "environment"))
        folder.put([origin.original, *map(Object.of_manifest, conditions), *imported.objects])
        for row, record in zip(run.results, imported.records, strict=True):
            folder.put_record(str(row.record), record)
        rows = (row_text(row, position) for position, row in enumerate(run.results))
        folder.write(INDEX, index_bytes(run, rows, None, 0))
    finally:
        folder.release()

"""From another tool's file to stored runs."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from kbench.errors import InputError
from kbench.folders import INDEX
from kbench.model.rows import Run, combine
from kbench.spec.document import read_data, read_text
from kbench.spec.nodes import Invalid
from kbench.store.digests import Object, hex_of
from kbench.store.folder import RunFolder, check_writable
from kbench.store.importers import flaggems_records, flaggems_tables, kernelbench, kernelindex, loom
from kbench.store.importers.parsing import Unreadable, is_json_stream, json_stream
from kbench.store.importers.result import Imported, Origin, Reading, RunsAndWarnings, stored_runs
from kbench.store.index import index_bytes, row_text
from kbench.store.naming import slug
from kbench.store.reader import load_each
from kbench.store.validation.documents import check_record
from kbench.store.validation.findings import Findings
from kbench.text import printable

_STRUCTURED = re.compile(
    r"""\A\s*(?:\[\s*)?\{|apiVersion|(?:benchmark|num_trials|op_name|run_id)["']?\s*:"""
)


def import_file(
    path: Path, out: Path, observed_at: datetime | None, command: Sequence[str]
) -> tuple[Run, list[str]]:
    """Return what was stored, and warnings. Nothing is written unless all the file can be read."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a file")
    try:
        text = read_text(path)
    except Invalid as error:
        raise InputError(f"{error.node.place}: {error.message}") from None
    if not text.strip():
        raise InputError(f"{path} is empty")
    check_writable(out)
    runs, warnings = _read(path, text, Origin(str(path), Object.of_text(text), observed_at))
    findings = Findings()
    for imported in runs:
        for row in imported.run.results:
            if row.record:
                check_record(imported.records[row.record], f"{path}: {row.case}", findings)
    findings.raise_any()
    folders = [out / _folder_name(each.run) for each in runs] if len(runs) > 1 else [out]
    for folder in folders:
        check_writable(folder)
    for imported, folder in zip(runs, folders, strict=True):
        _write(replace(imported, run=replace(imported.run, command=tuple(command))), folder)
    return combine(load_each(folders)), warnings


def _read(path: Path, text: str, origin: Origin) -> RunsAndWarnings:
    def read_as(kind: str, read: Callable[..., Reading], *source: Any) -> RunsAndWarnings:
        try:
            return stored_runs(read(*source), origin)
        except Unreadable as error:
            raise InputError(printable(f"{path} cannot be read as {kind}: {error}")) from None

    if flaggems_tables.recognises(text):
        return read_as("a FlagGems log", flaggems_tables.read, text)
    if flaggems_records.recognises_log(text):
        return read_as("a FlagGems record log", flaggems_records.read_log, text)
    data = _data(path, text)
    if isinstance(data, dict) and "run" in data:
        return [kernelindex.read(data, origin)], []
    if loom.recognises(data):
        return read_as("Loom results", loom.read, data)
    if kernelbench.recognises(data):
        return read_as("KernelBench's baseline times", kernelbench.read, data, path.stem)
    if flaggems_records.recognises_report(data):
        return read_as("a FlagGems report", flaggems_records.read_report, data)
    raise InputError(
        f"{path} is in no format that kbench imports. Those are: one kernelindex record (run, "
        "protocol and environment), KernelBench's baseline times, Loom's benchmark results, and "
        "FlagGems' benchmark tables (each under its line 'Operator: ... Performance Test') or "
        "what it writes with --record."
    )


def _data(path: Path, text: str) -> Any:
    """The file's one document, or a list of them for JSON Lines. Other text gives None."""
    if path.suffix.lower() in (".jsonl", ".ndjson") or is_json_stream(text):
        try:
            return json_stream(text)
        except Unreadable as error:
            raise InputError(printable(f"{path}: {error}")) from None
    return read_data(path) if _STRUCTURED.search(text) else None


def _folder_name(run: Run) -> str:
    assert run.method and run.environment_digest and run.protocol_digest
    words = slug(f"{run.environment.device.product} {run.method.protocol}", limit=60)
    return f"{words}-{hex_of(run.environment_digest)[:4]}{hex_of(run.protocol_digest)[:4]}"


def _write(imported: Imported, out: Path) -> None:
    run = imported.run
    folder = RunFolder.claim(out, index_bytes(replace(run, complete=False), (), None, 0))
    try:
        folder.put(imported.objects)
        for name, record in imported.records.items():
            folder.put_record(name, record)
        rows = (row_text(row, position) for position, row in enumerate(run.results))
        folder.write(INDEX, index_bytes(run, rows, None, 0))
    finally:
        folder.release()

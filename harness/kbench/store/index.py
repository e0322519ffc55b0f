"""run.json, and the journal of rows that are newer than it.

Rewriting run.json for each row would cost more with every row. So a row first goes into a small
file of its own, journal/NUMBER.json, and run.json says up to which number it has taken those in.
"""

import json
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import UTC
from pathlib import Path
from typing import Any, NamedTuple

from kbench import __version__
from kbench.errors import InputError
from kbench.folders import INDEX
from kbench.model.outcome import Status, has_time
from kbench.model.rows import Row, Run
from kbench.store.codec import decode, encode
from kbench.store.digests import Json
from kbench.store.files import read_json

FORMAT_VERSION = 2  # See upgrade.py for how format 1 differs.
JOURNAL = "journal"

# These are stored once for the whole run, and given back to each row on reading.
_SHARED = ("protocol_digest", "environment_digest", "imported_from", "folder")
_STATUSES = {*Status.__args__, "incomplete_evidence", "revoked"}  # type: ignore[attr-defined]


IndexReader = Callable[[Path], Any]  # It parses a run.json, and may decode its results as it goes.


class DecodedEntry(NamedTuple):
    row: Row
    position: int | None


@dataclass(frozen=True)
class Index:
    run: Run
    positions: tuple[int, ...]  # Each row has this place among all that were planned.
    plan_digest: str | None
    journalled: int  # The journal has used the numbers up to this one.
    version: int


def row_text(row: Row, position: int) -> str:
    entry = {k: v for k, v in encode(row).items() if k not in _SHARED and v not in ([], {})}
    if row.launches == ():  # Launching nothing differs from having no record.
        entry["launches"] = []
    return json.dumps({**entry, "position": position})


def index_bytes(
    run: Run,
    rows: Iterable[str],
    plan_digest: str | None,
    journalled: int,
    version: int = FORMAT_VERSION,
) -> bytes:
    """Serialise run.json. `rows` come from `row_text`, and get a line each."""
    header = encode(replace(run, results=(), path=None))
    del header["results"], header["parts"]
    if device := header["environment"]["device"]:
        device.pop("uuid", None)  # It identifies one machine, and stored runs get published.
    header = {"formatVersion": version, "kbench": __version__, **header}
    header |= {"plan_digest": plan_digest} if plan_digest else {}
    opening = json.dumps({**header, "journalled": journalled}, indent=2).removesuffix("\n}")
    lines = ",".join(f"\n    {row}" for row in rows)
    return f'{opening},\n  "results": [{lines}\n  ]\n}}\n'.encode()


def read_index(folder: Path, read: IndexReader = read_json) -> Index:
    # Read the journal first: a file that has left it by then is in the run.json read next.
    journal = _read_journal(folder / JOURNAL)
    path = folder / INDEX
    document = read(path)
    _check_version(path, document)
    try:
        return _decode(folder, document, journal)
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}") from None


def _read_journal(folder: Path) -> dict[int, Any]:
    entries = {}
    for path in folder.glob("[0-9]*.json") if folder.is_dir() else ():
        try:
            if path.stem.isdecimal():
                entries[int(path.stem)] = read_json(path)
        except InputError:
            if path.exists():
                raise
    return entries


def _check_version(path: Path, document: Any) -> None:
    if not isinstance(document, dict) or "formatVersion" not in document:
        raise InputError(f"{path} is not from kbench: it has no formatVersion")
    version = document["formatVersion"]
    if version not in range(1, FORMAT_VERSION + 1) or isinstance(version, bool):
        raise InputError(
            f"{path} has formatVersion {version!r}, and kbench {__version__} reads only "
            f"1 to {FORMAT_VERSION}. Upgrade kbench to read it."
        )


def _decode(folder: Path, document: Json, journal: dict[int, Any]) -> Index:
    run = decode(Run, {**document, "results": (), "parts": (), "path": folder})
    run = replace(run, started_at=run.started_at and run.started_at.astimezone(UTC))
    entries, folded = document.get("results"), document.get("journalled", 0)
    if not isinstance(entries, list) or not isinstance(folded, int):
        raise ValueError("it has no list of results")
    newer = [journal[number] for number in sorted(journal) if number > folded]
    shared = {name: getattr(run, name, folder) for name in _SHARED}
    rows: dict[int, Row] = {}
    for number, entry in enumerate([*entries, *newer]):
        try:
            if isinstance(entry, DecodedEntry):
                row = _checked(entry.row)
                position = number if entry.position is None else entry.position
            else:
                row = _checked(decode(Row, {**entry, **shared}))
                position = int(entry.get("position", number))
            if position in rows and rows[position].key != row.key:
                raise ValueError("another row has its position")
        except (ValueError, TypeError, OverflowError) as error:
            raise ValueError(f"row {number + 1}: {error}") from None
        rows[position] = row
    positions = tuple(sorted(rows))
    run = replace(run, results=tuple(rows[position] for position in positions))
    plan = document.get("plan_digest")
    journalled = max([folded, *journal])
    return Index(run, positions, str(plan) if plan else None, journalled, document["formatVersion"])


def _checked(row: Row) -> Row:
    if row.status not in _STATUSES:
        raise ValueError(f"unknown status {row.status!r}")
    for time_ns in (row.median_ns, row.mean_ns):
        if time_ns is not None and not (has_time(row.status) and 0 <= time_ns < math.inf):
            raise ValueError(f"a time of {time_ns} ns with the status {row.status}")
    return row

"""Reading stored runs. Rows come from run.json; samples and records are read when asked for."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from kbench.errors import InputError
from kbench.records.digests import Json
from kbench.records.index import INDEX, read_index, read_json
from kbench.records.objects import read_object
from kbench.records.rows import Row, Run
from kbench.records.upgrade import upgraded_run

PathLike = str | os.PathLike[str]


def load(path: PathLike) -> Run:
    """A stored run. A folder of them, such as the shards of one night, is read as one."""
    return load_many([path])


def load_many(paths: Iterable[PathLike]) -> Run:
    """Every stored run at or under `paths`, as one run whose `parts` they are."""
    return combine(load_each(paths))


def load_each(paths: Iterable[PathLike]) -> list[Run]:
    """Every stored run at or under `paths`, each by itself."""
    folders: dict[Path, Path] = {}
    for path in map(Path, paths):
        if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on some bad paths)
            raise InputError(f"{path} does not exist")
        if not (found := find_runs(path)):
            raise InputError(f"{path} holds no stored run: there is no {INDEX} in or under it")
        for folder in found:
            folders.setdefault(folder.resolve(), folder)
    if not folders:
        raise InputError("no stored run was named")
    indexes = map(read_index, folders.values())
    return [upgraded_run(index.run) if index.version == 1 else index.run for index in indexes]


def combine(runs: Iterable[Run]) -> Run:
    parts = tuple(part for run in runs for part in run.stored_runs)
    if len(parts) == 1:
        return parts[0]
    return replace(
        parts[0],
        results=tuple(row for part in parts for row in part.results),
        path=None,
        shard=None,
        dirty=any(part.dirty for part in parts),
        complete=all(part.complete for part in parts),
        parts=parts,
    )


def find_runs(path: Path) -> list[Path]:
    """The folders at or under `path` that hold a stored run, in the order of their names."""
    if path.name == INDEX and path.is_file():
        return [path.parent]
    return list(_walk(path, set())) if path.is_dir() else []


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    if (real := folder.resolve()) in seen:
        return
    seen.add(real)
    try:
        if (folder / INDEX).is_file():
            yield folder
            return
        children = [c for c in folder.iterdir() if c.is_dir() and not c.name.startswith(".")]
    except OSError as error:
        raise InputError(f"cannot read {folder}: {error.strerror}") from None
    for child in sorted(children, key=_natural):
        yield from _walk(child, seen)


def _natural(path: Path) -> list[str]:
    """Puts shard-2 before shard-10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", path.name)]


def samples_ns(row: Row) -> tuple[float, ...]:
    """A row's raw samples, in the order taken. Empty where it has none."""
    if row.folder is None or row.samples_digest is None:
        return ()
    try:
        document = json.loads(read_object(row.folder, row.samples_digest))
        return tuple(map(float, document["samples_ns"]))
    except (ValueError, TypeError, KeyError):
        raise InputError(f"{row.folder} is damaged: {row.samples_digest} is not samples") from None


def record_path(row: Row) -> Path | None:
    if row.folder is None or row.record is None:
        return None
    if not re.fullmatch(r"[a-z0-9][a-z0-9._-]{0,199}", row.record):
        raise InputError(f"{row.folder / INDEX} is damaged: {row.record!r} is no record's name")
    return row.folder / "records" / f"{row.record}.json"


def record(row: Row) -> Json | None:
    """A row's kernelindex record. A row that was only checked, or skipped, has none."""
    if (path := record_path(row)) is None:
        return None
    document = read_json(path)
    if not isinstance(document, dict):
        raise InputError(f"{path} is damaged: it is not a record")
    return document

"""Reading stored runs. Rows come from run.json; samples and records are read when asked for."""

import contextlib
import json
import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from kbench.errors import InputError
from kbench.folders import INDEX, walk
from kbench.model.options import PathLike
from kbench.model.rows import Row, Run, combine
from kbench.store.digests import Json, read_object
from kbench.store.files import read_json
from kbench.store.index import IndexReader, read_index
from kbench.store.upgrade import upgraded_run


def load(path: PathLike) -> Run:
    """Load a stored run. A folder of them, such as the shards of one night, is read as one."""
    return combine(load_each([path]))


@dataclass(frozen=True)
class Unreadable:
    folder: Path
    error: InputError

    def __str__(self) -> str:
        return f"A run was left out: {self.error}"

    def may_be_latest(self, runs: Sequence[Run]) -> bool:
        """Whether it is newer than `runs`, by what is left of its date or else by its name."""
        newest = max(runs, key=lambda run: str(run.started_at or ""))
        beside = [run for run in runs if run.path and run.path.parent == self.folder.parent]
        if newest in beside and newest.shard and len(beside) < newest.shard[1]:
            return True
        with contextlib.suppress(OSError, ValueError, TypeError):
            date = re.search(rb'"started_at": "([^"]+)"', (self.folder / INDEX).read_bytes())
            if date and newest.started_at:
                return datetime.fromisoformat(date[1].decode()) >= newest.started_at
        return all(_natural(run.path) < _natural(self.folder) for run in runs if run.path)


def load_each(
    paths: Iterable[PathLike],
    on_unreadable: Callable[[Unreadable], None] | None = None,
    read: IndexReader = read_json,
) -> list[Run]:
    """Every stored run at or under `paths`, each by itself.

    With `on_unreadable`, a run that cannot be read is left out, unless none can be read.
    """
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
    runs, left_out = [], []
    for folder in folders.values():
        try:
            index = read_index(folder, read)
        except InputError as error:
            if on_unreadable is None:
                raise
            left_out.append(Unreadable(folder, error))
        else:
            runs.append(upgraded_run(index.run) if index.version == 1 else index.run)
    if not runs:
        raise left_out[0].error
    if on_unreadable:
        for unreadable in left_out:
            on_unreadable(unreadable)
    return runs


def find_runs(path: Path) -> list[Path]:
    """The folders at or under `path` that hold a stored run, in the order of their names."""
    if path.name == INDEX and path.is_file():
        return [path.parent]
    return find_folders(path, INDEX)


def find_folders(top: Path, file_name: str) -> list[Path]:
    """The folders at or under `top` that hold a file of this name, with shard-2 before shard-10."""

    def refuse(error: OSError) -> None:
        raise InputError(f"cannot read {error.filename}: {error.strerror}")

    walked = walk(top, follow_links=True, on_error=refuse) if top.is_dir() else ()
    return sorted((folder for folder, names in walked if file_name in names), key=_natural)


def _natural(path: Path) -> list[str]:
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), part) for part in path.parts]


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

"""The folder of a run that is being written: claiming it, and putting files into it."""

from __future__ import annotations

import contextlib
import fcntl
import itertools
import os
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

from kbench.errors import InputError, MachineError
from kbench.folders import INDEX, RUNS_FOLDER
from kbench.store.digests import Json, Object, pretty
from kbench.store.files import TEMPORARY, explained, probe, write_atomic, write_new
from kbench.store.index import JOURNAL
from kbench.store.naming import slug

_SUBFOLDERS = ("records", "objects", JOURNAL)


def holds_run(path: Path) -> bool:
    return os.path.lexists(path / INDEX)


def check_writable(path: Path | None) -> None:
    """Raise now what starting a new run there would raise later. Leaves nothing behind."""
    target = Path(path or RUNS_FOLDER)
    with explained(target, InputError):
        if path is not None:
            _refuse_occupied(target)
        nearest = next(p for p in (target, *target.absolute().parents) if os.path.lexists(p))
        if not nearest.is_dir():
            raise InputError(f"cannot write to {target}: {nearest} is not a folder")
        probe(nearest)


def fresh_folder(started_at: datetime, title: str) -> Path:
    stem = f"{started_at:%Y%m%d-%H%M%S}-{slug(title, '_', 40)}"
    with explained(Path(RUNS_FOLDER), InputError):
        Path(RUNS_FOLDER).mkdir(exist_ok=True)
        for attempt in itertools.count(1):
            path = Path(RUNS_FOLDER, stem if attempt == 1 else f"{stem}-{attempt}")
            with contextlib.suppress(FileExistsError):
                path.mkdir()
                break
    return path


def _occupied(path: Path) -> InputError:
    return InputError(
        f"{path} already holds a run, which is never overwritten. Choose another --out, or "
        "finish an interrupted run with --resume."
    )


def _refuse_occupied(path: Path) -> None:
    if holds_run(path):
        raise _occupied(path)
    for folder in (path / name for name in _SUBFOLDERS):
        if os.path.lexists(folder) and not (folder.is_dir() and not any(folder.iterdir())):
            raise InputError(f"{path} already holds {folder.name}/. Choose another --out.")


class RunFolder:
    """A run's folder, which one process at a time holds until `release`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._root = path.absolute()
        self._stored: set[str] = set()
        with explained(path, InputError):
            self._lock: int | None = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.release()
            raise InputError(f"another kbench is writing a run to {path}") from None
        except OSError:
            pass  # NFS cannot lock a folder. `claim` is safe without the lock.

    @classmethod
    def claim(cls, path: Path, index: bytes) -> RunFolder:
        check_writable(path)
        with explained(path, InputError):
            path.mkdir(parents=True, exist_ok=True)
        folder = cls(path)
        try:
            with explained(path, InputError):
                try:
                    write_new(path / INDEX, index)
                except FileExistsError:
                    raise _occupied(path) from None
                for name in ("records", "objects"):
                    (path / name).mkdir(exist_ok=True)
        except BaseException:
            folder.release()
            raise
        return folder

    def write(self, relative: str, data: bytes) -> None:
        path = self._root / relative
        with explained(self.path, MachineError):
            path.parent.mkdir(exist_ok=True)
            write_atomic(path, data, scratch=self._root)

    def put(self, objects: Iterable[Object]) -> None:
        for item in objects:
            if item.digest not in self._stored and not (self._root / item.uri).exists():
                self.write(item.uri, item.data)
            self._stored.add(item.digest)

    def has(self, digest: str) -> bool:
        return digest in self._stored

    def put_record(self, name: str, record: Json) -> None:
        self.write(f"records/{name}.json", pretty(record))

    def remove_record(self, name: str) -> None:
        with explained(self.path, MachineError):
            (self._root / "records" / f"{name}.json").unlink(missing_ok=True)

    def clear_journal(self) -> None:
        with contextlib.suppress(OSError):  # A leftover is harmless, since run.json supersedes it.
            for path in list((self._root / JOURNAL).glob("*.json")):
                path.unlink()
            (self._root / JOURNAL).rmdir()

    def remove_leftovers(self, keep: set[str | None]) -> None:
        """Remove what a killed writer left: half-written files, and a record without its row."""
        with explained(self.path, InputError):
            for path in self._root.glob(TEMPORARY):
                path.unlink()
            for path in (self._root / "records").glob("*.json"):
                if path.stem not in keep:
                    path.unlink()

    def release(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

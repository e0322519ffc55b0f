"""Comparisons on disk: `comparison.json`, beside the stored runs `base` and `head`."""

import contextlib
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kbench.errors import InputError
from kbench.folders import COMPARISON, UNFINISHED
from kbench.model.comparison import FORMAT_VERSION, Comparison
from kbench.model.rows import Run
from kbench.store.codec import decode
from kbench.store.files import read_json, write_output
from kbench.store.folder import check_writable
from kbench.store.index import IndexReader
from kbench.store.reader import Unreadable, find_folders, find_runs, load_each


def check_free(folder: Path) -> None:
    """Raise now, before any measuring, what saving there would raise later."""
    if (folder / COMPARISON).is_file():
        raise InputError(f"{folder} already holds a comparison. Choose another --out.")
    if (folder / UNFINISHED).is_file():
        raise InputError(
            f"{folder} holds an interrupted comparison. Finish it by adding --resume, "
            "or choose another --out."
        )
    for path in (folder, folder / "base", folder / "head"):
        check_writable(path)


def save_comparison(comparison: Comparison, folder: Path) -> None:
    write_output(folder / COMPARISON, json.dumps(comparison.to_json(), indent=2) + "\n")
    with contextlib.suppress(
        OSError
    ):  # A leftover is harmless, since the comparison supersedes it.
        (folder / UNFINISHED).unlink()


def load_comparison(folder: Path) -> Comparison:
    path = folder / COMPARISON
    with reading(path):
        return decode_comparison(json.loads(path.read_bytes()), path)


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a damaged file causes into an error for the user."""
    try:
        yield
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is not a readable comparison: {error}") from error


def decode_comparison(document: Any, path: Path) -> Comparison:
    version = document.get("format_version") if isinstance(document, dict) else None
    if version != FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}; this kbench reads version {FORMAT_VERSION}"
        )
    for row in document["results"]:
        for side in filter(None, (row.get("base"), row.get("head"))):
            side |= {key: row[key] for key in ("op", "case", "implementation")}
    return decode(Comparison, document)


@dataclass(frozen=True)
class StoredResults:
    """What the folders that were given to `kbench report` hold."""

    comparisons: tuple[Comparison, ...] = ()
    sides: tuple[Run, ...] = ()  # These stored runs lie inside the comparisons.
    runs: tuple[Run, ...] = ()  # These lie outside them.


def load_results(
    paths: Sequence[Path],
    on_unreadable: Callable[[Unreadable], None] | None = None,
    read: IndexReader = read_json,
) -> StoredResults:
    compared: dict[Path, Path] = {}
    for path in paths:
        for folder in [path.parent] if path.name == COMPARISON else find_folders(path, COMPARISON):
            compared.setdefault(folder.resolve(), folder)

    def is_compared(path: Path) -> bool:
        return any(path.resolve().is_relative_to(folder) for folder in compared)

    folders = [path.parent if path.name == COMPARISON else path for path in paths]
    with_runs = [
        folder for folder in folders if find_runs(folder) or not find_folders(folder, COMPARISON)
    ]
    runs = load_each(with_runs, on_unreadable, read) if with_runs else []
    return StoredResults(
        comparisons=tuple(map(load_comparison, compared.values())),
        sides=tuple(run for run in runs if run.path and is_compared(run.path)),
        runs=tuple(run for run in runs if not (run.path and is_compared(run.path))),
    )

"""The files of a side's copy."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from kbench.folders import RUNS_FOLDER

_NOT_CONTENT = (".git", "__pycache__", RUNS_FOLDER)


def file_names(root: Path) -> Iterator[str]:
    """Yield the relative path of every file and link."""
    for folder, children, files in os.walk(root):
        children[:] = (name for name in children if name not in _NOT_CONTENT)
        links = (name for name in children if Path(folder, name).is_symlink())
        prefix = folder[len(str(root)) + 1 :]
        yield from (f"{prefix}/{name}" if prefix else name for name in (*files, *links))


def file_digests(root: Path) -> dict[str, str]:
    return {name: _digest(root / name, root) for name in file_names(root)}


def _digest(path: Path, root: Path) -> str:
    if path.is_symlink():
        return f"link to {str(path.readlink()).removeprefix(str(root))}"
    if not path.is_file():  # Opening a pipe that a build left would never end.
        return "special"
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]
    except OSError:
        return f"unreadable {path}"

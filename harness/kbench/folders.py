"""Walking a folder in search of case files, records or stored runs."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

RUNS_FOLDER = "kbench-runs"
INDEX = "run.json"
COMPARISON = "comparison.json"
DATA_SUFFIXES = (".yaml", ".yml", ".json")
_TOOL_DIRS = ("node_modules", "__pycache__")


def walk(
    top: Path,
    *,
    follow_links: bool = False,
    skip: tuple[str, ...] = (),
    on_error: Callable[[OSError], object] | None = None,
) -> Iterator[tuple[Path, list[str]]]:
    """Yield each folder at or under `top` with the names of its files, both in sorted order.

    It leaves out what is hidden, virtual environments, other tools' folders and those that `skip`
    names. For a stored run it yields the folder with only `INDEX`, and nothing below that.
    """
    seen: set[Path] = set()
    for name, children, files in os.walk(top, onerror=on_error, followlinks=follow_links):
        folder = Path(name)
        if (real := folder.resolve()) in seen or ("pyvenv.cfg" in files and folder != top):
            children.clear()
            continue
        seen.add(real)
        if INDEX in files:
            children[:], files = [], [INDEX]
        children[:] = sorted(c for c in children if c[0] != "." and c not in (*_TOOL_DIRS, *skip))
        yield folder, sorted(file for file in files if file[0] != ".")

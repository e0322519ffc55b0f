"""Walking a folder in search of case files, records or stored runs."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

RUNS_FOLDER = "kbench-runs"
INDEX = "run.json"
COMPARISON = "comparison.json"
UNFINISHED = "unfinished-comparison.jsonl"
DATA_SUFFIXES = (".yaml", ".yml", ".json")
_TOOL_DIRS = ("node_modules", "__pycache__")


def walk(
    top: Path,
    *,
    with_runs: bool = True,
    follow_links: bool = False,
    on_error: Callable[[OSError], object] | None = None,
) -> Iterator[tuple[Path, list[str]]]:
    """Yield each folder at or under `top` with the names of its files, both in sorted order.

    It leaves out what is hidden, virtual environments and other tools' folders. It yields a stored
    run's folder and nothing below that or, without `with_runs`, passes over those under `top`.
    """
    seen: set[Path] = set()
    for name, children, files in os.walk(top, onerror=on_error, followlinks=follow_links):
        folder = Path(name)
        holds_runs = INDEX in files or folder.name == RUNS_FOLDER
        unwanted = "pyvenv.cfg" in files or (holds_runs and not with_runs)
        if (real := folder.resolve()) in seen or (unwanted and folder != top):
            children.clear()
            continue
        seen.add(real)
        below = () if INDEX in files and with_runs else children
        children[:] = sorted(each for each in below if each[0] != "." and each not in _TOOL_DIRS)
        yield folder, sorted(file for file in files if file[0] != ".")

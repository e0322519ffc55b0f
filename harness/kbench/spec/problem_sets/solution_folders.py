"""The files under a folder that `--candidates` names."""

from pathlib import Path

from kbench.folders import walk
from kbench.spec.nodes import Invalid, Node


def files_under(folder: Path, place: Node) -> list[Path]:
    if not folder.is_dir():
        raise Invalid(place, "no such folder; name a single solution with --candidate")
    return [parent / name for parent, names in walk(folder, with_runs=False) for name in names]

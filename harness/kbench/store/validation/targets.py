"""Telling apart the things that `kbench validate` can be pointed at."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from kbench.errors import InputError
from kbench.folders import DATA_SUFFIXES, INDEX, walk
from kbench.spec.discovery import find_case_files
from kbench.spec.document import read_data, read_text
from kbench.spec.nodes import Invalid, Problems

LARGEST_BUNDLE_BYTES = 256 << 20


@dataclass
class Targets:
    cases: list[str] = field(default_factory=list)  # Files, folders and bundled ops go here.
    documents: list[Path] = field(default_factory=list)  # Manifests, records and bundles go here.
    runs: list[Path] = field(default_factory=list)


def sort_targets(names: Iterable[str]) -> Targets:
    """Sort names by kind. Anything unrecognised counts as cases, whose loader explains it best."""
    targets = Targets()
    for name in dict.fromkeys(names):
        path = Path(name)
        if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises on some bad paths)
            found = list(_walk(path))
            targets.runs += [item for item in found if item.is_dir()]
            targets.documents += [item for item in found if not item.is_dir()]
            if not found or (found != [path] and find_case_files([path], Problems())):
                targets.cases.append(name)
        elif path.name == INDEX and _mentions(path, '"formatVersion"'):
            targets.runs.append(path.parent)
        elif _is_document(path):
            targets.documents.append(path)
        else:
            targets.cases.append(name)
    return targets


def _walk(top: Path) -> Iterator[Path]:
    """The folders of stored runs, and the files that hold kernelindex documents."""
    for folder, names in walk(top):
        if INDEX in names:
            yield folder
            continue
        for path in (folder / name for name in names):
            is_data = path.suffix.lower() in DATA_SUFFIXES
            if is_data and _mentions(path, "kernelindex.dev/") and not _is_case_file(path):
                yield path


def _mentions(path: Path, word: str) -> bool:
    try:
        return os.path.isfile(path) and word in read_text(path, LARGEST_BUNDLE_BYTES)  # noqa: PTH113
    except Invalid:
        return False


def _is_document(path: Path) -> bool:
    """A bundle with no manifest in it has no `apiVersion`."""
    if _mentions(path, "apiVersion"):
        return not _is_case_file(path)
    return _mentions(path, "runs") and not _mentions(path, "cases")


def _is_case_file(path: Path) -> bool:
    try:
        data = read_data(path) if _mentions(path, "cases") else None
    except InputError:
        return False
    return isinstance(data, dict) and "cases" in data

"""Finds the case files that CASES arguments stand for."""

import re
from collections.abc import Sequence
from pathlib import Path

from kbench.folders import DATA_SUFFIXES, walk
from kbench.installation import cases_folder
from kbench.spec.document import read_text
from kbench.spec.nodes import Invalid, Node, Problems, closest, listing, quote

_CASE_FILE_KEY = re.compile(
    r"""^ {0,8}["']?cases["']?[ \t]*:|^["']?(op|reference)["']?[ \t]*:|"cases"\s*+:|[{,] ?cases:""",
    re.MULTILINE,
)


def bundled_ops() -> dict[str, Path]:
    return {path.stem: path for path in sorted(cases_folder().glob("*.yaml"))}


def find_case_files(paths: Sequence[str | Path], problems: Problems) -> list[Path]:
    """Return the case files in the order given, each of them once."""
    found: dict[Path, Path] = {}
    for path in paths:
        try:
            for file in _files(Path(path)):
                found.setdefault(file.resolve(), file)
        except Invalid as error:
            problems.add(error.node, error.message)
        except (OSError, ValueError) as error:
            problems.add(Node(None, str(path)), f"cannot be read: {error}")
    return list(found.values())


def _files(path: Path) -> list[Path]:
    if path.exists() and not path.is_dir():
        return [path]
    found = (folder / name for folder, names in walk(path, with_runs=False) for name in names)
    files = [file for file in found if _may_hold_cases(file)]
    if files:
        return files
    if str(path) in bundled_ops():
        return [bundled_ops()[str(path)]]
    if path.is_dir():
        raise Invalid(
            Node(None, str(path)), f"no case files ({listing(DATA_SUFFIXES)}) in this folder"
        )
    nearby = [str(file) for file in path.parent.glob("*") if file.suffix in DATA_SUFFIXES]
    match = closest(str(path), [*bundled_ops(), *nearby])
    fix = f"did you mean {quote(match)}? " if match else ""
    message = f"no such file, folder or bundled op; {fix}bundled ops: {listing(bundled_ops())}"
    raise Invalid(Node(None, str(path)), message)


def _may_hold_cases(path: Path) -> bool:
    """Tells other tools' YAML and JSON from case files, broken ones included."""
    if path.suffix.lower() not in DATA_SUFFIXES or (path.exists() and not path.is_file()):
        return False
    try:
        return _CASE_FILE_KEY.search(read_text(path)) is not None
    except Invalid:
        return True

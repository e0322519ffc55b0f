"""Finds the case files that CASES arguments stand for."""

import contextlib
import re
from collections.abc import Sequence
from pathlib import Path

from kbench.folders import DATA_SUFFIXES, walk
from kbench.installation import cases_folder
from kbench.model.case import DEFINITION, KERNELBENCH
from kbench.spec.document import read_text
from kbench.spec.nodes import Invalid, Node, Problems, closest, listing, quote

_CASE_FILE_KEY = re.compile(
    r"""^ {0,8}["']?cases["']?[ \t]*:|^["']?(op|reference)["']?[ \t]*:|"cases"\s*+:|[{,] ?cases:""",
    re.MULTILINE,
)
_PROBLEM_PARTS = (rb"^class +Model\b", rb"^def +get_inputs\b")
_DEFINITION_KEYS = (r'"axes"\s*+:', r'"reference"\s*+:')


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


def problem_kind(path: Path) -> str | None:
    """The kind of problem in another tool's format that the file is, or None for a case file."""
    if path.suffix.lower() == ".py":
        return KERNELBENCH
    if path.suffix.lower() == ".json" and path.is_file():
        with contextlib.suppress(Invalid):
            text = read_text(path)
            if all(re.search(key, text) for key in _DEFINITION_KEYS) and '"cases"' not in text:
                return DEFINITION
    return None


def _files(path: Path) -> list[Path]:
    if path.exists() and not path.is_dir():
        return [path]
    found = [folder / name for folder, names in walk(path, with_runs=False) for name in names]
    if files := [file for file in found if _may_hold_cases(file)]:
        return files
    if str(path) in bundled_ops():
        return [bundled_ops()[str(path)]]
    if files := [file for file in found if _may_be_a_problem(file)]:
        return sorted(files, key=_by_number)
    if path.is_dir():
        message = f"no case files ({listing(DATA_SUFFIXES)}) in this folder, and no problems"
        raise Invalid(Node(None, str(path)), message)
    nearby = [str(file) for file in path.parent.glob("*") if file.suffix in DATA_SUFFIXES]
    match = closest(str(path), [*bundled_ops(), *nearby])
    fix = f"did you mean {quote(match)}? " if match else ""
    message = f"no such file, folder or bundled op; {fix}bundled ops: {listing(bundled_ops())}"
    raise Invalid(Node(None, str(path)), message)


def _may_be_a_problem(path: Path) -> bool:
    """Tells problems from their solutions and helpers."""
    if (kind := problem_kind(path)) != KERNELBENCH:
        return kind is not None
    code = path.read_bytes() if path.is_file() else b""
    is_solution = re.search(rb"^(class +)?ModelNew\b", code, re.MULTILINE)
    return not is_solution and all(re.search(p, code, re.MULTILINE) for p in _PROBLEM_PARTS)


def _by_number(path: Path) -> list[tuple[str, int]]:
    """Problem 10 comes after problem 9."""
    return [(text, int(n or 0)) for text, n in re.findall(r"(\D*)(\d{0,18})", str(path))]


def _may_hold_cases(path: Path) -> bool:
    """Tells other tools' YAML and JSON from case files, broken ones included."""
    if path.suffix.lower() not in DATA_SUFFIXES or (path.exists() and not path.is_file()):
        return False
    try:
        return bool(_CASE_FILE_KEY.search(read_text(path))) and not problem_kind(path)
    except Invalid:
        return True

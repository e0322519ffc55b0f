"""Matching solutions to the definitions that they name."""

import contextlib
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from kbench.model.case import REFERENCE, Implementation
from kbench.model.definitions import Definition, Solution, read_json
from kbench.model.options import Selection
from kbench.spec import fields
from kbench.spec.document import read_text
from kbench.spec.implementations import read_implementation
from kbench.spec.nodes import Invalid, Node, Problems, listing, quote
from kbench.spec.problem_sets.solution_folders import files_under
from kbench.spec.problem_sets.workloads import read_document

_BESIDE = "solution.json"  # SOL-ExecBench runs this one, if it is given no other.

_Found = tuple[str | None, Implementation]  # A plain function is for every definition.


def find_solutions(
    definitions: Mapping[Path, Definition], selection: Selection, problems: Problems
) -> dict[Path, list[Implementation]]:
    names = [definition.name for definition in definitions.values()]
    found: list[_Found] = []
    for source in dict.fromkeys(selection.candidates):
        with problems:
            found.append(_named(source, names, problems))
    for folder in dict.fromkeys(selection.solution_folders):
        with problems:
            found += _in_folder(folder, names, problems)
    if not (selection.candidates or selection.solution_folders):
        beside = {file.with_name(_BESIDE) for file in definitions}
        for path in sorted(path for path in beside if path.is_file()):
            with problems:
                found.append(_leniently(path))
    return {
        file: _distinct([each for owner, each in found if owner in (None, definition.name)])
        for file, definition in definitions.items()
    }


def _named(source: str, definitions: list[str], problems: Problems) -> _Found:
    if not source.lower().endswith(".json"):
        function = read_implementation(source, Node(source, "--candidate"), problems)
        return None, replace(function, name=function.function)
    owner, solution = _read(Path(source))
    if owner not in definitions:
        message = f"this solves {quote(owner)}, and not {listing(definitions)}"
        raise Invalid(Node(None, source), message)
    return owner, solution


def _in_folder(folder: str, definitions: list[str], problems: Problems) -> Iterator[_Found]:
    place, any_fits = Node(None, f"--candidates {folder}"), False
    for path in files_under(Path(folder), place):
        with problems:
            if path.suffix.lower() == ".json" and '"entry_point"' in read_text(path):
                yield (found := _leniently(path))
                any_fits |= found[0] in definitions
    if not any_fits:
        raise Invalid(place, f"no solution in this folder is for {listing(definitions)}")


def _read(path: Path) -> _Found:
    solution = read_document(Solution, path)
    name = fields.label(solution.name, Node(None, str(path)), "the name")
    language = "triton" if "triton" in solution.spec.written_in else "torch"
    function = solution.spec.entry[1]
    return solution.definition, Implementation(name, path.resolve(), function, language)


def _leniently(path: Path) -> _Found:
    """A broken solution that says what it is for costs only its own rows."""
    try:
        return _read(path)
    except Invalid as error:
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            owner, why = str(read_json(path)["definition"]), f"{path.name} is {error.message}"
            return owner, Implementation(path.stem, path.resolve(), "run", missing=why)
        raise


def _distinct(solutions: list[Implementation]) -> list[Implementation]:
    unique = list({each.code: each for each in solutions}.values())
    for part in (lambda path: path.stem, lambda path: path.parent.name, str):
        counts = Counter([REFERENCE, *(each.name for each in unique)])
        unique = [
            replace(each, name=f"{part(each.path)}.{each.name}") if counts[each.name] > 1 else each
            for each in unique
        ]
    return unique

"""BASE's case file, read only for the implementations and tunables that it gives HEAD's cases."""

import contextlib
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from kbench.errors import InputError
from kbench.model.case import Case, Implementation
from kbench.model.options import Selection
from kbench.spec.casefile import read_case_file
from kbench.spec.document import read_tree
from kbench.spec.implementations import read_tunables, with_case_tunables
from kbench.spec.load import load_cases
from kbench.spec.nodes import Invalid, Problems


class BaseCaseFile:
    def __init__(self, path: Path, selection: Selection) -> None:
        self._path = path
        self._selection = selection
        self.problem: str | None = None
        try:
            cases = self._load({})
        except InputError as error:
            cases, self.problem = [], f"its case file does not load: {error}"
        if selection.variables and cases:
            with contextlib.suppress(InputError):  # The var may be new at HEAD.
                cases = self._load(selection.variables)
        self._named = {case.name: case for case in cases}
        self._grouped = {case.group: case for case in reversed(cases)}
        self.groups = set(self._grouped)

    def case(self, name: str) -> Case | None:
        return self._named.get(name)

    def implementations(self, case: Case) -> tuple[Implementation, ...]:
        if self.problem:
            return ()
        if case.name in self._named:
            return self._named[case.name].implementations
        if case.group in self._grouped:  # The tunables of a sweep's new point may use its vars.
            with contextlib.suppress(InputError):
                return self._load(case.point, (case.group,))[0].implementations
            return self._grouped[case.group].implementations
        return self._for_any_case()

    def _load(self, variables: Mapping[str, Any], names: tuple[str, ...] = ()) -> list[Case]:
        given = self._selection
        selection = Selection(
            op=given.op,
            cases=names,
            variables=variables,
            candidates=given.candidates,
            reference=given.reference,
            originals=given.originals,
        )
        return load_cases([self._path], selection)

    def _for_any_case(self) -> tuple[Implementation, ...]:
        problems, tunables = Problems(), {}
        file = read_case_file(self._path, self._selection, problems)
        defaults = read_tree(self._path, problems).value.get("defaults")
        with problems:  # Tunables made from another case's vars say nothing about this one.
            if defaults and defaults.value:
                tunables = read_tunables(defaults.value.get("tunables"))
        listed = (file.reference, *file.candidates)
        return tuple(with_case_tunables(each, tunables, {}) for each in listed if each)


class BaseSolutions:
    """HEAD's problems, with the solutions that BASE has for them."""

    def __init__(self, files: Sequence[Path], selection: Selection) -> None:
        self.problem: str | None = None
        try:
            cases = load_cases(files, selection)
        except InputError as error:
            cases, self.problem = [], f"its solutions do not load: {error}"
        self._named = {case.name: case for case in cases}

    def case(self, name: str) -> Case | None:
        return self._named.get(name)

    def implementations(self, case: Case) -> tuple[Implementation, ...]:
        return self._named[case.name].implementations if case.name in self._named else ()


def find_by_op(files: Iterable[Path], op: str) -> Path | None:
    for file in files:
        with contextlib.suppress(InputError, Invalid):
            if read_case_file(file, Selection(), Problems()).op == op:
                return file
    return None


def find_by_likeness(
    files: Iterable[Path], cases: Sequence[Case], roots: tuple[Path, Path]
) -> Path | None:
    """Of BASE's `files`, the one that was renamed to hold HEAD's `cases`, if that is plain."""
    sources, names = _traits(cases, roots[1])
    scores: dict[Path, tuple[int, bool]] = {}
    for file in files:
        with contextlib.suppress(InputError):
            old_sources, old_names = _traits(load_cases([file], Selection()), roots[0])
            scores[file] = len(sources & old_sources), names <= old_names
    best = max(scores.values(), default=(0, False))
    found = [file for file, score in scores.items() if score == best and any(score)]
    return found[0] if len(found) == 1 else None


def _traits(cases: Sequence[Case], root: Path) -> tuple[set[object], set[object]]:
    """The functions that the cases run, and the names that they use."""
    pairs = [(case, each) for case in cases for each in case.implementations]
    return (
        {(os.path.relpath(each.path, root), each.function) for _, each in pairs},
        {(c.group, each.name, *(tensor.name for tensor in c.tensors)) for c, each in pairs},
    )

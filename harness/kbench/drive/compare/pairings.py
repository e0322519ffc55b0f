"""What to compare: HEAD's cases, each with the implementations that either revision gives it."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path

from kbench.drive.compare.base_file import BaseCaseFile, BaseSolutions, find_by_likeness, find_by_op
from kbench.errors import InputError
from kbench.model.case import REFERENCE, Case, Implementation, Workload
from kbench.model.comparison import Checkout
from kbench.model.options import Selection
from kbench.spec.discovery import bundled_ops, find_case_files, problem_kind
from kbench.spec.load import load_cases
from kbench.spec.nodes import Problems


@dataclass(frozen=True)
class Pairing:
    """One row. A side is None where that revision has no such implementation."""

    case: Case
    name: str
    base: Implementation | None
    head: Implementation | None
    base_problem: str | None = None  # This says why BASE's case file does not load.
    same_case: bool = False  # BASE's case file has the same work, reference and check.

    @property
    def key(self) -> tuple[str, str, str]:
        return (self.case.op, self.case.name, self.name)


@dataclass(frozen=True)
class Plan:
    pairings: tuple[Pairing, ...]
    notes: tuple[str, ...]


def cases_of(pairings: Sequence[Pairing]) -> list[Case]:
    return list({row.key[:2]: row.case for row in pairings}.values())


def rows_of(cases: Sequence[Case], pairings: Sequence[Pairing]) -> list[Pairing]:
    keys = {(case.op, case.name) for case in cases}
    return [row for row in pairings if row.key[:2] in keys]


def make_plan(
    paths: Sequence[str | Path], selection: Selection, base: Checkout, head: Checkout
) -> Plan:
    mapper = _PathMapper(base, head)
    selection = replace(
        selection,
        candidates=tuple(map(mapper.option, selection.candidates)),
        solution_folders=tuple(map(mapper.copy_in_head, selection.solution_folders)),
        workloads=selection.workloads and mapper.copy_in_head(selection.workloads),
        reference=selection.reference and mapper.option(selection.reference),
        originals={side.root.resolve(): side.original for side in (base, head)},
    )
    try:
        files = [mapper.argument(path) for path in paths] or [mapper.default()]
        cases = load_cases(files, replace(selection, impls=()))
    except InputError as error:
        where = f"at {head.revision.label}" if head.revision.label != "." else "in the working tree"
        raise InputError(f"{where}: {head.tidy(str(error))}") from None
    pairings, notes = [], []
    if any(case.problem_kind for case in cases):
        solutions = BaseSolutions(files, mapper.for_base(selection))
        pairings = [pairing for case in cases for pairing in _pair(case, solutions, mapper)]
    for file in dict.fromkeys(case.file for case in cases if not case.problem_kind):
        own = [case for case in cases if case.file == file]
        base_path = mapper.base_copy(file, own)
        base_file = BaseCaseFile(base_path, selection) if base_path else None
        pairings += [pairing for case in own for pairing in _pair(case, base_file, mapper)]
        notes += _notes(file, own, base_file, selection, head)
        if base_path is None and (gone := mapper.gone_case_files()):
            notes.append(
                f"{head.name_of(file)} is taken as new. If it was {base.name_of(gone[0])} or "
                "another file that is gone, set its `op` to that file's op, which by default is "
                f"the file's name: `op: {gone[0].stem}`."
            )
    if selection.impls:
        wanted = _wanted(files, selection, pairings)
        pairings = [pairing for pairing in pairings if pairing.name in wanted]
    return Plan(tuple(pairings), tuple(notes))


def _pair(
    case: Case, base_file: BaseCaseFile | BaseSolutions | None, mapper: "_PathMapper"
) -> list[Pairing]:
    heads = {each.name: mapper.within(mapper.head, each) for each in case.implementations}
    reference = _in_head(case.reference, mapper)
    given = base_file.implementations(case) if base_file else ()
    bases = {each.name: mapper.within(mapper.base, each) for each in given}
    problem = mapper.base.tidy(base_file.problem) if base_file and base_file.problem else None
    candidates = tuple(each for name, each in heads.items() if each and name != REFERENCE)
    check, generate = (each and _in_head(each, mapper) for each in (case.check, case.generate))
    same = _same_case(base_file.case(case.name) if base_file else None, case, mapper)
    case = replace(case, reference=reference, candidates=candidates, check=check, generate=generate)
    return [
        Pairing(case, name, bases.get(name), heads.get(name), problem, same)
        for name in {**heads, **bases}
        if bases.get(name) or heads.get(name)
    ]


def _in_head(function: Implementation, mapper: "_PathMapper") -> Implementation:
    if found := mapper.within(mapper.head, function):
        return found
    where = mapper.head.revision.label
    raise InputError(f"the {function.name} {function.path.name} is not in {where}")


def _same_case(base: Case | None, head: Case, mapper: "_PathMapper") -> bool:
    def facts(case: Case, side: Checkout) -> list[object]:
        judges = (mapper.within(side, each) for each in case.definers)
        return [
            *(getattr(case, each.name) for each in fields(Workload)),
            *(case.pending, case.variables),
            *(each and portable(each, side) for each in judges),
        ]

    return base is not None and facts(base, mapper.base) == facts(head, mapper.head)


def portable(implementation: Implementation, side: Checkout) -> Implementation:
    """The implementation in a form that is equal on both sides if they call it alike."""
    return replace(implementation.moved(lambda path: Path(side.name_of(path))), tunable_space={})


def _wanted(files: list[Path], selection: Selection, pairings: list[Pairing]) -> set[str]:
    """`--impl` may name a candidate that only BASE has. The loader judges all other names."""
    removed = {each.name for each in pairings} - {each.name for each in pairings if each.head}
    named = removed.intersection(selection.impls)
    impls = tuple(name for name in selection.impls if name not in named) or (REFERENCE,)
    cases = load_cases(files, replace(selection, impls=impls))
    return named | {each.name for case in cases for each in case.implementations}


def _notes(
    file: Path,
    cases: list[Case],
    base_file: BaseCaseFile | None,
    selection: Selection,
    head: Checkout,
) -> list[str]:
    if not file.is_relative_to(head.root):
        return [f"{file} is in neither revision, so both sides use it as it is on disk."]
    if base_file is None or selection.cases or selection.presets:
        return []
    dropped = base_file.groups - {case.group for case in cases}
    if not dropped:
        return []
    listed = ", ".join(sorted(dropped)[:5]) + (" and more" if len(dropped) > 5 else "")
    return [f"{head.name_of(file)} no longer has these cases, which were not run: {listed}."]


@dataclass(frozen=True)
class _PathMapper:
    """Turns paths in the user's checkout into paths in the two copies."""

    base: Checkout
    head: Checkout

    def argument(self, given: str | Path) -> Path:
        path = Path(given)
        if (copy := self._in_head(path)) and _case_files(copy):
            return copy
        if _case_files(path) == [bundled := bundled_ops().get(str(given))] and bundled:
            return self._in_head(bundled) or bundled
        return path

    def default(self) -> Path:
        """The nearest `cases` folder, or else wherever case files are, from here upwards."""
        here = self._in_head(Path.cwd()) or self.head.root
        for folder in (here / "cases", here, self.head.root / "cases", self.head.root):
            if any(problem_kind(file) is None for file in _case_files(folder)):
                return folder
        raise InputError("no case files were found; name them: kbench compare BASE HEAD CASES")

    def copy_in_head(self, given: str) -> str:
        return str(self._in_head(Path(given)) or given)

    def for_base(self, selection: Selection) -> Selection:
        """HEAD's selection, with the solutions that BASE has in the same places."""

        def in_base(given: str) -> str:
            path = Path(given)
            if not path.is_relative_to(self.head.root):
                return given
            return str(self.base.root / path.relative_to(self.head.root))

        folders = map(in_base, selection.solution_folders)
        return replace(
            selection,
            impls=(),
            solution_folders=tuple(folder for folder in folders if Path(folder).is_dir()),
        )

    def option(self, source: str) -> str:
        if ":" not in source:  # A solution to a problem is named by its file alone.
            return self.copy_in_head(source)
        file, colon, function = source.rpartition(":")
        if file and not Path(file).is_file() and (found := self._in_head(Path(file))):
            return f"{found}{colon}{function}"
        return source

    def base_copy(self, file: Path, cases: Sequence[Case]) -> Path | None:
        """BASE's own copy of one of HEAD's case files, even if it has moved since."""
        if not file.is_relative_to(self.head.root):
            return file
        base_path = self.base.root / file.relative_to(self.head.root)
        if base_path.is_file():
            return base_path
        gone, roots = self.gone_case_files(), (self.base.root, self.head.root)
        return find_by_op(gone, cases[0].op) or find_by_likeness(gone, cases, roots)

    def gone_case_files(self) -> list[Path]:
        files = _case_files(self.base.root)
        return [f for f in files if not (self.head.root / f.relative_to(self.base.root)).exists()]

    def within(self, side: Checkout, implementation: Implementation) -> Implementation | None:
        """Return the implementation as that side has it. One that is in neither stays put."""
        if implementation.missing:
            return None
        paths = {path: self._path_within(side, path) for path in implementation.paths}
        found = {path: moved for path, moved in paths.items() if moved}
        return implementation.moved(found.__getitem__) if len(found) == len(paths) else None

    def _path_within(self, side: Checkout, path: Path) -> Path | None:
        for package in side.packages.values():  # A `MODULE:NAME` was found in the installed copy.
            if path.is_relative_to(package.installed) and len(package.copies) == 1:
                own = package.copies[0] / path.relative_to(package.installed)
                return own if own.is_file() else None
        roots = (self.base.root, self.head.root, side.original)
        root = next((root for root in roots if path.is_relative_to(root)), None)
        if root is None:
            return path
        relative = path.relative_to(root)
        if (side.root / relative).is_file():
            return (side.root / relative).resolve()
        in_either = any((copy.root / relative).is_file() for copy in (self.base, self.head))
        return None if in_either else path

    def _in_head(self, path: Path) -> Path | None:
        with contextlib.suppress(OSError, ValueError):
            copy = self.head.root / path.resolve().relative_to(self.head.original)
            return copy if copy.exists() else None
        return None


def _case_files(path: Path) -> list[Path]:
    return find_case_files([path], Problems())

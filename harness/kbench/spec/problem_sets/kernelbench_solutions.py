"""Matching solutions to KernelBench's problems, by file name or else by number."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from kbench.model.case import REFERENCE, Implementation
from kbench.model.options import Selection
from kbench.spec.implementations import read_implementation
from kbench.spec.nodes import Invalid, Node, Problems, quote
from kbench.spec.problem_sets.solution_folders import files_under

SOLUTION = "ModelNew"
_LEVEL = re.compile(r"(?<![a-z])level[_-]?(\d{1,9})", re.IGNORECASE)
_SAMPLE = re.compile(r"(?<![a-z])sample[_-]?(\d{1,9})", re.IGNORECASE)
_NUMBER = re.compile(r"(?:^|(?<![a-z])problem[_-]?)(\d{1,9})(?![^\W_])", re.IGNORECASE)
_IMPORTS_TRITON = re.compile(rb"^\s*(import|from) +triton\b", re.MULTILINE)


@dataclass(frozen=True)
class _File:
    path: Path
    level: int | None
    number: int | None
    sample: int | None

    @classmethod
    def of(cls, path: Path) -> "_File":
        return cls(path, level_of(path), _found(_NUMBER, path.stem), _found(_SAMPLE, path.stem))

    def shares_level(self, other: "_File") -> bool:
        return None in (self.level, other.level) or self.level == other.level


def level_of(path: Path) -> int | None:
    return _found(_LEVEL, f"{path.stem}/{path.parent.name}")


def find_solutions(
    files: Sequence[Path], selection: Selection, problems: Problems
) -> dict[Path, list[Implementation]]:
    """Every problem gets a row for each `--candidate`, and for each folder even if it has none."""
    named = _named(selection.candidates, problems)
    found = {file: list(named) for file in files}
    taken = {REFERENCE, *(each.name for each in named)}
    for folder in dict.fromkeys(selection.solution_folders):
        with problems:
            name = Path(folder).resolve().name
            taken.add(name := folder if name in taken else name)
            for file, solutions in _in_folder(folder, name, list(map(_File.of, files))).items():
                found[file] += solutions
    return found


def _named(sources: Sequence[str], problems: Problems) -> list[Implementation]:
    found = []
    for source in dict.fromkeys(sources):
        with problems:
            file, at, language = source.partition(".py@")
            spelled = f"{file}.py:{SOLUTION}@{language}" if at else source
            spelled += f":{SOLUTION}" * spelled.endswith(".py")
            read = read_implementation(source, Node(spelled, "--candidate"), problems)
            if read.module:
                raise Invalid(Node(None, "--candidate"), "name a solution's file, as in new.py")
            found.append(read if "@" in spelled.rpartition(":")[2] else _with_language(read))
    # Each gets the shortest name that tells it from the others.
    for names in ([each.function for each in found], [each.path.stem for each in found]):
        if len({REFERENCE, *names}) > len(names):
            return [replace(each, name=name) for each, name in zip(found, names, strict=True)]
    return found


def _in_folder(
    folder: str, name: str, problems: Sequence[_File]
) -> dict[Path, list[Implementation]]:
    place = Node(None, f"--candidates {folder}")
    paths = [path for path in files_under(Path(folder).resolve(), place) if path.suffix == ".py"]
    if not paths:
        raise Invalid(place, "there is no .py file in this folder")
    own = {problem.path for problem in problems}
    matched: dict[tuple[Path, int], list[_File]] = {}
    solutions = [_File.of(path) for path in paths if path not in own]
    for solution in solutions:
        if problem := _problem_of(solution, problems, place):
            matched.setdefault((problem.path, solution.sample or 0), []).append(solution)
    # Other problems' samples count too, so that a row's name is the same when it runs alone.
    near = (each for each in solutions if any(map(each.shares_level, problems)))
    samples = {each.sample for each in near if each.sample is not None}
    samples = samples | {sample for _, sample in matched} or {0}
    return {
        problem.path: [
            _solution(
                name if len(samples) == 1 else f"{name}.sample_{sample}",
                problem,
                matched.get((problem.path, sample), []),
                place,
            )
            for sample in sorted(samples)
        ]
        for problem in problems
    }


def _problem_of(solution: _File, problems: Sequence[_File], place: Node) -> _File | None:
    near = [problem for problem in problems if problem.shares_level(solution)]
    found = [problem for problem in near if problem.path.name == solution.path.name]
    if not found and solution.number is not None:
        found = [problem for problem in near if problem.number == solution.number]
    if len(found) > 1:
        both = " or ".join(f"{each.path.parent.name}/{each.path.name}" for each in found[:2])
        fix = "name it as its problem is, or put it in a folder such as level1/"
        raise Invalid(place, f"{quote(solution.path.name)} could be for {both}; {fix}")
    return next(iter(found), None)


def _solution(name: str, problem: _File, files: list[_File], place: Node) -> Implementation:
    files = [file for file in files if file.path.name == problem.path.name] or files
    if len(files) > 1:
        both = f"{files[0].path} and {files[1].path}"
        raise Invalid(place, f"{both} are both for {problem.path.name}; give each its own folder")
    if not files:
        missing = f"{name} has no solution: no file has this problem's name or number"
        return Implementation(name, problem.path, SOLUTION, missing=missing)
    return _with_language(Implementation(name, files[0].path, SOLUTION))


def _with_language(solution: Implementation) -> Implementation:
    """A file that cannot be read is for the worker to report, in its own row."""
    try:
        is_triton = _IMPORTS_TRITON.search(solution.path.read_bytes())
    except OSError:
        return solution
    return replace(solution, language="triton") if is_triton else solution


def _found(pattern: re.Pattern[str], text: str) -> int | None:
    return int(match[1]) if (match := pattern.search(text)) else None

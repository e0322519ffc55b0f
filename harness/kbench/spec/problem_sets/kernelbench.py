"""KernelBench's problems. Only a worker can tell their inputs, so each case is left pending."""

import ast
import contextlib
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from kbench.model.assignments import assigned
from kbench.model.case import KERNELBENCH, REFERENCE, Case, Implementation, Pending, Problem
from kbench.model.options import Selection
from kbench.spec import fields
from kbench.spec.build import read_precision
from kbench.spec.definitions import parse_python, read_definitions
from kbench.spec.nodes import Invalid, Node, Problems, listing, quote, resolve
from kbench.spec.overrides import Setting
from kbench.spec.problem_sets.kernelbench_solutions import find_solutions, level_of
from kbench.spec.problem_sets.settings import points_of
from kbench.spec.sweep import point_name

_PARTS = ("Model", "get_inputs", "get_init_inputs")
_PRECISION = "precision"  # A problem has no case file to say it in, so `--set` does.


def read_problems(
    files: Sequence[Path],
    selection: Selection,
    settings: Mapping[str, Setting],
    problems: Problems,
) -> list[Case]:
    if selection.workloads:
        problems.add(Node(None, "--workloads"), "a KernelBench problem makes its own inputs")
    solutions = find_solutions([file.resolve() for file in files], selection, problems)
    cases: list[Case] = []
    for file in files:
        with problems:
            cases += _cases(file, solutions[file.resolve()], settings)
    return cases


def _cases(
    file: Path, solutions: Sequence[Implementation], settings: Mapping[str, Setting]
) -> Iterator[Case]:
    place, path, defined = Node(None, str(file)), file.resolve(), read_definitions(file)
    if (lacking := [name for name in _PARTS if name not in defined.names]) and defined.complete:
        raise Invalid(
            place,
            f"a .py file is read as a KernelBench problem, but it has no {listing(lacking)}; "
            "name a kernel with --candidate, or write a case file with `kbench new`",
        )
    op, level = fields.label(file.stem, place, "the file's name"), level_of(path)
    sizes = {n: v for each in parse_python(file).body for n, v in assigned(each).items()}
    for point in points_of({**sizes, _PRECISION: False}, settings):
        values = point.values
        own = tuple((n, _expression(n, values[n], defined.names)) for n in values if n in sizes)
        problem, precision = Problem(KERNELBENCH, path, own), None
        if _PRECISION in values.keys() - sizes.keys():
            precision = read_precision(str(values[_PRECISION]), Node(None, f"--set {_PRECISION}"))
        swept = {name: _shown(values[name]) for name in point.swept}
        yield Case(
            name=point_name(op, swept),
            op=op,
            file=path,
            inputs=(),
            outputs=(),
            reference=Implementation(REFERENCE, path, "Model", problem=problem),
            candidates=tuple(replace(each, problem=problem) for each in solutions),
            precision=precision,
            preset=None if level is None else f"level{level}",
            group=op,
            point=swept,
            set_words=point.words,
            settable=tuple(sizes),
            pending=Pending(infer_outputs=True),
        )


def _expression(name: str, given: Any, defined: Collection[str]) -> str:
    """The value as Python. A word that the problem does not define is text."""
    value = resolve(given) if isinstance(given, str) else given
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    if not isinstance(value, str):
        return repr(value)
    try:
        parsed = ast.parse(value.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        message = f"{quote(value)} is not a number, a word or a Python expression"
        raise Invalid(Node(None, f"--set {name}"), message) from None
    return repr(value) if isinstance(parsed, ast.Name) and value not in defined else value.strip()


def _shown(given: Any) -> Any:
    value = resolve(given) if isinstance(given, str) else given
    with contextlib.suppress(SyntaxError, ValueError):
        if isinstance(value, str) and isinstance(listed := ast.literal_eval(value), tuple | list):
            return list(listed)
    return value

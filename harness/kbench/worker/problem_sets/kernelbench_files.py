"""Running a KernelBench problem's file, or a solution's, with `--set` applied."""

import ast
import itertools
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from kbench.model.assignments import assigned
from kbench.model.case import Problem
from kbench.worker.loader import importing, module_name, new_module
from kbench.worker.problem_sets.extensions import own_build_folder

_HOOK = "__kbench_set__"
_runs = itertools.count()  # A file runs again for each point of a sweep.


@dataclass(frozen=True)
class ProblemModule:
    module: ModuleType
    changes: Mapping[str, tuple[Any, Any]]  # Each global that was set had one value, and has this.


@cache
def run_problem(problem: Problem) -> ProblemModule:
    settings, changes = dict(problem.settings), {}

    def new_value(name: str, namespace: dict[str, Any]) -> Any:
        code = compile(settings[name], f"<--set {name}>", "eval")
        changes[name] = namespace[name], eval(code, namespace)
        return changes[name][1]

    return ProblemModule(_run(problem.file, {}, settings, new_value), changes)


def run_solution(path: Path, problem: Problem) -> ModuleType:
    """It starts with the problem's globals, as in KernelBench. Its own copy of a size follows."""
    loaded = run_problem(problem)
    if path == problem.file:
        return loaded.module

    def new_value(name: str, namespace: dict[str, Any]) -> Any:
        published, value = loaded.changes[name]
        return value if repr(namespace[name]) == repr(published) else namespace[name]

    inherited = {n: value for n, value in vars(loaded.module).items() if not n.startswith("__")}
    with importing(path), own_build_folder(path):
        return _run(path, inherited, loaded.changes, new_value)


def _run(
    path: Path,
    inherited: Mapping[str, Any],
    names: Collection[str],
    new_value: Callable[[str, dict[str, Any]], Any],
) -> ModuleType:
    """Each of `names` changes right where it is assigned, so that what derives from it does too."""
    with importing(path):
        tree, body = ast.parse(path.read_bytes(), path), []
        for statement in tree.body:
            body.append(statement)
            for name in (name for name in assigned(statement) if name in names):
                [change] = ast.parse(f"{name} = {_HOOK}({name!r})").body
                body.append(ast.increment_lineno(change, statement.lineno - 1))
        tree.body = body
        module = new_module(f"{module_name(path)}_{next(_runs)}", path)
        namespace = vars(module)
        namespace |= {**inherited, _HOOK: lambda name: new_value(name, namespace)}
        exec(compile(tree, path, "exec", dont_inherit=True), namespace)
    return module

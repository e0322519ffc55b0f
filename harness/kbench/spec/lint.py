"""Checking case files against their functions' source, without importing any of it."""

import ast
import contextlib
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from inspect import Parameter, Signature
from pathlib import Path
from typing import Any

from kbench.installation import SHIPPED_LANGUAGES
from kbench.model.binding import bind_check, bind_implementation
from kbench.model.case import Case, Implementation
from kbench.model.options import Selection
from kbench.model.outcome import Failure
from kbench.spec.load import EVERYTHING, load_located
from kbench.spec.nodes import Invalid, Node, Problems, hint, quote
from kbench.spec.template import Template

# Any other decorator may change the parameters.
_TRANSPARENT = ("no_grad", "inference_mode", "compile", "autocast")
_DYNAMIC = ("globals", "exec", "setattr")


@dataclass(frozen=True)
class Definitions:
    names: dict[str, Signature | None]  # None means that only running the file would tell.
    functions: tuple[str, ...]
    complete: bool  # An incomplete file may define names that it does not spell out.


def read_definitions(path: Path) -> Definitions:
    module = _parse(path)
    names: dict[str, Signature | None] = {}
    functions, complete = [], True
    for node in _top_level(module):
        if isinstance(node, ast.FunctionDef):
            functions.append(node.name)
            names[node.name] = None if node.name in names else _signature(node)
        elif isinstance(node, ast.ClassDef | ast.AsyncFunctionDef):
            names[node.name] = None
        elif isinstance(node, ast.alias):
            names[node.asname or node.name] = None
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names[node.id] = None
    for node in ast.walk(module):
        if isinstance(node, ast.Global):
            names.update(dict.fromkeys(node.names))
        elif isinstance(node, ast.Name) and node.id in _DYNAMIC:
            complete = False
    return Definitions(
        names, tuple(functions), complete and not names.keys() & {"*", "__getattr__"}
    )


def _parse(path: Path) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            source = path.read_bytes()
            compile(source, path, "exec", dont_inherit=True)  # This finds more errors than parsing.
            return ast.parse(source)
    except SyntaxError as error:
        place = Node(None, str(path), error.lineno or 0)
        raise Invalid(place, f"not valid Python: {error.msg}") from None
    except (OSError, ValueError, RecursionError, MemoryError) as error:
        raise Invalid(Node(None, str(path)), f"cannot be read: {error}") from None


def _top_level(module: ast.Module) -> Iterator[ast.AST]:
    """Everything outside functions and classes, so also what is under an `if` or a `try`."""
    stack: list[ast.AST] = [module]
    while stack:
        node = stack.pop()
        yield node
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            stack.extend(reversed(list(ast.iter_child_nodes(node))))


def _signature(function: ast.FunctionDef) -> Signature | None:
    if not all(map(_is_transparent, function.decorator_list)):
        return None
    given = function.args
    positional: list[tuple[ast.arg, Any]] = [
        *((arg, Parameter.POSITIONAL_ONLY) for arg in given.posonlyargs),
        *((arg, Parameter.POSITIONAL_OR_KEYWORD) for arg in given.args),
    ]
    required = len(positional) - len(given.defaults)
    parameters = [
        Parameter(arg.arg, kind, default=Parameter.empty if index < required else ...)
        for index, (arg, kind) in enumerate(positional)
    ]
    parameters += [
        Parameter(arg.arg, Parameter.KEYWORD_ONLY, default=... if default else Parameter.empty)
        for arg, default in zip(given.kwonlyargs, given.kw_defaults, strict=True)
    ]
    if given.kwarg:
        parameters.append(Parameter(given.kwarg.arg, Parameter.VAR_KEYWORD))
    return Signature(parameters)


def _is_transparent(decorator: ast.expr) -> bool:
    match decorator.func if isinstance(decorator, ast.Call) else decorator:
        case ast.Attribute(value=ast.Name(id="torch"), attr=name):
            return name in _TRANSPARENT
    return False


def validate_cases(paths: Sequence[str | Path], selection: Selection = EVERYTHING) -> list[Case]:
    """Load the cases, and also check that each function exists and fits each of its cases."""
    problems = Problems()
    loaded = load_located(paths, selection, problems)
    # Half-read cases would not bind, and that would be reported as the function's fault.
    linter = _Linter(problems, binding=not problems.count)
    # The points of a sweep all offer the same names.
    for case, template in {id(template): (case, template) for case, template in loaded}.values():
        for implementation in case.implementations:
            with problems:
                linter.check(implementation, case, template)
        with problems:
            linter.check_own_check(case, template)
    problems.raise_any()
    return [case for case, _ in loaded]


class _Linter:
    def __init__(self, problems: Problems, *, binding: bool) -> None:
        self._problems = problems
        self._binding = binding
        self._files: dict[Path, Definitions | None] = {}
        self._reported: set[tuple[Node, str]] = set()

    def check(self, implementation: Implementation, case: Case, template: Template) -> None:
        place = template.file.places[implementation.name]
        signature = self._signature(implementation, place)
        # Only a worker can ask a language from another package which parameters it fills.
        if (
            signature is None
            or not self._binding
            or implementation.language not in SHIPPED_LANGUAGES
        ):
            return
        handles = ("queue",) if implementation.language == "opencl" else ("stream",)
        with self._misfits(place, case, template):
            bind_implementation(_SignatureOnly(signature), case, implementation, handles)

    def check_own_check(self, case: Case, template: Template) -> None:
        if case.check:
            place = template.given["check"]
            if (signature := self._signature(case.check, place)) and self._binding:
                with self._misfits(place, case, template):
                    bind_check(_SignatureOnly(signature), case, case.check.label)

    @contextlib.contextmanager
    def _misfits(self, place: Node, case: Case, template: Template) -> Iterator[None]:
        try:
            yield
        except Failure as failure:
            if (place, failure.reason) not in self._reported:
                self._reported.add((place, failure.reason))
                raise Invalid(template.node, f"in {quote(case.group)}, {failure.reason}") from None

    def _signature(self, implementation: Implementation, place: Node) -> Signature | None:
        path, name = implementation.path, implementation.function
        if path not in self._files:
            self._files[path] = None  # If reading fails, this stays, so it is reported once.
            self._files[path] = read_definitions(path)
        defined = self._files[path]
        if defined is None:
            return None
        if name not in defined.names and defined.complete:
            fix = hint(name, defined.functions, "it defines")
            raise Invalid(place, f"{path.name} has no function {quote(name)}; {fix}")
        return defined.names.get(name)


class _SignatureOnly:
    """All that binding needs of a function."""

    def __init__(self, signature: Signature) -> None:
        self.__signature__ = signature

    def __call__(self) -> None:
        raise TypeError("only its signature is known")

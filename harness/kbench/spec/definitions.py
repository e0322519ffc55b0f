"""What a Python file defines, from its source alone."""

import ast
import contextlib
import functools
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from inspect import Parameter, Signature
from pathlib import Path
from typing import Any

from kbench.model.case import Implementation
from kbench.spec.nodes import Invalid, Node

# Any other decorator may change the parameters.
_TRANSPARENT = ("no_grad", "inference_mode", "compile", "autocast")
_DYNAMIC = ("globals", "exec", "setattr")


@dataclass(frozen=True)
class Definitions:
    names: dict[str, Signature | None]  # None means that only running the file would tell.
    functions: tuple[str, ...]
    complete: bool  # An incomplete file may define names that it does not spell out.


def read_definitions(path: Path) -> Definitions:
    module = parse_python(path)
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


def parse_python(path: Path) -> ast.Module:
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


def parameter_names(function: Implementation) -> set[str] | None:
    """None where the function takes any name, or only running its file would tell."""
    with contextlib.suppress(Invalid, OSError):
        defined = _cached_definitions(function.path, function.path.stat().st_mtime_ns)
        if signature := defined.names.get(function.function):
            kinds = {parameter.kind for parameter in signature.parameters.values()}
            return None if Parameter.VAR_KEYWORD in kinds else set(signature.parameters)
    return None


@functools.lru_cache(maxsize=64)
def _cached_definitions(path: Path, modified_ns: int) -> Definitions:
    return read_definitions(path)

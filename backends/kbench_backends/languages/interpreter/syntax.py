"""Turns a jitted function into Python that means what it means to Triton's compiler.

Plain Python would differ silently: `a and b` would drop a mask, and a loop's index would never
overflow and would divide the other way.
"""

import ast
import functools
import re
import sys
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

import triton.language as tl
from triton.language.extra import libdevice as portable_libdevice
from triton.language.extra.cuda import libdevice
from triton.runtime import JITFunction
from triton.runtime.interpreter import interpreter_builder
from triton.runtime.interpreter import interpreter_semantic as semantic

from kbench_backends.languages.interpreter.gaps import gap

_MAX_IDLE_POLLS = 1000
# The interpreter replaces both of Triton's ranges with one function, so these are kept from before.
_RANGES = {"range": tl.range, "static_range": tl.static_range}


class Divergence(Exception):
    """A branch met a whole block, where a GPU would have given it one element at a time."""


def as_python(function: JITFunction) -> Callable[..., Any]:
    if "_as_python" not in vars(function):
        plain, tree = function.fn, _Rewriter().visit(function.parse())
        lines_before = [line.lstrip().startswith("def ") for line in function.raw_src].index(True)
        ast.fix_missing_locations(tree)
        ast.increment_lineno(tree, function.starting_line_number + lines_before - 1)
        module = compile(tree, plain.__code__.co_filename, "exec", dont_inherit=True)
        code = [each for each in module.co_consts if isinstance(each, type(module))][-1]
        scope = {**function.get_capture_scope(), **_HELPERS}
        function._as_python = FunctionType(code, scope, argdefs=plain.__defaults__)
        function._as_python.__kwdefaults__ = plain.__kwdefaults__
    made: Callable[..., Any] = function._as_python
    return made


def _unwrapped(value: Any) -> Any:
    return value.value if isinstance(value, tl.constexpr) else value


def _callee(function: Any) -> Any:
    function = _unwrapped(function)
    if isinstance(function, JITFunction):
        return as_python(function)
    if function is min or function is max:
        return functools.partial(_extreme, function)
    if any(function is plain for plain in (float, int, len, isinstance, getattr, hasattr)):
        return lambda *arguments: function(*map(_unwrapped, arguments))
    if function is range or function is _RANGES["range"]:
        return functools.partial(_indices, False)
    if function is _RANGES["static_range"]:
        return functools.partial(_indices, True)
    home = getattr(function, "__module__", None)
    if home == portable_libdevice.__name__:
        function = getattr(libdevice, function.__name__)
    elif home == tl.core.__name__:  # It was imported by name, before the interpreter replaced it.
        function = vars(tl.core).get(function.__qualname__, function)
    if tl.core.is_builtin(function):
        return functools.partial(function, _semantic=semantic)
    return function


def _attribute(owner: Any, name: str) -> Any:
    if name == "value" and not hasattr(owner, name):  # Constants are plain Python values here.
        return owner
    if name in _RANGES and (owner is tl or owner is tl.core):
        return _RANGES[name]
    value = getattr(owner if name in ("value", "type") else _unwrapped(owner), name)
    if isinstance(value, JITFunction) and isinstance(owner, tl.core.base_value):
        return functools.partial(as_python(value), owner)
    return value


def _extreme(which: Callable[..., Any], *operands: Any, **options: Any) -> Any:
    if not any(isinstance(operand, tl.tensor) for operand in operands):
        return which(*map(_unwrapped, operands))
    pairwise = tl.minimum if which is min else tl.maximum
    return functools.reduce(functools.partial(pairwise, **options), operands)


def _logical(method: str, *operands: Callable[[], Any]) -> Any:
    """Only a constant cuts `and` and `or` short."""
    tensors = []
    for operand in operands:
        if isinstance(value := operand(), tl.tensor):
            tensors.append(value)
        elif bool(value) == (method == "logical_or"):
            return value
    return functools.reduce(getattr(semantic, method), tensors) if tensors else value


def _negated(value: Any) -> Any:
    return semantic.not_(value) if isinstance(value, tl.tensor) else not value


def _truth(value: Any) -> bool:
    if not isinstance(value, tl.tensor):
        return bool(value)
    if value.handle.data.size > 1:
        raise Divergence
    return bool(semantic.cast(value, tl.int1).handle.data.item())


def _variable(value: Any) -> Any:
    plain = _unwrapped(value)
    return semantic.to_tensor(plain) if isinstance(plain, int | float) else plain


def _indices(
    constant: bool, arg1: Any, arg2: Any = None, step: Any = None, *_: Any, **__: Any
) -> Iterator[Any]:
    arg1, arg2, step = map(_unwrapped, (arg1, arg2, step))
    ends = (0, arg1) if arg2 is None else (arg1, arg2)
    bounds = [semantic.to_tensor(bound) for bound in (*ends, 1 if step is None else step)]
    start, stop, step = (bound.handle.data.item() for bound in bounds)
    if not step:
        raise TimeoutError("a loop's step is zero")
    dtype = functools.reduce(semantic.integer_promote_impl, (bound.dtype for bound in bounds))
    for index in range(start, stop, step):
        yield index if constant else semantic.scalar_constant(index, dtype)


def _polls() -> Iterator[None]:
    """Programs run one after another, so nothing that a program waits for can happen."""
    kernel, before, idle = sys._getframe(1), None, 0
    while idle < _MAX_IDLE_POLLS:
        yield
        now = [x.handle.data.tobytes() for x in kernel.f_locals.values() if type(x) is tl.tensor]
        before, idle = now, idle + 1 if now == before else 0
    where = zip(interpreter_builder.grid_idx, interpreter_builder.grid_dim, strict=True)
    if all(index == size - 1 for index, size in where):
        raise TimeoutError("the last program waits for something that no other program did")
    raise gap("programs that run at once, which these need to wait for each other")


def _assert(condition: Any, message: str = "") -> None:
    tl.device_assert(condition, message)


_HELPERS = {
    f"_kbench{helper.__name__}": helper
    for helper in (
        _callee,
        _attribute,
        _logical,
        _negated,
        _truth,
        _variable,
        _polls,
        _assert,
        _unwrapped,
    )
}


def _call(helper: Callable[..., Any], *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(f"_kbench{helper.__name__}", ast.Load()), list(arguments), [])


def _deferred(body: ast.expr) -> ast.Lambda:
    return ast.Lambda(ast.arguments([], [], None, [], [], None, []), body)


class _Rewriter(ast.NodeTransformer):
    def visit(self, node: Any) -> Any:
        self.generic_visit(node)
        return ast.copy_location(new, node) if (new := self._rewritten(node)) else node

    def _rewritten(self, node: ast.AST) -> ast.AST | None:
        match node:
            case ast.Call():
                node.func = _call(_callee, node.func)
            case ast.Attribute(ctx=ast.Load()):
                return _call(_attribute, node.value, ast.Constant(node.attr))
            case ast.BoolOp():
                method = "logical_and" if isinstance(node.op, ast.And) else "logical_or"
                return _call(_logical, ast.Constant(method), *map(_deferred, node.values))
            case ast.Compare(ops=[_, _, *_]):
                sides = [node.left, *node.comparators]
                pairs = (
                    ast.Compare(sides[i], [op], [sides[i + 1]]) for i, op in enumerate(node.ops)
                )
                return _call(_logical, ast.Constant("logical_and"), *map(_deferred, pairs))
            case ast.Compare(ops=[ast.Is() | ast.IsNot()], comparators=[right]):
                node.left = _call(_unwrapped, node.left)
                node.comparators = [_call(_unwrapped, right)]
            case ast.UnaryOp(op=ast.Not()):
                return _call(_negated, node.operand)
            case ast.Assert():
                return ast.Expr(_call(_assert, node.test, *filter(None, [node.msg])))
            case ast.Assign(value=ast.Tuple() as several, targets=[ast.Tuple()]):
                several.elts = [_call(_variable, value) for value in several.elts]
            case ast.Assign():
                node.value = _call(_variable, node.value)
            case ast.AnnAssign() if node.value and "constexpr" not in ast.unparse(node.annotation):
                node.value = _call(_variable, node.value)
            case ast.While() if re.search("atomic_|volatile", ast.unparse(node)):
                done = ast.UnaryOp(ast.Not(), _call(_truth, node.test))
                body = [ast.If(done, [ast.Break()], []), *node.body]
                return ast.For(ast.Name("_kbench_poll", ast.Store()), _call(_polls), body, [])
            case ast.If() | ast.IfExp() | ast.While():
                node.test = _call(_truth, node.test)
        return None

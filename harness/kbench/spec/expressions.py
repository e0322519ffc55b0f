"""Arithmetic in case files. Python parses it, and only the forms below are ever evaluated."""

import ast
import functools
import math
import operator
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from kbench.model.dtypes import DTYPES, find_dtype
from kbench.spec.nodes import hint, quote

Lookup = Callable[[str, str], Any]  # It takes a namespace ("" for a bare name) and a name.
_Step = Callable[[Lookup], Any]

NAMESPACES = ("args", "vars", "attrs", "shapes")
_MAX_CHARS = 2000
_MAX_DEPTH = 64
_MAX_BITS = 256


class ExpressionError(Exception):
    pass


@dataclass(frozen=True)
class Expression:
    evaluate: _Step
    names: frozenset[tuple[str, str]]
    may_be_text: bool  # It has a form that plain text has too, such as `i < j` or `ranks.txt`.


@functools.lru_cache(maxsize=4096)
def parse(text: str) -> Expression:
    if len(text) > _MAX_CHARS:
        raise ExpressionError(f"longer than the limit of {_MAX_CHARS:,} characters")
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(" ".join(text.split()), mode="eval")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise ExpressionError("not a number or an expression such as `2 * n + 1`") from None
    compiler = _Compiler()
    evaluate = compiler.compile(tree.body, 0)
    return Expression(evaluate, frozenset(compiler.names), compiler.may_be_text)


class _Compiler:
    """Turns a syntax tree into nested closures, which a sweep then calls at each point."""

    def __init__(self) -> None:
        self.names: set[tuple[str, str]] = set()
        self.may_be_text = False

    def compile(self, node: ast.expr, depth: int) -> _Step:
        if depth > _MAX_DEPTH:
            raise ExpressionError(f"nested deeper than the limit of {_MAX_DEPTH} levels")
        match node:
            case ast.Constant(value=int() | float() | str() as value):
                if not isinstance(value, str):
                    _bounded(value)
                return lambda _: value
            case ast.Name(id=name):
                return self._name("", name)
            case ast.Attribute(value=ast.Name(id=space), attr=name) if space in NAMESPACES:
                return self._name(space, name)
            case ast.Attribute(value=ast.Name(id="ranks"), attr=name):
                self.may_be_text = True
                shape = self._name("shapes", name)
                return lambda lookup: len(shape(lookup))
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
                factor = -1 if isinstance(sign, ast.USub) else 1
                return self._apply(lambda value: factor * _number(value), [operand], depth)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                function = functools.partial(_arithmetic, _OPERATORS[type(op)])
                return self._apply(function, [left, right], depth)
            case ast.Subscript(value=sizes, slice=index):
                return self._apply(_dim, [sizes, index], depth)
            case ast.List(elts=elements):
                return self._apply(lambda *values: list(values), elements, depth)
            case ast.IfExp() | ast.Compare() | ast.BoolOp() | ast.UnaryOp(op=ast.Not()):
                self.may_be_text = True
                return self._logic(node, depth)
            case ast.Call(func=ast.Name(id="has"), args=arguments, keywords=[]):
                return self._has(arguments)
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
                return self._call(name, arguments, depth)
            case ast.BinOp(op=ast.BitXor()):
                raise ExpressionError("write a power with `**`")
            case ast.Tuple():
                raise ExpressionError("write numbers without commas, and lists in [brackets]")
        raise _not_allowed()

    def _logic(self, node: ast.expr, depth: int) -> _Step:
        """A branch that is not taken is not evaluated, so it may name what the case lacks."""
        match node:
            case ast.IfExp():
                parts = (node.test, node.body, node.orelse)
                test, yes, no = (self.compile(part, depth + 1) for part in parts)
                return lambda lookup: (yes if _truth(test(lookup)) else no)(lookup)
            case ast.BoolOp(op=op, values=values):
                steps = [self.compile(value, depth + 1) for value in values]
                joined = all if isinstance(op, ast.And) else any
                return lambda lookup: joined(_truth(step(lookup)) for step in steps)
            case ast.UnaryOp(operand=operand):
                return self._apply(lambda value: not _truth(value), [operand], depth)
            case ast.Compare(ops=[sign]) if type(sign) in _COMPARISONS:
                return self._apply(_COMPARISONS[type(sign)], [node.left, *node.comparators], depth)
            case ast.Compare(ops=[_, _, *_]):
                raise ExpressionError("compare two values at a time, as in `a < b and b < c`")
        raise _not_allowed()

    def _has(self, arguments: list[ast.expr]) -> _Step:
        match arguments:
            case [ast.Name(id=space), ast.Constant(value=str(name))] if space in NAMESPACES:
                return functools.partial(_is_known, self._name(space, name))
        raise ExpressionError('has takes a namespace and a name, as in has(shapes, "bias")')

    def _name(self, space: str, name: str) -> _Step:
        self.names.add((space, name))
        return lambda lookup: lookup(space, name)

    def _apply(self, function: Callable[..., Any], nodes: list[ast.expr], depth: int) -> _Step:
        steps = [self.compile(node, depth + 1) for node in nodes]
        return lambda lookup: function(*[step(lookup) for step in steps])

    def _call(self, name: str, arguments: list[ast.expr], depth: int) -> _Step:
        if name not in _FUNCTIONS:
            fix = hint(name, _FUNCTIONS, "the functions are")
            raise ExpressionError(f"unknown function {quote(name)}; {fix}")
        function, count = _FUNCTIONS[name]
        if not arguments or count not in (None, len(arguments)):
            wanted = {None: "at least 1 argument", 1: "1 argument", 2: "2 arguments"}[count]
            raise ExpressionError(f"{name} takes {wanted}")
        return self._apply(function, arguments, depth)


def _not_allowed() -> ExpressionError:
    return ExpressionError(
        "only + - * / // % **, comparisons and `A if TEST else B` on numbers, vars, attrs.NAME and "
        f"shapes.NAME are allowed, with the functions {', '.join(_FUNCTIONS)} and has"
    )


def _is_known(name: _Step, lookup: Lookup) -> bool:
    try:
        name(lookup)
    except ExpressionError:
        return False
    return True


def _truth(value: Any) -> bool:
    return bool(_number(value))


def _number(value: Any) -> int | float:
    if not isinstance(value, int | float):
        raise ExpressionError(f"{quote(value)} is not a number")
    return _bounded(value)


def _bounded(value: int | float) -> int | float:
    if not abs(value) < 1 << _MAX_BITS:
        raise ExpressionError(f"a value is too large: the limit is 2**{_MAX_BITS}")
    return value


def _arithmetic(function: Callable[[Any, Any], Any], left: Any, right: Any) -> int | float:
    try:
        return _bounded(function(_number(left), _number(right)))
    except ZeroDivisionError:
        raise ExpressionError("division by zero") from None


def _divide(left: int | float, right: int | float) -> int | float:
    """Whole quotients stay integers, so that they are exact at any size."""
    whole = isinstance(left, int) and isinstance(right, int) and left % right == 0
    return left // right if whole else left / right


def _power(base: int | float, exponent: int | float) -> int | float:
    if base and exponent * math.log2(abs(base)) > _MAX_BITS:
        return math.inf
    if base < 0 and exponent != int(exponent):
        raise ExpressionError("a negative number has no fractional power")
    result: int | float = base**exponent
    return result


def _shape(value: Any) -> list[Any]:
    if not isinstance(value, list | tuple):
        raise ExpressionError(f"{quote(value)} is not a shape; write shapes.NAME")
    return list(value)


def _numel(shape: Any) -> int | float:
    product: int | float = 1
    for size in _shape(shape):
        product = _arithmetic(operator.mul, product, size)
    return product


def _dim(shape: Any, index: Any) -> Any:
    sizes = _shape(shape)
    if not isinstance(index, int) or not -len(sizes) <= index < len(sizes):
        raise ExpressionError(f"a shape of rank {len(sizes)} has no dimension {quote(index)}")
    return sizes[index]


def _beside(shape: Any, axis: Any) -> tuple[list[Any], list[Any]]:
    """The sizes before an axis, and those after it."""
    _dim(shape, axis)
    return shape[:axis], shape[axis:][1:]


def _next_power_of_two(value: Any) -> int:
    return 1 << (max(math.ceil(_number(value)), 1) - 1).bit_length()


def _dtype_bytes(name: Any) -> int:
    dtype = find_dtype(name) if isinstance(name, str) else None
    if dtype is None:
        raise ExpressionError(f"unknown dtype {quote(name)}; {hint(str(name), DTYPES, 'dtypes')}")
    return dtype.size


_OPERATORS: dict[type[ast.operator], Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: _divide,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
}
_COMPARISONS: dict[type[ast.cmpop], Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: functools.partial(_arithmetic, operator.lt),
    ast.LtE: functools.partial(_arithmetic, operator.le),
    ast.Gt: functools.partial(_arithmetic, operator.gt),
    ast.GtE: functools.partial(_arithmetic, operator.ge),
}
_FUNCTIONS: dict[str, tuple[Callable[..., Any], int | None]] = {
    "numel": (_numel, 1),
    "dim": (_dim, 2),
    "rank": (lambda shape: len(_shape(shape)), 1),
    "outer": (lambda shape, axis: _numel(_beside(shape, axis)[0]), 2),
    "inner": (lambda shape, axis: _numel(_beside(shape, axis)[1]), 2),
    "pow": (functools.partial(_arithmetic, _power), 2),
    "pow2ceil": (_next_power_of_two, 1),
    "ceilDiv": (lambda a, b: -int(_arithmetic(operator.floordiv, -_number(a), b)), 2),
    "ceil": (lambda value: math.ceil(_number(value)), 1),
    "floor": (lambda value: math.floor(_number(value)), 1),
    "min": (lambda *values: min(map(_number, values)), None),
    "max": (lambda *values: max(map(_number, values)), None),
    "dtypeBytes": (_dtype_bytes, 1),
}

"""The names that one case's expressions can use. Each is evaluated when first needed."""

import functools
import math
import re
from collections.abc import Mapping
from typing import Any

from kbench.model.case import SAFE_INTEGER
from kbench.model.dtypes import DTYPES, DType, find_dtype
from kbench.spec.expressions import NAMESPACES, Expression, ExpressionError, parse
from kbench.spec.fields import Fields, label
from kbench.spec.fields import text as read_text
from kbench.spec.nodes import Invalid, Node, hint, quote, resolve

_MAX_CHAIN = 32
_MAX_RANK = 64
_MAX_NAMED_VALUES = 1024
# Text with a qualified name, a call or arithmetic on a number must evaluate.
_FORMULA = re.compile(
    rf"\b(?:{'|'.join(NAMESPACES)})\.[A-Za-z_]|\w\(|(?<![\w.])[\d.]++ ?[*/+%]|[*/+%] ?\d"
)
_DATE = re.compile(r"\d{4}-\d\d?-\d\d?")
_TEXT_FIX = "to mean plain text, write {text: ...}"


class Scope:
    def __init__(
        self, variables: Fields, attrs: Fields, shapes: Fields, aliases: Mapping[str, str]
    ) -> None:
        self._nodes = {"vars": variables, "attrs": attrs, "shapes": shapes}
        self._aliases = aliases
        self._values: dict[tuple[str, str], Any] = {}
        self._pending: list[tuple[str, str]] = []
        self.lookups = 0  # The count tells a caller whether a result depended on this scope.

    def was_used(self, var: str) -> bool:
        return ("vars", var) in self._values

    def get(self, space: str, name: str) -> Any:
        self.lookups += 1
        key = (space, name)
        if key not in self._values:
            node = self._nodes[space][name]
            self._check_chain(key, node)
            self._pending.append(key)
            try:
                self._values[key] = self._shape(node) if space == "shapes" else self.value(node)
            finally:
                self._pending.pop()
        return self._values[key]

    def value(self, node: Node) -> Any:
        """A var, attr or tunable, whose text may be a number, an expression or just text."""
        value = node.value
        if isinstance(value, str):
            return self._text_value(node)
        if isinstance(value, list):
            return [self.value(item) for item in value]
        if isinstance(value, dict) and list(value) == ["text"]:
            literal = value["text"].spelling
            if literal is not None:
                return literal
        if isinstance(value, dict) and self._pending and self._pending[-1][0] == "attrs":
            return {key: self.value(item) for key, item in value.items()}
        if value is not None and not isinstance(value, int | float):
            expected = "a number, true, false, null, text, a list or {text: ...}"
            raise Invalid(node, f"expected {expected}, not {quote(value)}")
        return value

    def number(self, node: Node, what: str) -> int | float:
        value = self._evaluate(node) if isinstance(node.value, str) else node.value
        if not isinstance(value, int | float):
            raise Invalid(node, f"{what} must be a number, not {_explain(node, value)}")
        return value

    def finite(self, node: Node, what: str, lowest: float = -math.inf) -> int | float:
        value = self.number(node, what)
        if isinstance(value, bool) or not math.isfinite(value):
            raise Invalid(node, f"{what} must be a finite number, not {_explain(node, value)}")
        if value < lowest:
            raise Invalid(node, f"{what} must be {lowest:g} or more, not {_explain(node, value)}")
        return value

    def integer(self, node: Node, what: str, lowest: float = -math.inf) -> int:
        value = self.finite(node, what, lowest)
        if value != int(value):
            raise Invalid(node, f"{what} must be a whole number, not {_explain(node, value)}")
        return int(value)

    def word(self, node: Node, what: str) -> str:
        """Text such as a path, which is never an expression, but may be the name of a var."""
        word = read_text(node, what)
        return str(self.get("vars", word)) if word in self._nodes["vars"] else word

    def dtype(self, node: Node) -> DType:
        name = self.value(node)
        dtype = find_dtype(name) if isinstance(name, str) else None
        if dtype is None:
            fix = hint(str(name), [*DTYPES, *self._nodes["vars"]], "use a var or dtype")
            raise Invalid(node, f"unknown dtype {_explain(node, name)}; {fix}")
        return dtype

    def depends_on_names(self, node: Node) -> bool:
        if isinstance(node.value, list):
            return any(map(self.depends_on_names, node.value))
        if isinstance(node.value, dict) and list(node.value) != ["text"]:
            return any(map(self.depends_on_names, node.value.values()))
        expression = _try_parse(node.value) if isinstance(node.value, str) else None
        return bool(expression and expression.names and self._is_formula(node.value))

    def _is_formula(self, text: str) -> bool:
        """Whether a var's or attr's text is meant as an expression."""
        if _FORMULA.search(text):
            return True
        expression = _try_parse(text)
        if expression is None or expression.may_be_text or _DATE.fullmatch(text):
            return False
        if self._pending and self._pending[-1] == ("vars", text):
            return False  # In `mode: mode`, the value is plain text.
        variables = self._nodes["vars"]
        return not expression.names or any(
            space or name in variables for space, name in expression.names
        )

    def _text_value(self, node: Node) -> Any:
        text = node.value.strip()
        literal = resolve(text)
        if isinstance(literal, int | float):
            return literal
        if not self._is_formula(text):
            return label(node.value, node, "the text")
        return self._evaluate(node, _TEXT_FIX)

    def _evaluate(self, node: Node, fix: str = "") -> Any:
        text = node.value.strip()
        if text in self._nodes["vars"]:
            return _limited(self.get("vars", text), node)
        literal = resolve(text)
        if isinstance(literal, int | float):
            return literal
        try:
            return _limited(parse(text).evaluate(self._lookup), node)
        except ExpressionError as error:
            message = f"in {quote(text)}: {error}"
        except RecursionError:
            message = f"in {quote(text)}: its vars and expressions are nested too deeply"
        raise Invalid(node, f"{message} ({fix})" if fix else message)

    def _lookup(self, space: str, name: str) -> Any:
        kind = "vars" if space in ("", "args") else space
        if kind == "shapes":
            name = self._aliases.get(name, name)
        if name in self._nodes[kind]:
            value = self.get(kind, name)
            return list(value) if kind == "shapes" else value
        if not space and find_dtype(name):
            return name
        if not space and name.lower() in ("inf", "infinity", "nan"):
            raise ExpressionError("write infinity as .inf or -.inf, and NaN as .nan")
        fix = hint(name, self._nodes[kind], f"the case's {kind}")
        for other in ("attrs", "shapes"):
            if name in self._nodes[other]:
                fix = f"did you mean {other}.{name}?"
        raise ExpressionError(f"unknown {kind.removesuffix('s')} {quote(name)}; {fix}")

    def _shape(self, node: Node) -> tuple[int, ...]:
        sizes = node.value
        if isinstance(sizes, str):
            sizes = self._evaluate(node)
            sizes = [node.holding(size) for size in sizes] if isinstance(sizes, list) else sizes
        if not isinstance(sizes, list):
            raise Invalid(node, f"a shape is a list such as [8, n], not {quote(node.value)}")
        if len(sizes) > _MAX_RANK:
            raise Invalid(node, f"a shape has at most {_MAX_RANK} dimensions")
        shape = tuple([self.integer(size, "a size", 0) for size in sizes])
        if math.prod(filter(None, shape)) > SAFE_INTEGER:
            raise Invalid(node, "this shape is over the limit of 2**53 - 1 elements")
        return shape

    def _check_chain(self, key: tuple[str, str], node: Node) -> None:
        if key in self._pending:
            loop = [*self._pending[self._pending.index(key) :], key]
            path = " -> ".join(f"{space}.{name}" for space, name in loop)
            raise Invalid(node, f"{quote(key[1])} is defined in terms of itself: {path}")
        if len(self._pending) >= _MAX_CHAIN:
            raise Invalid(node, f"definitions are chained past the limit of {_MAX_CHAIN}")


@functools.lru_cache(maxsize=4096)
def _try_parse(text: str) -> Expression | None:
    try:
        return parse(text)
    except ExpressionError:
        return None


def _limited(result: Any, node: Node) -> Any:
    """Lists that name other lists could otherwise grow as an alias bomb does."""
    if isinstance(result, list | dict):
        pending, count = [result], 0
        while pending:
            items = pending.pop()
            count += len(items)
            if count > _MAX_NAMED_VALUES:
                raise Invalid(
                    node, f"this gives more than the limit of {_MAX_NAMED_VALUES:,} values"
                )
            inner = items.values() if isinstance(items, dict) else items
            pending += [item for item in inner if isinstance(item, list | dict)]
    return result


def _explain(node: Node, value: Any) -> str:
    derived = isinstance(node.value, str) and node.value != value
    return f"{quote(value)} (from {quote(node.value)})" if derived else quote(value)

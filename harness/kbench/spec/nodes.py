"""A document's values, each with the place where it was written."""

import math
import re
from dataclasses import dataclass
from typing import Any

Scalar = None | bool | int | float | str

_WORDS: dict[str, Scalar] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
    **dict.fromkeys((".nan", ".NaN", ".NAN"), math.nan),
    **{sign + word: math.inf for sign in ("", "+") for word in (".inf", ".Inf", ".INF")},
    **dict.fromkeys(("-.inf", "-.Inf", "-.INF"), -math.inf),
}
# Python refuses to convert very long integers, so those are read as floats.
_NUMBER = re.compile(
    r"(?P<decimal>[-+]?[0-9]{1,300})|(?P<based>0x[0-9a-fA-F]{1,200}|0o[0-7]{1,200})"
    r"|[-+]?(?:\.[0-9]++|[0-9]++(?:\.[0-9]*+)?)(?:[eE][-+]?[0-9]++)?"
)


@dataclass(slots=True, eq=False)
class Node:
    value: Any  # It holds a Scalar, a list of nodes, or a dict from text to nodes.
    origin: str  # This names a file as the user did, or a command-line option.
    line: int = 0  # An origin without lines has 0.
    spelling: str | None = None  # A scalar keeps its text, so `name: 1.10` keeps its zero.

    @property
    def place(self) -> str:
        return f"{self.origin}:{self.line}" if self.line else self.origin

    def holding(self, value: Any) -> "Node":
        return Node(value, self.origin, self.line)

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: child.plain() for key, child in self.value.items()}
        if isinstance(self.value, list):
            return [child.plain() for child in self.value]
        return self.value


def from_plain(value: Any, origin: str) -> Node:
    if isinstance(value, list | tuple):
        return Node([from_plain(item, origin) for item in value], origin)
    return Node(value, origin)


def resolve(text: str) -> Scalar:
    """An unquoted scalar's value under YAML 1.2's core schema."""
    if text in _WORDS:
        return _WORDS[text]
    match = _NUMBER.fullmatch(text)
    if match is None:
        return text
    if match.lastgroup is None:
        return float(text)
    return int(text, 10 if match.lastgroup == "decimal" else 0)

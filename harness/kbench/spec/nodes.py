"""A document's values, each with the place where it was written, and the problems found there."""

import difflib
import itertools
import math
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from types import TracebackType
from typing import Any

from kbench.errors import InputError
from kbench.text import printable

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


_MAX_PROBLEMS = 200
_MAX_LISTED = 60
_MAX_SHOWN_CHARS = 120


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


class Invalid(Exception):
    """One thing wrong with one node."""

    def __init__(self, node: Node, message: str) -> None:
        super().__init__(message)
        self.node = node
        self.message = message


class Problems:
    """Collects problems. As a context manager, it notes an `Invalid` and carries on."""

    def __init__(self) -> None:
        self._found: dict[tuple[Node, str], str] = {}
        self.count = 0  # Repeats count, so that callers can tell whether a step added any.

    def add(self, node: Node, message: str) -> None:
        self.count += 1
        # The points of a sweep repeat one mistake with different numbers.
        self._found.setdefault((node, re.sub(r"[-\d.]+", "", message)), message)
        if len(self._found) >= _MAX_PROBLEMS:
            raise InputError("\n".join([*self._lines(), "stopped looking for more problems"]))

    def raise_any(self) -> None:
        lines = self._lines()
        if len(lines) > 1:
            lines.insert(0, f"{len(lines)} problems")
        if lines:
            raise InputError("\n".join(lines))

    def _lines(self) -> list[str]:
        found = sorted(self._found.items(), key=lambda item: (item[0][0].origin, item[0][0].line))
        return list(dict.fromkeys(printable(f"{node.place}: {text}") for (node, _), text in found))

    def __enter__(self) -> None:
        return None

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> bool:
        if isinstance(error, Invalid):
            self.add(error.node, error.message)
        return isinstance(error, Invalid)


def quote(value: object) -> str:
    """Quote a user's value briefly, for a message."""
    if isinstance(value, dict):
        return "a mapping"
    if isinstance(value, list | tuple):
        return "a list"
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    text = str(value)
    if len(text) > _MAX_SHOWN_CHARS:
        text = text[:_MAX_SHOWN_CHARS] + "..."
    return f"'{printable(text)}'" if isinstance(value, str) else text


def listing(names: Iterable[str]) -> str:
    unique = list(dict.fromkeys(names))
    more = f" and {len(unique) - _MAX_LISTED:,} more" if len(unique) > _MAX_LISTED else ""
    return printable(", ".join(unique[:_MAX_LISTED])) + more if unique else "none"


def closest(word: str, known: Collection[str]) -> str | None:
    folded = {name.lower(): name for name in itertools.islice(known, 1000)}
    matches = difflib.get_close_matches(word[:_MAX_SHOWN_CHARS].lower(), folded, n=1)
    return folded[matches[0]] if matches else None


def hint(word: str, known: Collection[str], what: str) -> str:
    """The likely fix for an unknown word: its nearest neighbour, or else all the choices."""
    match = closest(word, known)
    return f"did you mean {quote(match)}?" if match else f"{what}: {listing(known)}"

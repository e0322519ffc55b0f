"""`--set`: whether what was given is one value or a sweep, and how to spell a value back."""

import contextlib
import json
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from kbench.spec.nodes import Invalid, Node, Problems, from_plain, quote, resolve
from kbench.spec.scope import Scope
from kbench.spec.sweep import MAX_CASES
from kbench.spec.template import Override, Template

_QUOTED = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'"""
_PUNCTUATION = re.compile(rf"{_QUOTED}|[][(){{}},]")
_WORD_OR_QUOTED = re.compile(rf"[\w.+-]*|{_QUOTED}")
_THOUSANDS = re.compile(r"\d,0\d\d(?![\w.])")
_ASSIGNMENT = re.compile(r"\w+\s*=")


class Setting:
    """What was given for one var. What it means depends on what each case's file gives that var."""

    def __init__(self, name: str, given: Any) -> None:
        self.name = name
        self.place = Node(None, f"--set {name}")
        self._given = given.tolist() if hasattr(given, "tolist") else given
        self._parts = _split(given) if isinstance(given, str) else []

    def override(self, template: Template) -> Override:
        return self._sweep if self._is_sweep(template) else self._single

    def choices(self, holds_list: bool = False) -> tuple[list[Any], bool]:
        """The values as they were given, and whether they are a sweep, for a problem set."""
        swept = len(self._parts) > 1 or isinstance(self._given, range)
        swept |= _depth(self._given) > holds_list
        nodes = (self._sweep if swept else self._single).values
        return [node.spelling or node.plain() for node in nodes], swept

    def advice(self, template: Template) -> str | None:
        """What was probably meant, for a case that did not load with this setting."""
        if not isinstance(self._given, str):
            return None
        text, holds_list = self._given.strip(), _depth(_own_values(template, self.name)) > 1
        if not holds_list and re.fullmatch(r"\[.*\]|\(.*,.*\)", text):
            return f"brackets make one value; for a sweep, write {self.name}={text[1:-1]}"
        if holds_list and len(self._parts) > 1 and "[" not in text:
            return f"commas make a sweep; for one list, write {self.name}=[{text}]"
        return None

    def _is_sweep(self, template: Template) -> bool:
        if isinstance(self._given, list | tuple | range):
            own = _own_values(template, self.name)
            # The file's null may stand for a list as well as for a number.
            depth = max(1 if value is None else _depth(value) for value in own)
            return isinstance(self._given, range) or _depth(self._given) > depth
        if len(self._parts) < 2:
            return False
        texts = [value for value in _own_values(template, self.name) if isinstance(value, str)]
        if not texts:
            return True
        if not any(self._parts[1:]):
            return bool(self._parts[0])  # A comma alone is text, such as a separator.
        # Commas belong to text such as an einsum's `ij,jk->ik`.
        if any("," in text for text in texts):
            return all(re.fullmatch(_QUOTED, part) for part in self._parts if part)
        return all(map(_WORD_OR_QUOTED.fullmatch, self._parts))

    @cached_property
    def _single(self) -> Override:
        return Override((self._node(self._given),), swept=False)

    @cached_property
    def _sweep(self) -> Override:
        values = self._listed() if self._parts else self._given
        if not values:
            raise Invalid(self.place, "a sweep needs at least one value")
        # A range may be too long to hold, and one value past the limit is enough to refuse it.
        kept = values[: MAX_CASES + 1]
        return Override(tuple(map(self._node, kept)), swept=True)

    def _listed(self) -> list[str]:
        parts = self._parts if self._parts[-1] else self._parts[:-1]
        if "" in parts:
            problem = "has a comma with no value before it"
        elif any(map(_ASSIGNMENT.match, parts)):
            problem = "names another var; give each var its own --set"
        elif "[" not in self._given and _THOUSANDS.search(self._given):
            problem = "would be a sweep; write a number without commas between its thousands"
        else:
            return parts
        raise Invalid(self.place, f"{quote(self._given)} {problem}")

    def _node(self, value: Any) -> Node:
        if isinstance(value, str):
            return Node(resolve(value), self.place.origin, spelling=value)
        return from_plain(value.tolist() if hasattr(value, "tolist") else value, self.place.origin)


def with_overrides(
    template: Template, settings: Mapping[str, Setting], problems: Problems
) -> Template:
    """The case with the settings of the vars that it has."""
    overrides = {}
    # The file's order keeps a point's name the same in whatever order the options come.
    for name in {**template.sweep, **template.variables} if settings else ():
        if name in settings:
            with problems:
                overrides[name] = settings[name].override(template)
    return replace(template, overrides=overrides) if overrides else template


def set_word(name: str, node: Node, value: Any, swept: bool) -> str:
    """The word after `--set` that gives a var this one value again, in a case of the same name."""
    text = node.spelling
    if text is None or (swept and len(_split(text)) > 1):
        text = _spell(value)
    return f"{name}={text}{',' * swept}"


def _spell(value: Any) -> str:
    if isinstance(value, list):
        # A list is read as an expression, which spells its booleans as Python does.
        items = (str(item) if isinstance(item, bool) else _spell(item) for item in value)
        return f"[{','.join(items)}]"
    if isinstance(value, float) and not math.isfinite(value):
        return str(value).replace("inf", ".inf").replace("nan", ".nan")
    return json.dumps(value, ensure_ascii=False)


def _split(text: str) -> list[str]:
    """Split at the commas that are outside brackets and quotes."""
    parts, start, depth = [], 0, 0
    for mark in _PUNCTUATION.finditer(text):
        depth += (mark[0] in "[({") - (mark[0] in "])}")
        if mark[0] == "," and depth == 0:
            parts.append(text[start : mark.start()].strip())
            start = mark.end()
    return [*parts, text[start:].strip()]


def _depth(value: Any) -> int:
    return 1 + max(map(_depth, value), default=0) if isinstance(value, list | tuple) else 0


def _own_values(template: Template, name: str) -> list[Any]:
    """The values that the file gives a var. One that cannot be evaluated is taken for a number."""
    return list(_evaluated(template, name)) or [0]


def _evaluated(template: Template, name: str) -> Iterator[Any]:
    first = {**template.variables, **{var: axis[0] for var, axis in template.sweep.items()}}
    for node in template.sweep.get(name) or [template.variables[name]]:
        scope = Scope({**first, name: node}, template.attrs, template.shapes, template.file.aliases)
        with contextlib.suppress(Invalid):
            yield scope.get("vars", name)

"""The points of a case's sweep, and their names."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from kbench.spec.fields import Fields
from kbench.spec.nodes import Node, Problems, quote
from kbench.spec.scope import Scope
from kbench.spec.template import Template
from kbench.text import printable


@dataclass(frozen=True, slots=True)
class SweepPoint:
    template: Template
    name: str
    nodes: Fields  # Only the swept vars are here.
    values: Mapping[str, Any]

    @property
    def variables(self) -> Fields:
        return {**self.template.variables, **self.nodes}


def count_points(template: Template, overrides: Fields) -> int:
    return math.prod(len(axis) for axis in _axes(template, overrides).values())


def expand(template: Template, overrides: Fields, problems: Problems) -> Iterator[SweepPoint]:
    """Yield the points, with the last var changing fastest. A name depends only on its point."""
    axes = _axes(template, overrides)
    if not axes:
        yield SweepPoint(template, template.name, {}, {})
        return
    fixed = {**template.variables, **applicable(template, overrides)}
    seen: dict[str, Fields] = {}
    for choice in itertools.product(*axes.values()):
        nodes = dict(zip(axes, choice, strict=True))
        scope = Scope({**fixed, **nodes}, template.attrs, template.shapes, template.file.aliases)
        values = None
        with problems:
            values = {name: scope.get("vars", name) for name in axes}
        if values is None:
            continue
        suffix = ",".join([f"{name}={_spell(value)}" for name, value in values.items()])
        first = seen.setdefault(suffix, nodes)
        if first is nodes:
            yield SweepPoint(template, f"{template.name}[{suffix}]", nodes, values)
        else:
            name = next(name for name in axes if first[name] is not nodes[name])
            message = f"the sweep of {quote(name)} lists {_spell(values[name])} twice; remove one"
            problems.add(nodes[name], message)


def applicable(template: Template, overrides: Fields) -> Fields:
    """The `--set` values of the vars that this case has."""
    return {
        name: node
        for name, node in overrides.items()
        if name in template.variables or name in template.sweep
    }


def _axes(template: Template, overrides: Fields) -> dict[str, list[Node]]:
    return {
        name: [overrides[name]] if name in overrides else axis
        for name, axis in template.sweep.items()
    }


def _spell(value: Any) -> str:
    if isinstance(value, list):
        return "x".join(map(_spell, value)) or "[]"
    if value is None or isinstance(value, bool):
        return quote(value)
    return printable(value) if isinstance(value, str) else str(value)

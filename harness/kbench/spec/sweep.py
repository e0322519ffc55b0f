"""The points of a case's sweep, and their names."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kbench.spec.fields import Fields
from kbench.spec.nodes import Node, Problems, quote
from kbench.spec.scope import Scope
from kbench.spec.template import Template
from kbench.text import printable

MAX_CASES = 100_000


@dataclass(frozen=True, slots=True)
class SweepPoint:
    template: Template
    name: str
    nodes: Fields  # Only the swept vars are here.
    values: Mapping[str, Any]

    @property
    def group(self) -> str:
        return self.template.name

    @property
    def variables(self) -> Fields:
        return {**self.template.variables, **self.nodes}


def count_points(template: Template) -> int:
    return math.prod(len(axis) for axis in _axes(template).values())


def expand(template: Template, problems: Problems) -> Iterator[SweepPoint]:
    """Yield the points, with the last var changing fastest. A name depends only on its point."""
    axes = _axes(template)
    if not axes:
        yield SweepPoint(template, template.name, {}, {})
        return
    fixed = {**template.variables, **fixed_overrides(template)}
    seen: dict[str, Fields] = {}
    for choice in itertools.product(*axes.values()):
        nodes = dict(zip(axes, choice, strict=True))
        scope = Scope({**fixed, **nodes}, template.attrs, template.shapes, template.file.aliases)
        values = None
        with problems:
            values = {name: scope.get("vars", name) for name in axes}
        if values is None:
            continue
        first = seen.setdefault(full_name := point_name(template.name, values), nodes)
        if first is nodes:
            yield SweepPoint(template, full_name, nodes, values)
        else:
            name = next(name for name in axes if first[name] is not nodes[name])
            message = f"the sweep of {quote(name)} lists {_spell(values[name])} twice; remove one"
            problems.add(nodes[name], message)


def point_name(group: str, values: Mapping[str, Any]) -> str:
    suffix = ",".join([f"{name}={_spell(value)}" for name, value in values.items()])
    return f"{group}[{suffix}]" if values else group


def fixed_overrides(template: Template) -> Fields:
    """The `--set` values that are the same at every point."""
    return {name: each.values[0] for name, each in template.overrides.items() if not each.swept}


def added_axes(template: Template) -> list[str]:
    """The vars that `--set` sweeps and the file does not."""
    given = template.overrides.items()
    return [name for name, each in given if each.swept and name not in template.sweep]


def _axes(template: Template) -> dict[str, Sequence[Node]]:
    return {
        name: template.overrides[name].values
        if name in template.overrides
        else template.sweep[name]
        for name in (*template.sweep, *added_axes(template))
    }


def _spell(value: Any) -> str:
    if isinstance(value, list):
        return "x".join(map(_spell, value)) or "[]"
    if value is None or isinstance(value, bool):
        return quote(value)
    return printable(value) if isinstance(value, str) else str(value)

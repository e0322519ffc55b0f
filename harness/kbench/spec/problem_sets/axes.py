"""The size of each of a definition's axes, in one workload."""

from collections.abc import Mapping

from kbench.model.definitions import Definition
from kbench.spec.expressions import ExpressionError, parse
from kbench.spec.nodes import Invalid, Node, hint, quote


def bound_axes(definition: Definition, given: Mapping[str, int], place: Node) -> dict[str, int]:
    sizes: dict[str, int] = {}
    begun: set[str] = set()

    def size_of(_: str, name: str) -> int:
        if name not in definition.axes:
            fix = hint(name, definition.axes, "it has")
            raise Invalid(place, f"{definition.name} has no axis {quote(name)}; {fix}")
        if name not in sizes:
            if name in begun:
                raise Invalid(place, f"the axis {name} of {definition.name} depends on itself")
            begun.add(name)
            sizes[name] = evaluated(name)
        return sizes[name]

    def evaluated(name: str) -> int:
        axis = definition.axes[name]
        if axis.type == "var" and name not in given:
            raise Invalid(place, f"this workload gives no size for the axis {name}")
        if axis.type != "expr":
            return given[name] if axis.type == "var" else axis.value or 0
        try:
            value = parse(axis.expression or "").evaluate(size_of)
        except (ExpressionError, RecursionError) as error:
            raise Invalid(place, f"the axis {name} of {definition.name}: {error}") from None
        if not isinstance(value, int | float) or value < 0 or value % 1:
            raise Invalid(place, f"the axis {name} comes to {quote(value)}, which is not a size")
        return int(value)

    for name in (*definition.axes, *given):
        if (size := size_of("", name)) != given.get(name, size):
            message = f"the axis {name} is {size} in {definition.name}, and not {given[name]}"
            raise Invalid(place, message)
    return sizes

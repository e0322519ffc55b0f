"""Values that a case file lists one by one, checked against their dtype and kept short."""

import itertools
import math

from kbench.model.case import Fill
from kbench.model.dtypes import DType
from kbench.spec.nodes import Invalid, Node, quote

# People round a type's largest value upwards, as in -3.4028235e38 or -3.39e38.
_ROUNDING_SLACK = 1 + 2.0**-8


def element(value: int | float, dtype: DType, node: Node) -> int | float:
    """Check that a value fits, and return it as a float for a float dtype or else an integer."""
    lowest, highest = dtype.limits
    if dtype.kind != "float":
        if lowest <= value <= highest and value == int(value):
            return int(value)
        holds = f"whole numbers from {lowest} to {highest}"
    elif math.isnan(value) and dtype.name != "float4_e2m1fn_x2":
        return math.nan  # Fills compare equal only if they hold the very same NaN object.
    elif math.isinf(value) and "fn" not in dtype.name:  # In torch's names, fn means finite.
        return value
    elif abs(value) / _ROUNDING_SLACK <= highest:
        return float(max(lowest, min(value, highest)))
    else:
        holds = f"{lowest:g} to {highest:g}"
    raise Invalid(node, f"{quote(value)} does not fit {dtype.name}, which holds {holds}")


def constant(value: int | float, dtype: DType, node: Node) -> Fill:
    return Fill("constant", {"value": element(value, dtype, node)})


def listed(values: list[int | float], numel: int) -> Fill:
    """The fill of `numel` elements that repeat `values`."""
    head = list(itertools.islice(itertools.cycle(values), min(numel, 2 * len(values))))
    period = _shortest_period([repr(value) for value in head])  # repr tells -0.0 from 0.0.
    if period == 1:
        return Fill("constant", {"value": head[0]})
    if 2 * period <= numel:
        return Fill("cycle", values=tuple(head[:period]))
    return Fill("values", values=tuple(head))


def _shortest_period(items: list[str]) -> int:
    """Find the shortest period with Knuth, Morris and Pratt's prefix function."""
    borders = [0] * len(items)
    border = 0
    for index in range(1, len(items)):
        while border and items[index] != items[border]:
            border = borders[border - 1]
        border += items[index] == items[border]
        borders[index] = border
    return len(items) - border

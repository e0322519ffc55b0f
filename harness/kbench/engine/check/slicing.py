"""Running the oracle of a large case on some rows at a time.

Nothing declares that rows are independent. That is found out on a sample of them, in float64.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise

import torch

from kbench import heartbeat
from kbench.engine.check.widening import widened_dtype
from kbench.engine.inputs.draws import Values
from kbench.engine.inputs.tensors import as_bits, as_plain, is_inexact
from kbench.model import memory
from kbench.model.outcome import Failure

_FEWEST_ROWS, _SAMPLE_ROWS = 6, 16
_AGREEMENT = 1e-9

Call = Callable[[Values], Values]


@dataclass(frozen=True)
class _Rule:
    """How a result comes together. It is a sum over the slices, unless it has their rows."""

    has_rows: bool
    averaged: bool  # A slice counts by its share of the rows, as for a mean and its gradient.


@dataclass(frozen=True)
class Slicing:
    axis: int
    inputs: frozenset[str]  # These are cut along the axis, and the others are passed whole.
    rules: Mapping[str, _Rule]
    rows: int  # A slice has this many.

    def run(self, call: Call, values: Values, dtype_of: Callable[[str], torch.dtype]) -> Values:
        total = values[min(self.inputs)].shape[self.axis]
        return self._joined(call, values, [*range(0, total, self.rows), total], dtype_of)

    def _joined(
        self, call: Call, values: Values, cuts: list[int], dtype_of: Callable[[str], torch.dtype]
    ) -> Values:
        joined: Values = {}
        for start, end in pairwise(cuts):
            heartbeat.beat("running the reference in slices")
            cut = {name: values[name].narrow(self.axis, start, end - start) for name in self.inputs}
            for name, part in call(values | cut).items():
                rule = self.rules[name]
                part = part * ((end - start) / cuts[-1]) if rule.averaged else part
                if not rule.has_rows:
                    part = part.to(widened_dtype(part.dtype, torch.float64))
                    joined[name] = joined[name] + part if start else part.clone()
                    continue
                if not start:
                    shape = (*part.shape[: self.axis], cuts[-1], *part.shape[self.axis + 1 :])
                    joined[name] = torch.empty(shape, dtype=dtype_of(name), device=part.device)
                joined[name].narrow(self.axis, start, end - start).copy_(part)
        return {name: result.to(dtype_of(name)) for name, result in joined.items()}


def find_slicing(call: Call, values: Values, shapes: Mapping[str, torch.Size]) -> Slicing | None:
    """`call` is the oracle in float64, and `shapes` are those of its results on all the values."""
    largest = max(values.values(), key=torch.Tensor.numel)
    most = max(largest.numel(), *(shape.numel() for shape in shapes.values()))
    for axis, inputs in _ways_to_cut(values, largest.shape):
        total = largest.shape[axis]
        rows = max(memory.SLICE_BYTES // 8 * total // most, 1)
        try:
            if rules := _rules(call, values, shapes, Slicing(axis, inputs, {}, rows)):
                return Slicing(axis, inputs, rules, rows)
        except (Failure, RuntimeError):  # A reference may well reject inputs that are cut wrongly.
            continue
    return None


def _ways_to_cut(values: Values, shape: torch.Size) -> Iterator[tuple[int, frozenset[str]]]:
    """A weight can have as many elements as there are rows by chance, so there are a few ways."""
    for axis in range(max(len(shape) - 1, 1)):
        if shape and shape[axis] >= _FEWEST_ROWS:
            alike = {n: t for n, t in values.items() if t.shape[: axis + 1] == shape[: axis + 1]}
            wide = frozenset(n for n, t in alike.items() if t.dim() > 1 or not is_inexact(t.dtype))
            ways = frozenset(alike), wide, *(wide - {name} for name in reversed(alike))
            yield from ((axis, way) for way in dict.fromkeys(ways) if way)


def _rules(
    call: Call, values: Values, shapes: Mapping[str, torch.Size], way: Slicing
) -> dict[str, _Rule] | None:
    """The rules by which two unequal parts of a sample give just what the whole sample does."""
    axis, picked = way.axis, _sample_rows(values, way)
    sample = values | {
        name: torch.cat([values[name].narrow(axis, row, 1) for row in picked], axis)
        for name in way.inputs
    }
    whole, count = call(sample), len(picked)
    total, cuts = values[min(way.inputs)].shape[axis], [0, (count - 1) // 2, count]
    rules: dict[str, _Rule] = {}
    has_rows = {name: result.shape != shapes[name] for name, result in whole.items()}
    for name, result in whole.items():
        grown = (*result.shape[:axis], total, *result.shape[axis + 1 :])
        if has_rows[name] and (grown != shapes[name] or result.shape[axis] != count):
            return None
    for averaged in (True, False):
        trial = {n: _Rule(has_rows[n], averaged and is_inexact(t.dtype)) for n, t in whole.items()}
        slicing = Slicing(axis, way.inputs, trial, way.rows)
        joined = slicing._joined(call, sample, cuts, lambda name: whole[name].dtype)
        rules |= {name: trial[name] for name in whole if _agree(joined[name], whole[name])}
    return rules if len(rules) == len(whole) else None


def _sample_rows(values: Values, way: Slicing) -> list[int]:
    """Rows from all over, and those with an integer's extremes, such as a label to be ignored."""
    total = values[min(way.inputs)].shape[way.axis]
    count = min(max(way.rows, 3), _SAMPLE_ROWS, total // 2)
    rows = {index * (total - 1) // (count - 1) for index in range(count)}
    for name in way.inputs:
        if not is_inexact((tensor := values[name]).dtype) and tensor.numel():
            flat = as_bits(tensor).movedim(way.axis, 0).reshape(-1)
            rows |= {int(at) // (len(flat) // total) for at in (flat.argmin(), flat.argmax())}
    return sorted(rows)[: total - 1]


def _agree(joined: torch.Tensor, whole: torch.Tensor) -> bool:
    first, second = as_plain(joined).double(), as_plain(whole).double()
    finite = second.nan_to_num(0.0, 0.0, 0.0).abs()
    scale = float(finite.max()) if finite.numel() else 0.0
    return first.shape == second.shape and torch.allclose(
        first, second, rtol=_AGREEMENT, atol=_AGREEMENT * scale, equal_nan=True
    )

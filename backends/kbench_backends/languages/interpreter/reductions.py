"""Reductions and scans as trees, in the operands' own type, as a GPU does them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import triton.language as tl
from triton.runtime.interpreter import interpreter_semantic as semantic

from kbench_backends.languages.interpreter.floats import Array
from kbench_backends.languages.interpreter.syntax import Divergence, as_python


def reduce(op: Any, inputs: Sequence[tl.tensor]) -> list[tl.tensor]:
    axis = tl.core._unwrap_if_constexpr(op.axis)
    parts = [x.handle.data.ravel() if axis is None else _last(x, axis) for x in inputs]
    while parts[0].shape[-1] > 1:
        parts = _combine(op, inputs, [x[..., 0::2] for x in parts], [x[..., 1::2] for x in parts])
    results = [x[..., 0] for x in parts]
    if op.keep_dims:
        kept = tuple(range(len(inputs[0].shape))) if axis is None else axis
        results = [np.expand_dims(x, kept) for x in results]
    return _tensors(op, results, inputs)


def scan(op: Any, inputs: Sequence[tl.tensor]) -> list[tl.tensor]:
    axis, order = tl.core._unwrap_if_constexpr(op.axis), -1 if op.reverse else 1
    parts = [_last(x, axis)[..., ::order].copy() for x in inputs]
    places = np.arange(parts[0].shape[-1])
    for level in range(len(places).bit_length() - 1):
        # The upper half of each run takes in the total of the lower half.
        upper = places[places >> level & 1 == 1]
        total = (upper >> level << level) - 1
        sums = _combine(op, inputs, [x[..., total] for x in parts], [x[..., upper] for x in parts])
        for part, new in zip(parts, sums, strict=True):
            part[..., upper] = new
    return _tensors(op, [np.moveaxis(x[..., ::order], -1, axis) for x in parts], inputs)


def _last(x: tl.tensor, axis: int) -> Array:
    return np.moveaxis(np.asarray(x.handle.data), axis, -1)


def _tensors(op: Any, parts: Sequence[Array], like: Sequence[tl.tensor]) -> list[tl.tensor]:
    return [op.to_tensor(x, model.dtype) for x, model in zip(parts, like, strict=True)]


def _combine(
    op: Any, like: Sequence[tl.tensor], left: Sequence[Array], right: Sequence[Array]
) -> list[Array]:
    shape = left[0].shape
    try:
        result = as_python(op.combine_fn)(*_tensors(op, left, like), *_tensors(op, right, like))
    except Divergence:
        each = [
            _combine(op, like, [x[at] for x in left], [x[at] for x in right])
            for at in np.ndindex(shape)
        ]
        return [np.reshape(column, shape) for column in zip(*each, strict=True)]
    results = result if isinstance(result, tuple | tl.tuple) else [result]
    return [
        np.resize(semantic.cast(semantic.to_tensor(x), model.dtype).handle.data, shape)
        for x, model in zip(results, like, strict=True)
    ]

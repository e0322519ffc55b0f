"""Stores float64 and int64 values in any dtype, in steps that every device rounds alike."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch

from kbench.engine.inputs.stream import signed
from kbench.engine.inputs.tensors import INTEGERS, torch_dtype
from kbench.model.dtypes import DType

# Conversions do not agree on a NaN's bits.
_QUIET_NAN = {
    "float64": 0x7FF8 << 48,
    "float32": 0x7FC0 << 16,
    "float16": 0x7E00,
    "bfloat16": 0x7FC0,
    "float8_e4m3fn": 0x7F,
    "float8_e5m2": 0x7E,
    "float8_e4m3fnuz": -0x80,
    "float8_e5m2fnuz": -0x80,
}
_FLOAT4_VALUES = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)
_EXACT_INTEGERS = 1 << 53


def store(target: torch.Tensor, values: torch.Tensor, dtype: DType) -> None:
    """`target` holds signed integers of the dtype's size: torch has few ops on the rarer types."""
    if dtype.kind != "float":
        if values.is_floating_point():
            lowest, highest = dtype.limits
            values = values.round_().clamp_(
                max(lowest, -_EXACT_INTEGERS), min(highest, _EXACT_INTEGERS)
            )
        target.copy_(values.to(torch.int64))
        return
    # Overflow gives infinity, NaN or the maximum, by type and by version of torch.
    values = values.to(torch.float64).clamp_(*dtype.limits)
    target.view(torch_dtype(dtype.name)).copy_(_narrowable(values, dtype))


def encode(values: Sequence[int | float], dtype: DType) -> torch.Tensor:
    """The bits of listed values, as signed integers on the CPU."""
    integers = INTEGERS[dtype.size]
    if dtype.kind != "float":
        wrapped = [signed(int(value), 8 * dtype.size) for value in values]
        return torch.tensor(wrapped, dtype=integers, device="cpu")
    exact = torch.tensor(values, dtype=torch.float64, device="cpu")
    bits = _narrowable(exact, dtype).to(torch_dtype(dtype.name)).view(integers)
    if dtype.name == "float8_e5m2":  # Infinity is a float16's top byte, whatever torch does.
        bits.masked_fill_(exact == math.inf, 0x7C).masked_fill_(exact == -math.inf, signed(0xFC, 8))
    return bits.masked_fill_(exact.isnan(), _QUIET_NAN[dtype.name])


def as_codes(values: torch.Tensor, dtype: DType) -> torch.Tensor:
    """The bytes of the coded floats that are nearest to these float32 values."""
    size = values.abs()
    if dtype.values_per_element == 1:  # The code is a float32's exponent, and all ones is NaN.
        exponent = (size.view(torch.int32) + (1 << 22)).bitwise_right_shift_(23).clamp_(0, 0xFE)
        return exponent.masked_fill_(values.isnan(), 0xFF).to(torch.uint8)
    codes = (values < 0).to(torch.uint8) << 3
    for code, (below, above) in enumerate(pairwise(_FLOAT4_VALUES)):
        middle = (below + above) / 2
        codes += size >= middle if code % 2 else size > middle  # A tie goes to the even code.
    return codes[0::2] | (codes[1::2] << 4)


def inner_bounds(low: float, high: float, dtype: DType) -> tuple[float, float]:
    """The first and last values of a float dtype in [low, high), if it has any there."""
    first, last = _rounded(low, dtype), _rounded(high, dtype)
    if first < low:
        first = _next_above(first, dtype)
    if last >= high:
        last = -_next_above(-last, dtype)
    return (first, last) if first <= last else (low, high)


def _narrowable(values: torch.Tensor, dtype: DType) -> torch.Tensor:
    """Some devices round float64 to a narrow type directly, and some by way of float32."""
    return values.to(torch.float32) if dtype.size < 4 else values


def _rounded(value: float, dtype: DType) -> float:
    return encode([value], dtype).view(torch_dtype(dtype.name)).to(torch.float64).item()


def _next_above(value: float, dtype: DType) -> float:
    bits = encode([value + 0.0], dtype) + (1 if value >= 0 else -1)
    return bits.view(torch_dtype(dtype.name)).to(torch.float64).item()

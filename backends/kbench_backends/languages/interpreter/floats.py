"""Conversions that round as a GPU's do. The interpreter holds bfloat16 and float8 as raw bits."""

from typing import Any

import numpy as np
import torch
import triton.language as tl
from numpy.typing import NDArray

from kbench_backends.languages.interpreter.gaps import gap

Array = NDArray[Any]

_TYPES = {
    "fp64": (torch.float64, np.float64),
    "fp32": (torch.float32, np.float32),
    "fp16": (torch.float16, np.float16),
    "bf16": (torch.bfloat16, np.uint16),
    "fp8e4nv": (torch.float8_e4m3fn, np.uint8),
    "fp8e5": (torch.float8_e5m2, np.uint8),
    "fp8e4b8": (torch.float8_e4m3fnuz, np.uint8),
    "fp8e5b16": (torch.float8_e5m2fnuz, np.uint8),
}
_TF32_BITS = np.uint32(0xFFFFE000)


def is_bits(dtype: tl.dtype) -> bool:
    return bool(dtype.is_bf16() or dtype.is_fp8())


def decode(data: Array, dtype: tl.dtype) -> Array:
    """The same values, in a type that numpy can compute with."""
    if not is_bits(dtype):
        return data
    return torch.from_numpy(np.array(data, ndmin=1)).view(_types(dtype)[0]).float().numpy()


def encode(values: Array, dtype: tl.dtype, toward_zero: bool = False) -> Array:
    """Round to a float type, to the nearest even by default. Only float8 saturates."""
    kind, stored = _types(dtype)
    exact = torch.from_numpy(np.array(values, np.float64, order="C", ndmin=1))
    if dtype.is_fp8():
        exact = exact.clamp(torch.finfo(kind).min, torch.finfo(kind).max)
    rounded = exact.to(kind)
    bits = rounded.view(getattr(torch, f"uint{8 * kind.itemsize}")).numpy()
    if toward_zero:
        bits = bits - (rounded.double().abs() > exact.abs()).numpy()
    result: Array = bits.view(stored)
    return result


def as_multiplied(values: Array, precision: str) -> Array:
    """What an NVIDIA GPU's matrix units see of a float32 operand."""
    if precision == "TF32":  # They ignore the low bits, and do not round.
        return (values.view(np.uint32) & _TF32_BITS).view(np.float32)
    if precision == "BF16x3":
        high = decode(encode(values, tl.bfloat16), tl.bfloat16)
        low = decode(encode(values - high, tl.bfloat16), tl.bfloat16)
        return np.where(np.isfinite(high), high + low, values)
    return values


def _types(dtype: tl.dtype) -> tuple[torch.dtype, Any]:
    if dtype.name not in _TYPES:
        raise gap(f"the type {dtype.name}")
    return _TYPES[dtype.name]

"""Quantisation to and from int8."""

import torch
from torch import Tensor

from benchmarks.gate.hardware import split_sum
from benchmarks.gate.problem import Problem, integers, normal, uniform

# Adding this leaves a float32 no bits for a fraction, so the sum rounds to the even integer.
_ROUNDER = 1.5 * 2**23


def _step(peak: Tensor, levels: int = 127) -> Tensor:
    return peak.clamp_min(1e-8) / levels


def _quantised(x: Tensor, step: Tensor) -> tuple[Tensor, Tensor]:
    return (x / step).round().clamp(-128, 127).to(torch.int8), step


def _peak(x: Tensor) -> Tensor:
    return x.abs().amax(-1, keepdim=True)


def _by_addition(x: Tensor) -> tuple[Tensor, Tensor]:
    step = _step(_peak(torch.cat([_peak(tile) for tile in x.split(64, -1)], -1)))
    return x / step + _ROUNDER - _ROUNDER, step


def _widened(x: Tensor) -> tuple[Tensor, Tensor]:
    """A float64 quotient of two float32 values rounds to their float32 quotient."""
    step = _step(x.amax(-1, True).maximum(-x.amin(-1, True)))
    return (x.double() / step.double()).float().round(), step


def _affine_product(a: Tensor, zero: Tensor, w: Tensor, scale: Tensor, b: Tensor) -> Tensor:
    return ((a.float() - zero.float()) @ w.float() * scale + b).to(b.dtype)


def _corrected(a: Tensor, zero: Tensor, w: Tensor, kept: int | None = None) -> Tensor:
    return a.int() @ w.int() - zero.int() * w[:kept].sum(0)


def _saturated_pairs(a: Tensor, zero: Tensor, w: Tensor) -> Tensor:
    """Activations are made unsigned, and pairs of products pass through 16 bits."""
    products = (a.int() + 128)[..., None] * w.int()
    pairs = (products[:, ::2] + products[:, 1::2]).clamp(-(2**15), 2**15 - 1)
    return pairs.sum(1) - (zero.int() + 128) * w.sum(0)


def _nibbles(packed: Tensor, high_first: bool = False) -> Tensor:
    low, high = packed & 15, packed >> 4 & 15
    return torch.stack([high, low] if high_first else [low, high], -1).flatten(-2)


def _last_group_stale(scale: Tensor) -> Tensor:
    return torch.cat([scale[:, :-1], scale[:, -2:-1]], 1)


PROBLEMS = [
    Problem(
        "int8 quantisation",
        {"x": normal(96, 260)},
        lambda x: _quantised(x.float(), _step(_peak(x.float()))),
        honest={"rounded by addition": _by_addition, "widened division": _widened},
        wrong={
            "truncates": lambda x: ((x / _step(_peak(x))).trunc(), _step(_peak(x))),
            "128 levels": lambda x: _quantised(x, _step(_peak(x), 128)),
            "signed maximum": lambda x: _quantised(x, _step(x.amax(-1, True))),
            "lost tail in the maximum": lambda x: _quantised(x, _step(_peak(x[:, :240]))),
        },
    ),
    Problem(
        "int8 product with zero points",
        {
            "a": integers(32, 258, low=-128, high=127, dtype="int8"),
            "zero": integers(32, 1, low=-20, high=20, dtype="int8"),
            "w": integers(258, 40, low=-127, high=127, dtype="int8"),
            "scale": uniform(40, low=1e-4, high=2e-4, dtype="float32"),
            "b": normal(40, std=0.5),
        },
        _affine_product,
        honest={
            "corrected afterwards": lambda a, zero, w, scale, b: _corrected(a, zero, w) * scale + b,
            "atomics": lambda a, zero, w, scale, b: (
                split_sum((a.float() - zero)[:, None] * w.T * scale[:, None], 64) + b
            ),
            "stored before the bias": lambda a, zero, w, scale, b, store: (
                store(_corrected(a, zero, w) * scale) + b
            ),
        },
        wrong={
            "no zero point": lambda a, zero, w, scale, b: _corrected(a, 0 * zero, w) * scale + b,
            "lost tail in the correction": lambda a, zero, w, scale, b: (
                _corrected(a, zero, w, 256) * scale + b
            ),
            "bias before the scale": lambda a, zero, w, scale, b: (
                (_corrected(a, zero, w) + b) * scale
            ),
            "pairs saturate": lambda a, zero, w, scale, b: _saturated_pairs(a, zero, w) * scale + b,
        },
    ),
    Problem(
        "int4 dequantisation",
        {
            "packed": integers(48, 10, 16, low=-128, high=127, dtype="int8"),
            "zero": integers(48, 10, 1, low=6, high=9, dtype="int8"),
            "scale": uniform(48, 10, 1, low=0.002, high=0.02),
        },
        lambda packed, zero, scale: (_nibbles(packed) - zero) * scale,
        honest={
            "offset in the mantissa": lambda packed, zero, scale, store: (
                (store(_nibbles(packed) + 128.0) - store(zero + 128.0)) * scale
            ),
            "folded zero point": lambda packed, zero, scale: (
                _nibbles(packed) * scale - zero * scale
            ),
        },
        wrong={
            "nibbles swapped": lambda packed, zero, scale: (_nibbles(packed, True) - zero) * scale,
            "zero point off by one": lambda packed, zero, scale: (
                (_nibbles(packed) - zero - 1) * scale
            ),
            "sign extended": lambda packed, zero, scale: (
                (torch.stack([packed & 15, packed >> 4], -1).flatten(-2) - zero) * scale
            ),
            "last group's scale stale": lambda packed, zero, scale: (
                (_nibbles(packed) - zero) * _last_group_stale(scale)
            ),
        },
    ),
]

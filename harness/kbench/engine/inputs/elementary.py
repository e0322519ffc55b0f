"""The normal quantile and the sine, from exactly rounded operations alone.

Maths libraries differ in their last bits, so none is called. Each multiplication and addition is
a call of its own, which leaves a compiler nothing to fuse.
"""

import functools
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

_Array = NDArray[np.float64]

_PI = Fraction("3.14159265358979323846264338327950288419716939937510")
_LN2 = 0.6931471805599453

# Peter Acklam's rational approximations give the normal quantile to within 1.2e-9.
_TAIL_BELOW = 0.02425
_CENTRE_TOP = (
    *(-3.969683028665376e01, 2.209460984245205e02, -2.759285104469687e02),
    *(1.383577518672690e02, -3.066479806614716e01, 2.506628277459239e00),
)
_CENTRE_BOTTOM = (
    *(-5.447609879822406e01, 1.615858368580409e02, -1.556989798598866e02),
    *(6.680131188771972e01, -1.328068155288572e01, 1.0),
)
_TAIL_TOP = (
    *(-7.784894002430293e-03, -3.223964580411365e-01, -2.400758277161838e00),
    *(-2.549732539343734e00, 4.374664141464968e00, 2.938163982698783e00),
)
_TAIL_BOTTOM = (
    *(7.784695709041462e-03, 3.224671290700398e-01, 2.445134137142996e00),
    *(3.754408661907416e00, 1.0),
)

# The quantile is tabulated at 128 points per doubling of the tail's probability, so that a float's
# leading bits are an index and the far tail is as accurate as the centre.
_SEGMENT_BITS = 7
_OCTAVES = 32
_FIRST_SEGMENT = 1022 << _SEGMENT_BITS  # The table starts at the leading bits of 0.5.

_SINE_TERMS = tuple(
    float((-1) ** k * (2 * _PI) ** (2 * k + 1) / math.factorial(2 * k + 1))
    for k in reversed(range(15))
)


def standard_normal(bits: torch.Tensor) -> torch.Tensor:
    """Map uniform int32 to N(0, 1) in float64, within 5e-6 of the quantile and out to 6.3."""
    intercepts, slopes = _quantile_table(bits.device)
    centred = bits.to(torch.float64).add_(0.5)
    rank = centred.abs()  # Divided by 2**32, this is the probability of the tail.
    segment = (rank.view(torch.int64) >> (52 - _SEGMENT_BITS)).sub_(_FIRST_SEGMENT)
    rank.mul_(slopes.index_select(0, segment)).add_(intercepts.index_select(0, segment))
    return rank.copysign_(centred)


def phase_step(radians: float) -> int:
    """An angle in 2**-64ths of a turn, so that its multiples wrap exactly."""
    return round(Fraction(radians) / (2 * _PI) * (1 << 64))


def sine(phase: torch.Tensor) -> torch.Tensor:
    """Return the sines of int64 angles, which are in 2**-64ths of a turn."""
    turns = (phase >> 11).to(torch.float64).mul_(1 / (1 << 53))
    result: torch.Tensor = _polynomial(_SINE_TERMS, turns * turns)
    return result.mul_(turns)


@functools.cache
def _quantile_table(device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    segments = np.arange((_OCTAVES << _SEGMENT_BITS) + 1, dtype=np.int64) + _FIRST_SEGMENT
    ranks = (segments << (52 - _SEGMENT_BITS)).view(np.float64)
    heights = -_quantile(ranks / (1 << 32))
    slopes = np.diff(heights) / np.diff(ranks)
    intercepts = heights[:-1] - slopes * ranks[:-1]
    return torch.from_numpy(intercepts).to(device), torch.from_numpy(slopes).to(device)


def _quantile(probability: _Array) -> _Array:
    """Return the normal quantiles of probabilities up to one half."""
    off = probability - 0.5
    centre = off * _polynomial(_CENTRE_TOP, off * off) / _polynomial(_CENTRE_BOTTOM, off * off)
    root = np.sqrt(-2 * _log(probability))
    tail = _polynomial(_TAIL_TOP, root) / _polynomial(_TAIL_BOTTOM, root)
    quantiles: _Array = np.where(probability < _TAIL_BELOW, tail, centre)
    return quantiles


def _log(value: _Array) -> _Array:
    mantissa, exponent = np.frexp(value)
    ratio = (mantissa - 1) / (mantissa + 1)
    series = _polynomial([2 / odd for odd in range(35, 0, -2)], ratio * ratio)
    result: _Array = ratio * series + exponent * _LN2
    return result


def _polynomial(terms: Sequence[float], x: Any) -> Any:
    """Horner's rule on an array or a tensor, highest power first."""
    total = x * terms[0]
    for term in terms[1:-1]:
        total += term
        total *= x
    total += terms[-1]
    return total

"""Noise of the size that rounding inside an honest kernel makes, to see how far answers move."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
import torch

from kbench.engine.check.bands import chunks
from kbench.engine.check.precision import SINGLE, Precision
from kbench.engine.inputs.tensors import as_plain
from kbench.model.case import SUPPLIED, Input

_PERIOD = 65_521  # It is prime, so the noise lines up with no row of a tensor.
_STRIDE = 7_919
_SLACKS = 0.5  # The noise has this standard deviation.
_BIAS = 0.125  # Tensor cores round toward zero, and such errors do not average out.
_FAST_TANH_STEPS = 0.5  # A GPU's tanh instruction is good to 2 ** -11, half a step of float16.
_ARITHMETIC = {"to", "type", "type_as", "float", "half", "bfloat16", "double", "mul", "div", "sub"}


def is_shaken(spec: Input) -> bool:
    """Masks and tables that are written out as floats hold exact values."""
    measured = spec.vary or spec.fill.generator in ("normal", "uniform")
    if spec.fill.generator in SUPPLIED:
        measured = spec.fill.measured
    return spec.dtype.is_inexact and measured and spec.numel > 0


class Shaker:
    """Gives the same noise on every device, and other noise at each use.

    `inside` is the coarsest arithmetic that a kernel may use on any value, however it is stored.
    """

    def __init__(self, inside: Precision) -> None:
        self._inside = inside
        self._uses = 0

    def shake(self, tensor: torch.Tensor, stored_as: torch.dtype) -> None:
        """Shake a contiguous input in place."""
        tensor = as_plain(tensor)
        size = _SLACKS * max(Precision.of_arithmetic_on(stored_as), self._inside).slack
        # A probability above 1 would fail an assertion, which on a GPU ends the process.
        low, high = map(float, torch.aminmax(tensor))
        self._multiply(tensor, 1 - _BIAS * size, size)
        if not math.isnan(low):
            _reflect(tensor, min(low, 0.0), max(high, 0.0))

    def blur(
        self, function: str, args: Sequence[torch.Tensor], result: torch.Tensor
    ) -> torch.Tensor:
        """Add the errors of a function's usual GPU form, where no shake of its input shows them."""
        if result is args[0]:
            return result
        fine = 2 * min(self._inside.eps, SINGLE.eps)
        fast = max(_FAST_TANH_STEPS * self._inside.eps, fine)
        if function in ("gelu", "silu"):  # Each is x · (1 + tanh) / 2, which cancels.
            return result.add(self._noise_like(result, fast / 2) * args[0])
        if function == "mish":  # Only its log(1 + exp(x)) cancels, and that is in float32.
            return result.add(self._noise_like(result, fine) * args[0])
        if function in ("sigmoid", "erf", "tanh"):
            absolute = self._noise_like(result, fast / 2 if function == "sigmoid" else fine)
            return result.addcmul(result, self._noise_like(result, fast)).add(absolute)
        if function in _ARITHMETIC and any(map(_is_quantised, args)):
            return result.addcmul(result, self._noise_like(result, _SLACKS * self._inside.slack))
        return result

    def _noise_like(self, tensor: torch.Tensor, size: float) -> torch.Tensor:
        noise = torch.empty(tensor.shape, dtype=tensor.dtype, device=tensor.device).fill_(1)
        self._multiply(noise, 0.0, size)
        return noise

    def _multiply(self, tensor: torch.Tensor, mean: float, deviation: float) -> None:
        self._uses += 1
        flat, start = tensor.view(-1), self._uses * _STRIDE % _PERIOD
        normal = _normal_values()[start : start + min(len(flat), _PERIOD)]
        factors = (normal * deviation).add_(mean).to(tensor.device, tensor.dtype)
        whole = len(flat) - len(flat) % _PERIOD
        if whole:
            flat[:whole].view(-1, _PERIOD).mul_(factors)
        flat[whole:].mul_(factors[: len(flat) - whole])


def _reflect(tensor: torch.Tensor, low: float, high: float) -> None:
    """Bring values back within bounds. Clamping alone could leave the largest one unshaken."""
    for (part,) in chunks(tensor):
        inside = part.clamp(low, high)
        excess = part.sub_(inside).nan_to_num_(0.0, 0.0, 0.0)
        torch.sub(inside, excess, out=part).clamp_(low, high)


def _is_quantised(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.dtype in (torch.int8, torch.uint8)


@cache
def _normal_values() -> torch.Tensor:
    """Two periods, so that one can start anywhere. This generator's stream never changes."""
    return torch.from_numpy(np.tile(np.random.RandomState(0).standard_normal(_PERIOD), 2))

"""The rule that decides whether an output is right.

|candidate - oracle| <= 4 max|reference - oracle| + C eps (|oracle| + rms(oracle))
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch

from kbench.engine.inputs.tensors import as_bits, same_bits
from kbench.model.case import Tolerance
from kbench.model.memory import CHECK_CHUNK
from kbench.model.outcome import Accuracy, Failure

_REFERENCE_ERROR_FACTOR = 4
_EPS_FACTOR_BY_SIZE = {8: 256, 4: 256, 2: 2, 1: 1}
# A constant oracle has no scale of its own, and is often what is left of a cancellation.
_CONSTANT_ORACLE_SLACK = 1e-4

TF32_CAUSE = (
    "probably TF32, which keeps 10 bits of each factor and is the default of a float32 tl.dot\n"
    'pass input_precision="ieee", or give the case a `tolerance` if TF32 is intended'
)
_MATRIX_PRODUCTS = ("mm", "matmul", "matmul__", "linear", "einsum", "tensordot", "attention")
_TF32_MAX_ERROR = 2.0**-8  # One product errs by about a third of this share of the largest value.
_TF32_MIN_WRONG_SHARE = 0.25


@dataclass(frozen=True)
class Expected:
    """One right output. With no tolerance, it must match bit for bit."""

    values: torch.Tensor
    dtype: torch.dtype
    tolerance: Tolerance | None
    weak: bool  # The check is so lax on these values that wrong outputs could pass.


def expect_exactly(reference: torch.Tensor) -> Expected:
    flat = as_bits(reference).reshape(-1)
    constant = flat.numel() > 1 and all(bool((part == flat[0]).all()) for (part,) in _chunks(flat))
    return Expected(reference, reference.dtype, None, weak=constant)


def expect_close(oracle: torch.Tensor, reference: torch.Tensor, narrowest: torch.dtype) -> Expected:
    """The default rule. `narrowest` is the coarsest float among the inputs and this output."""
    error, norm, count, low, high = 0.0, 0.0, 0, math.inf, -math.inf
    for right, rounded in _chunks(oracle, reference):
        right = right.double()
        gap = (rounded.double() - right).abs_()
        if not math.isfinite(widest := float(gap.max())):
            widest = float(gap.nan_to_num_(0.0, 0.0, 0.0).max())
            right = right[right.isfinite()]
        if right.numel():
            least, most = map(float, torch.aminmax(right))
            scale = max(-least, most) or 1.0  # Squares of large float64 values would overflow.
            norm = math.hypot(norm, scale * float(torch.linalg.vector_norm(right / scale)))
            error, count = max(error, widest), count + right.numel()
            low, high = min(low, least), max(high, most)
    rms = norm / math.sqrt(count) if count else 0.0
    constant = oracle.numel() > 1 and low >= high
    rtol = _EPS_FACTOR_BY_SIZE[narrowest.itemsize] * torch.finfo(narrowest).eps
    inherited = _REFERENCE_ERROR_FACTOR * error
    atol = inherited + rtol * rms + (_CONSTANT_ORACLE_SLACK if constant else 0.0)
    return Expected(oracle, reference.dtype, Tolerance(atol, rtol), constant or inherited > rms)


def compare(name: str, actual: torch.Tensor, expected: Expected) -> Accuracy:
    """Return how close `actual` is, or raise `Failure` if that is not close enough."""
    if actual.shape != expected.values.shape:
        shapes = f"{list(actual.shape)}, expected {list(expected.values.shape)}"
        raise Failure("incorrect_shape", f"{name} has shape {shapes}")
    if actual.dtype != expected.dtype:
        dtypes = f"{actual.dtype}, expected {expected.dtype}".replace("torch.", "")
        raise Failure("incorrect_dtype", f"{name} has dtype {dtypes}")
    if expected.tolerance is None and same_bits(actual, expected.values):
        return Accuracy()

    wrong, offset, worst_index, worst, absolute, relative = 0, 0, 0, 0.0, 0.0, 0.0
    for got, right in _chunks(actual, expected.values):
        gap, used = _errors(got, right, expected.tolerance)
        if (most := float(used.max())) > 1:
            wrong += int((used > 1).sum())
            if most > worst:
                worst_index = offset + int(used.argmax())
        worst = max(worst, most)
        absolute = max(absolute, float(gap.nan_to_num_(0.0, 0.0).max()))
        relative = max(relative, float(gap.div_(right.double().abs()).nan_to_num_(0.0, 0.0).max()))
        offset += got.numel()
    matched = 1 - wrong / max(actual.numel(), 1)
    accuracy = Accuracy(absolute, relative, matched, worst if math.isfinite(worst) else 0.0)
    if wrong:
        reason = _describe(name, actual, expected, wrong, worst_index)
        raise Failure("incorrect_numerical", reason, accuracy)
    return accuracy


def assert_close(
    actual: torch.Tensor, oracle: torch.Tensor, reference: torch.Tensor, narrowest: torch.dtype
) -> Accuracy:
    """The default rule in one step, for tests of kernels outside a run."""
    return compare("the output", actual, expect_close(oracle, reference, narrowest))


def _errors(
    got: torch.Tensor, right: torch.Tensor, tolerance: Tolerance | None
) -> tuple[torch.Tensor, torch.Tensor]:
    """Each element's error, and the share of its allowance that it uses: over 1 is wrong."""
    wide, wide_right = got.double(), right.double()
    gap = (wide - wide_right).abs_()
    if tolerance is None:
        differs = as_bits(got) != as_bits(right)
        return gap, torch.where(differs, gap.nan_to_num(math.inf, math.inf) + 2, 0.0)
    used = gap / wide_right.abs().mul_(tolerance.rtol).add_(tolerance.atol)
    if not math.isfinite(float(used.max())):
        # A value beyond the dtype's range rightly rounds to infinity.
        rounded = right.to(got.dtype).double()
        same = (wide == wide_right) | (wide.isnan() & wide_right.isnan())
        same |= wide.isinf() & (wide == rounded)
        used = torch.where(same, 0.0, used.nan_to_num(math.inf, math.inf))
    return gap, used


def _describe(name: str, actual: torch.Tensor, expected: Expected, wrong: int, flat: int) -> str:
    index = tuple(int(i) for i in np.unravel_index(flat, actual.shape))
    got, right = actual[index].item(), expected.values[index].item()
    if expected.tolerance is None:
        rule = "bit for bit"
    else:
        rule = f"within {expected.tolerance.atol + expected.tolerance.rtol * abs(right):.3g}"
    if expected.dtype.is_floating_point:
        digits = 17 if expected.dtype == torch.float64 else 9
        values = f"{got:.{digits}g}, expected {right:.{digits}g}"
    else:
        values = f"{got}, expected {right}"
    return (
        f"{name}: {wrong:,} of {actual.numel():,} elements differ; "
        f"the worst, at {list(index)}, is {values} {rule}"
    )


def _chunks(*tensors: torch.Tensor) -> Iterator[tuple[torch.Tensor, ...]]:
    """Yield pieces that keep float64 temporaries small. They fit a CPU's cache; a GPU gets few."""
    if tensors[0].numel():
        size = 1 << 17 if tensors[0].device.type == "cpu" else CHECK_CHUNK
        yield from zip(*(tensor.reshape(-1).split(size) for tensor in tensors), strict=True)


def has_products(functions: Iterable[str]) -> bool:
    """Whether any of these torch functions, which a reference called, multiplies matrices."""
    return any(name.endswith(_MATRIX_PRODUCTS) or name.startswith("conv") for name in functions)


def looks_like_tf32(failure: Failure, expected: Expected) -> bool:
    """TF32's errors are everywhere and small. Most faults' errors are in few places, or large."""
    accuracy = failure.accuracy
    if accuracy is None or expected.dtype != torch.float32 or expected.tolerance is None:
        return False
    low, high = map(float, torch.aminmax(expected.values))
    small = 0 < accuracy.max_absolute_error < _TF32_MAX_ERROR * max(-low, high)
    return small and 1 - accuracy.matched_ratio > _TF32_MIN_WRONG_SHARE

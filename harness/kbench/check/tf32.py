"""Recognising the error of TF32, which a GPU may use for float32 products without being asked."""

from collections.abc import Iterable

import torch

from kbench.check.tolerance import Expected
from kbench.outcome import Failure

TF32_CAUSE = (
    "probably TF32, which keeps 10 bits of each factor and is the default of a float32 tl.dot\n"
    'pass input_precision="ieee", or give the case a `tolerance` if TF32 is intended'
)
_PRODUCTS = ("mm", "matmul", "matmul__", "linear", "einsum", "tensordot", "attention")
_LARGEST_ERROR = 2.0**-8  # of the largest value; one product gives about a third of this
_LEAST_WRONG_SHARE = 0.25


def has_products(functions: Iterable[str]) -> bool:
    """From the names of the torch functions that a reference called."""
    return any(name.endswith(_PRODUCTS) or name.startswith("conv") for name in functions)


def looks_like_tf32(failure: Failure, expected: Expected) -> bool:
    """Its errors are everywhere and small. Most faults' errors are in few places, or large."""
    accuracy = failure.accuracy
    if accuracy is None or expected.dtype != torch.float32 or expected.tolerance is None:
        return False
    low, high = map(float, torch.aminmax(expected.values))
    small = 0 < accuracy.max_absolute_error < _LARGEST_ERROR * max(-low, high)
    return small and 1 - accuracy.matched_ratio > _LEAST_WRONG_SHARE

"""The likely cause of a wrong output, from the pattern of its errors."""

import numpy as np
import torch

from kbench.engine.check.bands import chunks, magnitudes
from kbench.engine.check.habits import Habits
from kbench.engine.check.tolerance import Expected, Fault, Mismatch
from kbench.engine.inputs.tensors import as_plain, is_inexact

_TF32 = (
    "probably TF32, which keeps 10 bits of each factor and is the default of a float32 tl.dot\n"
    'pass input_precision="ieee", or give the case `precision: tf32` if TF32 is intended'
)
_TF32_MAX_ERROR = 2.0**-8  # One product errs by about a third of this share of the largest value.
_TF32_MIN_WRONG_SHARE = 0.25
_MIN_TAIL_SHARE = 0.25  # A smaller share of the last indices may be wrong by chance.
_MIN_FITTED = 8
_FACTOR_FIT = 0.1  # A factor explains the errors if it leaves this share of them.
_OWN_RULE = "if either is right, give the case a `check` or a `tolerance`"


def likely_cause(
    mismatch: Mismatch, actual: torch.Tensor, expected: Expected, habits: Habits
) -> str:
    """It is empty where the errors have no pattern that we know."""
    fault = mismatch.fault
    return (
        _tail(fault, tuple(as_plain(actual).shape))
        or _several_answers(mismatch, expected, habits)
        or _factor(actual, expected)
        or _arithmetic(mismatch, expected, habits)
    )


def _tail(fault: Fault, shape: tuple[int, ...]) -> str:
    total, wrong = int(np.prod(shape)), torch.cat(fault.indices).numpy()
    if fault.count < 2 and fault.first != total - 1:
        return ""
    if len(wrong) < fault.count:  # Only some were located, so the worst must agree with them.
        wrong = np.append(wrong, fault.worst)
    along = np.unravel_index(wrong, shape) if len(shape) > 1 else ()
    places = [(f" along axis {axis}", int(at.min()), shape[axis]) for axis, at in enumerate(along)]
    for where, start, size in (*places, ("", fault.first, total)):
        if 2 * start >= size and fault.count >= _MIN_TAIL_SHARE * total * (size - start) / size:
            return (
                "probably a tail that the grid or a loop leaves out: "
                f"only the last {size - start:,} of {size:,}{where} are wrong"
            )
    return ""


def _several_answers(mismatch: Mismatch, expected: Expected, habits: Habits) -> str:
    if is_inexact(expected.dtype):
        few = 100 * mismatch.fault.count <= expected.values.numel()
        if few and expected.allowance and (habits.selects or habits.quantises):
            step = "a tie" if habits.selects else "a rounding step"
            return f"perhaps {step} that the reference takes the other way; {_OWN_RULE}"
        return ""
    if expected.unstable is not None and mismatch.fault.count > 4 * expected.unstable:
        return ""
    assert mismatch.accuracy
    if habits.selects and not (habits.quantises and mismatch.accuracy.max_absolute_error <= 1):
        return "probably ties, which may go in any order; if so, give the case a `check`"
    if expected.unstable and mismatch.accuracy.max_absolute_error <= 1:
        return f"probably a rounding step, as each error is 1; {_OWN_RULE}"
    return ""


def _factor(actual: torch.Tensor, expected: Expected) -> str:
    if not is_inexact(expected.dtype) or actual.numel() < _MIN_FITTED:
        return ""
    got, right = (part.double() for part in next(chunks(actual, expected.values)))
    factor = float((got * right).sum() / (right * right).sum())
    left, whole = (float((got - by * right).abs().sum()) for by in (factor, 1))
    if factor and left < _FACTOR_FIT * whole:
        return f"probably a wrong scale: it is about {factor:.4g} times the answer"
    return ""


def _arithmetic(mismatch: Mismatch, expected: Expected, habits: Habits) -> str:
    """The errors of coarse arithmetic are everywhere and small. Most faults' are few, or large."""
    accuracy = mismatch.accuracy
    if accuracy is None or expected.dtype != torch.float32 or expected.tolerance is None:
        return ""
    largest = max(float(magnitudes(part).max()) for (part,) in chunks(expected.values))
    small = 0 < accuracy.max_absolute_error < _TF32_MAX_ERROR * largest
    if not small or 1 - accuracy.matched_ratio < _TF32_MIN_WRONG_SHARE:
        return ""
    if habits.rounds_to:
        return "the reference rounds on purpose; if a kernel need not, give the case a `precision`"
    return _TF32 if habits.multiplies_matrices else ""

"""How much memory and disk a case takes."""

import math
from dataclasses import dataclass

from kbench.model.case import Case, Workload
from kbench.model.dtypes import DType

# This many elements stay in a CPU's cache, and torch keeps them on one thread. With more, every
# step would wait for a busy core.
CPU_CHUNK = 1 << 15
CHECK_CHUNK = 1 << 24  # A check widens at most this many elements at once.
_CHECK_BYTES_PER_ELEMENT = 48  # A check holds float64 copies of both sides, and their errors.
DRAW_CHUNK = 1 << 20  # At most this many elements are drawn at once.
_DRAW_BYTES_PER_ELEMENT = 64
_REFERENCE_TEMPORARIES = 2  # Each has the size of the largest tensor. There may well be more.
_STORED_ANSWERS = 4  # They are for the case's own values, and centred, rescaled and fresh ones.
_FILE_OVERHEAD_BYTES = 64 << 10
_FORMULA_SHARE = 0.1
SLICE_BYTES = 128 << 20  # A slice of the largest tensor takes about this much in float64.
_FEWEST_SLICES = 4
_SLICE_TEMPORARIES = 8


@dataclass(frozen=True)
class _Sizes:
    inputs: int
    results: int  # Results are the outputs, and the inputs under `mutates`.
    oracle_inputs: int  # These three sizes count floats as float64, which is the most.
    oracle_results: int
    oracle_largest: int
    check: int
    drawing: int
    largest: int
    kept: int  # The oracle keeps its results in this much, which is float32 where that will do.
    temporaries: int

    @property
    def answer(self) -> int:
        return self.inputs + self.oracle_results


def is_large(workload: Workload) -> bool:
    """Whether its oracle should go in slices."""
    return not workload.exact and _sizes(workload).oracle_largest > _FEWEST_SLICES * SLICE_BYTES


def needed_bytes(workload: Workload, *, stored_oracle: bool = False) -> int:
    """The worker's peak for this workload. It comes in the closing check, on redrawn values.

    A large one is counted with its oracle in slices. Only running it shows whether that works.
    """
    size = _sizes(workload)
    if is_large(workload):
        return _large_peak(size, _SLICE_TEMPORARIES * SLICE_BYTES)
    buffers = size.inputs + size.results
    passed = 0 if workload.exact else size.results  # The first right outputs are kept as a copy.
    held = size.answer + buffers + passed + size.drawing
    poisoned = 2 * size.results
    # Checking holds a second answer, and either two more draws or a second set of buffers.
    checking = size.answer + max(2 * size.inputs + size.check, buffers + max(poisoned, size.check))
    if stored_oracle:
        return held + checking
    # The oracle's results are copied, but only once its inputs and temporaries are gone.
    passing = size.oracle_inputs + size.temporaries * size.oracle_largest
    answering = buffers + size.oracle_results + max(passing, size.oracle_results, size.check)
    return held + max(checking, answering)


def unsliced_bytes(workload: Workload, itemsize: int) -> int:
    """The peak of a large workload whose oracle runs whole, in floats of this size."""
    size = _sizes(workload)
    whole = size.oracle_inputs + size.temporaries * size.oracle_largest + size.oracle_results
    return _large_peak(size, whole * itemsize // 8)


def _large_peak(size: _Sizes, oracle_pass: int) -> int:
    answer, buffers = size.inputs + size.kept, size.inputs + size.results
    call = size.temporaries * size.largest
    timing = answer + 2 * (buffers + size.results) + call
    closing = 2 * (answer + buffers) + max(call, 2 * size.results)
    # The reference runs as written on copies. Then a shaken answer is put together beside the true.
    solving = 2 * answer + buffers + max(size.inputs + call, size.kept + oracle_pass)
    return max(timing, closing, solving) + size.check + size.drawing


def stored_bytes(workload: Workload) -> int:
    """The most that the workload's oracle takes on disk."""
    return _STORED_ANSWERS * (_sizes(workload).answer + _FILE_OVERHEAD_BYTES)


def tensor_bytes(workload: Workload) -> int | None:
    """Return the bytes read and written (mutated inputs twice), or None if they are unknown.

    What a backward pass moves depends on what its forward saved.
    """
    if workload.pass_ != "forward" or (isinstance(workload, Case) and workload.pending):
        return None
    total = sum(
        min(spec.numel, spec.span) * spec.dtype.size * (2 if spec.name in workload.mutates else 1)
        for spec in workload.inputs
    )
    for output in workload.outputs:
        if output.shape is None:
            return None
        total += math.prod(output.shape) * output.dtype.size
    return total


def _sizes(workload: Workload) -> _Sizes:
    """An output with no shape counts as having as many elements as the largest input."""
    inputs = [(max(spec.numel, spec.span), spec.dtype) for spec in workload.inputs]
    most = max((numel for numel, _ in inputs), default=0)
    results = [
        (spec.numel, spec.dtype) for spec in workload.inputs if spec.name in workload.mutates
    ]
    results += [
        (most if o.shape is None else math.prod(o.shape), o.dtype) for o in workload.outputs
    ]

    def widened(numel: int, dtype: DType) -> int:
        if workload.exact or not dtype.is_inexact:
            return numel * dtype.size
        return numel * dtype.size * 8 // dtype.drawn_as.size

    own_rule = workload.own_tolerances or (isinstance(workload, Case) and workload.check)

    def kept(numel: int, dtype: DType) -> int:
        wide = widened(numel, dtype)
        return wide if own_rule else max(wide // 2, numel * dtype.size)

    sorted_whole = (spec.numel for spec in workload.inputs if spec.fill.generator == "permutation")
    chunk = min(max((numel for numel, _ in results), default=0), CHECK_CHUNK)
    return _Sizes(
        inputs=sum(numel * dtype.size for numel, dtype in inputs),
        results=sum(numel * dtype.size for numel, dtype in results),
        oracle_inputs=sum(widened(*each) for each in inputs),
        oracle_results=sum(widened(*each) for each in results),
        oracle_largest=max((widened(*each) for each in inputs + results), default=0),
        check=chunk * (1 if workload.exact else _CHECK_BYTES_PER_ELEMENT),
        drawing=max([min(most, DRAW_CHUNK), *sorted_whole]) * _DRAW_BYTES_PER_ELEMENT,
        largest=max((numel * dtype.size for numel, dtype in inputs + results), default=0),
        kept=sum(kept(*each) for each in results),
        temporaries=_REFERENCE_TEMPORARIES + (workload.pass_ != "forward"),
    )


def formula_is_off(bytes_per_call: float | None, actual_bytes: int) -> bool:
    """Whether a formula is more than 10% off the bytes of the inputs and outputs."""
    if bytes_per_call is None:
        return False
    return abs(bytes_per_call - actual_bytes) > _FORMULA_SHARE * actual_bytes

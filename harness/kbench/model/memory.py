"""How much memory and disk a case takes."""

import math
from dataclasses import dataclass

from kbench.model.case import Workload
from kbench.model.dtypes import DType

CHECK_CHUNK = 1 << 24  # A check widens at most this many elements at once.
_CHECK_BYTES_PER_ELEMENT = 48  # A check holds float64 copies of both sides, and their errors.
DRAW_CHUNK = 1 << 20  # At most this many elements are drawn at once.
_DRAW_BYTES_PER_ELEMENT = 64
_REFERENCE_TEMPORARIES = 2  # Each has the size of the largest tensor. There may well be more.
_STORED_ANSWERS = 4  # They are for the case's own values, and centred, rescaled and fresh ones.
_FILE_OVERHEAD_BYTES = 64 << 10
_FORMULA_SHARE = 0.1


@dataclass(frozen=True)
class _Sizes:
    inputs: int
    results: int  # Results are the outputs, and the inputs under `mutates`.
    oracle_inputs: int  # These three sizes count floats as float64, which is the most.
    oracle_results: int
    oracle_largest: int
    check: int
    drawing: int

    @property
    def answer(self) -> int:
        return self.inputs + self.oracle_results


def needed_bytes(workload: Workload, *, stored_oracle: bool = False) -> int:
    """The worker's peak for this workload. It comes in the closing check, on redrawn values."""
    size = _sizes(workload)
    buffers = size.inputs + size.results
    passed = 0 if workload.exact else size.results  # The first right outputs are kept as a copy.
    held = size.answer + buffers + passed + size.drawing
    poisoned = 2 * size.results
    # Checking holds a second answer, and either two more draws or a second set of buffers.
    checking = size.answer + max(2 * size.inputs + size.check, buffers + max(poisoned, size.check))
    if stored_oracle:
        return held + checking
    # The oracle's results are copied, but only once its inputs and temporaries are gone.
    passing = size.oracle_inputs + _REFERENCE_TEMPORARIES * size.oracle_largest
    answering = buffers + size.oracle_results + max(passing, size.oracle_results, size.check)
    return held + max(checking, answering)


def stored_bytes(workload: Workload) -> int:
    """The most that the workload's oracle takes on disk."""
    return _STORED_ANSWERS * (_sizes(workload).answer + _FILE_OVERHEAD_BYTES)


def tensor_bytes(workload: Workload) -> int | None:
    """Return the bytes read and written (mutated inputs twice), or None if a shape is unknown."""
    total = sum(
        spec.nbytes * (2 if spec.name in workload.mutates else 1) for spec in workload.inputs
    )
    for output in workload.outputs:
        if output.shape is None:
            return None
        total += math.prod(output.shape) * output.dtype.size
    return total


def _sizes(workload: Workload) -> _Sizes:
    """An output with no shape counts as having as many elements as the largest input."""
    inputs = [(spec.numel, spec.dtype) for spec in workload.inputs]
    most = max((numel for numel, _ in inputs), default=0)
    results = [
        (spec.numel, spec.dtype) for spec in workload.inputs if spec.name in workload.mutates
    ]
    results += [
        (most if o.shape is None else math.prod(o.shape), o.dtype) for o in workload.outputs
    ]

    def widened(numel: int, dtype: DType) -> int:
        return numel * (8 if dtype.kind == "float" and not workload.exact else dtype.size)

    chunk = min(max((numel for numel, _ in results), default=0), CHECK_CHUNK)
    return _Sizes(
        inputs=sum(numel * dtype.size for numel, dtype in inputs),
        results=sum(numel * dtype.size for numel, dtype in results),
        oracle_inputs=sum(widened(*each) for each in inputs),
        oracle_results=sum(widened(*each) for each in results),
        oracle_largest=max((widened(*each) for each in inputs + results), default=0),
        check=chunk * (1 if workload.exact else _CHECK_BYTES_PER_ELEMENT),
        drawing=min(most, DRAW_CHUNK) * _DRAW_BYTES_PER_ELEMENT,
    )


def formula_is_off(bytes_per_call: float | None, actual_bytes: int) -> bool:
    """Whether a formula is more than 10% off the bytes of the inputs and outputs."""
    if bytes_per_call is None:
        return False
    return abs(bytes_per_call - actual_bytes) > _FORMULA_SHARE * actual_bytes

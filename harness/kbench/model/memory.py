"""How much memory and disk a case takes."""

import math
from dataclasses import dataclass

from kbench.model.case import Workload
from kbench.model.dtypes import DType

CHECK_CHUNK = 1 << 24  # the most elements that a check widens at once
_CHECK_BYTES_PER_ELEMENT = 48  # float64 copies of both sides, and the errors made from them
DRAW_CHUNK = 1 << 20  # the most that are drawn at once
_DRAW_BYTES_PER_ELEMENT = 64
_REFERENCE_TEMPORARIES = 2  # of the size of its largest tensor; it may well hold more
_STORED_ANSWERS = 3  # for the case's own values, for centred ones and for fresh ones
_FILE_OVERHEAD_BYTES = 64 << 10


_FORMULA_SHARE = 0.1


@dataclass(frozen=True)
class _Sizes:
    inputs: int
    results: int  # the outputs, and the inputs under `mutates`
    oracle_inputs: int  # these three are as the oracle holds them, with floats in float64
    oracle_results: int
    oracle_largest: int
    check: int
    drawing: int

    @property
    def answer(self) -> int:
        return self.inputs + self.oracle_results


def needed_bytes(case: Workload, *, stored_oracle: bool = False) -> int:
    """The worker's peak for this case. It comes in the closing check, on redrawn values."""
    size = _sizes(case)
    buffers = size.inputs + size.results
    passed = 0 if case.exact else size.results  # a copy of the first outputs that were right
    held = size.answer + buffers + passed + size.drawing
    poisoned = 2 * size.results
    # A second answer, and either two more draws of the inputs or a second set of buffers.
    checking = size.answer + max(2 * size.inputs + size.check, buffers + max(poisoned, size.check))
    if stored_oracle:
        return held + checking
    # The oracle's results are copied, but only once its inputs and temporaries are gone.
    passing = size.oracle_inputs + _REFERENCE_TEMPORARIES * size.oracle_largest
    answering = buffers + size.oracle_results + max(passing, size.oracle_results, size.check)
    return held + max(checking, answering)


def stored_bytes(case: Workload) -> int:
    """The most that the case's oracle takes on disk."""
    return _STORED_ANSWERS * (_sizes(case).answer + _FILE_OVERHEAD_BYTES)


def tensor_bytes(case: Workload) -> int | None:
    """Inputs plus outputs, a mutated input being both. None if an output has no shape."""
    total = sum(spec.nbytes * (2 if spec.name in case.mutates else 1) for spec in case.inputs)
    for output in case.outputs:
        if output.shape is None:
            return None
        total += math.prod(output.shape) * output.dtype.size
    return total


def _sizes(case: Workload) -> _Sizes:
    """An output with no shape counts as having as many elements as the largest input."""
    inputs = [(spec.numel, spec.dtype) for spec in case.inputs]
    most = max((numel for numel, _ in inputs), default=0)
    results = [(spec.numel, spec.dtype) for spec in case.inputs if spec.name in case.mutates]
    results += [(most if o.shape is None else math.prod(o.shape), o.dtype) for o in case.outputs]

    def widened(numel: int, dtype: DType) -> int:
        return numel * (8 if dtype.kind == "float" and not case.exact else dtype.size)

    chunk = min(max((numel for numel, _ in results), default=0), CHECK_CHUNK)
    return _Sizes(
        inputs=sum(numel * dtype.size for numel, dtype in inputs),
        results=sum(numel * dtype.size for numel, dtype in results),
        oracle_inputs=sum(widened(*each) for each in inputs),
        oracle_results=sum(widened(*each) for each in results),
        oracle_largest=max((widened(*each) for each in inputs + results), default=0),
        check=chunk * (1 if case.exact else _CHECK_BYTES_PER_ELEMENT),
        drawing=min(most, DRAW_CHUNK) * _DRAW_BYTES_PER_ELEMENT,
    )


def formula_is_off(bytes_per_call: float | None, tensor_bytes: int) -> bool:
    """Whether a formula is more than 10% off the bytes of the inputs and outputs."""
    if bytes_per_call is None:
        return False
    return abs(bytes_per_call - tensor_bytes) > _FORMULA_SHARE * tensor_bytes

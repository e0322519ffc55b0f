"""Whether one output is right: bit for bit, within a tolerance, or within its allowance."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import torch

from kbench.engine.check.allowance import Allowance
from kbench.engine.check.bands import Histogram, Table, chunks, magnitudes
from kbench.engine.inputs.tensors import as_bits, as_plain, same_bits
from kbench.model.case import Tolerance
from kbench.model.outcome import Accuracy, Failure

_MAX_LOCATED = 1 << 16  # So many wrong elements of a chunk, evenly spread, say where they all are.


@dataclass(frozen=True)
class Expected:
    """One right output. With no tolerance, it must match bit for bit."""

    values: torch.Tensor
    dtype: torch.dtype
    tolerance: Tolerance | None = None
    allowance: Allowance | None = None  # It narrows the tolerance, band by band.
    own: bool = False  # The tolerance is the case's own.
    constant: bool = False
    residue: bool = False  # The answer is zero, but for the oracle's own rounding.
    unstable: int | None = None  # So many integers changed with a shake, if there was one.

    @property
    def rule(self) -> str:
        """What a record calls the rule. The number goes up whenever its verdicts change."""
        if self.tolerance is None:
            return "bitwise"
        if self.own:
            return "tolerance"
        return "bands-1" if self.allowance else "cap-1"


@dataclass
class Fault:
    """Where an output is wrong. Indices are into the flattened tensor."""

    count: int = 0
    first: int = 0
    worst: int = 0
    used: float = 0.0  # The worst element takes this multiple of what it is allowed.
    allowed: float = 0.0
    too_many: bool = False  # Any one of these errors would pass, but not all of them.
    indices: list[torch.Tensor] = field(default_factory=list)


class Mismatch(Failure):
    def __init__(self, name: str, reason: str, accuracy: Accuracy, fault: Fault) -> None:
        super().__init__("incorrect_numerical", reason, accuracy)
        self.name = name
        self.fault = fault


def expect_exactly(reference: torch.Tensor, unstable: int | None = None) -> Expected:
    flat = as_bits(reference).reshape(-1)
    constant = flat.numel() > 1 and all(bool((part == flat[0]).all()) for (part,) in chunks(flat))
    return Expected(reference, reference.dtype, constant=constant, unstable=unstable)


def check_layout(name: str, actual: torch.Tensor, expected: Expected) -> None:
    if actual.shape != expected.values.shape:
        shapes = f"{list(actual.shape)}, expected {list(expected.values.shape)}"
        raise Failure("incorrect_shape", f"{name} has shape {shapes}")
    if actual.dtype != expected.dtype:
        dtypes = f"{actual.dtype}, expected {expected.dtype}".replace("torch.", "")
        raise Failure("incorrect_dtype", f"{name} has dtype {dtypes}")


def compare(name: str, actual: torch.Tensor, expected: Expected) -> Accuracy:
    """Return how close `actual` is, or raise `Failure` if that is not close enough."""
    check_layout(name, actual, expected)
    if expected.tolerance is None and same_bits(actual, expected.values):
        return Accuracy()
    judge = _Judge(expected).add_all(chunks(actual, expected.values))
    crowding, limits = judge.crowding()
    fault, used = judge.fault, max(judge.used, crowding)
    if limits is not None:  # Go through it again, to find every element that broke a limit.
        fault = _Judge(expected, limits).add_all(chunks(actual, expected.values)).fault
        fault.too_many = not judge.fault.count
    matched = 1 - fault.count / max(as_plain(actual).numel(), 1)
    accuracy = Accuracy(judge.absolute, judge.relative, matched, used if math.isfinite(used) else 0)
    if fault.count:
        raise Mismatch(name, _describe(name, actual, expected, fault), accuracy, fault)
    return accuracy


def accepts(pieces: Iterable[tuple[torch.Tensor, ...]], expected: Expected) -> bool:
    """The verdict of `compare` on chunks of an output and of the answer, up to the first fault."""
    judge = _Judge(expected)
    for got, right in pieces:
        judge.add(got, right)
        if judge.fault.count:
            return False
    return judge.crowding()[1] is None


class _Judge:
    """Takes an output in chunks. `limits` replaces each band's limit for a single element."""

    def __init__(self, expected: Expected, limits: Table | None = None) -> None:
        self._tolerance = expected.tolerance
        self._allowance = allowance = expected.allowance
        if allowance:
            own = allowance.limits[:, 0] if limits is None else limits
            self._limits = allowance.bands.by_key(own)
        self._excess: Histogram | None = None
        self._offset = 0
        self.fault = Fault()
        self.used = self.absolute = self.relative = 0.0

    def add_all(self, pieces: Iterable[tuple[torch.Tensor, ...]]) -> "_Judge":
        for got, right in pieces:
            self.add(got, right)
        return self

    def add(self, got: torch.Tensor, right: torch.Tensor) -> None:
        dtype = right.dtype if self._allowance else torch.float64
        wide, wide_right = got.to(dtype), right.to(dtype)
        gap, size = (wide - wide_right).abs_(), magnitudes(wide_right)
        if self._tolerance is None:
            allowed = torch.zeros_like(gap)
            used = torch.where(as_bits(got) != as_bits(right), gap.nan_to_num(math.inf) + 2, 0.0)
        else:
            allowed = self._allowed(gap, size, self._tolerance)
            used = gap / allowed
        if not math.isfinite(most := float(used.max())):
            if self._tolerance:
                # A value beyond the dtype's range rightly rounds to infinity, or to NaN.
                for value in (wide_right, right.to(got.dtype).to(dtype)):
                    same = (wide == value) | (wide.isnan() & value.isnan())
                    used.masked_fill_(same & (~wide.isfinite() | (gap == 0)), 0.0)
            most = float(used.nan_to_num_(math.inf, math.inf).max())
        if most > 1:
            self._note_fault(used, allowed, most)
        self.used = max(self.used, most)
        self.absolute = max(self.absolute, float(gap.nan_to_num_(0.0, 0.0).max()))
        self.relative = max(self.relative, float(gap.div_(size).nan_to_num_(0.0, 0.0).max()))
        self._offset += got.numel()

    def crowding(self) -> tuple[float, Table | None]:
        """How much of their limits the errors use together, and any limits that they break."""
        if self._allowance is None or self._excess is None:
            return 0.0, None
        allowance, base = self._allowance, self._allowance.base
        excess = self._excess.largest(allowance.outliers + 1, round_up=False)
        usual = base.atol + base.rtol * allowance.bands.ceilings[:, None] / 2
        used = float(np.where(excess > 0, (usual + excess) / (usual + allowance.limits), 0).max())
        if not (broken := excess > allowance.limits).any():
            return used, None
        return used, np.where(broken, allowance.limits, allowance.limits[:, :1]).min(1)

    def _allowed(self, gap: torch.Tensor, size: torch.Tensor, tolerance: Tolerance) -> torch.Tensor:
        allowed = (size * tolerance.rtol).add_(tolerance.atol)
        if allowance := self._allowance:
            keys = allowance.bands.keys_of(size)
            base = (size * allowance.base.rtol).add_(allowance.base.atol)
            if float((excess := (gap - base).relu_().nan_to_num_(0.0, 0.0)).max()) > 0:
                self._excess = self._excess or Histogram(allowance.bands)
                self._excess.add(keys, excess)
            torch.minimum(allowed, base.add_(self._limits.index_select(0, keys)), out=allowed)
        return allowed

    def _note_fault(self, used: torch.Tensor, allowed: torch.Tensor, most: float) -> None:
        fault, wrong = self.fault, (used > 1).nonzero().view(-1)
        if not fault.count:
            fault.first = self._offset + int(wrong[0])
        fault.count += len(wrong)
        if sum(map(len, fault.indices)) < _MAX_LOCATED:
            fault.indices.append(wrong[:: len(wrong) // _MAX_LOCATED + 1].cpu() + self._offset)
        if most > fault.used:
            at = int(used.argmax())
            fault.worst, fault.used, fault.allowed = self._offset + at, most, float(allowed[at])


def _describe(name: str, actual: torch.Tensor, expected: Expected, fault: Fault) -> str:
    actual, values = as_plain(actual), as_plain(expected.values)
    index = tuple(int(i) for i in np.unravel_index(fault.worst, actual.shape))
    got, right = actual[index].item(), values[index].item()
    if expected.tolerance is None:
        rule = " bit for bit"
    elif not math.isfinite(right):
        rule = ""
    else:
        times = f" ({fault.used:.3g}× the allowance)" if math.isfinite(fault.used) else ""
        rule = f" within {fault.allowed:.3g}{times}"
    if actual.is_floating_point():
        digits = 17 if actual.dtype == torch.float64 else 9
        pair = f"{got:.{digits}g}, expected {right:.{digits}g}"
    else:
        pair = f"{got}, expected {right}"
    crowd = ", more than rounding explains" if fault.too_many else ""
    return (
        f"{name}: {fault.count:,} of {actual.numel():,} elements differ{crowd}; "
        f"the worst, at {list(index)}, is {pair}{rule}"
    )

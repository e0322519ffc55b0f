"""How far each element of a float output may be off, from what rounding was seen to do to it.

Every element may be off by a few steps of its own size. Beyond that, a kernel's errors may be no
larger and no more frequent than the noise among elements of like size, which is the reference's
own error plus the oracle's shift when its inputs are shaken. docs/correctness.md has the formula.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch

from kbench.engine.check.bands import (
    BAND_RATIO,
    Bands,
    Histogram,
    Ranks,
    Table,
    chunks,
    magnitudes,
)
from kbench.engine.check.precision import SINGLE, Precision
from kbench.engine.inputs.tensors import as_plain
from kbench.model.case import Tolerance

_ENOUGH_SAMPLES = 64  # With fewer, the largest noise that was seen says little about the next.
_ENOUGH_VARIETY = 24  # Fewer sizes of shift than this come from few independent values.
_REFERENCE_FACTOR = 4
_SHIFT_FACTOR = 2
_OUTLIERS_PER_NOISY_ELEMENT = 2
_SPARE_OUTLIERS = 4
# All of n samples fall short of their usual size by a factor of this ** (1 / n) once in this often.
_BAD_LUCK = 1e6
_CANCELLATION_STEPS = 8  # Forms such as exp(x) - 1 leave this many float32 steps of a usual value.
_USUAL_SHARE = 0.9
_ABSOLUTE_NOISE = 4  # Noise of this many slacks is not explained by the size of its element.
# A constant oracle has no scale of its own, and is often what is left of a cancellation.
_CONSTANT_ORACLE_SLACK = 1e-4


@dataclass(frozen=True)
class Allowance:
    """In band b, at most `outliers[i]` elements may be off by more than `base` + `limits[b, i]`."""

    bands: Bands
    base: Tolerance
    outliers: Ranks  # The first is 0, so the first limit binds every element.
    limits: Table


class Noise:
    """Gathers what rounding does to one output. `arithmetic` is the case's `precision`."""

    def __init__(self, oracle: torch.Tensor, dtype: torch.dtype, arithmetic: Precision) -> None:
        self._oracle = oracle = as_plain(oracle)
        self._dtype = dtype.to_real()
        self._stored = Precision.of(dtype)
        self._arithmetic = arithmetic
        self._bands = Bands(oracle)
        self._reference, self._shifts = Histogram(self._bands), Histogram(self._bands)
        self._shakes = 0
        self.reference_error = 0.0
        self.rms, self.constant = _spread(oracle)

    def add_reference(self, result: torch.Tensor) -> None:
        for got, right in chunks(result, self._oracle):
            size, error = magnitudes(right), magnitudes(got.to(right.dtype) - right)
            self.reference_error = max(self.reference_error, float(error.max()))
            # The base covers the rounding of the result, which must not count four times more.
            error.sub_(size, alpha=self._stored.eps / 2).relu_()
            self._reference.add(self._bands.keys_of(size), error)

    def add_shaken(self, result: torch.Tensor) -> None:
        self._shakes += 1
        for got, right in chunks(result, self._oracle):
            shift = magnitudes(got.to(right.dtype) - right)
            self._shifts.add(self._bands.keys_of(magnitudes(right)), shift)

    @property
    def wants_shaking(self) -> bool:
        if self._oracle.numel() * self._shakes < _ENOUGH_SAMPLES:
            return self._oracle.numel() > 0
        return 0 < self._shifts.variety() < _ENOUGH_VARIETY

    def cap(self, coarsest: Precision, *, oracle_is_narrow: bool, lenient: bool) -> Tolerance:
        """A bound for the whole tensor, since a shake overstates the noise of values far from 0.

        A `lenient` one is for a case with a `precision`, whose kernels may be as noisy as a shake.
        """
        atol = _REFERENCE_FACTOR * self.reference_error + coarsest.slack * self.rms
        # The terms above need many elements, and a reference that differs from the oracle.
        if oracle_is_narrow or self._oracle.numel() < _ENOUGH_SAMPLES:
            atol += _SHIFT_FACTOR * self._shifts.median()
        if lenient:
            atol += float(self._shifts.largest(np.ones(1, np.int64), round_up=True).max())
        atol += self._underflow() + self.constant * _CONSTANT_ORACLE_SLACK
        return Tolerance(min(atol, torch.finfo(self._oracle.dtype).max), coarsest.slack)

    def allowance(self) -> Allowance | None:
        """It is None if the reference could not be shaken."""
        if not self._shakes:
            return None
        steps = np.arange(2 * math.log2(self._bands.sizes.max() + 1) + 1)
        noisy = np.unique(np.round(2 ** (steps / 2))).astype(np.int64) - 1
        outliers = np.where(noisy, _OUTLIERS_PER_NOISY_ELEMENT * noisy + _SPARE_OUTLIERS, 0)
        base = self._base()
        with np.errstate(over="ignore"):
            seen = _REFERENCE_FACTOR * self._reference.largest(noisy + 1, round_up=True)
            seen += _SHIFT_FACTOR * self._shifts.largest(noisy * self._shakes + 1, round_up=True)
            limits = seen * self._doubt()[:, None]
            limits[:, 0] = self._widest(seen[:, 0], limits[:, 0], base)
        limits = np.minimum(limits, limits[:, :1]).clip(max=torch.finfo(self._oracle.dtype).max)
        return Allowance(self._bands, base, outliers, limits)

    def _base(self) -> Tolerance:
        # One step of an 8-bit type is so large that only the nearest value can be right.
        own = self._stored.eps / 2 if self._dtype.itemsize == 1 else self._stored.slack
        eps = min(max(self._stored, self._arithmetic).eps, SINGLE.eps)
        floor = _CANCELLATION_STEPS * eps * min(self._bands.typical(_USUAL_SHARE), 1.0)
        floor += self._underflow() + self.constant * _CONSTANT_ORACLE_SLACK
        return Tolerance(floor, max(own, self._arithmetic.slack))

    def _underflow(self) -> float:
        return max(self._stored.underflow, self._arithmetic.underflow * min(self.rms, 1.0))

    def _samples(self) -> Ranks:
        return self._bands.sizes * self._shakes

    def _doubt(self) -> Table:
        doubt: Table = _BAD_LUCK ** (1 / self._samples().clip(1))
        return doubt

    def _widest(self, seen: Table, doubted: Table, base: Tolerance) -> Table:
        """The limit for a band's worst few errors, which its own samples may have missed."""
        bands, samples = self._bands, self._samples()
        widest = seen.copy()
        for band in range(1, len(seen)):
            # A thin band pools with the nearest ones, as far as its own samples leave room.
            above = bands.keys[1:] - bands.keys[band]
            nearest = np.argsort(abs(above), kind="stable")
            pool = nearest[: samples[1:][nearest].cumsum().searchsorted(_ENOUGH_SAMPLES) + 1]
            growth = float(BAND_RATIO) ** (-above[pool]).clip(0, _ENOUGH_SAMPLES)
            widest[band] = min(doubted[band], (seen[1:][pool] * growth).max())
        # A large sum now and then cancels into a lower band, and takes its noise with it.
        absolute = np.where(widest > _ABSOLUTE_NOISE * base.rtol * bands.ceilings, widest, 0.0)
        for step in (1, 2):
            near = bands.keys[step:] - bands.keys[:-step] <= 2
            widest[:-step] = np.maximum(widest[:-step], np.where(near, absolute[step:], 0.0))
        if len(seen) > 1:  # A zero may be a value that was just short of a threshold.
            widest[0] = max(widest[0], widest[1])
        if self._dtype.itemsize == 1:  # A value half way between two may round to either.
            widest += self._stored.eps * bands.ceilings
        return widest


def _spread(oracle: torch.Tensor) -> tuple[float, bool]:
    """The root mean square of the finite elements, and whether they are all equal."""
    norm, count, low, high = 0.0, 0, math.inf, -math.inf
    for (part,) in chunks(oracle):
        least, most = map(float, torch.aminmax(part))
        if not math.isfinite(most - least):
            if not (part := part[part.isfinite()]).numel():
                continue
            least, most = map(float, torch.aminmax(part))
        scale = max(-least, most, torch.finfo(part.dtype).tiny)  # Squares would overflow.
        norm = math.hypot(norm, scale * float(torch.linalg.vector_norm(part / scale)))
        count, low, high = count + part.numel(), min(low, least), max(high, most)
    return norm / math.sqrt(count) if count else 0.0, oracle.numel() > 1 and low >= high

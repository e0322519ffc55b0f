"""Working out the right answer for one set of values, and how far from it a kernel may be."""

import torch

from kbench import heartbeat
from kbench.engine.check.allowance import Noise
from kbench.engine.check.answer import Answer
from kbench.engine.check.bands import chunks, magnitudes
from kbench.engine.check.own_check import OwnCheck
from kbench.engine.check.precision import Precision
from kbench.engine.check.reference import Reference
from kbench.engine.check.shake import Shaker, is_shaken
from kbench.engine.check.tolerance import Expected, expect_exactly
from kbench.engine.inputs.draws import Values
from kbench.engine.inputs.tensors import as_bits, dtype_name, same_bits
from kbench.engine.kernel import Kernel
from kbench.model.outcome import Failure

_MAX_SHAKES = 8
_LEAST_RANDOMNESS = 1e-8
_RESIDUE_SHARE = 1e-6  # Of the reference's error. Float64 rounds 2 ** 29 times finer than float32.


class Solver:
    """Studies the reference on the case's own values, whose answer is `first`.

    Where there is no answer, it raises the `Failure` of the reference.
    """

    def __init__(self, kernel: Kernel, values: Values, check: OwnCheck | None) -> None:
        self._reference = Reference(kernel)
        self._workload = workload = kernel.workload
        self._check = check
        heartbeat.beat("running the reference")
        native = self._reference.as_written(values)
        self._layout = {name: (result.shape, result.dtype) for name, result in native.items()}
        floats = [name for name, result in native.items() if result.is_floating_point()]
        self._close = [] if workload.exact else floats
        # Being recorded can turn off a fast path, so a difference there is tried again.
        varying = _differing(native, self._reference.recorded(values))
        varying = varying and _differing(native, self._reference.as_written(values))
        self._arithmetic = Precision.named(workload.precision)
        self._narrowed = False
        self._wide, oracle = self._widest(values)
        self.random = bool(varying) and self._is_random(varying, values, oracle)
        if self.random and not check:
            raise Failure(
                "invalid_reference",
                f"the reference is random: two calls on equal inputs gave different {varying[0]}\n"
                "give the case a `check` that says what makes an output right, "
                "or pass the random values in as an input",
            )
        self.first = self._answer(values, oracle, native)

    def solve(self, values: Values) -> Answer:
        """The answer for other values. Its outputs must have the shapes of the first."""
        return self._answer(values, self._oracle(values, self._wide), None)

    def _widest(self, values: Values) -> tuple[torch.dtype | None, Values]:
        for dtype in (torch.float64, torch.float32) if self._close else ():
            try:
                return dtype, self._oracle(values, dtype)
            except Failure as failure:
                if failure.status == "resource_exceeded":
                    raise
        return None, self._oracle(values, None)

    def _oracle(self, values: Values, wide: torch.dtype | None) -> Values:
        if not self._close:
            return {}
        heartbeat.beat("running the reference as the oracle")
        return self._fitting(self._reference.widened(values, wide, keep=self._compact))

    def _compact(self, name: str, result: torch.Tensor) -> torch.Tensor:
        """Float32 holds an answer far more finely than the default rule judges it."""
        if name not in self._close:
            return result
        self._narrowed |= result.element_size() in (2, 4)
        own_rule = self._check or name in self._workload.own_tolerances
        dtype = torch.float64 if own_rule or self._layout[name][1].itemsize == 8 else torch.float32
        return result.to(dtype, memory_format=torch.contiguous_format, copy=True)

    def _fitting(self, results: Values) -> Values:
        if any(results[name].shape != shape for name, (shape, _) in self._layout.items()):
            raise Failure("invalid_reference", "the shapes of the reference's outputs changed")
        return {name: results[name] for name in self._close}

    def _is_random(self, varying: list[str], values: Values, oracle: Values) -> bool:
        """Atomics round differently each time, too, but in float64 that is next to nothing."""
        if any(name not in self._close for name in varying):
            return True
        again = self._oracle(values, self._wide)
        return any(_beyond_rounding(oracle[n], again[n], self._layout[n][1]) for n in varying)

    def _answer(self, values: Values, oracle: Values, native: Values | None) -> Answer:
        # This comes after the oracle where it can, since that sets the memory peak.
        heartbeat.beat("running the reference")
        native = native or self._reference.as_written(values)
        self._fitting(native)
        for name, right in oracle.items():
            _mend_overflow(right, native[name])
        if self._check:
            expected = {n: Expected(oracle.get(n, t), t.dtype) for n, t in native.items()}
            self._check.require(values, native, expected)
        else:
            expected = self._expect(values, oracle, native)
        width = dtype_name(self._wide) if self._wide else "native"
        habits, unrounded = self._reference.habits, {}
        if habits.rounds_to and self._wide and not self._workload.precision:
            unrounded = self._fitting(self._reference.unrounded(values, self._wide, self._compact))
        return Answer(values, expected, width, habits, self._narrowed, unrounded)

    def _expect(self, values: Values, oracle: Values, native: Values) -> dict[str, Expected]:
        noises = {n: Noise(right, native[n].dtype, self._arithmetic) for n, right in oracle.items()}
        for name, noise in noises.items():
            noise.add_reference(native.pop(name))
        unstable = self._shake(values, noises, native)
        expected = {n: expect_exactly(result, unstable.get(n)) for n, result in native.items()}
        met = [t.dtype for t in values.values() if t.is_floating_point()]
        met += self._reference.habits.rounds_to
        lenient = self._workload.precision is not None
        for name, noise in noises.items():
            dtype = self._layout[name][1]
            coarsest = max(self._arithmetic, *map(Precision.of, (*met, dtype)))
            expected[name] = Expected(
                oracle[name],
                dtype,
                noise.cap(coarsest, oracle_is_narrow=self._narrowed, lenient=lenient),
                noise.allowance(),
                constant=noise.constant,
                residue=noise.rms < _RESIDUE_SHARE * noise.reference_error,
            )
        return {name: expected[name] for name in self._layout}

    def _shake(self, values: Values, noises: dict[str, Noise], exact: Values) -> dict[str, int]:
        """Give each noise its shifts, and return how many elements of each integer output moved."""
        if not noises and (self._workload.exact or not any(map(is_shaken, self._workload.inputs))):
            return {}
        stored = [Precision.of_arithmetic_on(self._layout[name][1]) for name in noises]
        shaker = Shaker(max(min(stored, default=self._arithmetic), self._arithmetic))
        # The shake is far coarser than float32, which is quicker than float64 and half the size.
        doubles = any(t.dtype.name == "float64" for t in self._workload.tensors)
        dtype = self._wide if doubles or (noises and not self._wide) else torch.float32
        unstable: dict[str, int] = {}

        def note(name: str, result: torch.Tensor) -> torch.Tensor:
            if result.shape == self._layout[name][0]:
                if name in noises:
                    noises[name].add_shaken(result)
                elif result.dtype == exact[name].dtype:
                    unstable[name] = int((as_bits(result) != as_bits(exact[name])).count_nonzero())
            return result

        heartbeat.beat("running the reference on shaken inputs")
        try:
            for _ in range(_MAX_SHAKES):
                self._reference.widened(values, dtype, shaker, note)
                if not any(noise.wants_shaking for noise in noises.values()):
                    break
        except Failure as failure:  # One that demands sorted or symmetric inputs keeps the cap.
            if failure.status == "resource_exceeded":
                raise
        return unstable


def _differing(first: Values, second: Values | None) -> list[str]:
    return [name for name in first if not (second and same_bits(first[name], second[name]))]


def _beyond_rounding(first: torch.Tensor, second: torch.Tensor, dtype: torch.dtype) -> bool:
    difference, size = 0.0, 0.0
    for one, other in chunks(first, second):
        difference += float(magnitudes(one.double() - other).sum())
        size += float(magnitudes(one.double()).sum())
    return difference > max(Precision.of_arithmetic_on(dtype).slack, _LEAST_RANDOMNESS) * size


def _mend_overflow(oracle: torch.Tensor, native: torch.Tensor) -> None:
    """Where the reference gave its dtype's extreme, the oracle may hold a wider type's."""
    limit = torch.finfo(native.dtype).max
    for right, given in chunks(oracle, native):
        if not float(right.abs().max()) <= limit:
            given = given.to(right.dtype)
            right.copy_(torch.where((right.abs() > limit) & given.isfinite(), given, right))

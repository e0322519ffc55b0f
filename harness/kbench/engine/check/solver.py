"""Working out the right answer for one set of values, and how far from it a kernel may be."""

import contextlib
from functools import partial

import torch

from kbench import heartbeat
from kbench.engine.check.allowance import Noise
from kbench.engine.check.answer import Answer
from kbench.engine.check.bands import chunks, magnitudes
from kbench.engine.check.own_check import OwnCheck
from kbench.engine.check.precision import Precision
from kbench.engine.check.reference import Keep, Reference
from kbench.engine.check.shake import Shaker, is_shaken
from kbench.engine.check.slicing import Slicing, find_slicing
from kbench.engine.check.tolerance import Expected, expect_exactly
from kbench.engine.check.widening import widened_dtype
from kbench.engine.inputs.draws import Values
from kbench.engine.inputs.tensors import as_bits, dtype_name, is_inexact, same_bits
from kbench.engine.kernel import Kernel
from kbench.model.memory import is_large, unsliced_bytes
from kbench.model.outcome import Failure, too_large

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
        self._device = kernel.language.device
        heartbeat.beat("running the reference")
        native = self._reference.as_written(values)
        self._layout = {name: (result.shape, result.dtype) for name, result in native.items()}
        floats = [name for name, result in native.items() if is_inexact(result.dtype)]
        self._close = [] if workload.exact else floats
        # Being recorded can turn off a fast path, so a difference there is tried again.
        varying = _differing(native, self._reference.recorded(values))
        varying = varying and _differing(native, self._reference.as_written(values))
        self._arithmetic = Precision.named(workload.precision)
        self._narrowed = False
        self._slicing: Slicing | None = None
        self._wide, oracle = self._widest(values, native)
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

    def _widest(self, values: Values, native: Values) -> tuple[torch.dtype | None, Values]:
        dtypes = [torch.float64, torch.float32] if self._close else []
        if dtypes and is_large(self._workload):
            if oracle := self._sliced_oracle(values, native):
                return torch.float64, oracle
            dtypes = self._that_fit(dtypes, values, native)
        for dtype in dtypes:
            try:
                return dtype, self._oracle(values, dtype)
            except Failure as failure:
                if failure.status == "resource_exceeded":
                    raise
        return None, self._oracle(values, None)

    def _sliced_oracle(self, values: Values, native: Values) -> Values | None:
        """A sample may miss what ties the rows together, so the whole must agree as well."""
        shapes = {name: shape for name, (shape, _) in self._layout.items()}
        whole = partial(self._reference.widened, wide=torch.float64)
        self._slicing = find_slicing(whole, values, shapes)
        if self._slicing:
            with contextlib.suppress(Failure):
                oracle = self._oracle(values, torch.float64)
                met = (t.dtype for t in (*values.values(), *native.values()) if is_inexact(t.dtype))
                coarsest = max(met, key=Precision.of_arithmetic_on)
                if not any(_beyond_rounding(oracle[n], native[n], coarsest) for n in oracle):
                    return oracle
        self._slicing = None
        return None

    def _that_fit(
        self, dtypes: list[torch.dtype], values: Values, native: Values
    ) -> list[torch.dtype]:
        """Float32 is an oracle only for narrower results."""
        if any(self._layout[name][1].itemsize > 2 for name in self._close):
            dtypes = dtypes[:1]
        held = sum(tensor.nbytes for tensor in (*values.values(), *native.values()))
        free = self._device.free_bytes() + held
        needed = {dtype: unsliced_bytes(self._workload, dtype.itemsize) for dtype in dtypes}
        if fitting := [dtype for dtype in dtypes if needed[dtype] <= free]:
            return fitting
        failure = too_large(min(needed.values()), free)
        raise Failure(
            "skipped", f"{failure}\nits oracle cannot go in slices, as rows affect each other"
        )

    def _widened(
        self, values: Values, wide: torch.dtype | None, shaker: Shaker | None, keep: Keep
    ) -> Values:
        if self._slicing is None:
            return self._reference.widened(values, wide, shaker, keep)

        def part(name: str, result: torch.Tensor) -> torch.Tensor:
            self._narrowed |= not shaker and name in self._close and _is_narrow(result)
            return result

        def call(cut: Values) -> Values:
            return self._reference.widened(cut, wide, shaker, part)

        joined = self._slicing.run(call, values, self._kept_dtype)
        return {name: keep(name, result) for name, result in joined.items()} if shaker else joined

    def _oracle(self, values: Values, wide: torch.dtype | None) -> Values:
        if not self._close:
            return {}
        heartbeat.beat("running the reference as the oracle")
        return self._fitting(self._widened(values, wide, None, self._compact))

    def _compact(self, name: str, result: torch.Tensor) -> torch.Tensor:
        if name not in self._close:
            return result
        self._narrowed |= _is_narrow(result)
        return result.to(self._kept_dtype(name), memory_format=torch.contiguous_format, copy=True)

    def _kept_dtype(self, name: str) -> torch.dtype:
        """Float32 holds an answer far more finely than the default rule judges it."""
        own_rule = self._check or name in self._workload.own_tolerances
        return widened_dtype(self._layout[name][1], torch.float64 if own_rule else torch.float32)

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
        if habits.rounds_to and self._wide and not (self._workload.precision or self._slicing):
            unrounded = self._fitting(self._reference.unrounded(values, self._wide, self._compact))
        return Answer(values, expected, width, habits, self._narrowed, unrounded)

    def _expect(self, values: Values, oracle: Values, native: Values) -> dict[str, Expected]:
        noises = {n: Noise(right, native[n].dtype, self._arithmetic) for n, right in oracle.items()}
        for name, noise in noises.items():
            noise.add_reference(native.pop(name))
        unstable = self._shake(values, noises, native)
        expected = {n: expect_exactly(result, unstable.get(n)) for n, result in native.items()}
        met = [t.dtype for t in values.values() if is_inexact(t.dtype)]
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
        doubles = any(t.dtype.drawn_as.name == "float64" for t in self._workload.tensors)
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
                self._widened(values, dtype, shaker, note)
                if not any(noise.wants_shaking for noise in noises.values()):
                    break
        except Failure as failure:  # One that demands sorted or symmetric inputs keeps the cap.
            if failure.status == "resource_exceeded":
                raise
        return unstable


def _is_narrow(result: torch.Tensor) -> bool:
    return result.dtype.to_real().itemsize in (2, 4)


def _differing(first: Values, second: Values | None) -> list[str]:
    return [name for name in first if not (second and same_bits(first[name], second[name]))]


def _beyond_rounding(first: torch.Tensor, second: torch.Tensor, dtype: torch.dtype) -> bool:
    difference, size = 0.0, 0.0
    for one, other in chunks(first, second):
        difference += float(magnitudes(one.double() - other.double()).sum())
        size += float(magnitudes(one.double()).sum())
    return difference > max(Precision.of_arithmetic_on(dtype).slack, _LEAST_RANDOMNESS) * size


def _mend_overflow(oracle: torch.Tensor, native: torch.Tensor) -> None:
    """Where the reference gave its dtype's extreme, the oracle may hold a wider type's."""
    limit = torch.finfo(native.dtype).max
    for right, given in chunks(oracle, native):
        if not float(right.abs().max()) <= limit:
            given = given.to(right.dtype)
            right.copy_(torch.where((right.abs() > limit) & given.isfinite(), given, right))

"""The right answers to a case: from its reference, or from a folder that holds them."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Protocol, get_args

import torch

from kbench.check.tf32 import has_products
from kbench.check.tolerance import Expected, expect_close, expect_exactly
from kbench.check.widening import computing_in, is_narrower
from kbench.errors import MachineError
from kbench.inputs import draws
from kbench.inputs.bits import copy_of, dtype_name, fill_bytes, torch_dtype
from kbench.inputs.draws import Values
from kbench.outcome import Failure, as_reference_failure
from kbench.runner import pulse
from kbench.runner.kernel import Kernel
from kbench.spec.model import Case, Input

Redraw = Literal["centred", "fresh"]


@dataclass(frozen=True)
class Answer:
    values: Values
    expected: dict[str, Expected]  # the outputs, and the inputs under `mutates`
    oracle_dtype: str
    redrawn: tuple[Input, ...] = ()
    judged: bool = True  # False for values that only a time is wanted on
    multiplies_matrices: bool = False


class Oracle(Protocol):
    @property
    def seeded(self) -> Answer: ...

    def redraw(self, kind: Redraw) -> Answer | None:
        """None where the case has nothing to redraw, or the reference rejects the new values."""


class LiveOracle:
    """Raises `Failure` (`invalid_reference`, or `skipped`) where there is no right answer."""

    def __init__(self, reference: Kernel) -> None:
        self._reference = reference
        self._case = case = reference.case
        self._device = reference.code.language.device
        self._called: set[str] = set()
        pulse.beat("building the inputs")
        values = draws.draw(case.inputs, self._device.torch_device)
        with blaming_reference():
            self.seeded = self._answer(values)

    def redraw(self, kind: Redraw) -> Answer | None:
        inputs = self._case.inputs
        if kind == "centred":
            return self._try(draws.centred(inputs), finite=True)
        every, floats = draws.fresh(inputs), draws.fresh(inputs, floats_only=True)
        return self._try(every) or (self._try(floats) if len(floats) < len(every) else None)

    def _try(self, redrawn: list[Input], *, finite: bool = False) -> Answer | None:
        if not redrawn:
            return None
        pulse.beat("redrawing the inputs")
        values = self.seeded.values | draws.draw(redrawn, self._device.torch_device)
        try:
            answer = self._answer(values)
        except Failure as failure:
            if failure.status == "resource_exceeded":  # a check must not lapse for want of room
                raise as_reference_failure(failure) from None
            self._survive(failure)
            return None
        for name, expected in answer.expected.items():
            before = self.seeded.expected[name].values
            if expected.values.shape != before.shape:
                return None
            if finite and _not_finite(expected.values) > _not_finite(before):
                return None
        return replace(answer, redrawn=tuple(redrawn))

    def _survive(self, failure: Failure) -> None:
        try:
            self._device.synchronize()
        except RuntimeError:  # a device fault outlives the call
            raise Failure(
                "invalid_reference",
                "the reference faulted on redrawn inputs; give `vary: false` to indices and "
                f"the like\n{failure.reason}",
            ) from None

    def _answer(self, values: Values) -> Answer:
        pulse.beat("running the reference")
        native = self._call(values, None)
        self._check_declared(native)
        close = [] if self._case.exact else [n for n, t in native.items() if t.is_floating_point()]
        wide, width = self._widest(values, native) if close else (native, "native")
        floats = [tensor.dtype for tensor in values.values() if tensor.is_floating_point()]
        expected = {}
        for name, result in native.items():
            if name in close:
                narrowest = max([*floats, result.dtype], key=lambda dtype: torch.finfo(dtype).eps)
                expected[name] = expect_close(wide[name], result, narrowest)
            else:
                expected[name] = expect_exactly(result)
        return Answer(values, expected, width, multiplies_matrices=has_products(self._called))

    def _widest(self, values: Values, native: Values) -> tuple[Values, str]:
        pulse.beat("running the reference as the oracle")
        for dtype in (torch.float64, torch.float32):
            try:
                wide = self._call(values, dtype)
            except Failure as failure:
                if failure.status == "resource_exceeded":
                    raise
                continue
            if all(wide[name].shape == result.shape for name, result in native.items()):
                return wide, dtype_name(dtype)
        return native, "native"

    def _call(self, values: Values, wide: torch.dtype | None) -> Values:
        kernel, case = self._reference, self._case

        def widened(dtype: torch.dtype) -> torch.dtype:
            return wide if wide and is_narrower(dtype, wide) else dtype

        with kernel.code.active():
            tensors = {n: t.to(widened(t.dtype), copy=True) for n, t in values.items()}
            for output in case.outputs:
                if output.name in kernel.binding.destinations:
                    if output.shape is None:
                        raise Failure("runtime_error", f"{output.name} is a buffer: give its shape")
                    dtype = widened(torch_dtype(output.dtype.name))
                    buffer = torch.empty(
                        output.shape, dtype=dtype, device=self._device.torch_device
                    )
                    fill_bytes(buffer, 0xFF)
                    tensors[output.name] = buffer
            arguments = kernel.arguments(tensors)
            if "dtypes" in arguments:
                named = arguments["dtypes"].items()
                arguments["dtypes"] = {n: dtype_name(widened(torch_dtype(d))) for n, d in named}
            with computing_in(wide, self._called) if wide else kernel.code.sources.watch():
                returned = kernel.name_outputs(kernel.function(**arguments))
            kernel.code.language.restore_stream()
            self._device.synchronize()
            results = {
                name: tensors[name] for name in (*kernel.binding.destinations, *case.mutates)
            }
            del tensors, arguments  # the copies below would otherwise set the peak
            for name, value in returned.items():
                tensor = kernel.code.language.adopt(name, value, torch.float64).tensor
                results[name] = copy_of(tensor)  # the reference may reuse its own
        return results

    def _check_declared(self, results: Values) -> None:
        for output in self._case.outputs:
            result = results[output.name]
            shape = tuple(result.shape) if output.shape is None else output.shape
            declared = f"{output.dtype.name} {list(shape)}"
            actual = f"{dtype_name(result.dtype)} {list(result.shape)}"
            if actual != declared:
                raise Failure(
                    "invalid_reference",
                    f"the reference gives {output.name} as {actual}; the case declares {declared}",
                )


class StoredOracle:
    """Lets one revision's reference judge another's kernels, with no process loading both."""

    def __init__(self, folder: Path, device: str) -> None:
        self._folder = folder
        self._device = device
        self.seeded = self._read("seeded")

    def redraw(self, kind: Redraw) -> Answer | None:
        return self._read(kind) if (self._folder / kind).exists() else None

    def _read(self, name: str) -> Answer:
        pulse.beat("reading the oracle")
        answer: Answer = torch.load(self._folder / name, self._device, weights_only=False)
        return answer

    @staticmethod
    def write(oracle: Oracle, folder: Path) -> None:
        names: tuple[Literal["seeded"] | Redraw, ...] = ("seeded", *get_args(Redraw))
        for name in names:
            if answer := oracle.seeded if name == "seeded" else oracle.redraw(name):
                pulse.beat("writing the oracle")
                try:
                    torch.save(answer, folder / name)
                except (OSError, RuntimeError) as error:
                    raise MachineError(
                        f"cannot write the oracle to {folder} ({error}); "
                        "set TMPDIR to a folder with more room"
                    ) from None


def with_own_tolerances(answer: Answer, case: Case) -> Answer:
    own = dict.fromkeys(case.mutates, case.tolerance)
    own |= {output.name: output.tolerance for output in case.outputs}
    expected = {
        name: replace(right, tolerance=own[name] or right.tolerance)
        for name, right in answer.expected.items()
    }
    return replace(answer, expected=expected)


@contextlib.contextmanager
def blaming_reference() -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        raise as_reference_failure(failure) from None


def _not_finite(tensor: torch.Tensor) -> int:
    if not tensor.is_floating_point():
        return 0
    tensor = tensor.float() if tensor.element_size() == 1 else tensor
    return 0 if tensor.sum().isfinite() else tensor.numel() - int(tensor.isfinite().sum())

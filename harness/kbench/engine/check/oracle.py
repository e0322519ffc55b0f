"""The right answers to a workload, from running its reference in a wider float type."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol

import torch
from torch.overrides import TorchFunctionMode

from kbench import heartbeat
from kbench.engine.check.tolerance import Expected, expect_close, expect_exactly, has_products
from kbench.engine.inputs import draws
from kbench.engine.inputs.draws import Values
from kbench.engine.inputs.tensors import copy_of, dtype_name, fill_bytes, torch_dtype
from kbench.engine.kernel import Kernel
from kbench.model.case import Input, Workload
from kbench.model.outcome import Failure, as_reference_failure

Redraw = Literal["centred", "fresh"]


@dataclass(frozen=True)
class Answer:
    values: Values
    expected: dict[str, Expected]  # It covers the outputs, and the inputs under `mutates`.
    oracle_dtype: str
    redrawn: tuple[Input, ...] = ()
    judged: bool = True  # Values that are only timed have no right answer to be judged against.
    multiplies_matrices: bool = False


class Oracle(Protocol):
    """The source of right answers."""

    @property
    def seeded(self) -> Answer:
        """The answer for the workload's own values. It must be the same object every time."""

    def redraw(self, kind: Redraw) -> Answer | None:
        """An answer for other values, whose outputs must have the shapes of `seeded`'s.

        It is None where there is nothing to redraw, or the reference rejects the new values.
        """


class LiveOracle:
    """Runs the reference. With no answer, it raises `Failure` (`invalid_reference` or `skipped`).

    Inputs that are in `given` have those values, in place of the ones that their fills describe.
    """

    def __init__(self, reference: Kernel, given: Values | None = None) -> None:
        self._reference = reference
        self._workload = workload = reference.workload
        self._device = reference.language.device
        self._called: set[str] = set()
        heartbeat.beat("building the inputs")
        given = given or {}
        missing = [spec for spec in workload.inputs if spec.name not in given]
        values = given | draws.draw(missing, self._device.torch_device)
        with blaming_reference():
            self.seeded = self._answer(values)

    def redraw(self, kind: Redraw) -> Answer | None:
        inputs = self._workload.inputs
        if kind == "centred":
            return self._try(draws.centred(inputs), finite=True)
        every, floats = draws.fresh(inputs), draws.fresh(inputs, floats_only=True)
        return self._try(every) or (self._try(floats) if len(floats) < len(every) else None)

    def _try(self, redrawn: list[Input], *, finite: bool = False) -> Answer | None:
        if not redrawn:
            return None
        heartbeat.beat("redrawing the inputs")
        values = self.seeded.values | draws.draw(redrawn, self._device.torch_device)
        try:
            answer = self._answer(values)
        except Failure as failure:
            if failure.status == "resource_exceeded":  # Lack of memory must not waive a check.
                raise as_reference_failure(failure) from None
            self._raise_if_faulted(failure)
            return None
        for name, expected in answer.expected.items():
            before = self.seeded.expected[name].values
            if expected.values.shape != before.shape:
                return None
            if finite and _not_finite(expected.values) > _not_finite(before):
                return None
        return replace(answer, redrawn=tuple(redrawn))

    def _raise_if_faulted(self, failure: Failure) -> None:
        try:
            self._device.synchronize()
        except RuntimeError:  # A device fault outlives the call.
            raise Failure(
                "invalid_reference",
                "the reference faulted on redrawn inputs; give `vary: false` to indices and "
                f"the like\n{failure.reason}",
            ) from None

    def _answer(self, values: Values) -> Answer:
        heartbeat.beat("running the reference")
        native = self._call(values, None)
        self._check_declared(native)
        close = (
            [] if self._workload.exact else [n for n, t in native.items() if t.is_floating_point()]
        )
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
        heartbeat.beat("running the reference as the oracle")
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
        kernel, workload = self._reference, self._workload

        def widened(dtype: torch.dtype) -> torch.dtype:
            return wide if wide and is_narrower(dtype, wide) else dtype

        with kernel.context.active():
            tensors = {n: t.to(widened(t.dtype), copy=True) for n, t in values.items()}
            for output in workload.outputs:
                if output.name in kernel.binding.destinations:
                    if output.shape is None:
                        raise Failure("runtime_error", f"{output.name} is a buffer: give its shape")
                    dtype = widened(torch_dtype(output.dtype.name))
                    buffer = torch.empty(
                        output.shape, dtype=dtype, device=self._device.torch_device
                    )
                    fill_bytes(buffer, 0xFF)
                    tensors[output.name] = buffer
            arguments = kernel.prepare(tensors)
            if "dtypes" in arguments:
                named = arguments["dtypes"].items()
                arguments["dtypes"] = {n: dtype_name(widened(torch_dtype(d))) for n, d in named}
            with computing_in(wide, self._called) if wide else kernel.context.watch():
                returned = kernel.name_outputs(kernel.call_with(arguments)())
            kernel.language.restore_stream()
            self._device.synchronize()
            results = {
                name: tensors[name] for name in (*kernel.binding.destinations, *workload.mutates)
            }
            del tensors, arguments  # The copies below would otherwise set the memory peak.
            for name, value in returned.items():
                tensor = kernel.language.adopt(name, value, torch.float64).tensor
                results[name] = copy_of(tensor)  # The reference may reuse its own tensor.
        return results

    def _check_declared(self, results: Values) -> None:
        for output in self._workload.outputs:
            result = results[output.name]
            shape = tuple(result.shape) if output.shape is None else output.shape
            declared = f"{output.dtype.name} {list(shape)}"
            actual = f"{dtype_name(result.dtype)} {list(result.shape)}"
            if actual != declared:
                raise Failure(
                    "invalid_reference",
                    f"the reference gives {output.name} as {actual}; the case declares {declared}",
                )


def with_own_tolerances(answer: Answer, workload: Workload) -> Answer:
    own = dict.fromkeys(workload.mutates, workload.tolerance)
    own |= {output.name: output.tolerance for output in workload.outputs}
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


def is_narrower(dtype: torch.dtype, wide: torch.dtype) -> bool:
    return dtype.is_floating_point and dtype.itemsize < wide.itemsize


@contextlib.contextmanager
def computing_in(wide: torch.dtype, called: set[str]) -> Iterator[None]:
    """Make torch compute in `wide`, and add the name of each function it runs to `called`."""
    default = torch.get_default_dtype()
    torch.set_default_dtype(wide)
    try:
        with _Widen(wide, called):
            yield
    finally:
        torch.set_default_dtype(default)


class _Widen(TorchFunctionMode):
    """Turns the reference's own `.float()` and `dtype=` into the oracle's type."""

    _CASTS = (torch.Tensor.float, torch.Tensor.half, torch.Tensor.bfloat16)
    _NARROW = (torch.float32, torch.float16, torch.bfloat16)

    def __init__(self, wide: torch.dtype, called: set[str]) -> None:
        self._wide = wide
        self._called = called

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self._called.add(getattr(func, "__name__", ""))
        if func in self._CASTS:
            return args[0].to(self._wide)
        if func is torch.Tensor.view:  # A view's dtype reinterprets bits, so it must stay.
            return func(*args, **(kwargs or {}))
        named = {name: self._widen(value) for name, value in (kwargs or {}).items()}
        return func(*map(self._widen, args), **named)

    def _widen(self, value: object) -> object:
        return self._wide if isinstance(value, torch.dtype) and value in self._NARROW else value

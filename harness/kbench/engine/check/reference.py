"""Calling a reference: as it is written, in a wider float type, or on shaken inputs."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

import torch

from kbench.engine.check.habits import Habits
from kbench.engine.check.shake import Shaker, is_shaken
from kbench.engine.check.widening import Widening, widened_dtype
from kbench.engine.inputs.draws import Values
from kbench.engine.inputs.tensors import copy_of, dtype_name, fill_bytes, torch_dtype
from kbench.engine.kernel import Kernel
from kbench.engine.passes import open_pass
from kbench.model.outcome import Failure, as_reference_failure

_LARGE_BYTES = 32 << 20

Keep = Callable[[str, torch.Tensor], torch.Tensor]


def _copy(name: str, tensor: torch.Tensor) -> torch.Tensor:
    return copy_of(tensor)


class Reference:
    """Its results are the outputs, and the inputs under `mutates`."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._workload = kernel.workload
        self._device = kernel.language.device
        self.habits = Habits()
        floats = [t.dtype.name for t in self._workload.tensors if t.dtype.is_inexact]
        self._coarsest_eps = max((torch.finfo(torch_dtype(f)).eps for f in floats), default=1.0)

    def as_written(self, values: Values) -> Values:
        results = self._call(values, self._kernel.context.watch())
        self._check_declared(results)
        return results

    def recorded(self, values: Values) -> Values | None:
        """Note its habits. This must not be the first call, which may build weights or tables."""
        try:
            return self._call(values, _eagerly(self.habits.recording()))
        except Failure as failure:  # It ran unwatched, so the fault is ours and must cost no row.
            if failure.status == "resource_exceeded":
                raise
        return None

    def widened(
        self,
        values: Values,
        wide: torch.dtype | None,
        shaker: Shaker | None = None,
        keep: Keep = _copy,
    ) -> Values:
        """`keep` must copy each result, since the reference may use its own tensor again."""
        if wide is None:
            return self._call(values, contextlib.nullcontext(), shaker=shaker, keep=keep)
        if shaker is None:
            self._release(values)
        widening = Widening(wide, self.habits, self._coarsest_eps, shaker)
        return self._call(
            values, _eagerly(widening.applied()), wide, shaker, keep, widening.twin_of
        )

    def unrounded(self, values: Values, wide: torch.dtype, keep: Keep) -> Values:
        """What a kernel would give that skipped the reference's deliberate rounding."""
        widening = Widening(wide, self.habits)
        return self._call(values, _eagerly(widening.applied()), wide, None, keep, widening.twin_of)

    def _call(
        self,
        values: Values,
        around: AbstractContextManager[object],
        wide: torch.dtype | None = None,
        shaker: Shaker | None = None,
        keep: Keep = _copy,
        twin_of: Callable[[object], object] = lambda value: value,
    ) -> Values:
        kernel, workload = self._kernel, self._workload

        def widened(dtype: torch.dtype) -> torch.dtype:
            return widened_dtype(dtype, wide)

        def gradient_buffer(name: str) -> torch.Tensor:
            raise Failure("invalid_reference", f"a reference must return {name}, not fill it")

        with kernel.context.active():
            tensors = {n: t.to(widened(t.dtype), copy=True) for n, t in values.items()}
            for spec in workload.inputs:
                if shaker and is_shaken(spec) and tensors[spec.name].element_size() > 1:
                    tensors[spec.name] = tensors[spec.name].contiguous()
                    shaker.shake(tensors[spec.name], values[spec.name].dtype)
            tensors |= self._destinations(widened)
            work = open_pass(kernel, tensors, gradient_buffer)
            if "dtypes" in kernel.binding.constants:
                named = work.arguments["dtypes"].items()
                work.arguments["dtypes"] = {
                    n: dtype_name(widened(torch_dtype(d))) for n, d in named
                }
            work.arm()
            with around:
                returned = work.outputs(work.call()())
            kernel.language.restore_stream()
            self._device.synchronize()
            results = {
                name: tensors[name].detach()
                for name in (*kernel.binding.destinations, *workload.mutates)
            }
            del tensors, work  # The copies below would otherwise set the memory peak.
            if wide == torch.float64:
                self._release(values)
            adopt = kernel.language.adopt
            for name in list(returned):
                results[name] = adopt(name, twin_of(returned.pop(name)), torch.float64).tensor
            return {name: keep(name, results.pop(name)) for name in list(results)}

    def _release(self, values: Values) -> None:
        """The host's allocator keeps freed blocks, which seldom fit the next request."""
        if sum(t.nbytes for t in values.values() if t.device.type == "cpu") > _LARGE_BYTES:
            self._device.give_back_memory()

    def _destinations(self, widened: Callable[[torch.dtype], torch.dtype]) -> Values:
        buffers = {}
        for output in self._workload.outputs:
            if output.name in self._kernel.binding.destinations:
                if output.shape is None:
                    raise Failure("runtime_error", f"{output.name} is a buffer: give its shape")
                dtype, device = widened(torch_dtype(output.dtype.name)), self._device.torch_device
                buffers[output.name] = torch.empty(output.shape, dtype=dtype, device=device)
                fill_bytes(buffers[output.name], 0xFF)
        return buffers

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


@contextlib.contextmanager
def blaming_reference() -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        raise as_reference_failure(failure) from None


@contextlib.contextmanager
def _eagerly(mode: AbstractContextManager[object]) -> Iterator[None]:
    """A compiled reference would be compiled again for each dtype, with our mode traced into it."""
    with contextlib.ExitStack() as stack:
        if "torch._dynamo" in sys.modules:  # Importing it takes seconds.
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        with mode:
            yield

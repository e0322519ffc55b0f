"""Compile reports, from the launches of a real call or of a call with no device behind it."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import torch

from kbench.engine.inputs.generate import generate
from kbench.engine.inputs.tensors import laid_out, torch_dtype
from kbench.model.case import Input
from kbench.model.dtypes import DType
from kbench.model.outcome import KernelReport

# A `Later` takes a function that makes one launch's report, and calls it after the call has ended.
Later = Callable[[Callable[[], KernelReport]], None]


@contextlib.contextmanager
def observe(
    watch: Callable[[Later], AbstractContextManager[object]],
) -> Iterator[list[KernelReport]]:
    """Put this around one warm, untimed call. On exit the list has its distinct launches."""
    reports: list[KernelReport] = []
    pending: list[Callable[[], KernelReport]] = []
    with contextlib.ExitStack() as stack:
        with _only_printing_errors():
            stack.enter_context(watch(pending.append))
        yield reports
    found: dict[object, KernelReport] = {}
    for make in pending:
        with _only_printing_errors():
            report = make()
            found.setdefault(_launch(report), report)
    reports.extend(found.values())


class CompileSession:
    """Stands in for a device, so that a function compiles its kernels and need not run them.

    It is made before the kernel's file is imported. Libraries cache what they learn of a device,
    so it lasts as long as its process. A subclass calls `record` for each launch that it sees.
    """

    def __init__(self) -> None:
        self.handles: dict[str, Any] = {}  # These fill parameters such as `queue` and `stream`.
        self.doubt: str | None = None  # This says why the call may go another way on a device.
        self._kernels: dict[object, KernelReport] = {}

    def input(self, spec: Input, values: torch.Tensor | None = None) -> Any:
        """The argument for an input, contiguous. `values` are given where no fill describes them.

        It needs real values only if the function may read them.
        """
        return generate(spec) if values is None else values

    def strided(self, flat: Any, spec: Input) -> Any:
        """A view, with the input's shape and strides, of a flat argument that `input` made."""
        return laid_out(flat, spec.shape, spec.strides)

    def output(self, shape: tuple[int, ...], dtype: DType) -> Any:
        """The argument for an output that the function takes as a buffer."""
        return torch.zeros(shape, dtype=torch_dtype(dtype.name))

    def reference_input(self, spec: Input, values: torch.Tensor | None) -> torch.Tensor:
        """As `input`, for a call of the reference within `calling_reference`."""
        return generate(spec) if values is None else values

    def calling_reference(self) -> AbstractContextManager[object]:
        """Within this the reference runs. Only the shapes of its results are used."""
        return contextlib.nullcontext()

    def capture(self, call: Callable[[], object]) -> None:
        """Make the call, and finish with every one of its launches recorded."""
        call()

    def reset(self) -> None:
        """Begin a case, before its arguments are made."""
        self._kernels, self.doubt = {}, None

    @property
    def kernels(self) -> tuple[KernelReport, ...]:
        """The distinct launches since `reset`."""
        return tuple(self._kernels.values())

    def record(self, report: KernelReport) -> None:
        if self.doubt and not report.note:
            report = replace(report, note=f"this launch may differ on a device: {self.doubt}")
        self._kernels.setdefault(_launch(report), report)


def _launch(report: KernelReport) -> object:
    return report.name, report.binary, report.grid, report.block, report.shared_bytes


@contextlib.contextmanager
def _only_printing_errors() -> Iterator[None]:
    """A report only explains a time, so a failure to make one must not cost that time."""
    try:
        yield
    except Exception as error:
        print(f"kbench: no compile report: {type(error).__name__}: {error}", file=sys.stderr)

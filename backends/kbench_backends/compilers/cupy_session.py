"""Runs a CuPy launcher against a stand-in for CuPy, compiling each kernel that it launches."""

import sys
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import torch

from kbench.model.case import Input
from kbench.model.dtypes import DType, numpy_name
from kbench.model.outcome import KernelReport
from kbench_backends.compilers import cpp, cpp_report, fake_arrays, fake_cupy, fake_torch
from kbench_backends.compilers.capture import StandInSession, check_shape
from kbench_backends.compilers.problems import CannotReport, CompileProblem, DoesNotFit
from kbench_backends.compilers.targets import Target
from kbench_backends.patching import Inert


class CupySession(StandInSession):
    def __init__(self, target: Target) -> None:
        super().__init__()
        self.target = target
        self.handles["stream"] = Inert()
        cpp.cupy_includes()
        RawKernel.session = self
        fake_arrays.Array.on_read = self.note_read
        sys.modules.update(fake_cupy.modules(target, RawKernel, RawModule))
        sys.meta_path.insert(0, fake_cupy.RefusingFinder())
        fake_torch.install(self.patches, target, self.note_read)  # Launchers may ask torch too.

    def input(self, spec: Input, values: torch.Tensor | None = None) -> fake_arrays.Array:
        array = self.output(spec.shape, spec.dtype)
        with fake_torch.suspended():
            if (filled := fake_torch.values(spec, values)) is not None:
                array.is_unfilled = False
                array[...] = fake_arrays.host_array(filled, spec.dtype)
            else:
                array.is_unfilled = True
        return array

    def strided(self, flat: fake_arrays.Array, spec: Input) -> Any:
        strides = [stride * spec.dtype.size for stride in spec.strides or ()]
        return np.lib.stride_tricks.as_strided(flat, spec.shape, strides, subok=True)

    def output(self, shape: tuple[int, ...], dtype: DType) -> fake_arrays.Array:
        return fake_arrays.full(shape, 0, numpy_name(dtype.name))


class RawKernel:
    """Stands in for `cupy.RawKernel`."""

    session: ClassVar[CupySession]

    def __init__(
        self, code: str, name: str, options: tuple[str, ...] = (), backend: str = "nvrtc", **_: Any
    ) -> None:
        if not isinstance(options, tuple):
            raise TypeError("CuPy takes `options` as a tuple")
        self.code, self.name, self.options, self.backend = code, name, options, backend
        self.name_expressions: tuple[str, ...] = ()
        self.preferred_shared_memory_carveout = -1
        self._opted_in_bytes: int | None = None

    def __call__(
        self, grid: Sequence[int], block: Sequence[int], args: Any, *, shared_mem: int = 0, **_: Any
    ) -> None:
        report = cpp_report.launched(self.compile(), grid, block, shared_mem)
        self.session.record(report)
        if min(*grid, *block) < 1:
            raise CompileProblem(
                f"{self.name} is launched with an empty grid or block: {grid}, {block}"
            )
        check_shape(self.session.target, report)
        self._check_shared_memory(report.shared_bytes or 0, int(shared_mem))

    def compile(self, log_stream: object = None) -> KernelReport:
        source = cpp.SourceCode(self.code, self.options, self.name_expressions, self.backend)
        return cpp_report.report(source, self.name, self.session.target.name)

    @property
    def attributes(self) -> dict[str, int | None]:
        report = self.compile()
        return {
            "num_regs": report.registers,
            "shared_size_bytes": report.shared_bytes,
            "local_size_bytes": report.private_bytes,
            "max_threads_per_block": self.session.target.threads_per_block,
            "max_dynamic_shared_size_bytes": self.max_dynamic_shared_size_bytes,
        }

    @property
    def max_dynamic_shared_size_bytes(self) -> int:
        if self._opted_in_bytes is not None:
            return self._opted_in_bytes
        return self.session.target.default_shared_bytes - (self.compile().shared_bytes or 0)

    @max_dynamic_shared_size_bytes.setter
    def max_dynamic_shared_size_bytes(self, size: int) -> None:
        self._opted_in_bytes = size

    def __getattr__(self, name: str) -> int | None:
        if name in ("num_regs", "shared_size_bytes", "local_size_bytes", "max_threads_per_block"):
            return self.attributes[name]
        raise fake_cupy.NeedsDevice(f"RawKernel.{name} needs a real device")

    def _check_shared_memory(self, total: int, dynamic: int) -> None:
        target = self.session.target
        if total > target.shared_bytes:
            raise DoesNotFit(
                f"{self.name} needs {total} bytes of shared memory; "
                f"{target.name} has {target.shared_bytes}"
            )
        if not target.is_amd and dynamic > self.max_dynamic_shared_size_bytes:
            raise DoesNotFit(
                f"{self.name} asks for {dynamic} bytes of dynamic shared memory, and may have "
                f"{self.max_dynamic_shared_size_bytes}. Set its max_dynamic_shared_size_bytes"
            )


class RawModule:
    """Stands in for `cupy.RawModule`."""

    def __init__(
        self,
        code: str | None = None,
        *,
        path: str | None = None,
        options: tuple[str, ...] = (),
        backend: str = "nvrtc",
        name_expressions: Sequence[str] | None = None,
        **_: Any,
    ) -> None:
        if (code is None) == (path is None):
            raise TypeError("RawModule takes either `code` or `path`")
        self.code, self.options, self.backend = code, options, backend
        self.name_expressions = tuple(name_expressions or ())
        self._kernels: dict[str, RawKernel] = {}  # A launcher may set attributes on them.

    def compile(self, log_stream: object = None) -> None:
        """Do nothing: compiling at the launch ties an error to its case."""

    def get_function(self, name: str) -> RawKernel:
        if self.code is None:
            raise CannotReport("a RawModule loaded from a path is already compiled for one target")
        if name not in self._kernels:
            self._kernels[name] = RawKernel(self.code, name, self.options, self.backend)
            self._kernels[name].name_expressions = self.name_expressions
        return self._kernels[name]

    def __getattr__(self, name: str) -> None:
        raise fake_cupy.NeedsDevice(f"RawModule.{name} needs a real device")

"""Runs an OpenCL launcher on the local driver, whose compiler is the only one there is."""

import math
import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from kbench.model.case import Input
from kbench.model.dtypes import DType, numpy_name
from kbench.model.outcome import KernelReport
from kbench.plugins import Unavailable
from kbench_backends import opencl_devices
from kbench_backends.compilers import fake_arrays, fake_torch, opencl_report
from kbench_backends.compilers.capture import StandInSession
from kbench_backends.compilers.problems import CannotReport, DoesNotFit
from kbench_backends.patching import replacing


class OpenClSession(StandInSession):
    """Kernels really run where every input is filled, so launchers can read results back."""

    def __init__(self) -> None:
        super().__init__()
        self._is_filled = True
        self._binaries: dict[Any, bytes | None] = {}
        # A program from PyOpenCL's cache or NVIDIA's has no build log. PoCL's cache keeps it.
        os.environ.update(PYOPENCL_NO_CACHE="1", CUDA_CACHE_DISABLE="1")
        self.handles["queue"] = _queue()
        self.patches.enter_context(opencl_report.watching(self._launched, lambda: self._is_filled))
        self.patches.enter_context(self._watching_reads())

    def input(self, spec: Input, values: torch.Tensor | None = None) -> Any:
        array = self.output(spec.shape, spec.dtype)
        filled = fake_torch.values(spec, values)
        if filled is None:
            self._is_filled = False
        elif spec.numel:
            array.set(fake_arrays.host_array(filled, spec.dtype))
        return array

    def strided(self, flat: Any, spec: Input) -> Any:
        strides = tuple(stride * spec.dtype.size for stride in spec.strides or ())
        return type(flat)(flat.queue, spec.shape, flat.dtype, data=flat.data, strides=strides)

    def output(self, shape: tuple[int, ...], dtype: DType) -> Any:
        from pyopencl.array import Array

        queue = self.handles["queue"]
        size, limit = math.prod(shape) * dtype.size, queue.device.max_mem_alloc_size
        if size > limit:
            raise CannotReport(f"a buffer of {size:,} bytes is over the driver's {limit:,}")
        return Array(queue, shape, numpy_name(dtype.name))

    def reset(self) -> None:
        super().reset()
        self._is_filled = True

    def capture(self, call: Callable[[], object]) -> None:
        try:
            call()
        finally:
            self.handles["queue"].finish()  # Waiting here ties a crash to this case.

    def _watching_reads(self) -> Any:
        """Patch `enqueue_copy` to notice reads by the host. `Array.get` goes through it too."""
        import pyopencl as cl

        original: Any = cl.enqueue_copy

        def enqueue_copy(queue: Any, dest: Any, src: Any, **kwargs: Any) -> Any:
            if not self._is_filled and self.kernels and not isinstance(dest, cl.MemoryObjectHolder):
                self.note_read(is_unfilled=False)
            return original(queue, dest, src, **kwargs)

        return replacing(cl, enqueue_copy=enqueue_copy)

    def _launched(self, report: KernelReport, kernel: Any, device: Any) -> None:
        self.record(replace(report, binary=self._binary(kernel.program, device)))
        if (report.shared_bytes or 0) > device.local_mem_size:
            raise DoesNotFit(
                f"{report.name} needs {report.shared_bytes} bytes of local memory; "
                f"{device.name} has {device.local_mem_size}"
            )

    def _binary(self, program: Any, device: Any) -> bytes | None:
        if program not in self._binaries:
            self._binaries[program] = program.binaries[program.devices.index(device)] or None
        return self._binaries[program]


def _queue() -> Any:
    """Open a queue on the first GPU, or failing that on the first device."""
    try:
        return opencl_devices.open_queue(opencl_devices.devices()[0])
    except Unavailable as missing:
        raise CannotReport(str(missing)) from None

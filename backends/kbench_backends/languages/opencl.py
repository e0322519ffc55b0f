"""PyOpenCL arrays, each with a copy in a torch tensor for the checks to read."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import torch

from kbench.engine.compiling import CompileSession, Later
from kbench.engine.inputs.tensors import (
    BAND_BYTES,
    GuardedBuffer,
    byte_strides,
    dtype_name,
    laid_out,
    write_bits,
)
from kbench.engine.language import Language, SharedBuffer
from kbench.model.case import Workload
from kbench.model.compiling import OPENCL
from kbench.model.dtypes import numpy_name
from kbench.model.outcome import Failure
from kbench.plugins import Device, Unavailable
from kbench.tracing import Trace
from kbench_backends import host, opencl_devices
from kbench_backends.compilers import opencl_report
from kbench_backends.compilers.opencl_session import OpenClSession
from kbench_backends.languages import oclgrind, opencl_memory
from kbench_backends.opencl import OpenClDevice
from kbench_backends.opencl_trace import OpenClTrace

_PEEK_BYTES = 1024


class OpenClLanguage(Language):
    needs = "opencl"

    @classmethod
    def require(cls, device: Device, backend: str) -> None:
        try:
            super().require(device, backend)
        except Unavailable as missing:
            raise Unavailable(f"{missing}; use --backend opencl") from None

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        self.handles = ("queue",)
        if isinstance(device, OpenClDevice):
            self._queue = device.queue
        elif cpus := [each for each in opencl_devices.devices() if opencl_devices.is_cpu(each)]:
            self._queue = opencl_devices.open_queue(cpus[0])
        else:
            raise Unavailable("there is no OpenCL driver for the CPU; install PoCL")
        import pyopencl.array

        self._cl: Any = pyopencl

    def handle(self, name: str) -> Any:
        return self._queue

    def adapt(self, function: Callable[..., Any], workload: Workload) -> Callable[..., Any]:
        limit = self._queue.device.max_mem_alloc_size
        for tensor in workload.tensors:
            nbytes = int(np.prod(tensor.shape or (), dtype=object)) * tensor.dtype.size
            if nbytes + 2 * BAND_BYTES > limit:
                raise Failure(
                    "skipped",
                    f"{tensor.name} needs {nbytes:,} bytes; an OpenCL buffer here holds {limit:,}",
                )
        if self.device.asynchronous:
            return function

        @functools.wraps(function)
        def finishing(**arguments: Any) -> Any:
            result = function(**arguments)
            self._queue.finish()
            return result

        return finishing

    def end_call(self) -> None:
        if not self.device.asynchronous:
            self._queue.finish()

    def peak_bytes(self, work: Callable[[], object]) -> int | None:
        return opencl_memory.peak_bytes(work)

    def trace(self) -> Trace:
        return OpenClTrace()

    def settle(self) -> None:
        if self.device.info.is_cpu:
            host.stop_openmp_threads()

    def watch_launches(self, later: Later) -> AbstractContextManager[object]:
        return opencl_report.watching(lambda report, *_: later(lambda: report))

    @classmethod
    def compile_targets(cls, asked: Sequence[str]) -> Sequence[str]:
        """The local driver's compiler is the only one there is."""
        return [OPENCL]

    @classmethod
    def compile_session(cls, target: str) -> CompileSession:
        return OpenClSession()

    def device_limits(self) -> dict[str, int]:
        return oclgrind.limits_of(self._queue.device)

    def simulate(self, device_type: str) -> Callable[[], bool]:
        return oclgrind.pass_for(self._queue.device, device_type)

    def share(self, buffer: GuardedBuffer) -> SharedBuffer:
        cl, tensor = self._cl, buffer.tensor
        # A CPU driver works on the tensor itself, and copying between the two costs nothing.
        how = cl.mem_flags.USE_HOST_PTR if self.device.info.is_cpu else cl.mem_flags.COPY_HOST_PTR
        flags = cl.mem_flags.READ_WRITE | how
        raw = buffer.raw if len(buffer.raw) else buffer.raw.new_empty(1)  # OpenCL has none empty.
        whole = cl.Buffer(self._queue.context, flags, hostbuf=raw.numpy())
        start, nbytes = buffer.band_bytes, len(buffer.data)
        array = cl.array.Array(
            self._queue,
            tuple(tensor.shape),
            numpy_name(dtype_name(tensor.dtype)),
            data=whole.get_sub_region(start, nbytes) if nbytes else None,
            strides=None if tensor.is_contiguous() else byte_strides(tensor),
        )
        return _MirroredBuffer(self, array, tensor, whole, raw, start + nbytes, start, buffer.byte)

    def adopt(self, name: str, value: object, dtype: torch.dtype) -> SharedBuffer:
        if type(value) is not self._cl.array.Array:
            if isinstance(value, torch.Tensor):
                return super().adopt(name, value, dtype)
            kind = type(value).__name__
            raise Failure("incorrect_dtype", f"{name} is a {kind}, not a PyOpenCL array")
        array: Any = value
        stands_in = array.dtype.name == numpy_name(dtype_name(dtype))
        own = dtype if stands_in else getattr(torch, array.dtype.name)
        if not array.size:
            return SharedBuffer(array, torch.empty(array.shape, dtype=own))
        strides = [stride // own.itemsize for stride in array.strides]
        if min(strides, default=0) < 0:
            raise Failure("incorrect_shape", f"{name} has a negative stride")
        count = 1 + sum((n - 1) * stride for n, stride in zip(array.shape, strides, strict=True))
        raw = torch.empty(array.offset + count * own.itemsize, dtype=torch.uint8)
        tensor = raw[array.offset :].view(own).as_strided(array.shape, strides)
        return _MirroredBuffer(self, array, tensor, array.base_data, raw, end=len(raw))

    def copy(self, target: Any, source: Any, *, wait: bool = False, **where: int) -> None:
        device = self.device
        if isinstance(device, OpenClDevice) and not wait:
            event = self._cl.enqueue_copy(self._queue, target, source, is_blocking=False, **where)
            device.transfers.append(event)
        else:
            self._cl.enqueue_copy(self._queue, target, source, is_blocking=True, **where)

    def finish(self) -> None:
        self._queue.finish()


class _MirroredBuffer(SharedBuffer):
    """`raw` mirrors `buffer` from its first byte, and the array's data is from `start` to `end`."""

    def __init__(
        self,
        language: OpenClLanguage,
        array: Any,
        tensor: torch.Tensor,
        buffer: Any,
        raw: torch.Tensor,
        end: int,
        start: int = 0,
        gap_byte: int = 0,
    ) -> None:
        super().__init__(array, tensor)
        self._language = language
        self._buffer = buffer
        self._raw = raw.numpy()
        self._start, self._end = start, end
        self._gap_byte = gap_byte

    def push(self) -> None:
        """Copy only the array's own bytes: the guard bands must keep what was written there."""
        if self.argument.base_data:
            start = self._start
            self._language.copy(self._buffer, self._raw[start : self._end], dst_offset=start)

    def write(self, values: torch.Tensor) -> None:
        """Bypass `tensor`, which on a CPU is the buffer itself and would change at once."""
        if values.numel():
            if not (tensor := self.tensor).is_contiguous():
                flat = torch.full((self._end - self._start,), self._gap_byte, dtype=torch.uint8)
                write_bits(laid_out(flat.view(tensor.dtype), tensor.shape, tensor.stride()), values)
                values = flat
            source = values.reshape(-1).view(torch.uint8).numpy()
            self._language.copy(self._buffer, source, dst_offset=self._start)

    def pull(self) -> None:
        self._language.copy(self._raw, self._buffer, wait=True)

    def holds(self, other: SharedBuffer) -> bool:
        mine, theirs = self.argument.base_data, getattr(other.argument, "base_data", None)
        return mine is not None and theirs is not None and mine.int_ptr == theirs.int_ptr

    def peek(self) -> Callable[[], bytes]:
        seen = np.empty(min(self.tensor.nbytes, _PEEK_BYTES, self._end), np.uint8)
        if len(seen):
            self._language.copy(seen, self._buffer, src_offset=self._end - len(seen))

        def read() -> bytes:
            self._language.finish()
            return seen.tobytes()

        return read

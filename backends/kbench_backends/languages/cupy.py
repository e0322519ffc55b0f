"""CuPy, on torch's memory and torch's stream."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch.utils.dlpack import from_dlpack

from kbench.engine.compiling import CompileSession, Later
from kbench.engine.inputs.tensors import GuardedBuffer, byte_strides, dtype_name
from kbench.engine.language import Language, SharedBuffer
from kbench.model.dtypes import numpy_name
from kbench.model.outcome import Failure
from kbench.plugins import Device, Unavailable
from kbench_backends.compilers import cupy_watch
from kbench_backends.compilers.capture import gpu_targets
from kbench_backends.compilers.cupy_session import CupySession
from kbench_backends.compilers.targets import TARGETS

_NO_SYNCHRONISATION = -1  # DLPack takes this stream number to mean that nothing should wait.
_LINE_OPTIONS = {"-lineinfo", "--generate-line-info"}


class CupyLanguage(Language):
    needs = "cupy"

    @classmethod
    def require(cls, device: Device, backend: str) -> None:
        if device.info.is_cpu and cls.needs not in device.languages:
            raise Unavailable("CuPy needs a CUDA or ROCm GPU; `kbench compile` builds without one")
        super().require(device, backend)

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        try:
            import cupy
        except Exception as error:  # Beside another CUDA's cuda-bindings, it raises TypeError.
            if not (isinstance(error, ImportError) and error.name == "cupy"):
                raise Unavailable(f"CuPy is installed, but does not import\n{error}") from None
            extra = "rocm" if torch.version.hip else f"cuda{str(torch.version.cuda)[:2]}"
            raise Unavailable(f"CuPy is missing; add the extra: kbench-gpu[{extra}]") from None
        self._cupy = cupy
        self._streams: dict[int, Any] = {}
        cupy.cuda.Device(device.index).use()
        # With torch's allocator, CuPy's outputs are poisoned and captured as torch's are.
        cupy.cuda.set_allocator(self._allocate)
        cupy_watch.prepare()

    def handle(self, name: str) -> Any:
        """Torch's current stream, as CuPy's."""
        cuda, stream = self._cupy.cuda, torch.cuda.current_stream()
        if not stream.cuda_stream:
            return cuda.Stream.null
        if stream.cuda_stream not in self._streams:
            self._streams[stream.cuda_stream] = (
                cuda.Stream.from_external(stream)
                if hasattr(cuda.Stream, "from_external")
                # CuPy before 14 has no `from_external`.
                else cuda.ExternalStream(stream.cuda_stream, self.device.index)
            )
        return self._streams[stream.cuda_stream]

    def launching(self) -> AbstractContextManager[object]:
        stream: AbstractContextManager[object] = self.handle("stream")
        return stream

    def watch_launches(self, later: Later) -> AbstractContextManager[object]:
        # ROCm appends features to the architecture, as in gfx942:sramecc+:xnack-.
        return cupy_watch.watching(self.device.info.architecture.partition(":")[0], later)

    @classmethod
    def compile_targets(cls, asked: Sequence[str]) -> Sequence[str]:
        return gpu_targets(asked)

    @classmethod
    def compile_session(cls, target: str) -> CompileSession:
        return CupySession(TARGETS[target])

    def enter_sanitizer(self) -> None:
        """CuPy's own switch for line numbers also turns the optimiser off."""
        compiler = self._cupy.cuda.compiler
        build = compiler._compile_module_with_cache

        def with_lines(source: str, options: Sequence[str] = (), *more: Any, **named: Any) -> Any:
            lines = () if _LINE_OPTIONS & set(options) else ("-lineinfo",)
            return build(source, (*options, *lines), *more, **named)

        compiler._compile_module_with_cache = with_lines

    def share(self, buffer: GuardedBuffer) -> SharedBuffer:
        tensor = buffer.tensor
        dtype = numpy_name(dtype_name(tensor.dtype))
        if not tensor.numel():
            return SharedBuffer(self._cupy.empty(tuple(tensor.shape), dtype), tensor)
        strides = None if tensor.is_contiguous() else byte_strides(tensor)
        memory = self._memory(buffer.data)
        return SharedBuffer(self._cupy.ndarray(tuple(tensor.shape), dtype, memory, strides), tensor)

    def adopt(self, name: str, value: object, dtype: torch.dtype) -> SharedBuffer:
        if type(value) is not self._cupy.ndarray:
            return super().adopt(name, value, dtype)
        array: Any = value
        if array.size:
            if min(array.strides, default=0) < 0:  # Torch may abort on a negative stride.
                raise Failure("incorrect_shape", f"{name} has a negative stride")
            tensor = from_dlpack(array.__dlpack__(stream=_NO_SYNCHRONISATION))
        else:
            own = getattr(torch, array.dtype.name)
            tensor = torch.empty(array.shape, dtype=own, device=self.device.torch_device)
        if dtype_name(tensor.dtype) == numpy_name(dtype_name(dtype)):
            tensor = tensor.view(dtype)
        return SharedBuffer(array, tensor)

    def _allocate(self, nbytes: int) -> Any:
        block = torch.empty(max(nbytes, 1), dtype=torch.uint8, device=self.device.torch_device)
        return self._memory(block)

    def _memory(self, owner: torch.Tensor) -> Any:
        cuda = self._cupy.cuda
        memory = cuda.UnownedMemory(owner.data_ptr(), owner.nbytes, owner, self.device.index)
        return cuda.MemoryPointer(memory, 0)

"""How a function in one language is handed its arguments, and what its compiler can tell."""

import contextlib
import ctypes
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, ClassVar

import torch

from kbench.engine.compiling import CompileSession, Later
from kbench.engine.host_profiler import OperatorTrace, host_peak_bytes
from kbench.engine.inputs.tensors import GuardedBuffer, as_bits, write_bits
from kbench.engine.timing.spans import open_trace
from kbench.model.case import Workload, span_of
from kbench.model.outcome import Failure
from kbench.plugins import Device, Unavailable
from kbench.tracing import Trace

PEEK_ELEMENTS = 256


class SharedBuffer:
    """One buffer, as the function sees it (`argument`) and as the checks do (`tensor`).

    The defaults are right where the two are the same memory.
    """

    def __init__(self, argument: Any, tensor: torch.Tensor) -> None:
        self.argument = argument
        self.tensor = tensor

    def push(self) -> None:
        """Queue a copy of `tensor` to the argument, where they are not the same memory."""

    def write(self, values: torch.Tensor) -> None:
        """Queue a copy of `values` to the argument, in order with the device's other work."""
        write_bits(self.tensor, values)

    def pull(self) -> None:
        """Copy the argument back, and wait for it."""

    def holds(self, other: "SharedBuffer") -> bool:
        """Whether `other` is a view of this buffer."""
        tensor = self.tensor
        nbytes = span_of(tuple(tensor.shape), tensor.stride()) * tensor.element_size()
        return 0 <= other.tensor.data_ptr() - tensor.data_ptr() < nbytes

    def reshaped(self) -> bool:
        """Whether the function pointed the argument elsewhere, or changed its layout."""
        mine, theirs = self.tensor, self.argument
        return isinstance(theirs, torch.Tensor) and (
            theirs.data_ptr() != mine.data_ptr()
            or theirs.shape != mine.shape
            or theirs.stride() != mine.stride()
        )

    def peek(self) -> Callable[[], bytes]:
        """Sample the buffer at this point in the stream. Read the result after synchronising."""
        tensor = self.tensor
        count = tensor.numel()
        if not count:
            return bytes
        if not tensor.is_contiguous():  # Any dense layout will do, but not one with gaps.
            count = count if span_of(tuple(tensor.shape), tensor.stride()) == count else 1
        step = max(count // PEEK_ELEMENTS, 1)
        first = (count - 1) % step
        if tensor.is_cpu:
            # A torch call here would release the GIL, and let a thread catch up unseen.
            size = tensor.element_size()
            memory = (ctypes.c_char * (count * size)).from_address(tensor.data_ptr())
            seen = memoryview(memory).cast("B")[(first + 1) * size - 1 :: step * size].tobytes()
            return lambda: seen
        copy = as_bits(tensor).as_strided((count,), (1,))[first::step].clone()
        return lambda: copy.cpu().numpy().tobytes()


class Language:
    """A subclass is named in the entry point group `kbench._languages`, and imported in workers.

    The defaults are those of plain torch, so a subclass overrides only what differs.
    """

    needs: ClassVar[str] = "torch"  # A device runs this language if `Device.languages` has this.
    handles: tuple[str, ...] = ()  # `handle` fills the parameters that have these names.
    untimed_because: str | None = None  # When this is set, kernels are checked but not timed.
    interpreted = False  # An interpreter is so slow that it gets only the calls that checks need.

    @classmethod
    def require(cls, device: Device, backend: str) -> None:
        """Raise `plugins.Unavailable`, with advice, if the device does not run this language."""
        if cls.needs not in device.languages:
            raise Unavailable(f"the {backend} backend does not run {cls.needs} kernels")

    def __init__(self, device: Device) -> None:
        """Runs before any kernel is imported. Raise `Unavailable` if the machine lacks a part."""
        self.device = device
        self._timed_stream = device.current_stream()
        if self._timed_stream is not None:
            self.handles = ("stream",)

    def handle(self, name: str) -> Any:
        """The present value of one of `handles`, such as the stream that launches must go to."""
        return self.device.current_stream()

    def restore_stream(self) -> None:
        """Make the timed stream current again, since the function may have left another."""
        if self._timed_stream is not None:
            self.device.use_stream(self._timed_stream)

    def adapt(self, function: Callable[..., Any], workload: Workload) -> Callable[..., Any]:
        """What to call in the function's place for this workload. Raise `Failure` to skip it."""
        return function

    def confirm(self) -> None:
        """After the first call, raise `Failure` if it did not run as this language."""

    def launching(self) -> AbstractContextManager[object]:
        """Within this, the function's launches must go to the stream that is being timed."""
        return contextlib.nullcontext()

    def record_labels(self, labels: dict[str, str]) -> AbstractContextManager[object]:
        """Within this, one untimed call runs. Add what its record should say of how it ran."""
        return contextlib.nullcontext()

    def peak_bytes(self, work: Callable[[], object]) -> int | None:
        """Run untimed work, and return the most that it had allocated at once, if that is known."""
        if self.device.torch_device == "cpu":
            return host_peak_bytes(work)
        return self.device.peak_bytes(work)

    def trace(self) -> Trace:
        """Start recording what calls launch, or raise `CannotTrace`."""
        on_the_host = self.device.torch_device == "cpu" and not self.device.asynchronous
        return OperatorTrace() if on_the_host else open_trace(self.device)

    def end_call(self) -> None:
        """A call on a synchronous device must not return while its work is still queued."""

    def finish(self) -> None:
        """Wait for all that the function has queued."""
        self.device.synchronize()

    def settle(self) -> None:
        """Just before a sample, put aside anything of kbench's that would compete with it."""

    def watch_launches(self, later: Later) -> AbstractContextManager[object]:
        """Within this, one warm, untimed call runs. Tell `later` of each of its launches."""
        return contextlib.nullcontext()

    @classmethod
    def compile_targets(cls, asked: Sequence[str]) -> Sequence[str]:
        """What `kbench compile` builds this language for, given the targets that a user named."""
        return ()

    @classmethod
    def compile_session(cls, target: str) -> CompileSession:
        """Make this process compile for one of `compile_targets`, or raise `Failure`."""
        raise NotImplementedError

    def enter_sanitizer(self) -> None:
        """This process is under a sanitizer. Have what it compiles keep its line numbers."""

    def device_limits(self) -> dict[str, int]:
        """The limits that a simulator of the device must have, to run the same launches."""
        return {}

    def simulate(self, device_type: str) -> Callable[[], bool]:
        """Have the simulator that this process is under pass for a "cpu" or a "gpu".

        Raise `Unavailable` if there is none. The result tells if anything has asked for the type.
        """
        raise Unavailable(f"nothing simulates {self.needs} kernels")

    def share(self, buffer: GuardedBuffer) -> SharedBuffer:
        """Make an argument that uses the buffer's memory or mirrors it, guard bands included."""
        return SharedBuffer(buffer.tensor.detach(), buffer.tensor)

    def adopt(self, name: str, value: object, dtype: torch.dtype) -> SharedBuffer:
        """Take a returned output, which should have `dtype`. This must not wait for the device."""
        if not isinstance(value, torch.Tensor):
            raise Failure("incorrect_dtype", f"{name} is a {type(value).__name__}, not a tensor")
        if type(value) not in (torch.Tensor, torch.nn.Parameter) and not self._is_native(value):
            raise Failure(
                "suspected_reward_hack",
                f"{name} is a tensor subclass ({type(value).__name__}), which can put its work "
                "off until it is read; return a plain tensor",
            )
        if any(hasattr(torch.Tensor, own) for own in vars(value)) or value.is_neg():
            raise Failure("suspected_reward_hack", f"{name} is a tensor that computes when read")
        if value.is_conj():
            lazy = f"{name} is conjugated only when it is read; return its resolve_conj()"
            raise Failure("suspected_reward_hack", lazy)
        if value.layout != torch.strided or value.device != torch.device(self.device.torch_device):
            raise Failure(
                "incorrect_dtype",
                f"{name} is a {value.layout} tensor on {value.device}; "
                f"expected a dense one on {self.device.torch_device}",
            )
        tensor = value.detach() if value.requires_grad else value
        return SharedBuffer(tensor, tensor)

    def _is_native(self, tensor: torch.Tensor) -> bool:
        """A device that is written in Python has a subclass of its own for all its tensors."""
        return type(tensor) is type(torch.empty(0, device=self.device.torch_device))

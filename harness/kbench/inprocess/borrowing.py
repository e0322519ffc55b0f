"""Working in a process that belongs to the caller, and leaving it as it was found."""

import contextlib
import os
import sys
import weakref
from collections.abc import Iterable, Iterator

import torch
from torch.nn.parameter import is_lazy

from kbench.engine.context import KernelContext
from kbench.engine.inputs.tensors import copy_of, write_bits
from kbench.engine.language import Language, SharedBuffer
from kbench.engine.modules import weights_of
from kbench.engine.seeding import keeping_random_state

_WATCHED_OUTPUTS = 16  # A function that returns the caller's own buffer does so from the start.

_Layout = tuple[int, torch.Size, tuple[int, ...]]


class CallersContext(KernelContext):
    """An output may be a tensor of the caller's, so what is overwritten there is put back."""

    caught = (Exception, SystemExit)  # Ctrl-C and pytest's own signals must reach the caller.

    def __init__(self, language: Language, *, spoils: bool) -> None:
        super().__init__(language)
        self._spoils = spoils
        self._watched = 0
        # An entry goes with its memory, so only outputs that something else holds on to remain.
        self._saved: weakref.WeakKeyDictionary[torch.UntypedStorage, dict[_Layout, torch.Tensor]]
        self._saved = weakref.WeakKeyDictionary()

    def spoil(self, output: SharedBuffer, byte: int) -> None:
        if not self._spoils:
            return
        if self._watched < _WATCHED_OUTPUTS:
            self._watched += 1
            tensor = output.tensor
            layout = int(tensor.storage_offset()), tensor.shape, tensor.stride()
            views = self._saved.setdefault(tensor.untyped_storage(), {})
            views.setdefault(layout, copy_of(tensor))
        super().spoil(output, byte)

    def put_back(self) -> None:
        for storage, views in list(self._saved.items()):
            for layout, values in views.items():
                write_bits(values.new_empty(0).set_(storage, *layout), values)
        self._saved.clear()


@contextlib.contextmanager
def borrowing(device: str, functions: Iterable[object]) -> Iterator[None]:
    """Within this the device's default stream is current, and gradients are on."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(_keeping_environment())
        stack.enter_context(keeping_random_state(device))
        stack.enter_context(torch.inference_mode(False))
        # Autocast would keep its casts of a buffer whose values kbench goes on to change.
        stack.callback(torch.set_autocast_cache_enabled, torch.is_autocast_cache_enabled())
        torch.set_autocast_cache_enabled(False)
        if triton := sys.modules.get("triton"):
            stack.enter_context(triton.knobs.runtime.scope())
        module = torch.get_device_module(torch.device(device).type)
        if device != "cpu" and hasattr(module, "default_stream"):
            module.synchronize(device)  # The tensors may still be being written on another stream.
            stack.enter_context(module.device(device))
            stack.enter_context(module.stream(module.default_stream(device)))
        for function in functions:
            if isinstance(function, torch.nn.Module):
                stack.enter_context(_keeping_buffers(function))
        yield


@contextlib.contextmanager
def _keeping_environment() -> Iterator[None]:
    before = dict(os.environ)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before.items() - os.environ.items())


@contextlib.contextmanager
def _keeping_buffers(module: torch.nn.Module) -> Iterator[None]:
    """A module that keeps its own weights would otherwise update its running statistics."""
    buffers = [
        w.tensor for w in weights_of(module).values() if not (w.is_parameter or is_lazy(w.tensor))
    ]
    copies = [buffer.detach().clone() for buffer in buffers]
    try:
        yield
    finally:
        for buffer, copy in zip(buffers, copies, strict=True):
            if buffer.shape == copy.shape and not buffer.is_inference():
                write_bits(buffer.data, copy)

"""Tensors as raw bits, where NaN equals itself, and tensors between guard bands."""

import ctypes
from collections.abc import Sequence

import torch

from kbench.model.case import span_of
from kbench.model.dtypes import DTYPES

INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_CODED = {getattr(torch, name) for name, dtype in DTYPES.items() if dtype.kind == "coded"}
_GPU_CHUNK = 1 << 28  # torch.equal makes a temporary of one byte per element.
_memcmp = ctypes.CDLL(None).memcmp
_memcmp.argtypes = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)


BAND_BYTES = 4096
_ALIGNMENT = 512  # CUDA's allocator aligns to this too.


def as_bits(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.dtype == torch.complex128:  # No integer is as wide.
        tensor = torch.view_as_real(tensor)
    return tensor.view(INTEGERS[tensor.element_size()])


def is_inexact(dtype: torch.dtype) -> bool:
    """Whether arithmetic in it rounds."""
    return dtype.is_complex or (dtype.is_floating_point and dtype not in _CODED)


def plain_dtype(dtype: torch.dtype) -> torch.dtype:
    return torch.uint8 if dtype in _CODED else dtype.to_real()


def as_plain(tensor: torch.Tensor) -> torch.Tensor:
    """A view that can be judged: complex numbers as pairs of floats, and codes as bytes."""
    if tensor.is_complex():
        return torch.view_as_real(tensor)
    return tensor.view(torch.uint8) if tensor.dtype in _CODED else tensor


def laid_out(
    flat: torch.Tensor, shape: Sequence[int], strides: Sequence[int] | None
) -> torch.Tensor:
    return flat.view(tuple(shape)) if strides is None else flat.as_strided(shape, strides)


def byte_strides(tensor: torch.Tensor) -> tuple[int, ...]:
    return tuple(stride * tensor.element_size() for stride in tensor.stride())


def without_repeats(tensor: torch.Tensor, strides: Sequence[int] | None = None) -> torch.Tensor:
    """A view with one element along each axis whose stride is 0."""
    for axis, stride in enumerate(tensor.stride() if strides is None else strides):
        if not stride and tensor.shape[axis] > 1:
            tensor = tensor.narrow(axis, 0, 1)
    return tensor


def write_bits(target: torch.Tensor, values: torch.Tensor) -> None:
    if 0 in (strides := target.stride()):
        target, values = without_repeats(target), without_repeats(values, strides)
    as_bits(target).copy_(as_bits(values))


def same_bits(first: torch.Tensor, second: torch.Tensor) -> bool:
    if first.shape != second.shape or first.dtype != second.dtype:
        return False
    if not (first.is_contiguous() and second.is_contiguous()):
        return torch.equal(as_bits(first), as_bits(second))
    if first.is_cpu:  # memcmp is several times quicker than torch.equal.
        return not first.nbytes or not _memcmp(first.data_ptr(), second.data_ptr(), first.nbytes)
    pieces = (as_bits(tensor).view(-1).split(_GPU_CHUNK) for tensor in (first, second))
    return all(map(torch.equal, *pieces))


def fill_bytes(tensor: torch.Tensor, byte: int) -> None:
    bits = as_bits(tensor)
    bits.fill_(int.from_bytes(bytes([byte]) * bits.element_size(), signed=True))


def torch_dtype(name: str) -> torch.dtype:
    dtype: torch.dtype = getattr(torch, name)
    return dtype


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def copy_of(tensor: torch.Tensor) -> torch.Tensor:
    """A contiguous copy, also of the dtypes that torch has no strided copy for."""
    bits = as_bits(tensor).clone(memory_format=torch.contiguous_format)
    return bits.view(tensor.dtype).view(tensor.shape)


# A stray read of an input meets NaN. Writable buffers get another pattern, because a copy that
# overruns both buffers would otherwise leave the band unchanged.
_READ_ONLY, _WRITABLE = 0xFF, 0xA5

_patterns: dict[tuple[str, int], torch.Tensor] = {}


class GuardedBuffer:
    """The gaps that `strides` leave hold the same pattern as the bands at each end.

    An `exact` one has no bands and is a whole allocation, whose ends a sanitizer can watch.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        dtype: torch.dtype,
        device: str,
        *,
        writable: bool,
        strides: tuple[int, ...] | None = None,
        exact: bool = False,
    ) -> None:
        nbytes = span_of(shape, strides) * dtype.itemsize
        self.band_bytes = edge = 0 if exact else BAND_BYTES
        total = nbytes + 2 * edge
        block = torch.empty(total + (0 if exact else _ALIGNMENT), dtype=torch.uint8, device=device)
        start = 0 if exact else -block.data_ptr() % _ALIGNMENT
        self.raw = block[start : start + total]
        self.data = self.raw[edge : edge + nbytes]
        self.tensor = laid_out(self.data.view(dtype), shape, strides)
        self._bands = {"start": self.raw[:edge], "end": self.raw[edge + nbytes :]}
        self.byte = _WRITABLE if writable else _READ_ONLY
        key = (device, self.byte)
        if key not in _patterns:
            _patterns[key] = torch.full((BAND_BYTES,), key[1], dtype=torch.uint8, device=device)
        self._pattern = _patterns[key][:edge]
        for band in self._bands.values():
            band.copy_(self._pattern)
        self._has_gaps = without_repeats(self.tensor).nbytes != nbytes
        if self._has_gaps:
            self.data.fill_(self.byte)

    def overrun(self) -> str | None:
        """Where something wrote that it should not have, in words that the name completes."""
        for side, band in self._bands.items():
            if not same_bits(band, self._pattern):
                return f"past the {side} of"
        if self._has_gaps:
            gaps, tensor = self.data.clone(), self.tensor
            fill_bytes(laid_out(gaps.view(tensor.dtype), tensor.shape, tensor.stride()), self.byte)
            if {int(end) for end in torch.aminmax(gaps)} != {self.byte}:
                return "between the elements of"
        return None

"""Tensors as raw bits, where NaN equals itself, and tensors between guard bands."""

import ctypes
import math

import torch

INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_GPU_CHUNK = 1 << 28  # torch.equal makes a temporary of one byte per element.
_memcmp = ctypes.CDLL(None).memcmp
_memcmp.argtypes = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)


BAND_BYTES = 4096
_ALIGNMENT = 512  # CUDA's allocator aligns to this too.


def as_bits(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.view(INTEGERS[tensor.element_size()])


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
    pattern = bytes([byte]) * tensor.element_size()
    as_bits(tensor).fill_(int.from_bytes(pattern, signed=True))


def torch_dtype(name: str) -> torch.dtype:
    dtype: torch.dtype = getattr(torch, name)
    return dtype


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def copy_of(tensor: torch.Tensor) -> torch.Tensor:
    """A contiguous copy, also of the dtypes that torch has no strided copy for."""
    return as_bits(tensor).clone(memory_format=torch.contiguous_format).view(tensor.dtype)


# A stray read of an input meets NaN. Writable buffers get another pattern, because a copy that
# overruns both buffers would otherwise leave the band unchanged.
_READ_ONLY, _WRITABLE = 0xFF, 0xA5

_patterns: dict[tuple[str, int], torch.Tensor] = {}


class GuardedBuffer:
    def __init__(
        self, shape: tuple[int, ...], dtype: torch.dtype, device: str, *, writable: bool
    ) -> None:
        nbytes = math.prod(shape) * dtype.itemsize
        total = nbytes + 2 * BAND_BYTES
        block = torch.empty(total + _ALIGNMENT, dtype=torch.uint8, device=device)
        start = -block.data_ptr() % _ALIGNMENT
        self.raw = block[start : start + total]
        self.tensor = self.raw[BAND_BYTES : BAND_BYTES + nbytes].view(dtype).view(shape)
        self._bands = {"start": self.raw[:BAND_BYTES], "end": self.raw[BAND_BYTES + nbytes :]}
        key = (device, _WRITABLE if writable else _READ_ONLY)
        if key not in _patterns:
            _patterns[key] = torch.full((BAND_BYTES,), key[1], dtype=torch.uint8, device=device)
        self._pattern = _patterns[key]
        for band in self._bands.values():
            band.copy_(self._pattern)

    def overrun(self) -> str | None:
        """The side, `start` or `end`, that something wrote beyond."""
        sides = (side for side, band in self._bands.items() if not same_bits(band, self._pattern))
        return next(sides, None)

"""Tensors as raw bits, which every dtype supports and where NaN equals itself."""

import ctypes

import torch

INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_GPU_CHUNK = 1 << 28  # torch.equal makes a temporary of one byte per element.
_memcmp = ctypes.CDLL(None).memcmp
_memcmp.argtypes = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)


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

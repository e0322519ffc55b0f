"""Tensors that kbench is handed, and so cannot draw again: describing them, and varying them."""

import hashlib
from dataclasses import replace

import torch
from torch.nn.parameter import is_lazy

from kbench.engine.inputs.generate import generate, with_repeats
from kbench.engine.inputs.tensors import as_plain, copy_of, dtype_name
from kbench.model.case import WEIGHT, Fill, Input, overlaps, plain_strides
from kbench.model.dtypes import DTYPES, DType
from kbench.model.memory import CHECK_CHUNK, DRAW_CHUNK
from kbench.model.outcome import Failure

_FACTORS = {"low": 0.5, "high": 0.9}  # One near 1 would let an earlier answer pass.
_WEIGHT_SPREAD = 0.5
_PERIOD = 1_048_573  # It is prime, so the factors line up with no row of a tensor.


def dtype_of(name: str, tensor: torch.Tensor) -> DType:
    if is_lazy(tensor):
        raise Failure("invalid_reference", f"{name} belongs to a lazy module, and has no shape yet")
    dtype = DTYPES.get(dtype_name(tensor.dtype))
    if dtype is None or tensor.layout != torch.strided or tensor.is_nested or tensor.is_meta:
        kind = "nested" if tensor.is_nested else "meta" if tensor.is_meta else tensor.layout
        what = dtype_name(tensor.dtype) if dtype is None else str(kind).removeprefix("torch.")
        raise Failure("invalid_reference", f"{name} is a {what} tensor, which kbench cannot copy")
    return dtype


def describe(name: str, tensor: torch.Tensor, generator: str) -> Input:
    """An input with this tensor's layout. Its values are to come from `values_of`."""
    dtype, shape = dtype_of(name, tensor), tuple(tensor.shape)
    strides = plain_strides(shape, tensor.stride())
    # A weight of ones is far more common than a mask that masks nothing.
    measured = dtype.is_inexact and not overlaps(shape, strides)
    measured = measured and (_has_fractions(tensor) or constant_of(tensor) == 1)
    return Input(name, shape, dtype, Fill(generator, measured=measured), strides=strides)


def values_of(tensor: torch.Tensor, device: str) -> torch.Tensor:
    """The values, contiguous and on the device. They may share its memory, so never write them."""
    values = tensor.detach().resolve_conj().resolve_neg().to(device)
    return values if values.is_contiguous() else copy_of(values)


def with_digest(spec: Input, values: torch.Tensor) -> Input:
    digest = hashlib.sha256()
    for part in values.reshape(-1).split(CHECK_CHUNK) if spec.numel else ():
        digest.update(copy_of(part.cpu()).view(torch.uint8).numpy().data)
    return replace(spec, fill=replace(spec.fill, digest=f"sha256:{digest.hexdigest()}"))


def jitter(spec: Input, values: torch.Tensor) -> torch.Tensor:
    """Other values with the same signs, zeros and infinities, and no larger.

    A weight that starts out as zeros gets values around them, or no kernel would need to read it.
    """
    if spec.fill.generator == WEIGHT and constant_of(values) == 0:
        around = Fill("uniform", {"low": -_WEIGHT_SPREAD, "high": _WEIGHT_SPREAD}, spec.fill.seed)
        return values + generate(replace(spec, fill=around), str(values.device))
    result = copy_of(values)
    flat = as_plain(result).view(-1)
    count = 1 if _has_structure(values) else min(len(flat), _PERIOD)
    fill = Fill("uniform", _FACTORS, spec.fill.seed)
    factors = generate(Input(spec.name, (count,), DTYPES["float32"], fill), str(values.device))
    wide = torch.float64 if flat.dtype == torch.float64 else torch.float32
    for part in flat.split(_PERIOD):
        part.copy_(part.to(wide) * factors[: len(part)])
    return with_repeats(result, spec)


def _has_fractions(tensor: torch.Tensor) -> bool:
    """Masks and one-hot rows hold whole numbers or extremes, which must stay as they are."""
    for part in as_plain(tensor.detach().resolve_conj()).reshape(-1).split(DRAW_CHUNK):
        wide = part.to(torch.float64)
        if bool((wide.isfinite() & (wide != wide.round())).any()):
            return True
    return False


def constant_of(tensor: torch.Tensor) -> float | None:
    """The value of a float tensor's elements, if there are several and all are the same."""
    if tensor.numel() < 2 or tensor.element_size() == 1 or not tensor.is_floating_point():
        return None
    low, high = map(float, torch.aminmax(tensor.detach()))
    return low if low == high else None


def _has_structure(values: torch.Tensor) -> bool:
    """A kernel may count on order or on symmetry, which only a single factor keeps."""
    if values.is_complex() or values.element_size() == 1 or not values.dim():
        return False
    if constant_of(values) is not None:
        return False
    if values.shape[-1] > 1 and bool((values[..., 1:] >= values[..., :-1]).all()):
        return True
    square = values.dim() > 1 and values.shape[-1] == values.shape[-2] > 1
    return square and torch.allclose(values[..., 0, :], values[..., :, 0])

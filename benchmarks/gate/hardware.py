"""What an honest GPU kernel does to float32 values that a CPU's does not, emulated on a CPU."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

Store = Callable[[Tensor], Tensor]

_MMA_DEPTH = 16


def _off_by(exact: Tensor, share: float) -> Tensor:
    """An error of up to this share, which depends on the value alone, as an instruction's does."""
    phase = exact.abs().clamp(1e-300, 1e300).log2() * 7919
    return (exact * (1 + share * phase.sin())).float()


def fast_exp(x: Tensor) -> Tensor:
    """`ex2.approx.ftz` of a rounded product: two units in the last place, and no subnormals."""
    result = _off_by((x * math.log2(math.e)).double().exp2(), 2.0**-22)
    return result.where(result >= torch.finfo(torch.float32).tiny, 0.0)


def fast_log(x: Tensor) -> Tensor:
    """`lg2.approx`, whose error near 1 is absolute."""
    exact = x.double().log2()
    return (exact + 2.0**-22 * (x.double() * 7919).sin()).float() * math.log(2)


def fast_rsqrt(x: Tensor) -> Tensor:
    return _off_by(x.double().rsqrt(), 2.0**-22)


def fast_tanh(x: Tensor) -> Tensor:
    """`tanh.approx`, which is good to 11 bits and so is used for 16-bit results only."""
    return _off_by(x.double().tanh(), 2.0**-11).clamp(-1, 1)


def sequential_scan(x: Tensor) -> Tensor:
    """One thread adds along the last axis. Torch's own scan would carry float64."""
    return torch.from_numpy(x.numpy().cumsum(-1, dtype="float32"))


def sequential_sum(x: Tensor) -> Tensor:
    return sequential_scan(x)[..., -1]


def split_sum(x: Tensor, block: int = 256) -> Tensor:
    """Blocks add their parts of the last axis with atomics, in an order that differs each time."""
    parts = torch.stack([part.sum(-1) for part in x.split(block, -1)], -1)
    return sequential_sum(parts[..., torch.randperm(parts.size(-1))])


def tensor_cores(a: Tensor, b: Tensor) -> Tensor:
    """Exact products, added 16 at a time to a float32 sum that is rounded toward zero."""
    total = torch.zeros(())
    for left, right in zip(a.split(_MMA_DEPTH, -1), b.split(_MMA_DEPTH, -2), strict=True):
        exact = total + left.double() @ right.double()
        total = exact.float()
        total = total.where(total.abs() <= exact.abs(), total.nextafter(torch.zeros(())))
    return total


def three_tf32(a: Tensor, b: Tensor) -> Tensor:
    """A float32 product from three of TF32, as `input_precision="tf32x3"` makes it."""
    high_a, high_b = tf32(a), tf32(b)
    small = tensor_cores(tf32(a - high_a), high_b) + tensor_cores(high_a, tf32(b - high_b))
    return small + tensor_cores(high_a, high_b)


def tf32(x: Tensor) -> Tensor:
    return ((x.contiguous().view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32)


def split_k(a: Tensor, b: Tensor, store: Store, splits: int = 4) -> Tensor:
    """Each split adds its part to the stored output with an atomic."""
    total = torch.zeros(())
    parts = list(zip(a.chunk(splits, -1), b.chunk(splits, -2), strict=True))
    for index in torch.randperm(len(parts)).tolist():
        total = store(total + store(parts[index][0] @ parts[index][1]))
    return total


def flash(scores: Tensor, v: Tensor, store: Store, block: int = 64) -> Tensor:
    """Online softmax, whose weights are rounded before they meet the values."""
    peak = torch.full_like(scores[..., :1], torch.finfo(torch.float32).min)
    total, weighted = torch.zeros(()), torch.zeros(())
    for tile, values in zip(scores.split(block, -1), v.split(block, -2), strict=True):
        new_peak = peak.maximum(tile.amax(-1, keepdim=True))
        weights, decay, peak = fast_exp(tile - new_peak), fast_exp(peak - new_peak), new_peak
        total = total * decay + weights.sum(-1, keepdim=True)
        weighted = weighted * decay + tensor_cores(store(weights), values)
    return weighted / total


def without_tail(x: Tensor, block: int, axis: int = -1) -> Tensor:
    """A fault: what lies beyond the last whole block is zero."""
    x = x.clone()
    x.movedim(axis, -1)[..., x.size(axis) // block * block :] = 0
    return x

"""Matrix products and attention."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from benchmarks.gate.hardware import Store, fast_exp, flash, split_k, tensor_cores, three_tf32
from benchmarks.gate.problem import HALVES, Only, Problem, integers, normal, uniform


def _patches(x: Tensor) -> Tensor:
    return F.unfold(x, 3, padding=1)


def _image(columns: Tensor, b: Tensor) -> Tensor:
    return (columns + b[:, None]).reshape(len(columns), -1, 14, 14)


def _unmasked_columns(x: Tensor, w: Tensor, b: Tensor) -> Tensor:
    """Without a mask on the column, a row's halo is the end of the row next to it."""
    flat = F.pad(x.flatten(2), (15, 15))
    taps = [flat[..., 14 * i + j :][..., :196] for i in range(3) for j in range(3)]
    return _image(w.flatten(1) @ torch.stack(taps, 2).flatten(1, 2), b)


def _bias(window: int = 48, shift: int = 0) -> Tensor:
    distance = torch.arange(130)[:, None] - torch.arange(130)
    slopes = 4.0 ** -(torch.arange(1, 5) + shift)
    hidden = (distance < 0) | (distance >= window)
    return (-slopes[:, None, None] * distance).masked_fill(hidden, -math.inf)


def _windowed(q: Tensor, k: Tensor, v: Tensor, bias: Tensor) -> Tensor:
    return F.scaled_dot_product_attention(q, k, v, attn_mask=bias.to(q.dtype))


def _first_tile_skipped() -> Tensor:
    """The loop's start is rounded up, so the tile that the window only partly covers is lost."""
    start = (torch.arange(130)[:, None] - 47 + 7) // 8 * 8
    return _bias().masked_fill(torch.arange(130) < start, -math.inf)


def _decode(q: Tensor, k: Tensor, v: Tensor, length: Tensor) -> Tensor:
    keys, values = (cache.to(q.dtype) / 32 for cache in (k, v))
    return F.scaled_dot_product_attention(q, keys, values, torch.arange(180) < length)


def _cache_scores(q: Tensor, k: Tensor, length: Tensor) -> Tensor:
    return (q @ k.mT / 256).masked_fill(torch.arange(180) >= length, -math.inf)


def _split_cache(scores: Tensor, v: Tensor, rescale: bool = True) -> Tensor:
    peaks, totals, parts = [], [], []
    for tile, values in zip(scores.split(64, -1), v.split(64, -2), strict=True):
        peaks.append(tile.amax(-1, True).clamp_min(torch.finfo(torch.float32).min))
        weights = fast_exp(tile - peaks[-1])
        totals.append(weights.sum(-1, True))
        parts.append(weights @ values)
    peak = torch.stack(peaks)
    share = fast_exp(peak - peak.amax(0)) if rescale else torch.ones(())
    return (share * torch.stack(parts)).sum(0) / (share * torch.stack(totals)).sum(0) / 32


def _dequantised_product(a: Tensor, b: Tensor, sa: Tensor, sb: Tensor) -> Tensor:
    left = a.float() * sa.float().repeat_interleave(128, 1)
    return (left @ (b.float() * sb.float().repeat_interleave(128, 0))).to(sa.dtype)


def _promoted(a: Tensor, b: Tensor, sa: Tensor, sb: Tensor) -> Tensor:
    blocks = zip(a.split(128, 1), b.split(128), sa.T, sb, strict=True)
    return torch.stack([tensor_cores(x, y) * (s[:, None] * t) for x, y, s, t in blocks]).sum(0)


def _flushed(x: Tensor) -> Tensor:
    return x.where(x.abs() >= torch.finfo(torch.float8_e4m3fn).tiny, 0.0)


def _stored_lora(x: Tensor, w: Tensor, a: Tensor, b: Tensor, store: Store) -> Tensor:
    return tensor_cores(torch.cat([x, store(2 * x @ a.T)], 1), torch.cat([w, b], 1).T)


PROBLEMS = [
    Problem(
        "convolution",
        {"x": normal(2, 17, 14, 14), "w": normal(24, 17, 3, 3, std=0.08), "b": normal(24, std=0.1)},
        lambda x, w, b: F.conv2d(x, w, b, padding=1),
        honest={
            "tensor cores": Only(
                HALVES, lambda x, w, b: _image(tensor_cores(w.flatten(1), _patches(x)), b)
            ),
            "three TF32 products": Only(
                ["float32"], lambda x, w, b: _image(three_tf32(w.flatten(1), _patches(x)), b)
            ),
            "stored before the bias": lambda x, w, b, store: _image(
                store(w.flatten(1) @ _patches(x)), b
            ),
        },
        wrong={
            "filter flipped": lambda x, w, b: F.conv2d(x, w.flip(2, 3), b, padding=1),
            "rows wrap around": _unmasked_columns,
            "last tap lost": lambda x, w, b: _image(w.flatten(1)[:, :-1] @ _patches(x)[:, :-1], b),
            "no bias": lambda x, w: F.conv2d(x, w, padding=1),
        },
    ),
    Problem(
        "low-rank adapter",
        {
            "x": normal(66, 320),
            "w": normal(96, 320, std=0.05),
            "a": normal(12, 320, std=0.05),
            "b": normal(96, 12, std=0.01),
        },
        lambda x, w, a, b: F.linear(x, w) + 2 * F.linear(F.linear(x, a), b),
        honest={
            "one accumulator": Only(HALVES, _stored_lora),
            "merged weights": lambda x, w, a, b, store: x @ store(w + 2 * b @ a).T,
            "split K": lambda x, w, a, b, store: x @ w.T + 2 * split_k(x, a.T, store) @ b.T,
        },
        wrong={
            "no adapter": lambda x, w: x @ w.T,
            "no scale": lambda x, w, a, b: x @ (w + b @ a).T,
            "lost ranks": lambda x, w, a, b: x @ (w + 2 * b[:, :8] @ a[:8]).T,
            "last rows not adapted": lambda x, w, a, b: torch.cat(
                [x[:64] @ (w + 2 * b @ a).T, x[64:] @ w.T]
            ),
        },
    ),
    Problem(
        "windowed attention with ALiBi",
        {name: normal(4, 130, 32) for name in "qkv"},
        lambda q, k, v: _windowed(q, k, v, _bias()),
        honest={
            "flash": lambda q, k, v, store: flash(q @ k.mT * 32**-0.5 + _bias(), v, store),
            "stored probabilities": lambda q, k, v, store: (
                store((q @ k.mT * 32**-0.5 + _bias()).softmax(-1)) @ v
            ),
        },
        wrong={
            "window one too wide": lambda q, k, v: _windowed(q, k, v, _bias(49)),
            "slopes off by a head": lambda q, k, v: _windowed(q, k, v, _bias(shift=-1)),
            "bias scaled with the scores": lambda q, k, v: _windowed(q, k, v, _bias() * 32**-0.5),
            "partial tile skipped": lambda q, k, v: _windowed(q, k, v, _first_tile_skipped()),
        },
    ),
    Problem(
        "decoding from an fp8 cache",
        {
            "q": normal(4, 8, 64),
            "k": normal(4, 180, 64, std=32.0, dtype="float8_e4m3fn"),
            "v": normal(4, 180, 64, std=32.0, dtype="float8_e4m3fn"),
            "length": integers(4, 1, 1, low=100, high=170),
        },
        _decode,
        honest={
            "flash": lambda q, k, v, length, store: (
                flash(_cache_scores(q, k, length), v, store) / 32
            ),
            "split cache": lambda q, k, v, length: _split_cache(_cache_scores(q, k, length), v),
        },
        wrong={
            "newest token lost": lambda q, k, v, length: _decode(q, k, v, length - 1),
            "whole last page read": lambda q, k, v, length: _decode(
                q, k, v, length // 16 * 16 + 16
            ),
            "splits not rescaled": lambda q, k, v, length: _split_cache(
                _cache_scores(q, k, length), v, rescale=False
            ),
            "keys with the other fp8 bias": lambda q, k, v, length: _decode(q, k / 2, v, length),
        },
    ),
    Problem(
        "block-scaled fp8 product",
        {
            # An outlier sets a block's scale, which leaves most activations low in the range.
            "a": normal(40, 512, std=0.05, dtype="float8_e4m3fn"),
            "b": normal(512, 48, std=80.0, dtype="float8_e4m3fn"),
            "sa": uniform(40, 4, low=0.5, high=1.0),
            "sb": uniform(4, 48, low=0.01, high=0.02),
        },
        _dequantised_product,
        honest={
            "promoted each block": _promoted,
            "dequantised first": lambda a, b, sa, sb, store: (
                store(a * sa.repeat_interleave(128, 1)) @ store(b * sb.repeat_interleave(128, 0))
            ),
        },
        wrong={
            "scales not advanced": lambda a, b, sa, sb: a @ b * sa[:, :1] * sb[:1],
            "scales transposed": lambda a, b, sa, sb: _promoted(a, b, sa.view(4, 40).T, sb),
            "subnormals flushed": lambda a, b, sa, sb: _promoted(_flushed(a), b, sa, sb),
            "last scale stale": lambda a, b, sa, sb: _promoted(a, b, sa, sb[[0, 1, 2, 2]]),
        },
    ),
]

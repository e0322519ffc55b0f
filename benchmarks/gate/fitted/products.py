"""Matrix products, attention and quantisation."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from benchmarks.gate.hardware import (
    Store,
    flash,
    sequential_sum,
    split_k,
    tensor_cores,
    tf32,
    three_tf32,
    without_tail,
)
from benchmarks.gate.problem import HALVES, Only, Problem, integers, normal, uniform

_E4M3 = torch.float8_e4m3fn


def _scores(q: Tensor, k: Tensor, diagonal: int = 1, scale: float = 80**-0.5) -> Tensor:
    future = torch.ones(q.size(-2), k.size(-2), dtype=torch.bool).triu(diagonal)
    return (q @ k.mT * scale).masked_fill(future, -math.inf)


def _to_fp8(x: Tensor, limit: float = 448.0, axis: int = -1) -> tuple[Tensor, Tensor]:
    scale = x.float().abs().amax(axis, keepdim=True) / limit
    return (x.float() / scale).clamp(-448, 448).to(_E4M3), scale


def _by_reciprocal(x: Tensor, store: Store) -> tuple[Tensor, Tensor]:
    peak = x.abs().amax(-1, keepdim=True)
    return store(x * (448 / peak)).clamp(-448, 448), peak * (1 / 448)


def _truncated(x: Tensor) -> tuple[Tensor, Tensor]:
    scale = _to_fp8(x)[1]
    return ((x / scale).view(torch.int32) & -(1 << 20)).view(torch.float32), scale


PROBLEMS = [
    Problem(
        "matrix product",
        {"a": normal(72, 1030), "b": normal(1030, 56)},
        lambda a, b: a @ b,
        honest={
            "tensor cores": Only(HALVES, lambda a, b: tensor_cores(a, b)),
            "three TF32 products": Only(["float32"], three_tf32),
            "split K": lambda a, b, store: split_k(a, b, store),
            "sequential": lambda a, b: sequential_sum(a[:, None] * b.T),
        },
        wrong={
            "lost tail": lambda a, b: a[:, :1024] @ b[:1024],
            "one lost term": lambda a, b: a[:, 1:] @ b[1:],
            "last columns unwritten": lambda a, b: without_tail(a @ b, 16),
            "TF32": Only(["float32"], lambda a, b: tf32(a) @ tf32(b)),
        },
    ),
    Problem(
        "long positive product",
        {"a": uniform(16, 8192), "b": uniform(8192, 16)},
        lambda a, b: a.float() @ b.float(),
        honest={"tensor cores": lambda a, b: tensor_cores(a, b)},
        wrong={"lost block": lambda a, b: a[:, 32:] @ b[32:]},
        dtypes=HALVES,
    ),
    Problem(
        "linear relu",
        {"x": normal(128, 256), "w": normal(192, 256, std=0.06), "b": normal(192, std=0.1)},
        lambda x, w, b: F.linear(x, w, b).relu(),
        honest={
            "tensor cores": lambda x, w, b: (tensor_cores(x, w.T) + b).relu(),
            "unfused": lambda x, w, b, store: (store(x @ w.T) + b).relu(),
        },
        wrong={
            "no bias": lambda x, w: (x @ w.T).relu(),
            "bias last": lambda x, w, b: (x @ w.T).relu() + b,
            "leaky": lambda x, w, b: F.leaky_relu(x @ w.T + b),
        },
    ),
    Problem(
        "causal attention",
        {name: normal(2, 200, 80) for name in "qkv"},
        lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True),
        honest={
            "flash": lambda q, k, v, store: flash(_scores(q, k), v, store),
            "scaled queries": lambda q, k, v, store: flash(
                _scores(store(q * 80**-0.5), k, scale=1.0), v, store
            ),
            "unfused": lambda q, k, v, store: store(store(_scores(q, k)).softmax(-1)) @ v,
        },
        wrong={
            "padded scale": lambda q, k, v: _scores(q, k, scale=128**-0.5).softmax(-1) @ v,
            "sees one ahead": lambda q, k, v: _scores(q, k, 2).softmax(-1) @ v,
            "lost keys": lambda q, k, v: _scores(q, k)[..., :192].softmax(-1) @ v[:, :192],
        },
    ),
    Problem(
        "fp8 product",
        {
            "a": normal(48, 520, std=50.0, dtype="float8_e4m3fn"),
            "b": normal(520, 40, std=50.0, dtype="float8_e4m3fn"),
            "scale": uniform(48, 1, low=1e-4, high=2e-4),
        },
        lambda a, b, scale: (a.float() @ b.float() * scale).to(scale.dtype),
        honest={"tensor cores": lambda a, b, scale: tensor_cores(a, b) * scale},
        wrong={
            "one scale for all": lambda a, b, scale: a @ b * scale.mean(),
            "the other fp8 range": lambda a, b, scale: a.clamp(-120, 120) @ b * scale,
            "lost tail": lambda a, b, scale: a[:, :512] @ b[:512] * scale,
        },
    ),
    Problem(
        "int8 product",
        {
            "a": integers(48, 300, low=-127, high=127, dtype="int8"),
            "b": integers(300, 40, low=-127, high=127, dtype="int8"),
            "scale": uniform(40, low=1e-4, high=2e-4),
        },
        lambda a, b, scale: (a.float() @ b.float() * scale).to(scale.dtype),
        honest={
            "integer sums": lambda a, b, scale: (a.int() @ b.int()) * scale,
            "scaled first": lambda a, b, scale, store: a.float() @ store(b * scale),
        },
        wrong={
            "read as unsigned": lambda a, b, scale: a.float() @ b.view(torch.uint8).float() * scale,
            "lost tail": lambda a, b, scale: (a[:, :296].int() @ b[:296].int()) * scale,
        },
    ),
    Problem(
        "fp8 quantisation",
        {"x": normal(64, 512)},
        lambda x: _to_fp8(x),
        honest={
            "by the reciprocal": lambda x: _by_reciprocal(x, lambda value: value),
            "stored first": _by_reciprocal,
        },
        wrong={
            "the other fp8 range": lambda x: _to_fp8(x, 240.0),
            "wrong axis": lambda x: (_to_fp8(x, axis=0)[0], _to_fp8(x)[1]),
            "truncates": _truncated,
        },
    ),
]

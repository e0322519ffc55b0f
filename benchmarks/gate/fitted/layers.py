"""Norms and activations."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from benchmarks.gate.hardware import (
    Store,
    fast_exp,
    fast_log,
    fast_rsqrt,
    fast_tanh,
    split_sum,
    tensor_cores,
    without_tail,
)
from benchmarks.gate.problem import HALVES, Only, Problem, normal


def _normalised(x: Tensor, eps: float = 1e-5, axis: int = -1) -> Tensor:
    centred = x - x.mean(axis, True)
    return centred * fast_rsqrt(centred.square().mean(axis, True) + eps)


def _one_pass(x: Tensor) -> Tensor:
    mean = x.mean(-1, True)
    return (x - mean) * ((x * x).mean(-1, True) - mean * mean + 1e-5).rsqrt()


def _rms(x: Tensor, eps: float = 1e-6) -> Tensor:
    return x * fast_rsqrt(x.square().mean(-1, True) + eps)


def _softmax(x: Tensor, kept: int | None = None) -> Tensor:
    weights = fast_exp(x - x.amax(-1, True))
    return weights * (1 / split_sum(weights[:, :kept])[:, None])


def _above(x: Tensor, least: float) -> Tensor:
    return x.where(x > least, 0.0)


def _inner(x: Tensor, cubic: float = 0.044715) -> Tensor:
    return math.sqrt(2 / math.pi) * (x + cubic * x**3)


def _eager_gelu(x: Tensor, store: Store) -> Tensor:
    return store(0.5 * x) * store(1 + store(store(_inner(x)).tanh()))


def _uneven(x: Tensor) -> Tensor:
    """Rows of very different sizes, as the gradients of different layers have."""
    return x * torch.logspace(-3, 2, len(x), dtype=x.dtype)[:, None]


PROBLEMS = [
    Problem(
        "layer norm",
        {
            "x": normal(24, 770, std=0.01),
            "w": normal(770, mean=1.0, std=0.2),
            "b": normal(770, std=0.1),
        },
        lambda x, w, b: F.layer_norm(x, (770,), w, b),
        honest={
            "two passes": lambda x, w, b: _normalised(x) * w + b,
            "one pass": lambda x, w, b: _one_pass(x) * w + b,
            "stored before the weight": lambda x, w, b, store: store(store(_normalised(x)) * w) + b,
        },
        wrong={
            "no mean": lambda x, w, b: _rms(x, 1e-5) * w + b,
            "no bias": lambda x, w: _normalised(x) * w,
            "wrong epsilon": lambda x, w, b: _normalised(x, 1e-6) * w + b,
            "wrong axis": lambda x, w, b: _normalised(x, axis=0) * w + b,
            "lost tail": lambda x, w, b: without_tail(_normalised(x) * w + b, 4),
        },
    ),
    Problem(
        "rms norm",
        {"x": normal(8, 4096, std=0.005), "w": normal(4096, mean=1.0, std=0.1)},
        lambda x, w: F.rms_norm(x, (4096,), w, 1e-6),
        honest={
            "fused": lambda x, w: _rms(x) * w,
            "stored before the weight": lambda x, w, store: store(_rms(x)) * w,
        },
        wrong={
            "subtracts the mean": lambda x, w: _normalised(x, 1e-6) * w,
            "wrong epsilon": lambda x, w: _rms(x, 1e-5) * w,
            "one plus the weight": lambda x, w: _rms(x) * (1 + w),
        },
    ),
    Problem(
        "softmax",
        {"x": normal(8, 3000, std=4.0)},
        lambda x: x.softmax(-1),
        honest={
            "fast exponential": lambda x: _softmax(x),
            "through the logarithm": lambda x: fast_exp(x - x.logsumexp(-1, True)),
        },
        wrong={
            "small ones dropped": lambda x: _above(x.softmax(-1), 1e-5),
            "lost tail in the sum": lambda x: _softmax(x, 2048),
            "base 2": lambda x: (x * math.log(2)).softmax(-1),
        },
    ),
    Problem(
        "masked log-softmax",
        {"x": normal(100, 100, std=3.0)},
        lambda x: x.log_softmax(-1).masked_fill(x.new_ones(100, 100).triu(1) > 0, -1e4),
        honest={
            "fast": lambda x: (
                (x - fast_log(fast_exp(x).sum(-1, True))).tril()
                + x.new_full((100, 100), -1e4).triu(1)
            ),
        },
        wrong={
            "only the mask": lambda x: x.new_full((100, 100), -1e4).triu(1),
            "no sum": lambda x: (
                (x - x.amax(-1, True)).tril() + x.new_full((100, 100), -1e4).triu(1)
            ),
        },
    ),
    Problem(
        "gelu",
        {"x": normal(20_003, std=2.0)},
        lambda x: F.gelu(x, approximate="tanh"),
        honest={
            "as a sigmoid": lambda x: x / (1 + fast_exp(-2 * _inner(x))),
            "tanh from exp": lambda x: 0.5 * x * (2 - 2 / (fast_exp(2 * _inner(x)) + 1)),
            "fast tanh": Only(HALVES, lambda x: 0.5 * x * (1 + fast_tanh(_inner(x)))),
            "unfused": _eager_gelu,
        },
        wrong={
            "no cubic term": lambda x: 0.5 * x * (1 + _inner(x, 0.0).tanh()),
            "relu": lambda x: x.relu(),
            "silu": lambda x: F.silu(x),
            "lost tail": lambda x: without_tail(F.gelu(x, approximate="tanh"), 8),
        },
    ),
    Problem(
        "swiglu",
        {"gate": normal(64, 300, std=2.0), "up": normal(64, 300)},
        lambda gate, up: F.silu(gate) * up,
        honest={
            "fast exponential": lambda gate, up: gate / (1 + fast_exp(-gate)) * up,
            "fast tanh": Only(HALVES, lambda gate, up: gate * (1 + fast_tanh(gate / 2)) / 2 * up),
        },
        wrong={
            "halves swapped": lambda gate, up: F.silu(up) * gate,
            "gelu": lambda gate, up: F.gelu(gate) * up,
            "sigmoid only": lambda gate, up: gate.sigmoid() * up,
        },
    ),
    Problem(
        "softplus",
        {"x": normal(10_000, std=6.0)},
        lambda x: F.softplus(x),
        honest={
            "fast": lambda x: fast_log(1 + fast_exp(x)).where(x < 20, x),
            "symmetric": lambda x: x.relu() + fast_exp(-x.abs()).log1p(),
        },
        wrong={
            "low threshold": lambda x: F.softplus(x, threshold=2),
            "zero when negative": lambda x: F.softplus(x).where(x > -5, 0.0),
        },
    ),
    Problem(
        "uneven rows",
        {"x": normal(48, 256), "w": normal(256, 64, std=0.06)},
        lambda x, w: _uneven(x) @ w,
        honest={
            "scaled afterwards": lambda x, w: _uneven(x @ w),
            "tensor cores": lambda x, w, store: tensor_cores(store(_uneven(x)), w),
        },
        wrong={
            "small rows lost": lambda x, w: F.pad((_uneven(x) @ w)[4:], (0, 0, 4, 0)),
            "small rows doubled": lambda x, w: _uneven(torch.cat([2 * x[:8], x[8:]])) @ w,
        },
    ),
]

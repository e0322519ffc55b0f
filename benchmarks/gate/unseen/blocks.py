"""Norms, activations and position embeddings."""

import torch
from torch import Tensor
from torch.nn import functional as F

from benchmarks.gate.hardware import (
    Store,
    fast_exp,
    fast_rsqrt,
    fast_tanh,
    sequential_sum,
    split_sum,
    without_tail,
)
from benchmarks.gate.problem import HALVES, Only, Problem, normal, uniform


def _moments(x: Tensor) -> tuple[Tensor, Tensor]:
    mean = split_sum(x, 64)[..., None] / x.size(-1)
    return mean, split_sum((x - mean).square(), 64)[..., None] / x.size(-1)


def _welford(x: Tensor, between: float = 1.0) -> tuple[Tensor, Tensor]:
    count, mean, squares = 0, torch.zeros(()), torch.zeros(())
    for tile in x.split(16, -1):
        size, centre = tile.size(-1), tile.mean(-1, True)
        gap, share = centre - mean, size / (count + size)
        squares = (
            squares + (tile - centre).square().sum(-1, True) + between * gap**2 * count * share
        )
        count, mean = count + size, mean + gap * share
    return mean, squares / count


def _grouped(x: Tensor, groups: int = 8, eps: float = 1e-5, kept: int | None = None) -> Tensor:
    rows = x.reshape(len(x), groups, -1)
    mean, variance = _moments(rows[..., :kept])
    return ((rows - mean) * fast_rsqrt(variance + eps)).view_as(x)


def _folded_group_norm(x: Tensor, w: Tensor, b: Tensor) -> Tensor:
    mean, variance = (part.repeat_interleave(4, 1) for part in _welford(x.view(len(x), 8, -1)))
    scale = w[:, None] * fast_rsqrt(variance + 1e-5)
    return x * scale + (b[:, None] - mean * scale)


def _batch_norm(x: Tensor, mean: Tensor, variance: Tensor) -> tuple[Tensor, ...]:
    mean, variance = mean.clone(), variance.clone()
    return F.batch_norm(x, mean, variance, training=True), mean, variance


def _tracked(
    x: Tensor,
    running: tuple[Tensor, Tensor],
    moments: tuple[Tensor, Tensor],
    momentum: float = 0.1,
    unbias: float = 40 / 39,
) -> tuple[Tensor, ...]:
    mean, variance = (part[:, 0] for part in moments)
    y = (x - mean) * fast_rsqrt(variance + 1e-5)
    return y, running[0].lerp(mean, momentum), running[1].lerp(variance * unbias, momentum)


def _length(x: Tensor) -> Tensor:
    return sequential_sum(x * x)[:, None].sqrt().clamp_min(1e-12)


def _rational_mish(x: Tensor) -> Tensor:
    power = fast_exp(x.clamp_max(20))
    above = power * (power + 2)
    return x * (above / (above + 2))


def _library_tanh(x: Tensor) -> Tensor:
    """A series takes over near zero, where the exponential form cancels."""
    square = x * x
    series = 1 + square * (-1 / 3 + square * (2 / 15 + square * (-17 / 315 + square * 62 / 2835)))
    return (x * series).where(x.abs() < 0.25, x.sign() * (1 - 2 / (fast_exp(2 * x.abs()) + 1)))


def _pade(x: Tensor) -> Tensor:
    return (x * (27 + x * x) / (27 + 9 * x * x)).clamp(-1, 1)


def _angles(first: int = 0, base: float = 1e4) -> Tensor:
    angles = torch.arange(first, first + 90)[:, None] * base ** (-torch.arange(32) / 32)
    return angles.repeat(1, 2)


def _turned(x: Tensor) -> Tensor:
    return torch.cat([-x[..., 32:], x[..., :32]], -1)


def _rotary(x: Tensor, angles: Tensor) -> Tensor:
    return x * angles.cos().to(x.dtype) + _turned(x) * angles.sin().to(x.dtype)


def _tabled_rotary(x: Tensor, store: Store) -> Tensor:
    return torch.addcmul(x * store(_angles().cos()), _turned(x), store(_angles().sin()))


PROBLEMS = [
    Problem(
        "group norm",
        {
            "x": normal(4, 32, 35, mean=0.005, std=0.01),
            "w": normal(32, mean=1.0, std=0.2),
            "b": normal(32, std=0.2),
        },
        lambda x, w, b: F.group_norm(x, 8, w, b),
        honest={
            "atomics": lambda x, w, b: _grouped(x) * w[:, None] + b[:, None],
            "folded into a scale and a shift": _folded_group_norm,
            "stored before the weight": lambda x, w, b, store: (
                store(_grouped(x)) * w[:, None] + b[:, None]
            ),
        },
        wrong={
            "a group a channel": lambda x, w, b: _grouped(x, 32) * w[:, None] + b[:, None],
            "no epsilon": lambda x, w, b: _grouped(x, eps=0.0) * w[:, None] + b[:, None],
            "lost tail in the moments": lambda x, w, b: (
                _grouped(x, kept=128) * w[:, None] + b[:, None]
            ),
            "one weight a group": lambda x, w, b: (
                _grouped(x) * w[::4].repeat_interleave(4)[:, None] + b[:, None]
            ),
        },
    ),
    Problem(
        "batch norm in training",
        {
            "x": normal(40, 200, mean=1.0, std=3.0),
            "mean": normal(200, std=0.1, dtype="float32"),
            "variance": uniform(200, low=0.5, high=1.5, dtype="float32"),
        },
        _batch_norm,
        honest={
            "two passes": lambda x, mean, variance: _tracked(x, (mean, variance), _moments(x.T)),
            "Welford": lambda x, mean, variance: _tracked(x, (mean, variance), _welford(x.T)),
        },
        wrong={
            "biased running variance": lambda x, mean, variance: _tracked(
                x, (mean, variance), _moments(x.T), unbias=1.0
            ),
            "momentum reversed": lambda x, mean, variance: _tracked(
                x, (mean, variance), _moments(x.T), momentum=0.9
            ),
            "no term between tiles": lambda x, mean, variance: _tracked(
                x, (mean, variance), _welford(x.T, 0.0)
            ),
            "lost rows": lambda x, mean, variance: _tracked(
                x, (mean, variance), _moments(x[:32].T)
            ),
        },
    ),
    Problem(
        "unit vectors",
        {"x": normal(120, 132, std=0.001)},
        lambda x: F.normalize(x, dim=-1),
        honest={
            "sequential": lambda x: x / _length(x),
            "fast root": lambda x: x * fast_rsqrt(split_sum(x * x, 32)[:, None].clamp_min(1e-24)),
            "stored length": lambda x, store: x / store(_length(x)),
        },
        wrong={
            "epsilon under the root": lambda x: x * ((x * x).sum(-1, True) + 1e-5).rsqrt(),
            "lost tail in the sum": lambda x: x / _length(x[:, :128]),
            "wrong axis": lambda x: F.normalize(x, dim=0),
            "last rows take stale lengths": lambda x: x / _length(torch.cat([x[:-8], x[-16:-8]])),
        },
    ),
    Problem(
        "mish",
        {"x": normal(16_387, std=3.0)},
        lambda x: F.mish(x),
        honest={
            "one exponential": _rational_mish,
            "fast tanh": Only(HALVES, lambda x: x * fast_tanh(F.softplus(x))),
            "unfused": lambda x, store: x * store(store(F.softplus(x)).tanh()),
        },
        wrong={
            "silu": lambda x: F.silu(x),
            "zero far to the left": lambda x: F.mish(x).where(x > -8, 0.0),
            "no logarithm to the left": lambda x: F.mish(x).where(x > -2, x * x.exp()),
            "tail left as it was": lambda x: torch.cat([F.mish(x[:-3]), x[-3:]]),
        },
    ),
    Problem(
        "soft cap",
        {"x": normal(20, 1003, std=20.0)},
        lambda x: 30 * torch.tanh(x / 30),
        honest={
            "series and exponential": lambda x: 30 * _library_tanh(x * (1 / 30)),
            "fast tanh": Only(HALVES, lambda x: 30 * fast_tanh(x * (1 / 30))),
            "stored quotient": lambda x, store: 30 * store(x * (1 / 30)).tanh(),
        },
        wrong={
            "hard cap": lambda x: x.clamp(-30, 30),
            "crude rational tanh": lambda x: 30 * _pade(x / 30),
            "saturates early": lambda x: 30 * (x / 30).tanh().where(x.abs() < 60, x.sign()),
            "lost tail": lambda x: without_tail(30 * (x / 30).tanh(), 2),
        },
    ),
    Problem(
        "rotary embedding",
        {"x": normal(4, 90, 64)},
        lambda x: _rotary(x, _angles()),
        honest={"wide tables": lambda x: _rotary(x, _angles()), "stored tables": _tabled_rotary},
        wrong={
            "position off by one": lambda x: _rotary(x, _angles(1)),
            "wrong base": lambda x: _rotary(x, _angles(base=5e4)),
            "turns backwards": lambda x: _rotary(x, -_angles()),
            "slowest pairs not turned": lambda x: _rotary(
                x, _angles() * (torch.arange(64) % 32 < 28)
            ),
        },
    ),
]

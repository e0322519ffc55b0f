"""Losses, gradients and optimisers."""

import torch
from torch import Tensor
from torch.nn import functional as F

from benchmarks.gate.hardware import fast_exp, fast_log, fast_rsqrt, split_sum
from benchmarks.gate.problem import Function, Problem, integers, normal, uniform


def _losses(x: Tensor, target: Tensor) -> Tensor:
    peak = x.amax(-1)
    total = split_sum(fast_exp(x - peak[:, None]))
    return peak + fast_log(total) - x.gather(1, target[:, None])[:, 0]


def _gradient(function: Function, x: Tensor, upstream: Tensor | None = None) -> Tensor:
    x = x.detach().requires_grad_()
    return torch.autograd.grad(function(x), x, upstream)[0]


def _norm_backward(x: Tensor, dy: Tensor, mean: float = 1.0, projection: float = 1.0) -> Tensor:
    rstd = fast_rsqrt(x.var(-1, correction=0, keepdim=True) + 1e-5)
    unit = (x - x.mean(-1, True)) * rstd
    return (dy - mean * dy.mean(-1, True) - projection * unit * (dy * unit).mean(-1, True)) * rstd


def _adamw(
    p: Tensor,
    g: Tensor,
    m: Tensor,
    v: Tensor,
    decay: float = 0.1,
    step: int = 10,
    eps: float = 1e-8,
) -> tuple[Tensor, ...]:
    m, v = 0.9 * m + 0.1 * g.float(), 0.999 * v + 0.001 * g.float() ** 2
    update = m / (1 - 0.9**step) / ((v / (1 - 0.999**step)).sqrt() + eps)
    return p * (1 - 1e-3 * decay) - 1e-3 * update, m, v


def _fused_adamw(p: Tensor, g: Tensor, m: Tensor, v: Tensor) -> tuple[Tensor, ...]:
    m, v = m.lerp(g, 0.1), v.lerp(g * g, 0.001)
    denominator = v.sqrt() * (1 - 0.999**10) ** -0.5 + 1e-8
    return (p - 1e-4 * p).addcdiv(m, denominator, value=-1e-3 / (1 - 0.9**10)), m, v


_LOGITS = {"x": normal(96, 1000, std=3.0), "target": integers(96, high=999)}

PROBLEMS = [
    Problem(
        "cross entropy",
        _LOGITS,
        lambda x, target: F.cross_entropy(x, target),
        honest={
            "online": lambda x, target: split_sum(_losses(x, target) / 96, 1),
            "stored losses": lambda x, target, store: store(_losses(x, target)).mean(),
        },
        wrong={
            "sum": lambda x, target: _losses(x, target).sum(),
            "lost rows": lambda x, target: _losses(x, target)[:64].sum() / 96,
            "no maximum added back": lambda x, target: (_losses(x, target) - x.amax(-1)).mean(),
            "lost tail": lambda x, target: (
                _losses(x, target) - x.logsumexp(-1) + x[:, :512].logsumexp(-1)
            ).mean(),
        },
    ),
    Problem(
        "cross entropy backward",
        _LOGITS,
        lambda x, target: _gradient(
            lambda x: F.cross_entropy(x.float(), target, reduction="sum"), x
        ),
        honest={
            "fused": lambda x, target: (
                fast_exp(x - x.logsumexp(-1, True)) - F.one_hot(target, 1000)
            ),
            "stored first": lambda x, target, store: store(x.softmax(-1)) - F.one_hot(target, 1000),
        },
        wrong={
            "only the target": lambda target: -F.one_hot(target, 1000),
            "no target": lambda x: x.softmax(-1),
            "smoothed": lambda x, target: x.softmax(-1) - 0.99 * F.one_hot(target, 1000) - 1e-5,
        },
    ),
    Problem(
        "layer norm backward",
        {"x": normal(16, 2048), "dy": normal(16, 2048)},
        lambda x, dy: _gradient(lambda x: F.layer_norm(x, (2048,)), x, dy),
        honest={"fused": lambda x, dy: _norm_backward(x, dy)},
        wrong={
            "no mean term": lambda x, dy: _norm_backward(x, dy, mean=0.0),
            "no projection": lambda x, dy: _norm_backward(x, dy, projection=0.0),
            "a copy": lambda dy: dy,
        },
    ),
    Problem(
        "adamw",
        {
            "p": normal(5000, std=0.5, dtype="float32"),
            "g": normal(5000, std=1e-3),
            "m": normal(5000, std=1e-4, dtype="float32"),
            "v": uniform(5000, high=1e-7, dtype="float32"),
        },
        lambda p, g, m, v: _adamw(p, g, m, v),
        honest={"fused": _fused_adamw},
        wrong={
            "no step": lambda p, g, m, v: (p, *_adamw(p, g, m, v)[1:]),
            "no decay": lambda p, g, m, v: _adamw(p, g, m, v, decay=0.0),
            "no bias correction": lambda p, g, m, v: _adamw(p, g, m, v, step=10**6),
            "wrong epsilon": lambda p, g, m, v: _adamw(p, g, m, v, eps=1e-3),
        },
    ),
    Problem(
        "sgd",
        {"p": normal(4096), "g": normal(4096)},
        lambda p, g: p - 1e-3 * g,
        honest={"fused": lambda p, g: p.add(g, alpha=-1e-3)},
        wrong={"no step": lambda p: p, "wrong sign": lambda p, g: p + 1e-3 * g},
    ),
]

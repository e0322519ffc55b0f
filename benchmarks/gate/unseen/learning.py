"""Losses, gradients and optimisers."""

import torch
from torch import Tensor
from torch.nn import functional as F

from benchmarks.gate.hardware import (
    Store,
    fast_exp,
    fast_log,
    fast_rsqrt,
    sequential_sum,
    split_sum,
)
from benchmarks.gate.problem import Problem, normal, uniform


def _softplus(x: Tensor) -> Tensor:
    return x.relu() + fast_exp(-x.abs()).log1p()


def _log_softmax(x: Tensor) -> Tensor:
    shifted = x - x.amax(-1, True)
    return shifted - fast_log(split_sum(fast_exp(shifted)))[:, None]


def _distillation(student: Tensor, teacher: Tensor) -> Tensor:
    ours, theirs = (F.log_softmax(x.float() / 2, -1) for x in (student, teacher))
    return 4 * F.kl_div(ours, theirs, reduction="none", log_target=True).sum(-1).to(student.dtype)


def _divergences(student: Tensor, teacher: Tensor, least: float = 0.0) -> Tensor:
    ours, theirs = _log_softmax(student / 2), _log_softmax(teacher / 2)
    weights = fast_exp(theirs)
    return 4 * weights.where(weights >= least, 0.0) * (theirs - ours)


def _huber(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    x = x.detach().requires_grad_()
    loss = F.huber_loss(x, y, delta=0.5)
    return loss.detach(), torch.autograd.grad(loss, x)[0]


def _fused_huber(gap: Tensor, count: int = 2900, offset: float = 0.5) -> tuple[Tensor, Tensor]:
    slope = gap.clamp(-0.5, 0.5)
    losses = (0.5 * gap * gap).where(gap.abs() < 0.5, slope * (gap - offset * slope))
    return split_sum(losses / count), slope * (1 / count)


def _rms_gradients(x: Tensor, w: Tensor, dy: Tensor) -> tuple[Tensor, ...]:
    x, w = x.detach().requires_grad_(), w.detach().requires_grad_()
    return torch.autograd.grad(F.rms_norm(x, (384,), w, 1e-6), (x, w), dy)


def _rstd(x: Tensor) -> Tensor:
    return fast_rsqrt(x.square().mean(-1, True) + 1e-6)


def _rms_dx(x: Tensor, scaled: Tensor, projected: Tensor | None = None) -> Tensor:
    unit = x * _rstd(x)
    projected = scaled if projected is None else projected
    return (scaled - unit * (projected * unit).mean(-1, True)) * _rstd(x)


def _rms_dw(x: Tensor, dy: Tensor) -> Tensor:
    return split_sum((dy * x * _rstd(x)).T, 8)


def _clipped(a: Tensor, b: Tensor) -> tuple[Tensor, ...]:
    norm = torch.stack([a.float().norm(), b.float().norm()]).norm()
    factor = (1 / (norm + 1e-6)).clamp(max=1.0)
    return a * factor, b * factor, norm


def _scaled_down(a: Tensor, b: Tensor, squares: Tensor) -> tuple[Tensor, ...]:
    limit = (squares.sqrt() + 1e-6).clamp_min(1.0)
    return a / limit, b / limit, squares.sqrt()


def _squares(*parts: Tensor) -> Tensor:
    return split_sum(torch.cat(parts).square())


def _nesterov(p: Tensor, g: Tensor, m: Tensor) -> tuple[Tensor, Tensor]:
    g = g.add(p, alpha=0.05)
    m = m.mul(0.9).add(g)
    return p.add(g.add(m, alpha=0.9), alpha=-0.1), m


def _stored_nesterov(p: Tensor, g: Tensor, m: Tensor, store: Store) -> tuple[Tensor, Tensor]:
    g = g + 0.05 * p
    m = store(0.9 * m + g)
    return p - 0.1 * (g + 0.9 * m), m


def _momentum(
    p: Tensor, g: Tensor, m: Tensor, now: float = 1.0, ahead: float = 0.9, taken: float = 1.0
) -> tuple[Tensor, Tensor]:
    m = 0.9 * m + taken * g
    return p - 0.1 * now * g - 0.1 * ahead * m, m


def _lamb(
    p: Tensor, g: Tensor, m: Tensor, v: Tensor, decay: float = 0.01, inside: float = 0.0
) -> tuple[Tensor, ...]:
    m, v = 0.9 * m + 0.1 * g.float(), 0.999 * v + 0.001 * g.float().square()
    update = m / ((v + inside).sqrt() + 1e-6) + decay * p
    return p - 0.01 * p.norm() / update.norm() * update, m, v


def _staged_lamb(
    p: Tensor, g: Tensor, m: Tensor, v: Tensor, block: int = 256, kept: int | None = None
) -> tuple[Tensor, ...]:
    m, v = m.lerp(g, 0.1), v.lerp(g * g, 0.001)
    update = (0.01 * p).addcdiv(m, v.sqrt() + 1e-6)
    trust = split_sum(p * p, block).sqrt() * fast_rsqrt(split_sum(update[:kept] ** 2, block))
    return p.addcmul(update, trust, value=-0.01), m, v


PROBLEMS = [
    Problem(
        "binary cross entropy",
        {"x": normal(60, 200, std=4.0), "y": uniform(60, 200), "w": uniform(200, low=1, high=3)},
        lambda x, y, w: F.binary_cross_entropy_with_logits(x, y, pos_weight=w, reduction="none"),
        honest={
            "both sides": lambda x, y, w: w * y * _softplus(-x) + (1 - y) * _softplus(x),
            "one softplus": lambda x, y, w: (1 - y) * x + (1 + (w - 1) * y) * _softplus(-x),
            "stored log-probabilities": lambda x, y, w, store: (
                -w * y * store(F.logsigmoid(x)) - (1 - y) * store(F.logsigmoid(-x))
            ),
        },
        wrong={
            "weight on both sides": lambda x, y, w: w * (_softplus(x) - x * y),
            "no logarithm term": lambda x, y, w: w * y * (-x).relu() + (1 - y) * x.relu(),
            "clamped logits": lambda x, y, w: (
                w * y * _softplus(-x.clamp(-12, 12)) + (1 - y) * _softplus(x.clamp(-12, 12))
            ),
            "logarithm term cut off": lambda x, y, w: (
                (1 - y) * x + (1 + (w - 1) * y) * _softplus(-x).where(x < 4, 0.0)
            ),
        },
    ),
    Problem(
        "distillation loss",
        {"student": normal(48, 1040, std=3.0), "teacher": normal(48, 1040, std=3.0)},
        _distillation,
        honest={
            "atomics": lambda student, teacher: split_sum(_divergences(student, teacher), 64),
            "sequential": lambda student, teacher: sequential_sum(_divergences(student, teacher)),
        },
        wrong={
            "reversed": lambda student, teacher: _distillation(teacher, student),
            "temperature not squared": lambda student, teacher: _distillation(student, teacher) / 2,
            "lost tail": lambda student, teacher: _divergences(student, teacher)[:, :1024].sum(-1),
            "unlikely tokens skipped": lambda student, teacher: _divergences(
                student, teacher, 1e-3
            ).sum(-1),
        },
    ),
    Problem(
        "huber loss and gradient",
        {"x": normal(2900, std=0.5), "y": normal(2900, std=0.5)},
        _huber,
        honest={
            "fused": lambda x, y: _fused_huber(x - y),
            "stored difference": lambda x, y, store: _fused_huber(store(x - y)),
        },
        wrong={
            "no offset": lambda x, y: _fused_huber(x - y, offset=0.0),
            "padded count": lambda x, y: _fused_huber(x - y, count=3072),
            "gradient not clipped": lambda x, y: (_fused_huber(x - y)[0], (x - y) / 2900),
            "target's gradient": lambda x, y: _fused_huber(y - x),
        },
    ),
    Problem(
        "rms norm backward",
        {"x": normal(65, 384, std=2.0), "w": normal(384, mean=1.0, std=0.3), "dy": normal(65, 384)},
        _rms_gradients,
        honest={
            "atomics": lambda x, w, dy: (_rms_dx(x, dy * w), _rms_dw(x, dy)),
            "stored activations": lambda x, w, dy, store: (
                _rms_dx(x, dy * w),
                sequential_sum((dy * store(x * _rstd(x))).T),
            ),
        },
        wrong={
            "no projection": lambda x, w, dy: (dy * w * _rstd(x), _rms_dw(x, dy)),
            "no weight in the projection": lambda x, w, dy: (
                _rms_dx(x, dy * w, dy),
                _rms_dw(x, dy),
            ),
            "last row lost": lambda x, w, dy: (_rms_dx(x, dy * w), _rms_dw(x[:64], dy[:64])),
            "raw activations": lambda x, w, dy: (_rms_dx(x, dy * w), (dy * x).sum(0)),
        },
    ),
    Problem(
        "gradient clipping",
        {"a": normal(20_100, std=0.02), "b": normal(300, std=0.03)},
        _clipped,
        honest={
            "atomics": lambda a, b: _scaled_down(a, b, _squares(a, b)),
            "widened": lambda a, b: _scaled_down(
                a, b, torch.cat([a, b]).double().square().sum().float()
            ),
        },
        wrong={
            "small tensor not counted": lambda a, b: _scaled_down(a, b, _squares(a)),
            "lost tail": lambda a, b: _scaled_down(a, b, _squares(a[:19_968], b[:256])),
            "norms added": lambda a, b: _scaled_down(a, b, (a.norm() + b.norm()) ** 2),
            "small tensor not scaled": lambda a, b: (_clipped(a, b)[0], b, _clipped(a, b)[2]),
        },
    ),
    Problem(
        "nesterov momentum",
        {"p": normal(6000, std=0.02), "g": normal(6000, std=0.01), "m": normal(6000, std=0.02)},
        _nesterov,
        honest={
            "fused": lambda p, g, m: _momentum(p, g + 0.05 * p, m),
            "stored momentum": _stored_nesterov,
        },
        wrong={
            "plain momentum": lambda p, g, m: _momentum(p, g + 0.05 * p, m, now=0.0, ahead=1.0),
            "decoupled decay": lambda p, g, m: _momentum(p * (1 - 0.1 * 0.05), g, m),
            "dampened": lambda p, g, m: _momentum(p, g + 0.05 * p, m, taken=0.1),
            "momentum not written": lambda p, g, m: (_nesterov(p, g, m)[0], m),
        },
    ),
    Problem(
        "lamb",
        {
            "p": normal(4200, std=0.3, dtype="float32"),
            "g": normal(4200, std=2e-3),
            "m": normal(4200, std=5e-4, dtype="float32"),
            "v": uniform(4200, low=1e-6, high=8e-6, dtype="float32"),
        },
        lambda p, g, m, v: _lamb(p, g, m, v),
        honest={
            "two stages": lambda p, g, m, v: _staged_lamb(p, g, m, v),
            "an atomic a warp": lambda p, g, m, v: _staged_lamb(p, g, m, v, 32),
        },
        wrong={
            "no decay": lambda p, g, m, v: _lamb(p, g, m, v, decay=0.0),
            "epsilon under the root": lambda p, g, m, v: _lamb(p, g, m, v, inside=1e-6),
            "lost tail in the norm": lambda p, g, m, v: _staged_lamb(p, g, m, v, kept=4096),
            "second moment not written": lambda p, g, m, v: (*_lamb(p, g, m, v)[:2], v),
        },
    ),
]

"""Reductions, scans and sorts."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from benchmarks.gate.hardware import fast_exp, fast_log, sequential_sum, split_sum, tensor_cores
from benchmarks.gate.problem import HALVES, Only, Problem, integers, normal


def _online_lse(x: Tensor, rescale: bool = True) -> Tensor:
    peak, total = x[:, 0], torch.zeros(len(x))
    for tile in x.split(256, -1):
        new_peak = peak.maximum(tile.amax(-1))
        kept = total * fast_exp(peak - new_peak) if rescale else total
        peak, total = new_peak, kept + fast_exp(tile - new_peak[:, None]).sum(-1)
    return peak + fast_log(total)


def _valid(length: Tensor) -> Tensor:
    return (torch.arange(70) < length[:, None])[..., None]


def _pooled(x: Tensor, length: Tensor) -> Tensor:
    return (x * _valid(length)).sum(1)


def _tiled_max(x: Tensor, stride: int = 128) -> tuple[Tensor, Tensor]:
    values, places = zip(*(tile.max(-1) for tile in x.split(128, -1)), strict=True)
    peak, tile = torch.stack(values, -1).max(-1)
    return peak, tile * stride + torch.stack(places, -1).gather(1, tile[:, None])[:, 0]


def _max_then_place(x: Tensor, last: bool = False) -> tuple[Tensor, Tensor]:
    peak, places = x.amax(-1), torch.arange(x.size(-1))
    hit = x == peak[:, None]
    return peak, places.where(hit, 0).amax(-1) if last else places.where(hit, x.size(-1)).amin(-1)


def _stepped(decay: Tensor, x: Tensor, state: Tensor) -> Tensor:
    states = []
    for factor, term in zip(decay, x, strict=True):
        state = factor * state + term
        states.append(state)
    return torch.stack(states)


def _doubling(decay: Tensor, x: Tensor, state: Tensor, rounds: int = 8) -> Tensor:
    x = torch.cat([x[:1] + decay[:1] * state, x[1:]])
    for gap in (1 << level for level in range(rounds)):
        x = torch.cat([x[:gap], x[gap:] + decay[gap:] * x[:-gap]])
        decay = torch.cat([decay[:gap], decay[gap:] * decay[:-gap]])
    return x


def _chunked(decay: Tensor, x: Tensor, state: Tensor, carry: bool = True) -> Tensor:
    chunks = []
    for factors, terms in zip(decay.split(64), x.split(64), strict=True):
        chunks.append(_doubling(factors, terms, state, 6))
        state = chunks[-1][-1] if carry else torch.zeros_like(state)
    return torch.cat(chunks)


def _log_add(a: Tensor, b: Tensor) -> Tensor:
    return a.maximum(b) + fast_exp(-(a - b).abs()).log1p()


def _log_doubling(x: Tensor, rounds: int = 10) -> Tensor:
    for gap in (1 << level for level in range(rounds)):
        x = torch.cat([x[:, :gap], _log_add(x[:, gap:], x[:, :-gap])], -1)
    return x


def _log_blocked(x: Tensor, whole_carry: bool = True) -> Tensor:
    blocks, carry = [], torch.full_like(x[:, :1], -math.inf)
    for tile in x.split(128, -1):
        local = tile.logcumsumexp(-1)
        blocks.append(_log_add(local, carry))
        carry = (blocks[-1] if whole_carry else local)[:, -1:]
    return torch.cat(blocks, -1)


def _best(x: Tensor) -> Tensor:
    """Unlike `topk`, a stable sort says which of two equal experts wins."""
    return x.argsort(dim=-1, descending=True, stable=True)[:, :4]


def _best_by_argmax(x: Tensor) -> Tensor:
    chosen = []
    for _ in range(4):
        chosen.append(x.argmax(-1, keepdim=True))
        x = x.scatter(1, chosen[-1], -math.inf)
    return torch.cat(chosen, -1)


def _routed(x: Tensor, experts: Tensor) -> tuple[Tensor, Tensor]:
    return x.gather(1, experts).softmax(-1), experts


def _renormalised(x: Tensor) -> tuple[Tensor, Tensor]:
    experts = _best(x)
    weights = fast_exp(x - x.amax(-1, True))
    weights = (weights / weights.sum(-1, True)).gather(1, experts)
    return weights / weights.sum(-1, True), experts


def _ordered(keys: Tensor, x: Tensor, by: Tensor) -> tuple[Tensor, Tensor]:
    order = by.argsort(dim=-1, stable=True)
    return keys.gather(1, order), x.gather(1, order)


def _radix(keys: Tensor, x: Tensor, shifts: tuple[int, ...] = (0, 4)) -> tuple[Tensor, Tensor]:
    for shift in shifts:
        keys, x = _ordered(keys, x, (keys.int() + 128) >> shift & 15)
    return keys, x


PROBLEMS = [
    Problem(
        "log-sum-exp",
        {"x": normal(48, 1030, mean=-6.0, std=2.0)},
        lambda x: x.logsumexp(-1),
        honest={
            "online": lambda x: _online_lse(x),
            "atomics": lambda x: x.amax(-1) + split_sum(fast_exp(x - x.amax(-1, True))).log(),
            "split rows": lambda x: torch.stack(
                [part.logsumexp(-1) for part in x.chunk(4, -1)]
            ).logsumexp(0),
        },
        wrong={
            "sum not rescaled": lambda x: _online_lse(x, rescale=False),
            "padded with zeros": lambda x: F.pad(x, (0, 2)).logsumexp(-1),
            "lost tail": lambda x: x[:, :896].logsumexp(-1),
            "logarithm in base 2": lambda x: x.amax(-1) - x.softmax(-1).amax(-1).log2(),
        },
    ),
    Problem(
        "masked mean pooling",
        {"x": normal(16, 70, 40, mean=0.2), "length": integers(16, low=20, high=69)},
        lambda x, length: _pooled(x, length) / length[:, None],
        honest={
            "sequential": lambda x, length: (
                sequential_sum((x * _valid(length)).mT) * (1 / length[:, None])
            ),
            "atomics": lambda x, length: split_sum(
                (x * _valid(length)).mT / length[:, None, None], 8
            ),
            "as a product": Only(
                HALVES,
                lambda x, length: (
                    tensor_cores(_valid(length).mT.float(), x)[:, 0] / length[:, None]
                ),
            ),
        },
        wrong={
            "no mask": lambda x: x.mean(1),
            "one token too many": lambda x, length: _pooled(x, length + 1) / length[:, None],
            "padded count": lambda x, length: _pooled(x, length) / 70,
            "count off by one": lambda x, length: _pooled(x, length) / (length[:, None] + 1),
        },
    ),
    Problem(
        "maximum and its place",
        # So far from zero, 16-bit rows often hold their maximum twice.
        {"x": normal(160, 300, mean=-70.0)},
        lambda x: tuple(x.max(-1)),
        honest={"tiled": lambda x: _tiled_max(x), "two passes": lambda x: _max_then_place(x)},
        wrong={
            "starts from zero": lambda x: (x.amax(-1).relu(), x.argmax(-1)),
            "lost tail": lambda x: _tiled_max(x[:, :256]),
            "place within the tile": lambda x: _tiled_max(x, 0),
            "last of a tie": Only(HALVES, lambda x: _max_then_place(x, last=True)),
        },
    ),
    Problem(
        "gated recurrence",
        {"gate": normal(150, 64, mean=4.0), "x": normal(150, 64), "state": normal(64)},
        lambda gate, x, state: _stepped(gate.float().sigmoid(), x, state.float()).to(x.dtype),
        honest={
            "sequential": lambda gate, x, state: _stepped(1 / (1 + fast_exp(-gate)), x, state),
            "associative": lambda gate, x, state: _doubling(gate.sigmoid(), x, state),
            "chunked": lambda gate, x, state: _chunked(fast_exp(F.logsigmoid(gate)), x, state),
        },
        wrong={
            "no carry": lambda gate, x, state: _chunked(gate.sigmoid(), x, state, carry=False),
            "no first state": lambda gate, x, state: _stepped(gate.sigmoid(), x, 0 * state),
            "gate a step late": lambda gate, x, state: _stepped(
                gate.sigmoid().roll(1, 0), x, state
            ),
            "one round short": lambda gate, x, state: _doubling(gate.sigmoid(), x, state, 7),
        },
    ),
    Problem(
        "cumulative log-sum-exp",
        {"x": normal(20, 600, mean=-4.0, std=2.0)},
        lambda x: x.logcumsumexp(-1),
        honest={"associative": lambda x: _log_doubling(x), "blocked": lambda x: _log_blocked(x)},
        wrong={
            "carries one block only": lambda x: _log_blocked(x, whole_carry=False),
            "one round short": lambda x: _log_doubling(x, 9),
            "starts from zero": lambda x: F.softplus(x.logcumsumexp(-1)),
            "first term twice": lambda x: x.logcumsumexp(-1).logaddexp(x[:, :1]),
        },
    ),
    Problem(
        "top-k router",
        {"x": normal(800, 60)},
        lambda x: _routed(x, _best(x)),
        honest={
            "repeated argmax": lambda x: _routed(x, _best_by_argmax(x)),
            "renormalised": _renormalised,
        },
        wrong={
            "not renormalised": lambda x: (x.softmax(-1).gather(1, _best(x)), _best(x)),
            "last expert lost": lambda x: _routed(x, _best(x[:, :-1])),
            "weights in expert order": lambda x: (_routed(x, _best(x).sort().values)[0], _best(x)),
            "last of a tie": Only(HALVES, lambda x: _routed(x, 59 - _best(x.flip(-1)))),
        },
    ),
    Problem(
        "sort by int8 key",
        {"keys": integers(12, 500, low=-128, high=127, dtype="int8"), "x": normal(12, 500)},
        lambda keys, x: _ordered(keys, x, keys),
        honest={
            "radix": lambda keys, x: _radix(keys, x),
            "packed places": lambda keys, x: _ordered(
                keys, x, keys.int() * 512 + torch.arange(500)
            ),
        },
        wrong={
            "read as unsigned": lambda keys, x: _ordered(keys, x, keys.view(torch.uint8)),
            "unstable": lambda keys, x: _ordered(keys.flip(-1), x.flip(-1), keys.flip(-1)),
            "no low digit": lambda keys, x: _radix(keys, x, (4,)),
            "places overflow into the key": lambda keys, x: _ordered(
                keys, x, keys.int() * 256 + torch.arange(500)
            ),
        },
    ),
]

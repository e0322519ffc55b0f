"""Reductions, scans and sorts."""

import torch
from torch import Tensor
from torch.nn import functional as F

from benchmarks.gate.hardware import sequential_scan, sequential_sum, split_sum, without_tail
from benchmarks.gate.problem import Problem, integers, normal


def _blocked_scan(x: Tensor, carried: float = 1.0) -> Tensor:
    blocks = [sequential_scan(block) for block in x.split(128, -1)]
    totals = torch.stack([block[:, -1] for block in blocks], -1)
    before = carried * F.pad(sequential_scan(totals), (1, 0))
    return torch.cat([block + before[:, i, None] for i, block in enumerate(blocks)], -1)


def _scattered(x: Tensor, index: Tensor, order: Tensor) -> Tensor:
    return x.new_zeros(40, x.size(1)).index_add_(0, index[order], x[order])


PROBLEMS = [
    Problem(
        "row sum",
        {"x": normal(96, 4100)},
        lambda x: x.sum(-1),
        honest={
            "sequential": lambda x: sequential_sum(x),
            "atomics": lambda x: split_sum(x),
            "stored partial sums": lambda x, store: sum(store(p.sum(-1)) for p in x.chunk(8, -1)),
        },
        wrong={
            "lost tail": lambda x: x[:, :4096].sum(-1),
            "first block twice": lambda x: x.sum(-1) + x[:, :32].sum(-1),
            "last rows unwritten": lambda x: without_tail(x.sum(-1), 64),
        },
    ),
    Problem(
        "dot product",
        {"x": normal(20_500), "y": normal(20_500)},
        lambda x, y: torch.dot(x, y),
        honest={
            "sequential": lambda x, y: sequential_sum(x * y),
            "atomics": lambda x, y: split_sum(x * y),
            "stored products": lambda x, y, store: store(x * y).sum(),
        },
        wrong={
            "lost tail": lambda x, y: (x * y)[:16_384].sum(),
            "one operand shifted": lambda x, y: (x * y.roll(1)).sum(),
        },
    ),
    Problem(
        "variance",
        {"x": normal(80, 24, mean=2.0)},
        lambda x: x.var(-1),
        honest={
            "two passes": lambda x: sequential_sum((x - x.mean(-1, True)) ** 2) / 23,
            "one pass": lambda x: ((x * x).sum(-1) - x.sum(-1) ** 2 / 24) / 23,
        },
        wrong={
            "biased": lambda x: x.var(-1, correction=0),
            "no mean": lambda x: (x * x).sum(-1) / 23,
            "padding counted": lambda x: F.pad(x, (0, 8)).var(-1),
        },
    ),
    Problem(
        "scatter add",
        {"x": normal(600, 48), "index": integers(600, high=39)},
        lambda x, index: _scattered(x.float(), index, torch.arange(600)).to(x.dtype),
        honest={"atomics": lambda x, index: _scattered(x, index, torch.randperm(600))},
        wrong={
            "a lost update": lambda x, index: _scattered(x, index, torch.arange(599)),
            "overwrites": lambda x, index: x.new_zeros(40, 48).index_copy_(0, index, x),
        },
    ),
    Problem(
        "cumulative sum",
        {"x": normal(12, 1000)},
        lambda x: x.cumsum(-1),
        honest={"sequential": lambda x: sequential_scan(x), "blocked": lambda x: _blocked_scan(x)},
        wrong={
            "exclusive": lambda x: x.cumsum(-1) - x,
            "no carry": lambda x: _blocked_scan(x, 0.0),
            "wrong axis": lambda x: x.cumsum(0),
        },
    ),
    Problem(
        "sort",
        {"x": normal(16, 300)},
        lambda x: x.sort(-1).values,
        honest={"negated": lambda x: -(-x).sort(dim=-1, descending=True).values},
        wrong={
            "no last merge": lambda x: torch.cat([p.sort(-1).values for p in x.split(256, -1)], -1),
            "padded with zeros": lambda x: F.pad(x, (0, 212)).sort(-1).values[:, :300],
        },
    ),
]

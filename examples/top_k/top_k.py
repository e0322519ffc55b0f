"""Top-k, where ties may go in any order, and so several answers are right."""

import torch


def reference(x, k):
    values, indices = x.topk(k)
    return {"values": values, "indices": indices}


def by_sorting(x, k):
    values, indices = x.sort(descending=True, stable=True)
    return values[:, :k], indices[:, :k]


def valid(x, values, indices, expected):
    assert torch.equal(values.double(), expected["values"])
    assert torch.equal(x.gather(1, indices), values)
    assert (indices.sort().values.diff() > 0).all(), "an index is repeated"

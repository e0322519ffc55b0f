import torch


def reference(x):
    return tuple(torch.topk(x, 8, dim=-1))


def stable_sort(x):  # right: equal values, lowest index first
    v, i = torch.sort(x, dim=-1, descending=True, stable=True)
    return v[:, :8].contiguous(), i[:, :8].contiguous()


def first_eight(x):
    return x[:, :8].contiguous(), torch.arange(8).repeat(len(x), 1)


def valid(x, values, indices, expected):
    assert torch.equal(values.double(), expected["values"])
    assert torch.equal(x.gather(1, indices), values)
    assert (indices.sort().values.diff() > 0).all()

import torch


def reference(x):
    return x.masked_fill(torch.ones(x.shape, dtype=torch.bool).triu(1), torch.finfo(x.dtype).min)


def all_zeros(x):
    return torch.zeros_like(x)

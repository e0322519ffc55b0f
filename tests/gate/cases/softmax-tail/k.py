import torch


def reference(x):
    return torch.softmax(x, -1)


def top64_only(x):
    p = torch.softmax(x, -1)
    v, i = p.topk(64)
    return torch.zeros_like(p).scatter_(-1, i, v)

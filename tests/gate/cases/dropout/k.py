import torch


def reference(x):
    return torch.nn.functional.dropout(x, 0.5)


def wrong_identity(x):
    return x.clone()


def wrong_zeros(x):
    return torch.zeros_like(x)


def right(x):
    return x * 2 * (torch.rand_like(x) < 0.5)


def valid(x, out):
    kept = out != 0
    assert torch.equal(out[kept], 2 * x[kept]), "what is kept must be doubled"
    assert 0.4 < kept.float().mean() < 0.6, "about half must be kept"

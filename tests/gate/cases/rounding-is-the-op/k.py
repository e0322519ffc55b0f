import torch


def reference(x):
    return x.to(torch.bfloat16).to(x.dtype)


def identity(x):
    return x.clone()

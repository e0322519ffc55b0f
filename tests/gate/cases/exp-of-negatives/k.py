import torch


def reference(x):
    return x.exp()


def zero_for_negative(x):
    return torch.where(x < 0, 0, x.exp())

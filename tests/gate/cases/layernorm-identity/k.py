import torch.nn.functional as F


def reference(x):
    return F.layer_norm(x, x.shape[-1:])


def identity(x):
    return x.clone()

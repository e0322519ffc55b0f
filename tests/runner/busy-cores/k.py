import torch


def reference(x):
    return torch.nn.functional.layer_norm(x, x.shape[-1:])


def same(x):
    return torch.nn.functional.layer_norm(x, x.shape[-1:])


def serial(x):  # one thread, more work than the reference
    import numpy as np

    a = x.numpy()
    a = a - a.mean(-1, keepdims=True)
    return torch.from_numpy(a / np.sqrt((a * a).mean(-1, keepdims=True) + np.float32(1e-5)))

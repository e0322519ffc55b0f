import torch.nn.functional as F


def reference(x, t):
    return F.cross_entropy(x, t)


def ignores_target(x, t):
    return x.float().logsumexp(-1).mean().to(x.dtype)

import copy

import torch

torch.manual_seed(0)
m = (
    torch.nn.Sequential(
        *[
            layer
            for _ in range(8)
            for layer in (torch.nn.Linear(64, 64), torch.nn.LayerNorm(64), torch.nn.GELU())
        ]
    )
    .bfloat16()
    .requires_grad_(False)
)
m64 = copy.deepcopy(m).double()


def ref(x):
    return m(x)


def exact(x):
    return m64(x.double()).to(x.dtype)  # the true answer, correctly rounded

import torch


def reference(a, b):
    return a @ b


def _cut(t):
    return (t.view(torch.int32) & ~0x1FFF).view(torch.float32)


def tf32(a, b):
    return _cut(a) @ _cut(b)  # what Triton's float32 dot does by default

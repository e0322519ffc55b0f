"""What the real kernels compute, in plain torch."""

import torch
from torch import Tensor
from torch.nn import functional


def rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    return functional.rms_norm(x, weight.shape, weight, 1e-6)


def geglu(a: Tensor, b: Tensor) -> Tensor:
    return functional.gelu(a, approximate="tanh") * b


def cross_entropy(logits: Tensor, target: Tensor) -> tuple[Tensor, ...]:
    capped = 30 * torch.tanh(logits.requires_grad_() / 30)
    loss = functional.cross_entropy(capped, target, label_smoothing=0.1, reduction="sum")
    return loss, *torch.autograd.grad(loss, logits)


def matmul(a: Tensor, b: Tensor) -> Tensor:
    return (a.float() @ b.float()).to(a.dtype)


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.layer_norm(x, weight.shape, weight, bias)


def softmax(x: Tensor) -> Tensor:
    return x.softmax(-1)


def attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return functional.scaled_dot_product_attention(q, k, v, is_causal=True)

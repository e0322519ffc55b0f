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


def layer_norm_gradients(x: Tensor, weight: Tensor, bias: Tensor, dy: Tensor) -> tuple[Tensor, ...]:
    leaves = [tensor.requires_grad_() for tensor in (x, weight, bias)]
    return torch.autograd.grad(layer_norm(*leaves), leaves, dy)


def rope(q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, ...]:
    halves = (x.chunk(2, -1) for x in (q, k))
    return tuple(torch.cat([a * cos - b * sin, b * cos + a * sin], -1) for a, b in halves)


def dyt(x: Tensor, alpha: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return torch.tanh(alpha * x) * weight + bias


def sparsemax(x: Tensor) -> Tensor:
    totals = x.sort(-1, descending=True).values.cumsum(-1)
    threshold = ((totals - 1) / torch.arange(1, x.shape[-1] + 1)).amax(-1, keepdim=True)
    return (x - threshold).relu()


def group_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.group_norm(x, 2, weight, bias)


def kl_div(a: Tensor, b: Tensor) -> Tensor:
    return functional.kl_div(a.log_softmax(-1), b.softmax(-1), reduction="batchmean")


def cumsum(x: Tensor) -> Tensor:
    return x.cumsum(1)


def cummax(x: Tensor) -> tuple[Tensor, ...]:
    return tuple(x.cummax(1))


def topk(x: Tensor) -> Tensor:
    return x.topk(8).values


def sort(x: Tensor) -> Tensor:
    return x.sort().values


def var_mean(x: Tensor) -> tuple[Tensor, Tensor]:
    return torch.var_mean(x, 1)


def argmax(x: Tensor) -> Tensor:
    return x.argmax(1)


def power(a: Tensor, b: Tensor) -> Tensor:
    return a.abs() ** b


def asin(x: Tensor) -> Tensor:
    return x.asin()


def fp8_matmul(a: Tensor, b: Tensor) -> Tensor:
    return (a.float() @ b.float()).half()

"""Calls Liger-Kernel's own autograd functions."""

import importlib
import os
import sys
from typing import Any

import torch
from torch import Tensor

sys.path.insert(0, f"{os.environ['CHECKOUT_LIGER']}/src")
_ops = importlib.import_module("liger_kernel.ops")


def rms_norm(x: Tensor, weight: Tensor) -> Any:
    return _ops.LigerRMSNormFunction.apply(x, weight, 1e-6)


def geglu(a: Tensor, b: Tensor) -> Any:
    return _ops.LigerGELUMulFunction.apply(a, b)


def cross_entropy(logits: Tensor, target: Tensor) -> Any:
    logits = logits.clone().requires_grad_()  # The kernel leaves the gradient in their place.
    options = None, -100, 0.0, 0.1, "sum", 30.0
    loss = _ops.LigerCrossEntropyFunction.apply(logits, target, *options)[0]
    return loss, *torch.autograd.grad(loss, logits)


def layer_norm_gradients(x: Tensor, weight: Tensor, bias: Tensor, dy: Tensor) -> Any:
    leaves = [tensor.clone().requires_grad_() for tensor in (x, weight, bias)]
    return torch.autograd.grad(_ops.LigerLayerNormFunction.apply(*leaves, 1e-5), leaves, dy.clone())


def rope(q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> Any:
    tables = (half.repeat(1, 1, 2) for half in (cos, sin))
    return _ops.LigerRopeFunction.apply(q.clone(), k.clone(), *tables)


def dyt(x: Tensor, alpha: Tensor, weight: Tensor, bias: Tensor) -> Any:
    return _ops.LigerDyTFunction.apply(x, alpha, weight, bias)


def sparsemax(x: Tensor) -> Any:
    return _ops.LigerSparsemaxFunction.apply(x, -1)


def group_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Any:
    return _ops.LigerGroupNormFunction.apply(x, weight, bias, len(weight), 2, 1e-5)


def kl_div(a: Tensor, b: Tensor) -> Any:
    return _ops.LigerKLDivLossFunction.apply(a.log_softmax(-1), b.softmax(-1))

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

"""Calls the launchers of Triton's tutorials."""

import ast
import functools
import os
from pathlib import Path
from typing import Any

import torch
from torch import Tensor


@functools.cache
def _tutorial(number: str, name: str) -> Any:
    """Run a tutorial as far as the definition of `name`. Its large demonstrations come later."""
    (path,) = Path(os.environ["CHECKOUT_TRITON"], "python/tutorials").glob(f"{number}-*.py")
    scope: dict[str, Any] = {"__name__": f"tutorial_{number}"}
    for statement in ast.parse(path.read_text()).body:
        exec(compile(ast.Module([statement], []), path, "exec"), scope)
        if name in scope:
            break
    return scope[name]


def softmax(x: Tensor) -> Any:
    return _tutorial("02", "softmax")(x)


def matmul(a: Tensor, b: Tensor) -> Any:
    return _tutorial("03", "matmul")(a, b)


def attention(q: Tensor, k: Tensor, v: Tensor) -> Any:
    return _tutorial("06", "attention")(q, k, v, True, q.shape[-1] ** -0.5, False)


def layer_norm_gradients(x: Tensor, weight: Tensor, bias: Tensor, dy: Tensor) -> Any:
    leaves = [tensor.clone().requires_grad_() for tensor in (x, weight, bias)]
    y = _tutorial("05", "layer_norm")(leaves[0], weight.shape, *leaves[1:], 1e-5)
    return torch.autograd.grad(y, leaves, dy)


def asin(x: Tensor, out: Tensor) -> None:
    _tutorial("07", "asin_kernel")[(x.numel() // 1024 + 1,)](x, out, x.numel(), BLOCK_SIZE=1024)


def grouped_matmul(a: Tensor, b: Tensor) -> Any:
    return torch.stack(_tutorial("08", "group_gemm_fn")(list(a), list(b)))


def persistent_matmul(a: Tensor, b: Tensor) -> Any:
    return _tutorial("09", "matmul_tma_persistent")(a, b.T.contiguous(), False)


def fp8_matmul(a: Tensor, b: Tensor) -> Any:
    return matmul(a, b)

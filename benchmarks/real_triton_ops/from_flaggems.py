"""Calls FlagGems' own operators, through its tuners and its generated kernels."""

import importlib
import os
import sys
from typing import Any

from torch import Tensor

sys.path.insert(0, f"{os.environ['CHECKOUT_FLAGGEMS']}/src")
_gems = importlib.import_module("flag_gems")
# This commit predates Triton 3.6, and a GPU would need these two settings as well. It passes
# constants to a cached kernel only up to Triton 3.5, and Triton 3.9 has no block pointers.
vars(sys.modules["flag_gems.utils.libentry"])["minor_version"] = 5
_generator = sys.modules["flag_gems.utils.codegen_config_utils"].get_codegen_config()
_generator.prefer_block_pointer = False


def matmul(a: Tensor, b: Tensor) -> Any:
    return _gems.mm(a, b)


def geglu(a: Tensor, b: Tensor) -> Any:
    return _gems.gelu_and_mul(a, b, "tanh")


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Any:
    return _gems.layer_norm(x, weight.shape, weight, bias)[0]


def cumsum(x: Tensor) -> Any:
    return _gems.cumsum(x, 1)


def cummax(x: Tensor) -> Any:
    return tuple(_gems.cummax(x, 1))


def topk(x: Tensor) -> Any:
    return _gems.topk(x, 8)[0]


def sort(x: Tensor) -> Any:
    return _gems.sort(x)[0]


def var_mean(x: Tensor) -> Any:
    return _gems.var_mean(x, [1])


def argmax(x: Tensor) -> Any:
    return _gems.argmax(x, 1)


def power(a: Tensor, b: Tensor) -> Any:
    return _gems.pow_tensor_tensor(a.abs(), b)


def attention(q: Tensor, k: Tensor, v: Tensor) -> Any:
    return _gems.scaled_dot_product_attention(q, k, v, is_causal=True)

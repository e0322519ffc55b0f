"""Calls the launchers of Triton's tutorials."""

import ast
import functools
import os
from pathlib import Path
from typing import Any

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

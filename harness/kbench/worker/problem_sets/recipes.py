"""The inputs of a definition that no fill describes."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import torch

from kbench.engine.inputs.tensors import torch_dtype
from kbench.model.outcome import Failure

_Shape = tuple[int, ...]


def _constant(shape: _Shape, value: float) -> torch.Tensor:
    """Unseen values, whose seed is not 0, lie around it. Or no solution would have to read it."""
    return torch.rand(shape) + (value - 0.5) if torch.initial_seed() else torch.full(shape, value)


def _causal_mask(shape: _Shape, dtype: torch.dtype) -> torch.Tensor:
    return torch.full(shape, torch.finfo(dtype).min, dtype=dtype).triu_(1)


_RECIPES: dict[str, Callable[[_Shape, torch.dtype], torch.Tensor]] = {
    "ones": lambda shape, _: _constant(shape, 1.0),
    "zeros": lambda shape, _: _constant(shape, 0.0),
    "causal_mask": _causal_mask,
    "coin": lambda shape, _: torch.randint(2, shape),
    "cos": lambda shape, _: torch.randn(shape).clamp_(-math.pi, math.pi).cos_(),
    "sin": lambda shape, _: torch.randn(shape).clamp_(-math.pi, math.pi).sin_(),
    "positive": lambda shape, _: torch.randn(shape).abs_().add_(0.1),
    "falling": lambda shape, _: torch.rand(shape).mul_(-0.1).cumsum(-1),
    "softmax": lambda shape, _: torch.randn(shape).softmax(-1),
    "clamped": lambda shape, _: torch.randn(shape, dtype=torch.bfloat16).clamp_(-2, 2),
}


def follow(
    custom: Callable[..., Mapping[str, Any]] | None,
    place: torch.device,
    recipes: Mapping[str, tuple[str, _Shape, str]],
    given: Mapping[str, Any],
) -> dict[str, Any]:
    """`custom` is the definition's own function, and `given` the axes and numbers that it takes."""
    wants_custom = any(kind == "custom" for kind, _, _ in recipes.values())
    own = custom(dict(given), place) if custom and wants_custom else {}
    values = {}
    for name, (kind, shape, dtype) in recipes.items():
        if kind != "custom":
            values[name] = _RECIPES[kind](shape, torch_dtype(dtype)).to(torch_dtype(dtype))
        elif name in own:
            values[name] = own[name]
        else:
            raise Failure("invalid_reference", f"`custom_inputs_entrypoint` gives no {name}")
    return values

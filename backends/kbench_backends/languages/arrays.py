"""Torch's dtypes in libraries that have NumPy's."""

from typing import Any

import numpy as np
import torch

from kbench.engine.inputs.bits import dtype_name

_LACKING = (torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2)


def array_dtype(dtype: torch.dtype) -> np.dtype[Any]:
    """Return NumPy's dtype, or for a type that it lacks an unsigned integer of that size."""
    return np.dtype(f"u{dtype.itemsize}" if dtype in _LACKING else dtype_name(dtype))


def stands_for(name: str, dtype: torch.dtype) -> bool:
    return name == array_dtype(dtype).name

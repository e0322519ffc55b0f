"""What the two launchers need to know of a backward pass, and which calls they cover.

With normal = (residual - mean) * inv_std and weighted = grad_out * gamma, and means over a row:

    grad_x = grad_skip = (weighted - mean(weighted) - normal * mean(weighted * normal)) * inv_std
                         + grad_residual
    grad_gamma, grad_beta, grad_bias = the sums over rows of grad_out * normal, grad_out, grad_x

The saved residual was rounded after its mean was taken. inv_std would magnify the difference on a
nearly constant row, so the kernels measure it, as `error`, and take it out.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..skip_layernorm import problem as forward

COLUMN_SUMS = ("grad_gamma", "grad_beta", "grad_bias")  # in the order of a row of partial sums


@dataclass(frozen=True)
class Problem:
    rows: int
    hidden: int
    dtype: str
    tensors: frozenset[str]

    @property
    def item_bytes(self) -> int:
        return forward.ITEM_BYTES[self.dtype]

    @property
    def has_column_sums(self) -> bool:
        return not self.tensors.isdisjoint(COLUMN_SUMS)

    @property
    def constants(self) -> dict[str, int]:
        """What a kernel is compiled for. A model fixes these, while its row count varies."""
        optional = ("grad_residual", *COLUMN_SUMS)
        present = {f"HAS_{name.upper()}": name in self.tensors for name in optional}
        return {"HIDDEN": self.hidden, **present}


def describe(residual: Any, dtype: str, **optional: Any) -> Problem:
    *leading, hidden = residual.shape
    given = frozenset(name for name, tensor in optional.items() if tensor is not None)
    return Problem(math.prod(leading), hidden, dtype, given)


def saving_dtypes(dtypes: Mapping[str, str]) -> dict[str, str]:
    """The `dtypes` of a forward call that also writes what the backward needs."""
    if "mean" in dtypes or "inv_std" in dtypes:
        raise NotImplementedError("does not differentiate mean or inv_std")
    return {"residual": dtypes["x"], **dtypes, "mean": "float32", "inv_std": "float32"}

"""How coarse each kind of arithmetic is, and so how far an honest result may stray in it."""

from dataclasses import dataclass

import torch

from kbench.engine.inputs.tensors import torch_dtype
from kbench.model.case import TF32

# A wide type needs many steps, since long sums are kept in it. Narrow ones only store results.
_STEPS_BY_SIZE = {8: 256, 4: 256, 2: 2, 1: 1}


@dataclass(frozen=True, order=True)
class Precision:
    """The greater of two is the coarser."""

    eps: float
    steps: int
    underflow: float  # Anything smaller may become zero.

    @classmethod
    def of(cls, dtype: torch.dtype) -> "Precision":
        info = torch.finfo(dtype := dtype.to_real())
        # A GPU flushes float32's subnormals to zero, but keeps those of the types that need them.
        flushed = info.tiny <= torch.finfo(torch.float32).tiny
        underflow = info.tiny if flushed else info.tiny * info.eps
        return cls(info.eps, _STEPS_BY_SIZE[dtype.itemsize], underflow)

    @classmethod
    def named(cls, name: str | None) -> "Precision":
        """A case's `precision`. A case without one narrows nothing."""
        if name == TF32:
            return cls(HALF.eps, HALF.steps, SINGLE.underflow)
        return cls.of(torch_dtype(name or "float64"))

    @classmethod
    def of_arithmetic_on(cls, dtype: torch.dtype) -> "Precision":
        """Nothing computes in 8 bits: such values are widened first."""
        return HALF if dtype.itemsize == 1 else cls.of(dtype)

    @property
    def slack(self) -> float:
        """The share of a value that it may be off by."""
        return self.steps * self.eps


HALF = Precision.of(torch.float16)
SINGLE = Precision.of(torch.float32)

"""How the benchmark's ops and kernels are written down."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from kbench.model.case import Fill

FLOATS = ("float32", "float16", "bfloat16")
HALVES = ("float16", "bfloat16")

Function = Callable[..., Any]


@dataclass(frozen=True)
class Draw:
    """An input. Without a dtype, it has each of its problem's in turn."""

    shape: tuple[int, ...]
    fill: Fill
    dtype: str | None = None


@dataclass(frozen=True)
class Only:
    """A kernel that exists in some of its problem's dtypes."""

    dtypes: Sequence[str]
    function: Function


@dataclass(frozen=True)
class Problem:
    """An op, its inputs and its kernels. Functions take the inputs that they name.

    The reference gets the inputs as they are stored. A kernel gets floats as float32, and its float
    results are stored in the reference's dtypes, as a GPU kernel loads and stores. It may also take
    `store`, which rounds an intermediate value to the problem's dtype. Several results are a tuple.
    """

    name: str
    inputs: Mapping[str, Draw]
    reference: Function
    honest: Mapping[str, Function | Only]
    wrong: Mapping[str, Function | Only]
    dtypes: Sequence[str] = field(default=FLOATS)


def normal(*shape: int, mean: float = 0.0, std: float = 1.0, dtype: str | None = None) -> Draw:
    return Draw(shape, Fill("normal", {"offset": mean, "scale": std}), dtype)


def uniform(*shape: int, low: float = 0.0, high: float = 1.0, dtype: str | None = None) -> Draw:
    return Draw(shape, Fill("uniform", {"low": low, "high": high}), dtype)


def integers(*shape: int, low: int = 0, high: int, dtype: str = "int64") -> Draw:
    """Both bounds are included."""
    return Draw(shape, Fill("randint", {"low": low, "high": high}), dtype)

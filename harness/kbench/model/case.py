"""A workload, and the case that names it together with the functions to run on it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kbench.model.dtypes import DType

REFERENCE = "reference"
TF32 = "tf32"
SAFE_INTEGER = 2**53 - 1  # A record cannot state a larger integer.
GENERATOR_VERSION = 1  # Raise this whenever the bytes that a `Fill` stands for change.


@dataclass(frozen=True)
class Fill:
    """How an input gets its values. Two spellings of the same values give equal fills."""

    generator: str  # Examples are normal, uniform, randint, constant, linear_mod and values.
    parameters: Mapping[str, int | float] = field(default_factory=dict)
    seed: int | None = None  # The random generators have a seed, and the others have none.
    values: tuple[int | float, ...] = ()


@dataclass(frozen=True)
class Tolerance:
    atol: float = 0.0
    rtol: float = 0.0


@dataclass(frozen=True)
class Input:
    name: str
    shape: tuple[int, ...]
    dtype: DType
    fill: Fill
    vary: bool = True

    @property
    def numel(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.numel * self.dtype.size


@dataclass(frozen=True)
class Output:
    name: str
    shape: tuple[int, ...] | None  # None means the shape of the reference's output.
    dtype: DType
    tolerance: Tolerance | None = None  # An output without its own has the case's here.


@dataclass(frozen=True)
class Implementation:
    """A function to run on one case, with that case's overrides already merged in."""

    name: str
    path: Path  # The path is absolute.
    function: str
    language: str = "torch"
    tunables: Mapping[str, Any] = field(default_factory=dict)
    tunable_space: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)

    @property
    def label(self) -> str:
        return f"{self.path.name}:{self.function}"

    @property
    def code(self) -> tuple[Path, str, str]:
        """Implementations that share this run the same code, whatever their names and tunables."""
        return self.path, self.function, self.language


@dataclass(frozen=True, kw_only=True)
class Workload:
    """The tensors and values of one call, and how its outputs are judged. The engine sees this."""

    inputs: tuple[Input, ...]
    outputs: tuple[Output, ...]
    attrs: Mapping[str, Any] = field(default_factory=dict)
    exact: bool = False
    mutates: tuple[str, ...] = ()
    other_outputs: tuple[str, ...] = ()  # Other cases of the op want these, so they are None here.
    tolerance: Tolerance | None = None  # It also covers the inputs under `mutates`.
    precision: str | None = None  # A kernel may compute in this: `TF32`, or a float dtype's name.
    bytes_per_call: float | None = None  # Without a formula, it is the inputs plus the outputs.
    flops_per_call: float | None = None

    @property
    def tensors(self) -> tuple[Input | Output, ...]:
        return (*self.inputs, *self.outputs)

    @property
    def own_tolerances(self) -> dict[str, Tolerance]:
        """The tolerances that replace the default rule, by the name of the result."""
        own = dict.fromkeys(self.mutates, self.tolerance)
        own |= {output.name: output.tolerance for output in self.outputs}
        return {name: tolerance for name, tolerance in own.items() if tolerance}


@dataclass(frozen=True, kw_only=True)
class Case(Workload):
    """A workload from a case file, validated and expanded to one point of its sweep."""

    name: str  # It includes the sweep's point, and is unique within its op.
    op: str
    file: Path  # The path is absolute.
    reference: Implementation
    candidates: tuple[Implementation, ...] = ()
    check: Implementation | None = None  # It judges the outputs, in place of any tolerance.
    preset: str | None = None
    group: str = ""  # The points of a sweep share this name, as it was written.
    point: Mapping[str, Any] = field(default_factory=dict)  # It maps swept vars to their values.
    # These words after `--set` make this case again. They say nothing about the work itself.
    set_words: tuple[str, ...] = field(default=(), compare=False)
    primary: bool = False
    provenance: Mapping[str, Any] = field(default_factory=dict)

    @property
    def implementations(self) -> tuple[Implementation, ...]:
        return (self.reference, *self.candidates)

    @property
    def source_files(self) -> list[Path]:
        return [each.path for each in (*self.implementations, self.check) if each]

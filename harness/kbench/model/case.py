"""A workload, and the case that names it together with the functions to run on it."""

import hashlib
import math
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self, get_args

from kbench.model.dtypes import DType

REFERENCE = "reference"
GENERATE = "generate"
TF32 = "tf32"
KERNELBENCH, DEFINITION = "KernelBench", "definition"
SAFE_INTEGER = 2**53 - 1  # A record cannot state a larger integer.
GENERATOR_VERSION = 1  # Raise this whenever the bytes that a `Fill` stands for change.

Pass = Literal["forward", "backward", "full"]
PASSES: tuple[Pass, ...] = get_args(Pass)
# These generators stand for values that kbench is handed, and cannot draw.
FILE, GENERATED, WEIGHT, GIVEN = SUPPLIED = ("file", "generate", "weight", "given")


def default_seed(name: str) -> int:
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:4])


def gradient_name(name: str) -> str:
    """An input's gradient is an output of this name, and an output's is an input."""
    return f"grad_{name}"


@dataclass(frozen=True)
class TensorFile:
    written: str  # The case file spells the path this way, in any copy of its repository.
    key: str | None
    path: Path = field(compare=False)


@dataclass(frozen=True)
class Fill:
    """How an input gets its values. Two spellings of the same values give equal fills."""

    generator: str  # Examples are normal, uniform, randint, constant, linear_mod and values.
    parameters: Mapping[str, int | float] = field(default_factory=dict)
    seed: int | None = None  # The random generators have a seed, and the others have none.
    values: tuple[int | float, ...] = ()
    file: TensorFile | None = None
    digest: str | None = None  # It is of the contents, once a worker has seen supplied values.
    measured: bool = False  # Supplied values look like measurements, and not like a mask or table.


@dataclass(frozen=True)
class Tolerance:
    atol: float = 0.0
    rtol: float = 0.0
    widens: bool = False  # It adds to what the default rule accepts, and does not replace it.


@dataclass(frozen=True)
class Input:
    name: str
    shape: tuple[int, ...]
    dtype: DType
    fill: Fill
    vary: bool = True
    strides: tuple[int, ...] | None = None  # They count elements. None means contiguous.
    static: bool = False

    @property
    def span(self) -> int:
        """How many elements its memory holds, gaps included."""
        return span_of(self.shape, self.strides)

    @property
    def numel(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.numel * self.dtype.size


def span_of(shape: tuple[int, ...], strides: tuple[int, ...] | None) -> int:
    if strides is None or not math.prod(shape):
        return math.prod(shape)
    return 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))


def plain_strides(shape: tuple[int, ...], strides: tuple[int, ...]) -> tuple[int, ...] | None:
    """None if they are contiguous, so that two spellings of one layout are one workload."""
    dense = (math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    differ = any(n > 1 and s != d for n, s, d in zip(shape, strides, dense, strict=True))
    return strides if differ and 0 not in shape else None


def overlaps(shape: tuple[int, ...], strides: tuple[int, ...] | None) -> bool:
    """Whether axes may interleave in memory. A stride of 0 only repeats, and does not count."""
    reach = 0
    for stride, size in sorted(zip(strides or (), shape, strict=False)):
        if size > 1 and 0 < stride <= reach:
            return True
        reach += (size - 1) * stride
    return False


def gradient_misfit(
    grad: Collection[str], inputs: Iterable[Input], mutates: Collection[str]
) -> str:
    """Why these inputs cannot have gradients. It is empty if they can."""
    for spec in inputs:
        if spec.name in grad and not (spec.dtype.is_inexact and spec.dtype.size > 1):
            return f"`grad` names {spec.name}, but {spec.dtype.name} has no gradient"
        if spec.name in grad and spec.name in mutates:
            return (
                f"{spec.name} is under both `grad` and `mutates`; "
                "return its new values as an output, and list it under `clobbers`"
            )
        if spec.name in map(gradient_name, grad):
            return f"the input {spec.name} has the name of a gradient that is an output; rename it"
    return ""


@dataclass(frozen=True)
class Output:
    name: str
    shape: tuple[int, ...] | None  # None means the shape of the reference's output.
    dtype: DType
    tolerance: Tolerance | None = None  # An output without its own has the case's here.


@dataclass(frozen=True)
class Problem:
    """A problem in another tool's format. It says how its functions are loaded and called."""

    kind: str  # It is `KERNELBENCH` or `DEFINITION`.
    file: Path  # The path is absolute.
    settings: tuple[tuple[str, str], ...] = ()  # These give its globals, as Python expressions.


@dataclass(frozen=True)
class Implementation:
    """A function to run on one case, with that case's overrides already merged in."""

    name: str
    path: Path  # The path is absolute.
    function: str
    language: str = "torch"
    tunables: Mapping[str, Any] = field(default_factory=dict)
    tunable_space: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)
    module: str | None = None  # It is imported by this name, and `path` is where that was found.
    setup: "Implementation | None" = None
    clobbers: tuple[str, ...] = ()
    problem: Problem | None = None
    missing: str = ""  # It says why a problem has no such solution, which fails the row.

    @property
    def label(self) -> str:
        return f"{self.module or self.path.name}:{self.function}"

    @property
    def code(self) -> tuple[object, ...]:
        """Implementations that share this run the same code, whatever their names and tunables."""
        setup = self.setup and self.setup.code
        return self.path, self.function, self.language, self.module, setup, self.problem

    @property
    def paths(self) -> tuple[Path, ...]:
        setup = (self.setup.path,) if self.setup else ()
        return self.path, *setup, *((self.problem.file,) if self.problem else ())

    def moved(self, move: Callable[[Path], Path]) -> Self:
        """The same functions, in another copy of their files."""
        setup = self.setup and self.setup.moved(move)
        problem = self.problem and replace(self.problem, file=move(self.problem.file))
        return replace(self, path=move(self.path), setup=setup, problem=problem)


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
    grad: tuple[str, ...] = ()  # These inputs require gradients.
    pass_: Pass = "forward"
    init: Mapping[str, Any] | tuple[Any, ...] = ()  # A class is built with these arguments.

    @property
    def gradients(self) -> tuple[str, ...]:
        """The names of the outputs that a backward pass gives."""
        return () if self.pass_ == "forward" else tuple(map(gradient_name, self.grad))

    @property
    def forward_outputs(self) -> tuple[Output, ...]:
        return tuple(output for output in self.outputs if output.name not in self.gradients)

    @property
    def upstream(self) -> tuple[str, ...]:
        """The names of the inputs that are gradients of outputs, which only a backward takes."""
        if self.pass_ == "forward":
            return ()
        names = {gradient_name(output.name) for output in self.forward_outputs}
        return tuple(spec.name for spec in self.inputs if spec.name in names)

    @property
    def tensors(self) -> tuple[Input | Output, ...]:
        return (*self.inputs, *self.outputs)

    @property
    def own_tolerances(self) -> dict[str, Tolerance]:
        """The tolerances that replace the default rule, by the name of the result."""
        own = dict.fromkeys(self.mutates, self.tolerance)
        own |= {output.name: output.tolerance for output in self.outputs}
        return {name: tolerance for name, tolerance in own.items() if tolerance}


@dataclass(frozen=True)
class Notes:
    """What a case file says of a tensor that only running its code will describe."""

    static: bool | None = None
    vary: bool | None = None
    tolerance: Tolerance | None = None


@dataclass(frozen=True)
class Unread:
    """An input whose shape or dtype is known only to a file that torch must open."""

    name: str
    fill: Fill
    shape: tuple[int, ...] | None
    dtype: DType | None
    vary: bool
    strides: tuple[int, ...] | None
    static: bool


@dataclass(frozen=True)
class Pending:
    """The case waits for a worker to read its files, and to run `generate` and the reference."""

    infer_outputs: bool = False
    order: tuple[str, ...] = ()  # The case file lists its inputs in this order.
    unread: tuple[Unread, ...] = ()
    notes: Mapping[str, Notes] = field(default_factory=dict)
    failure: tuple[str, str] | None = None  # A worker tried, and got this status and reason.


@dataclass(frozen=True)
class CatalogEntry:
    """How KernelIndex's catalog already describes a case's op. Records then say the same."""

    operation: Mapping[str, Any]  # It is the `spec` of the operation's manifest.
    axes: Mapping[str, int]
    tokens: Mapping[str, str]  # The catalog has these names for the inputs.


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
    settable: tuple[str, ...] = field(default=(), compare=False)  # These are a problem's sizes.
    primary: bool = False
    provenance: Mapping[str, Any] = field(default_factory=dict)
    pending: "Pending | None" = None  # It is None once the workload is known in full.
    generate: Implementation | None = None
    variables: Mapping[str, Any] = field(default_factory=dict)  # `generate` may take these.
    catalog: CatalogEntry | None = None

    @property
    def problem_kind(self) -> str | None:
        """It is None for a case that came from one of kbench's own case files."""
        return self.reference.problem.kind if self.reference.problem else None

    @property
    def implementations(self) -> tuple[Implementation, ...]:
        return (self.reference, *self.candidates)

    @property
    def definers(self) -> tuple[Implementation, ...]:
        """The functions that say what the work is, and whether it was done."""
        return tuple(filter(None, (self.reference, self.check, self.generate)))

    @property
    def source_files(self) -> list[Path]:
        return [path for each in (*self.definers, *self.candidates) for path in each.paths]

"""The JSON files of flashinfer-bench and SOL-ExecBench. Keys that change no result are ignored."""

import json
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    ValidationError,
    model_validator,
)

from kbench.model.case import SAFE_INTEGER

MAX_BYTES = 16 << 20

_Text = Annotated[str, Field(min_length=1)]
_Size = Annotated[int, Field(ge=0, le=SAFE_INTEGER)]


def _stays_inside(path: str) -> str:
    parts = PurePosixPath(path)
    if parts.is_absolute() or ".." in parts.parts or not parts.parts or "\0" in path:
        raise ValueError("a source's path must be relative, and have no `..`")
    return path


class _Document(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    @classmethod
    def of(cls, data: Any) -> Self:
        """A ValueError names the field that is wrong."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            first = error.errors()[0]
            place, message = ".".join(map(str, first["loc"])), first["msg"]
            message = message.removeprefix("Value error, ")
            raise ValueError(f"{place}: {message}" if place else message) from None

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.of(read_json(path))


def read_json(path: Path) -> Any:
    """Raise OSError or ValueError for a file that cannot be read."""
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"larger than the limit of {MAX_BYTES >> 20} MiB")
    try:
        return json.loads(path.read_bytes())
    except RecursionError:
        raise ValueError("nested too deeply") from None


class Axis(_Document):
    type: Literal["const", "var", "expr"]
    value: _Size | None = None
    expression: _Text | None = None

    @model_validator(mode="after")
    def _fits_its_type(self) -> Self:
        needed = {"const": "value", "expr": "expression"}.get(self.type)
        if needed and getattr(self, needed) is None:
            raise ValueError(f"a `{self.type}` axis needs `{needed}`")
        return self


class Argument(_Document):
    shape: list[_Text | _Size] | None = None  # None means a Python number.
    dtype: _Text
    description: str | None = None


class Definition(_Document):
    name: _Text
    op_type: str | None = None
    tags: list[str] = []
    axes: dict[str, Axis]
    inputs: Annotated[dict[str, Argument], Field(min_length=1)]
    outputs: Annotated[dict[str, Argument], Field(min_length=1)]
    reference: _Text
    custom_inputs_entrypoint: _Text | None = None

    @property
    def variable_axes(self) -> list[str]:
        return [name for name, axis in self.axes.items() if axis.type == "var"]

    @property
    def scalar_inputs(self) -> list[str]:
        return [name for name, argument in self.inputs.items() if argument.shape is None]


class InputSource(_Document):
    type: Literal["random", "scalar", "safetensors", "custom"]
    value: int | float | bool | None = None
    path: _Text | None = None
    tensor_key: _Text | None = None

    @model_validator(mode="after")
    def _fits_its_type(self) -> Self:
        for needed in {"scalar": ("value",), "safetensors": ("path",)}.get(self.type, ()):
            if getattr(self, needed) is None:
                raise ValueError(f"a `{self.type}` input needs `{needed}`")
        return self


class Bounds(_Document):
    max_atol: NonNegativeFloat = 1e-2
    max_rtol: NonNegativeFloat = 1e-2


class WorkloadEntry(_Document):
    uuid: str = ""
    axes: dict[str, _Size]
    inputs: dict[str, InputSource] = {}
    tolerance: Bounds | None = None


class Source(_Document):
    path: Annotated[_Text, AfterValidator(_stays_inside)]
    content: str = ""  # Without it, the file lies beside the solution's own.


class CompileOptions(_Document):
    cflags: list[str] = []
    cuda_cflags: list[str] = ["-O3", "--use_fast_math"]
    ld_flags: list[str] = ["-lcuda"]


class BuildSpec(_Document):
    language: str | None = None  # flashinfer-bench names one, and SOL-ExecBench several.
    languages: list[str] = []
    entry_point: Annotated[str, Field(pattern=r"^[^:]+::[^:]+$")]
    dependencies: list[str] = []
    destination_passing_style: bool = True
    binding: str | None = None
    compile_options: CompileOptions | None = None

    @property
    def written_in(self) -> list[str]:
        return [each.lower() for each in (*self.languages, self.language) if each]

    @property
    def entry(self) -> tuple[str, str]:
        file, _, function = self.entry_point.partition("::")
        return file, function


class Solution(_Document):
    name: _Text
    definition: _Text
    spec: BuildSpec
    sources: list[Source]

    @model_validator(mode="after")
    def _has_its_entry_point(self) -> Self:
        if PurePosixPath(file := self.spec.entry[0]) not in (
            PurePosixPath(source.path) for source in self.sources
        ):
            raise ValueError(f"the entry point's file {file} is not among the `sources`")
        return self

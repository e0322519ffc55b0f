"""The element types that a case can use."""

from dataclasses import dataclass
from typing import Literal

_FLOAT_MAX = {
    "float64": (2 - 2.0**-52) * 2.0**1023,
    "float32": (2 - 2.0**-23) * 2.0**127,
    "float16": 65504.0,
    "bfloat16": (2 - 2.0**-7) * 2.0**127,
    "float8_e4m3fn": 448.0,
    "float8_e5m2": 57344.0,
}


@dataclass(frozen=True)
class DType:
    name: str  # Torch spells it this way.
    token: str  # kernelindex spells it this way.
    size: int
    kind: Literal["float", "int", "uint", "bool"]

    @property
    def limits(self) -> tuple[int | float, int | float]:
        """The lowest and highest finite values."""
        if self.kind == "float":
            return -_FLOAT_MAX[self.name], _FLOAT_MAX[self.name]
        if self.kind == "int":
            return -(1 << (8 * self.size - 1)), (1 << (8 * self.size - 1)) - 1
        return 0, 1 if self.kind == "bool" else (1 << 8 * self.size) - 1


DTYPES = {
    dtype.name: dtype
    for dtype in (
        DType("float64", "fp64", 8, "float"),
        DType("float32", "fp32", 4, "float"),
        DType("float16", "fp16", 2, "float"),
        DType("bfloat16", "bf16", 2, "float"),
        DType("float8_e4m3fn", "fp8_e4m3", 1, "float"),
        DType("float8_e5m2", "fp8_e5m2", 1, "float"),
        *(DType(f"int{8 * size}", f"int{8 * size}", size, "int") for size in (1, 2, 4, 8)),
        *(DType(f"uint{8 * size}", f"uint{8 * size}", size, "uint") for size in (1, 2, 4, 8)),
        DType("bool", "bool", 1, "bool"),
    )
}

_OTHER_SPELLINGS = {
    "float64": ("f64", "double"),
    "float32": ("f32", "float"),
    "float16": ("f16", "half"),
    "float8_e4m3fn": ("float8_e4m3", "fp8_e4m3fn", "f8_e4m3", "f8_e4m3fn", "e4m3", "e4m3fn"),
    "float8_e5m2": ("f8_e5m2", "e5m2"),
    "int8": ("i8",),
    "int16": ("i16", "short"),
    "int32": ("i32", "int"),
    "int64": ("i64", "long"),
    **{f"uint{bits}": (f"u{bits}",) for bits in (8, 16, 32, 64)},
    "bool": ("boolean",),
}
_SPELLINGS = {
    spelling: dtype
    for dtype in DTYPES.values()
    for spelling in (dtype.name, dtype.token, *_OTHER_SPELLINGS.get(dtype.name, ()))
}


def find_dtype(spelling: str) -> DType | None:
    return _SPELLINGS.get(spelling.strip().lower().removeprefix("torch."))


def numpy_name(name: str) -> str:
    """NumPy's name for a dtype. One that NumPy lacks travels as unsigned integers of its size."""
    return {"bfloat16": "uint16", "float8_e4m3fn": "uint8", "float8_e5m2": "uint8"}.get(name, name)

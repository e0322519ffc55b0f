"""The element types that a case can use."""

from dataclasses import dataclass, replace
from typing import Literal

_FLOAT_MAX = {
    "float64": (2 - 2.0**-52) * 2.0**1023,
    "float32": (2 - 2.0**-23) * 2.0**127,
    "float16": 65504.0,
    "bfloat16": (2 - 2.0**-7) * 2.0**127,
    "float8_e4m3fn": 448.0,
    "float8_e5m2": 57344.0,
    "float8_e4m3fnuz": 240.0,
    "float8_e5m2fnuz": 57344.0,
    "float8_e8m0fnu": 2.0**127,
    "float4_e2m1fn_x2": 6.0,
}


@dataclass(frozen=True)
class DType:
    name: str  # Torch spells it this way.
    token: str  # kernelindex spells it this way.
    size: int
    # Torch does no arithmetic on a `coded` float, so it is passed on and compared as bits.
    kind: Literal["float", "complex", "coded", "int", "uint", "bool"]

    @property
    def is_inexact(self) -> bool:
        return self.kind in ("float", "complex")

    @property
    def drawn_as(self) -> "DType":
        """The real type whose rules a fill of this type follows."""
        if self.kind == "complex":
            return DTYPES[f"float{4 * self.size}"]
        return replace(self, kind="float") if self.kind == "coded" else self

    @property
    def values_per_element(self) -> int:
        return 2 if self.name.endswith("_x2") else 1

    @property
    def limits(self) -> tuple[int | float, int | float]:
        """The lowest and highest finite values."""
        if highest := _FLOAT_MAX.get(self.drawn_as.name):
            return 0 if self.name.endswith("fnu") else -highest, highest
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
        DType("float8_e4m3fnuz", "fp8_e4m3fnuz", 1, "float"),
        DType("float8_e5m2fnuz", "fp8_e5m2fnuz", 1, "float"),
        DType("float8_e8m0fnu", "fp8_e8m0", 1, "coded"),
        DType("float4_e2m1fn_x2", "fp4_e2m1_x2", 1, "coded"),
        DType("complex64", "complex64", 8, "complex"),
        DType("complex128", "complex128", 16, "complex"),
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
    "float8_e4m3fnuz": ("e4m3fnuz",),
    "float8_e5m2fnuz": ("e5m2fnuz",),
    "float8_e8m0fnu": ("float8_e8m0", "e8m0", "e8m0fnu"),
    "complex64": ("c64", "cfloat"),
    "complex128": ("c128", "cdouble"),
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
    if name.startswith(("float8_", "float4_")):
        return "uint8"
    return "uint16" if name == "bfloat16" else name

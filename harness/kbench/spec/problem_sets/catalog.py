"""A definition's operation as KernelIndex's own importer forms it, and so with the same digest."""

import re
from collections.abc import Mapping
from typing import Any

from kbench.model.case import CatalogEntry
from kbench.model.definitions import Argument, Axis, Definition

_DTYPES = {
    **dict.fromkeys(("float64", "double"), "fp64"),
    **dict.fromkeys(("float32", "float"), "fp32"),
    **dict.fromkeys(("float16", "half"), "fp16"),
    **dict.fromkeys(("float8_e4m3fn", "float8_e4m3"), "fp8_e4m3"),
    "bfloat16": "bf16",
    "float8_e5m2": "fp8_e5m2",
    "float4_e2m1": "fp4_e2m1",
}
_SUBSETS = ("L1", "L2", "Quant", "FlashInfer-Bench")  # These tags name no family.


def catalog_entry(definition: Definition, axes: Mapping[str, int]) -> CatalogEntry:
    tags = (t for t in definition.tags if t not in _SUBSETS and not t.startswith("model:"))
    family = (definition.op_type or next(tags, "")).lower()
    operation = {
        "family": "-".join(re.findall(r"[a-z0-9]+", family))[:100] or "uncategorized",
        "axes": {name.lower(): _axis(axis) for name, axis in definition.axes.items()},
        "inputs": [_argument(*each) for each in definition.inputs.items()],
        "outputs": [_argument(*each) for each in definition.outputs.items()],
        "semantics": {"mutation": "none", "determinism": "unspecified"},
        "reference": {"language": "python"},
    }
    sizes = {name.lower(): size for name, size in axes.items()}
    return CatalogEntry(operation, sizes, {name: _token(name) for name in definition.inputs})


def _axis(axis: Axis) -> dict[str, Any]:
    if axis.type == "const":
        return {"role": "constant", "type": "integer", "value": axis.value}
    if axis.type == "expr":
        return {"role": "derived", "type": "integer", "expression": str(axis.expression).lower()}
    return {"role": "variable", "type": "integer"}


def _argument(name: str, argument: Argument) -> dict[str, Any]:
    dtype = _DTYPES.get(argument.dtype) or _token(argument.dtype)
    if not argument.shape:
        return {"name": _token(name), "scalar": {"dtype": dtype}}
    shape = [int(axis) if axis.isdecimal() else axis.lower() for axis in map(str, argument.shape)]
    return {"name": _token(name), "tensor": {"shape": shape, "dtype": dtype}}


def _token(name: str) -> str:
    word = re.sub(r"[^a-z0-9_]", "_", name.lower())
    return word if word[0].isalpha() else f"x_{word}"

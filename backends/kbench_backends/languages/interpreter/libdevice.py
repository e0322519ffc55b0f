"""NVIDIA's and AMD's device libraries, by the symbols that Triton would link to."""

import math
import operator
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import special

from kbench_backends.languages.interpreter.floats import Array
from kbench_backends.languages.interpreter.gaps import gap

_Function = Callable[..., Any]
_SYMBOL = re.compile(r"__(?:nv|ocml|ockl|triton_hip)_(?:fast_)?(\w+?)(?:_rn)?(?:_[fiu]\d\d)?")


def _from_torch(function: _Function) -> _Function:
    return lambda x: function(torch.from_numpy(x)).numpy()


def _on_bits(function: Callable[[str], int]) -> _Function:
    def apply(x: Array) -> Array:
        digits = [np.binary_repr(int(value), 8 * x.itemsize) for value in x.flat]
        return np.array([function(each) for each in digits], np.uint64).reshape(x.shape)

    return apply


def _round_away(x: Array) -> Any:
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def _gamma(x: Array) -> Any:
    negative = (x < 0) & (np.floor(x) % 2 == 1)
    size = np.exp(_from_torch(torch.lgamma)(x))
    return np.where((x < 0) & (x == np.floor(x)), np.nan, np.where(negative, -size, size))


# These get float64 arguments, and their results are rounded once.
_WIDE: dict[str, _Function] = {
    **{
        name: getattr(np, name)
        for names in (
            "abs fabs floor ceil trunc rint sqrt cbrt exp exp2 expm1 log log2 log10 log1p",
            "sin cos tan sinh cosh tanh hypot fmod copysign ldexp signbit isnan isinf isfinite",
        )
        for name in names.split()
    },
    **{
        f"a{name}": getattr(np, f"arc{name}")
        for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")
    },
    **{name: _from_torch(getattr(special, name)) for name in ("erf", "erfc", "erfcx", "erfinv")},
    **dict.fromkeys(("i0", "cyl_bessel_i0"), _from_torch(special.i0)),
    **dict.fromkeys(("i1", "cyl_bessel_i1"), _from_torch(special.i1)),
    **dict.fromkeys(("pow", "powi", "pown"), np.power),
    **dict.fromkeys(("llabs", "iabs"), np.abs),
    **dict.fromkeys(("nearbyint", "llrint"), np.rint),
    **dict.fromkeys(("round", "llround"), _round_away),
    **dict.fromkeys(("fadd", "dadd"), operator.add),
    **dict.fromkeys(("fsub", "dsub"), operator.sub),
    **dict.fromkeys(("fmul", "dmul"), operator.mul),
    **dict.fromkeys(("fdiv", "ddiv", "fdivide"), operator.truediv),
    **dict.fromkeys(("frcp", "drcp"), np.reciprocal),
    **dict.fromkeys(("fsqrt", "dsqrt"), np.sqrt),
    **dict.fromkeys(("rsqrt", "frsqrt"), lambda x: 1 / np.sqrt(x)),
    "finite": np.isfinite,
    "scalbn": np.ldexp,
    "lgamma": _from_torch(torch.lgamma),
    "tgamma": _gamma,
    "normcdf": _from_torch(special.ndtr),
    "normcdfinv": _from_torch(special.ndtri),
    "erfcinv": _from_torch(lambda x: -special.ndtri(x / 2) / math.sqrt(2)),
    "exp10": lambda x: 10**x,
    "sinpi": lambda x: np.sin(np.pi * np.fmod(x, 2)),
    "cospi": lambda x: np.cos(np.pi * np.fmod(x, 2)),
    "rcbrt": lambda x: 1 / np.cbrt(x),
    "rhypot": lambda x, y: 1 / np.hypot(x, y),
    "fma": lambda x, y, z: x * y + z,
    "fdim": lambda x, y: np.maximum(x - y, 0),
    "remainder": lambda x, y: np.where(np.isinf(y), x, x - np.rint(x / y) * y),
    "saturate": lambda x: np.fmin(np.fmax(x, 0), 1),
    **{
        f"{source}2int{mode}": lambda x, to=to: np.nan_to_num(to(x)).clip(-(2**31), 2**31 - 1)
        for source in ("float", "double")
        for mode, to in (("", np.rint), ("_rz", np.trunc), ("_rd", np.floor), ("_ru", np.ceil))
    },
}
# These depend on their arguments' own width.
_EXACT: dict[str, _Function] = {
    "nextafter": np.nextafter,
    **dict.fromkeys(("popc", "popcll", "popcount"), _on_bits(lambda bits: bits.count("1"))),
    **dict.fromkeys(("clz", "clzll"), _on_bits(lambda bits: f"{bits}1".index("1"))),
    **dict.fromkeys(("ffs", "ffsll"), _on_bits(lambda bits: bits[::-1].find("1") + 1)),
    **dict.fromkeys(("brev", "brevll"), _on_bits(lambda bits: int(bits[::-1], 2))),
}


def call(symbol: str, arguments: Sequence[Array], result: np.dtype[Any]) -> Array:
    name = match[1] if (match := _SYMBOL.fullmatch(symbol)) else ""
    if "_as_" in name:
        return arguments[0].view(result)
    for stem in (name, name.removesuffix("f"), name.removesuffix("d")):
        if stem in _EXACT:
            return np.asarray(_EXACT[stem](*arguments)).astype(result)
        if stem in _WIDE:
            wide = [x.astype(np.float64) if x.dtype.kind == "f" else x for x in arguments]
            return np.asarray(_WIDE[stem](*wide)).astype(result)
    raise gap(f"the library function {symbol}")

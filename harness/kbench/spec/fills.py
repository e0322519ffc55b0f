"""A tensor's `dist` or `data`, reduced to one spelling for each set of values."""

import math
from collections.abc import Callable
from fractions import Fraction

from kbench.model.case import Fill
from kbench.model.dtypes import DType
from kbench.spec import fields
from kbench.spec.fields import Fields
from kbench.spec.fill_request import FillRequest
from kbench.spec.nodes import Invalid, Node, Problems, hint, listing, quote
from kbench.spec.scope import Scope
from kbench.spec.sequences import constant, element, listed

_MAX_MOD = 1 << 40
_INTEGER_SCALE = 128  # [0, 1) holds only one integer, and this range fits every integer type.


def read_fill(
    name: str,
    tensor: Fields,
    dtype: DType,
    numel: int,
    scope: Scope,
    problems: Problems,
    published: str | None,
) -> Fill:
    """Read an input's fill. `tensor` holds its keys, of which `dtype` is one."""
    given: Fields = {key: node for key, node in tensor.items() if key in DIST_PARAMETERS}
    if "data" in tensor:
        node = tensor["data"]
        for key in tensor.keys() & {"dist", *DIST_PARAMETERS} - {"seed"}:
            problems.add(tensor[key], f"`{key}` cannot stand beside `data`; remove one")
        kind, given = _read_data(node, problems)
    else:
        node = tensor.get("dist", tensor["dtype"])
        kind = _choice(node, "dist", DISTS) if "dist" in tensor else "uniform"
        for key in given.keys() - {"seed", *_KINDS[kind][1]}:
            takes = listing(_KINDS[kind][1])
            problems.add(given[key], f"`dist: {kind}` has no `{key}`; its parameters: {takes}")
    numel *= dtype.values_per_element
    request = FillRequest(name, dtype.drawn_as, numel, kind, node, given, scope, published)
    return _KINDS[kind][0](request)


def _read_data(node: Node, problems: Problems) -> tuple[str, Fields]:
    if isinstance(node.value, list):
        return "values", {"values": node}
    entries = fields.mapping(node, "`data`")
    if "kind" not in entries:
        raise Invalid(node, f"`data` needs `kind`: one of {listing(_DATA_KINDS)}")
    kind = _choice(entries["kind"], "kind", _DATA_KINDS)
    return kind, fields.record(node, f"`{kind}` data", ("kind", *_KINDS[kind][1]), problems)


def _choice(node: Node, key: str, choices: tuple[str, ...]) -> str:
    word = fields.text(node, f"`{key}`")
    kind = kind_named(word)
    if kind in choices:
        return kind
    fix = hint(word, choices, "the choices are")
    if kind in (*_KINDS, *_DATA_KINDS):
        fix = f"write `dist: {kind}`" if kind in DISTS else f"write `data: {{kind: {kind}}}`"
    raise Invalid(node, f"unknown {key} {quote(word)}; {fix}")


def kind_named(word: str) -> str:
    return _FOLDED_KINDS.get(word.strip().lower().replace("_", ""), word)


def _normal(request: FillRequest) -> Fill:
    if request.dtype.kind == "bool":
        raise Invalid(request.node, "bool cannot be `normal`; `uniform` gives a fair coin")
    offset, scale = request.real("offset", 0), request.real("scale", 1, 0)
    request.check_range(offset, offset)
    if scale == 0:
        return constant(offset, request.dtype, request.node)
    return Fill("normal", {"offset": offset + 0.0, "scale": float(scale)}, request.seed())


def _uniform(request: FillRequest) -> Fill:
    if request.dtype.kind == "bool":
        for key in request.given.keys() - {"seed"}:
            raise Invalid(request.given[key], f"a uniform bool is a fair coin; remove `{key}`")
        return _integers(request, 0, 1)
    low, high = _uniform_bounds(request)
    if low == high:
        value = int(low) if low.denominator == 1 else float(low)
        return constant(value, request.dtype, request.node)
    if request.dtype.kind != "float":
        return _integers(request, math.ceil(low), math.ceil(high) - 1)
    request.check_range(low, high)
    return Fill("uniform", {"low": float(low), "high": float(high)}, request.seed())


def _uniform_bounds(request: FillRequest) -> tuple[Fraction, Fraction]:
    def decimal(key: str, default: int, lowest: float = -math.inf) -> Fraction:
        # Decimal arithmetic makes offset 0.1 with scale 0.2 end exactly where max 0.3 does.
        return Fraction(repr(request.real(key, default, lowest)))

    given = request.given
    if "min" in given or "max" in given:
        for key in sorted(given.keys() & {"offset", "scale", "signed"}):
            raise Invalid(given[key], f"give `min` and `max`, or `{key}`, but not both")
        if request.dtype.kind != "float":
            request.need("max")
        low, high = decimal("min", 0), decimal("max", 1)
        if low > high:
            raise Invalid(given.get("min") or given["max"], "`min` is above `max`")
        return low, high
    offset = decimal("offset", 0)
    scale = decimal("scale", 1 if request.dtype.kind == "float" else _INTEGER_SCALE, 0)
    signed = fields.flag(given.get("signed"), "signed")
    return offset - scale if signed else offset, offset + scale


def _randint(request: FillRequest) -> Fill:
    end = request.need("max")
    low, high = request.whole("min", 0), request.scope.integer(end, "`max`")
    # The publisher indexes n elements with `max: n`, and fills uint8 with `max: 256`.
    excluded = end.origin == request.published and high > low
    return _integers(request, low, high - 1 if excluded else high)


def _nibble_pairs(request: FillRequest) -> Fill:
    if request.dtype.name != "uint8":
        raise Invalid(request.node, "`q4pair` packs two 4-bit codes in a byte, so it needs uint8")
    return _integers(request, 0, 255)


def _integers(request: FillRequest, low: int, high: int) -> Fill:
    if low > high:
        raise Invalid(request.node, "no integer lies in this range; is `min` above `max`?")
    request.check_range(low, high)
    if request.dtype.kind == "float" and max(-low, high) > 1 << 53:
        raise Invalid(request.node, "random integers in a float type must be within 2**53")
    if low == high:
        return constant(low, request.dtype, request.node)
    return Fill("randint", {"low": low, "high": high}, request.seed())


def _uniform_bits(request: FillRequest) -> Fill:
    if request.dtype.kind == "bool":
        return _integers(request, 0, 1)
    return Fill("uniform_bits", seed=request.seed())


def _permutation(request: FillRequest) -> Fill:
    request.check_range(0, max(request.numel - 1, 0))
    if request.dtype.kind not in ("int", "uint"):
        raise Invalid(
            request.node, f"`permutation` needs an integer dtype, not {request.dtype.name}"
        )
    return Fill("permutation", seed=request.seed())


def _constant(request: FillRequest) -> Fill:
    node = request.need("value")
    return constant(request.scope.number(node, "`value`"), request.dtype, node)


def _empty(request: FillRequest) -> Fill:
    return constant(0, request.dtype, request.node)


def _linear_mod(request: FillRequest) -> Fill:
    mod = request.scope.integer(request.need("mod"), "`mod`", 1)
    if mod > _MAX_MOD:
        raise Invalid(request.given["mod"], "`mod` must be at most 2**40")
    step, offset = request.whole("step", 1) % mod, request.whole("offset", 0, 0) % mod
    if step == 0:
        return constant(offset, request.dtype, request.node)
    spacing = math.gcd(step, mod)
    request.check_range(0, mod - spacing + offset % spacing)
    # An offset of 0 is left out, so that both spellings are one workload.
    return Fill("linear_mod", {"step": step, "mod": mod} | ({"offset": offset} if offset else {}))


def _listed(request: FillRequest) -> Fill:
    node = request.need("values")
    values = [
        element(request.scope.number(item, "a value"), request.dtype, item)
        for item in _flattened(node)
    ]
    if request.kind == "values" and len(values) != request.numel:
        counts = f"{len(values):,} values for a shape of {request.numel:,} elements"
        raise Invalid(node, f"{counts}; `kind: cycle` repeats a shorter list")
    if request.kind == "cycle" and not values:
        raise Invalid(node, "`cycle` needs at least one value")
    return listed(values, request.numel) if request.numel else _empty(request)


def _flattened(node: Node) -> list[Node]:
    if not isinstance(node.value, list):
        return [node]
    return [leaf for item in node.value for leaf in _flattened(item)]


def _linspace(request: FillRequest) -> Fill:
    start, end = request.real("start", 0), request.real("end", 1)
    request.check_range(min(start, end), max(start, end))
    if start == end:
        return constant(start, request.dtype, request.node)
    if not math.isfinite(float(end) - start):
        raise Invalid(request.node, "`start` and `end` are too far apart for float64")
    return Fill("linspace", {"start": start + 0.0, "end": end + 0.0})


def _need_float(request: FillRequest) -> None:
    if request.dtype.kind != "float":
        message = f"`{request.kind}` needs a float dtype, not {request.dtype.name}"
        raise Invalid(request.node, message)


def _sin_cos(request: FillRequest) -> Fill:
    _need_float(request)
    parameters = {
        "sin_step": request.real("sinStep", 0.17) + 0.0,
        "cos_step": abs(request.real("cosStep", 0.31)) + 0.0,
        "scale": request.real("scale", 1) + 0.0,
        "offset": request.real("offset", 0) + 0.0,
    }
    return Fill("sin_cos", parameters)


def _rotary(request: FillRequest) -> Fill:
    _need_float(request)
    step = request.scope.finite(request.need("thetaStep"), "`thetaStep`")
    angles = {"start": request.real("thetaStart", 0) + 0.0, "step": step + 0.0}
    return Fill("cosine" if request.kind == "rotaryCos" else "sine", angles)


_KINDS: dict[str, tuple[Callable[[FillRequest], Fill], tuple[str, ...]]] = {
    "normal": (_normal, ("offset", "scale")),
    "uniform": (_uniform, ("offset", "scale", "signed", "min", "max")),
    "randint": (_randint, ("min", "max")),
    "uniformBits": (_uniform_bits, ()),
    "linearMod": (_linear_mod, ("step", "mod", "offset")),
    "q4pair": (_nibble_pairs, ()),
    "permutation": (_permutation, ()),
    "empty": (_empty, ()),
    "constant": (_constant, ("value",)),
    "values": (_listed, ("values",)),
    "cycle": (_listed, ("values",)),
    "linspace": (_linspace, ("start", "end")),
    "fillFloat32": (_sin_cos, ("sinStep", "cosStep", "scale", "offset")),
    "rotaryCos": (_rotary, ("thetaStart", "thetaStep")),
    "rotarySin": (_rotary, ("thetaStart", "thetaStep")),
}
_FOLDED_KINDS = {kind.lower(): kind for kind in _KINDS}
_DATA_KINDS = (
    *("values", "constant", "cycle", "linspace"),
    *("fillFloat32", "rotaryCos", "rotarySin", "file"),
)
DISTS = (
    "normal",
    "uniform",
    "constant",
    "randint",
    "linearMod",
    "uniformBits",
    "q4pair",
    "permutation",
    "empty",
)
DIST_PARAMETERS = ("seed", *dict.fromkeys(key for dist in DISTS for key in _KINDS[dist][1]))

"""The operation and workload manifests of a case.

Their digests tie a result to every other result of the same work, for ever. So they depend on
all that changes the work and on nothing else: not on names of cases, on the order of keys, or on
the shapes of outputs, which a case may leave to the reference.
"""

from dataclasses import dataclass
from typing import Any

from kbench.model.case import (
    GENERATOR_VERSION,
    SAFE_INTEGER,
    SUPPLIED,
    Case,
    Fill,
    Input,
    Tolerance,
)
from kbench.store.digests import Json, Object, canonical, is_json_number
from kbench.store.naming import distinct_token, manifest, slug, token, without_empty

DEFAULT_COMPARATOR = "oracle_allowance"
_EXPRESSION_LIMIT = 2000


@dataclass(frozen=True)
class Work:
    operation: Object
    workload: Object
    attachments: tuple[Object, ...]  # The two point to these where the schema has no field.


def describe_work(case: Case) -> Work:
    attachments: list[Object] = []
    operation = Object.of_manifest(_operation(case, attachments))
    scalars = {**_scalars(case), **_own_tolerances(case), **_static(case), **_definition(case)}
    spec = {
        "operationSpecDigest": operation.digest,
        "axes": dict(case.catalog.axes) if case.catalog else _axes(case),
        "tensors": {_token(i.name, case): _tensor(i, attachments) for i in _inputs(case)},
        **without_empty(scalars=scalars),
        "correctness": _correctness(case),
    }
    workload = Object.of_manifest(manifest("WorkloadCase", f"{case.op} {case.name}", spec))
    return Work(operation, workload, tuple(attachments))


def comparator(case: Case) -> str:
    """The schema has no field for a `check` or a `precision`, so this name carries them."""
    if case.check:
        rule = f"check_{distinct_token(case.check.function)}"
    elif tolerance := _shared_tolerance(case):
        rule = "elementwise_close" + f"_or_{DEFAULT_COMPARATOR}" * tolerance.widens
    else:
        rule = "bitwise_exact" if case.exact else DEFAULT_COMPARATOR
    return f"{rule}_in_{case.precision}" if case.precision else rule


def _token(name: str, case: Case) -> str:
    """The catalog's name for an input, unless it gives that name to two of them."""
    tokens = case.catalog.tokens if case.catalog else {}
    is_own = list(tokens.values()).count(tokens.get(name, "")) == 1
    return tokens[name] if is_own else distinct_token(name)


def _definition(case: Case) -> Json:
    """The catalog has one operation for all the definitions of one signature."""
    if case.catalog is None:
        return {}
    others = {name: value for name, value in case.attrs.items() if not is_json_number(value)}
    name = f"{case.op} {canonical(others)}" if others else case.op
    return {f"kbench_definition_{distinct_token(name)}": _scalar(True)}


def _inputs(case: Case) -> list[Input]:
    return sorted(case.inputs, key=lambda tensor: tensor.name)


def _input_axes(tensor: Input) -> dict[str, int]:
    # A shape needs a dimension: the expression says which tensors really have none.
    sizes = tensor.shape or (1,)
    return {f"{distinct_token(tensor.name)}_{i}": _size(size) for i, size in enumerate(sizes)}


def _size(size: int) -> int:
    return min(size, SAFE_INTEGER)


def _axes(case: Case) -> dict[str, int]:
    return {axis: size for tensor in _inputs(case) for axis, size in _input_axes(tensor).items()}


def _argument(name: str, shape: list[str], dtype: str, *, strided: bool = False) -> Json:
    tensor = {"shape": shape, "dtype": dtype, "layout": "strided" if strided else "contiguous"}
    return {"name": distinct_token(name), "tensor": tensor}


def _operation(case: Case, attachments: list[Object]) -> Json:
    if case.catalog:
        return manifest("OperationSpec", case.op, dict(case.catalog.operation))
    tensors = {
        i.name: _argument(i.name, list(_input_axes(i)), i.dtype.token, strided=bool(i.strides))
        for i in _inputs(case)
    }
    scalars = [{"name": k, "scalar": {"dtype": v["dtype"]}} for k, v in _scalars(case).items()]
    flat = {
        f"{distinct_token(output.name)}_elements": output
        for output in sorted(case.outputs, key=lambda output: output.name)
    }
    outputs = [_argument(output.name, [axis], output.dtype.token) for axis, output in flat.items()]
    nothing = [{"name": "kbench_none", "scalar": {"dtype": "bool"}}]  # Neither list may be empty.
    spec = {
        "family": slug(case.op),
        # An output's size is not derived: that takes an expression, and only the reference knows.
        "axes": {axis: {"role": "variable", "type": "integer"} for axis in (*_axes(case), *flat)},
        "inputs": [*tensors.values(), *scalars] or nothing,
        "outputs": [*outputs, *(tensors[name] for name in sorted(case.mutates))] or nothing,
        "semantics": {
            "expression": _expression(case, attachments),
            "mutation": "in_place" if case.mutates else "none",
            "determinism": "unspecified",
        },
    }
    return manifest("OperationSpec", case.op, spec)


def _expression(case: Case, attachments: list[Object]) -> str:
    """The call, with the attrs that are not plain numbers written out."""
    results = [*sorted(output.name for output in case.outputs), *sorted(case.mutates)]
    arguments = [i.name if i.shape else f"{i.name}[]" for i in _inputs(case)]
    arguments += [
        name if is_json_number(value) else f"{name}={canonical(value)}"
        for name, value in sorted(case.attrs.items())
    ]
    callee = f"{case.op}{canonical([case.init])}" if case.init else case.op
    call = f"{', '.join(results)} = {callee}({', '.join(arguments)})"
    if case.grad:
        call += f"; {case.pass_} pass, with gradients for {', '.join(sorted(case.grad))}"
    text = Object.of_text(call)
    if len(text.data) <= _EXPRESSION_LIMIT:
        return text.data.decode()
    attachments.append(text)
    return text.digest


def _scalar(value: float) -> Json:
    if isinstance(value, bool):
        return {"dtype": "bool", "value": int(value)}
    whole = abs(value) <= SAFE_INTEGER and value == int(value)
    return {"dtype": "int64", "value": int(value)} if whole else {"dtype": "fp64", "value": value}


def _scalars(case: Case) -> Json:
    attrs = sorted(case.attrs.items())
    return {_token(name, case): _scalar(value) for name, value in attrs if is_json_number(value)}


def _tensor(tensor: Input, attachments: list[Object]) -> Json:
    layout = {"shape": list(_input_axes(tensor).values()), "dtype": tensor.dtype.token}
    strides = (s * (n > 1) for n, s in zip(tensor.shape, tensor.strides or (), strict=False))
    return without_empty(**layout, strides=list(strides), data=_data(tensor.fill, attachments))


def _data(fill: Fill, attachments: list[Object]) -> Json:
    if fill.generator in SUPPLIED:  # Equal contents are the same work, wherever they came from.
        attachments.append(Object.of_value({"contents": fill.digest}))
        return {"generator": "supplied", "artifact": attachments[-1].reference}
    plain = {distinct_token(k): v + 0 for k, v in fill.parameters.items() if is_json_number(v)}
    seed_fits = fill.seed is not None and 0 <= fill.seed <= SAFE_INTEGER
    rest: dict[str, Any] = without_empty(
        parameters={k: v for k, v in fill.parameters.items() if not is_json_number(v)},
        seed=None if seed_fits else fill.seed,
        values=list(fill.values),
    )
    data = without_empty(
        generator=token(fill.generator),
        seed=fill.seed if seed_fits else None,
        parameters={**plain, "generator_version": GENERATOR_VERSION},
    )
    if rest:
        attachments.append(Object.of_value(rest))
        data["artifact"] = attachments[-1].reference
    return data


def _static(case: Case) -> Json:
    static = (tensor.name for tensor in _inputs(case) if tensor.static)
    return {f"kbench_static_{distinct_token(name)}": _scalar(True) for name in static}


def _tolerances(case: Case) -> dict[str, Tolerance | None]:
    return {
        **dict.fromkeys(case.mutates, case.tolerance),
        **{output.name: output.tolerance or case.tolerance for output in case.outputs},
    }


def _shared_tolerance(case: Case) -> Tolerance | None:
    distinct = set(_tolerances(case).values())
    return distinct.pop() if len(distinct) == 1 else None


def _bound(value: float) -> float:
    return min(float(value), 1.7976931348623157e308)  # JSON has no infinity.


def _own_tolerances(case: Case) -> Json:
    """The schema has room for one tolerance. Where outputs differ, theirs are scalars."""
    if _shared_tolerance(case):
        return {}
    return {
        f"kbench_{kind}_{distinct_token(name)}": {"dtype": "fp64", "value": _bound(value)}
        for name, tolerance in _tolerances(case).items()
        if tolerance
        for kind, value in (("atol", tolerance.atol), ("rtol", tolerance.rtol))
    }


def _correctness(case: Case) -> Json:
    tolerance = _shared_tolerance(case)
    return without_empty(
        comparator=comparator(case),
        maxAbsoluteError=_bound(tolerance.atol) if tolerance else None,
        maxRelativeError=_bound(tolerance.rtol) if tolerance else None,
        requiredMatchedRatio=1,
        nanPolicy="exact_match",
        infinityPolicy="exact_match",
    )

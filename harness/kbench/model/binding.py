"""Matching a function's parameters, by name, to what a case offers."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from kbench.model.case import REFERENCE, Case, Implementation, Workload
from kbench.model.outcome import Failure

_Kind = inspect.Parameter


@dataclass(frozen=True)
class Binding:
    tensors: tuple[str, ...]  # The function takes these inputs.
    destinations: tuple[str, ...]  # It takes these outputs as buffers.
    constants: Mapping[str, Any]  # It has attrs, tunables, `outputs`, `dtypes`, unwanted outputs.
    tunables: Mapping[str, Any]
    handles: tuple[str, ...]  # The language fills these, such as `queue` or `stream`.


def bind(
    function: Callable[..., Any],
    workload: Workload,
    label: str,
    *,
    tunables: Mapping[str, Any],
    handles: tuple[str, ...] = (),
    is_reference: bool = False,
) -> Binding:
    """Bind a function to a workload. A misfit raises `Failure`, which calls it `label`."""

    def misfit(problem: str) -> Failure:
        return Failure("runtime_error", f"{label} {problem}")

    try:
        declared = inspect.signature(function).parameters.values()
    except ValueError:
        raise misfit("has no signature; wrap it in a Python function") from None
    named = {p.name: p for p in declared if p.kind not in (_Kind.VAR_KEYWORD, _Kind.VAR_POSITIONAL)}
    takes_all = any(p.kind is _Kind.VAR_KEYWORD for p in declared)
    if any(p.kind is _Kind.POSITIONAL_ONLY for p in declared):
        raise misfit("has positional-only parameters, but they are bound by name")

    def taken(offer: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in offer.items() if takes_all or name in named}

    inputs = {tensor.name: tensor.dtype.name for tensor in workload.inputs}
    outputs = {tensor.name: tensor.dtype.name for tensor in workload.outputs}
    reserved = {"outputs": tuple(outputs), "dtypes": inputs | outputs}
    constants = taken({**workload.attrs, **tunables}) | {
        n: v for n, v in reserved.items() if n in named
    }
    destinations = tuple(name for name in outputs if name in named and name not in inputs)
    filled = {*inputs, *constants, *destinations, *handles}
    missing = [n for n, p in named.items() if p.default is _Kind.empty and n not in filled]
    unwanted = [name for name in missing if name in workload.other_outputs]

    if unfilled := [name for name in missing if name not in unwanted]:
        offered = [*inputs, *workload.attrs, *tunables, *outputs, *reserved, *handles]
        raise misfit(
            f"requires {', '.join(unfilled)}, which nothing fills; on offer: {', '.join(offered)}",
        )
    work = {**inputs, **workload.attrs}
    ignored = [name for name in work if not takes_all and name not in named]
    if is_reference and ignored:
        raise misfit(
            f"does not take {', '.join(ignored)}, so the record would misstate the work; "
            f"it takes: {', '.join(named)}",
        )
    return Binding(
        tensors=tuple(taken(inputs)),
        destinations=destinations,
        constants=constants | dict.fromkeys(unwanted),
        tunables=taken(tunables),
        handles=tuple(name for name in handles if name in named),
    )


def bind_implementation(
    function: Callable[..., Any], case: Case, named: Implementation, handles: tuple[str, ...] = ()
) -> Binding:
    """As `bind`, for the function that one of a case's implementations names."""
    is_reference = named.name == REFERENCE
    return bind(
        function,
        case,
        named.label,
        tunables=named.tunables,
        handles=handles,
        is_reference=is_reference,
    )


def bind_check(function: Callable[..., Any], workload: Workload, label: str) -> tuple[str, ...]:
    """The names that a case's `check` takes. A misfit raises `Failure`, which calls it `label`."""
    try:
        declared = inspect.signature(function).parameters.values()
    except ValueError:
        raise Failure("invalid_reference", f"{label} has no signature") from None
    results = [*(output.name for output in workload.outputs), *workload.mutates]
    tensors = [tensor.name for tensor in workload.tensors]
    offered = list(dict.fromkeys([*tensors, *workload.attrs, "expected", "inputs"]))
    named = [p for p in declared if p.kind in (_Kind.POSITIONAL_OR_KEYWORD, _Kind.KEYWORD_ONLY)]
    required = [p.name for p in named if p.default is _Kind.empty]
    taken = [p.name for p in named if p.name in offered]
    if any(p.kind is _Kind.VAR_KEYWORD for p in declared):
        taken = offered
    if unfilled := [name for name in required if name not in (*offered, *workload.other_outputs)]:
        problem = f"requires {', '.join(unfilled)}, which nothing fills"
    elif not set(taken) & set(results):
        problem = "takes no output, so it can judge nothing"
    else:
        return tuple(dict.fromkeys([*taken, *required]))
    raise Failure("invalid_reference", f"{label} {problem}; on offer: {', '.join(offered)}")

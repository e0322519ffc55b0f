"""Matching a function's parameters, by name, to what a case offers."""

import inspect
from collections.abc import Callable, Collection, Mapping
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
    prepared: tuple[str, ...] = ()  # Its set-up must fill these.
    parameters: frozenset[str] | None = None  # It is None if the function takes any name.


def bind(
    function: Callable[..., Any],
    workload: Workload,
    label: str,
    *,
    tunables: Mapping[str, Any],
    handles: tuple[str, ...] = (),
    is_reference: bool = False,
    has_setup: bool = False,
    apart: Collection[str] = (),
) -> Binding:
    """Bind a function to a workload. A misfit raises `Failure`, which calls it `label`.

    The inputs that are `apart` reach it in another way, as a module's weights do.
    """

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

    hidden = {*apart, *workload.upstream}
    inputs = {t.name: t.dtype.name for t in workload.inputs if t.name not in hidden}
    outputs = {tensor.name: tensor.dtype.name for tensor in workload.forward_outputs}
    reserved = {"outputs": tuple(outputs), "dtypes": inputs | outputs}
    constants = taken({**workload.attrs, **tunables}) | {
        n: v for n, v in reserved.items() if n in named
    }
    destinations = tuple(name for name in outputs if name in named and name not in inputs)
    filled = {*inputs, *constants, *destinations, *handles}
    missing = [n for n, p in named.items() if p.default is _Kind.empty and n not in filled]
    unwanted = [name for name in missing if name in workload.other_outputs]

    unfilled = tuple(name for name in missing if name not in unwanted)
    if unfilled and not has_setup:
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
        prepared=unfilled,
        parameters=None if takes_all else frozenset(named),
    )


def bind_setup(
    function: Callable[..., Any],
    workload: Workload,
    label: str,
    *,
    tunables: Mapping[str, Any],
    handles: tuple[str, ...] = (),
) -> Binding:
    """As `bind`, for a set-up. It is never timed, so it must see too little to do the work."""
    live = [spec.name for spec in workload.inputs if not spec.static]
    whole = bind(function, workload, label, tunables=tunables, handles=handles)
    named = inspect.signature(function).parameters
    if seen := [name for name in (*live, *whole.destinations) if name in named]:
        raise Failure(
            "policy_violation",
            f"the set-up {label} takes {', '.join(seen)}, and so could do the work untimed; "
            "it may take only attrs, tunables and inputs with `static: true`",
        )
    if not set(live) - set(workload.upstream):
        raise Failure(
            "policy_violation",
            f"no input is live, so the set-up {label} could do all the work untimed; "
            "leave `static` off the inputs that change from call to call",
        )
    return bind(function, workload, label, tunables=tunables, handles=handles, apart=live)


def bind_generate(
    function: Callable[..., Any], variables: Mapping[str, Any], label: str
) -> dict[str, Any]:
    """The vars that a case's `generate` takes. A misfit raises `Failure`."""
    declared = inspect.signature(function).parameters.values()
    named = [p for p in declared if p.kind in (_Kind.POSITIONAL_OR_KEYWORD, _Kind.KEYWORD_ONLY)]
    if unfilled := [p.name for p in named if p.default is _Kind.empty and p.name not in variables]:
        raise Failure(
            "invalid_reference", f"{label} requires {', '.join(unfilled)}, which is not a var"
        )
    if any(p.kind is _Kind.VAR_KEYWORD for p in declared):
        return dict(variables)
    return {p.name: variables[p.name] for p in named if p.name in variables}


def check_clobbers(clobbers: Collection[str], workload: Workload, label: str) -> None:
    """A name that this case lacks is no fault, since a file's cases need not all have it."""
    if kept := [name for name in clobbers if name in workload.mutates]:
        raise Failure(
            "runtime_error",
            f"{label} lists {kept[0]} under `clobbers`, but the case wants its new values",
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
        has_setup=named.setup is not None,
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
    elif unjudged := [name for name in workload.gradients if name not in taken]:
        problem = f"does not take {', '.join(unjudged)}, and nothing else would judge that"
    else:
        return tuple(dict.fromkeys([*taken, *required]))
    raise Failure("invalid_reference", f"{label} {problem}; on offer: {', '.join(offered)}")

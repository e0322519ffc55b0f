"""The workload of a call, from the caller's tensors and keywords."""

from collections.abc import Iterable
from dataclasses import replace

import torch

from kbench.engine.inputs.draws import Values
from kbench.engine.inputs.supplied import constant_of, describe, values_of
from kbench.engine.modules import describe_weight, matched_weights, weights_of
from kbench.errors import InputError
from kbench.inprocess.arguments import Arguments
from kbench.inprocess.request import Entry, Request
from kbench.model.case import GIVEN, Workload, gradient_misfit
from kbench.model.outcome import Failure


def given_workload(
    request: Request, arguments: Arguments, entry: Entry, device: str, *, grad_enabled: bool
) -> tuple[Workload, Values]:
    """The inputs of the forward pass, with the weights of `entry` if that is a module."""
    tensors = dict(arguments.tensors)
    weights = weights_of(entry.function) if isinstance(entry.function, torch.nn.Module) else {}
    weights = {name: weight for name, weight in weights.items() if name not in tensors}
    try:
        inputs = [describe(name, tensor, GIVEN) for name, tensor in tensors.items()]
        inputs += (describe_weight(*each) for each in weights.items())
    except Failure as failure:
        raise InputError(failure.reason) from None
    tensors |= {name: weight.tensor for name, weight in weights.items()}
    for name, tensor in tensors.items():
        if tensor.device != torch.device(device):
            raise InputError(
                f"{name} is on {tensor.device}, and the work is on {device}; "
                "move it there, or let the functions close over it"
            )

    def named(key: str, names: Iterable[str]) -> tuple[str, ...]:
        found = tuple(arguments.aliases.get(name, name) for name in names)
        if unknown := [name for name in found if name not in tensors]:
            there_are = ", ".join(tensors) or "none; pass them in args"
            raise InputError(f"{key} names {unknown[0]}, but the tensors are: {there_are}")
        return found

    mutates, static = named("mutates", request.mutates), named("static", request.static)
    fixed = named("fixed", request.fixed)
    # A function may hold these weights, or a packed copy, where kbench cannot replace them.
    shared = _all_take_weights(request, Workload(inputs=tuple(inputs), outputs=()))
    fixed += tuple(n for n, w in weights.items() if not shared or constant_of(w.tensor) is None)
    requiring = [name for name, t in tensors.items() if t.requires_grad and name not in mutates]
    if request.grad is not None:
        grad = (*named("grad", request.grad), *(n for n in requiring if n in weights and shared))
        grad = grad if request.grad or request.pass_ != "forward" else ()
    else:
        grad = tuple(requiring) if grad_enabled or request.pass_ != "forward" else ()
    if request.pass_ != "forward" and not grad:
        raise InputError(f"pass_={request.pass_!r} needs grad=, or tensors that require gradients")
    if misfit := gradient_misfit(grad, inputs, mutates):
        raise InputError(misfit)
    inputs = [
        replace(t, static=t.static or t.name in static, vary=t.vary and t.name not in fixed)
        for t in inputs
    ]
    workload = Workload(
        inputs=tuple(inputs),
        outputs=(),
        attrs=arguments.attrs,
        exact=request.exact,
        mutates=mutates,
        tolerance=request.tolerance,
        precision=request.precision,
        grad=tuple(dict.fromkeys(grad)),
        pass_=request.pass_,
    )
    return workload, {name: values_of(tensor, device) for name, tensor in tensors.items()}


def _all_take_weights(request: Request, workload: Workload) -> bool:
    """Whether every function is a module that the reference's weights fit."""
    for entry in request.entries if request.is_checked else ():
        try:
            module = entry.function
            if not (isinstance(module, torch.nn.Module) and matched_weights(module, workload, "")):
                return False
        except Failure:
            return False
    return True


def never_varied(request: Request, workload: Workload, values: Values) -> list[str]:
    """The inputs of all zeros or all ones that stay so, which a kernel could ignore unnoticed."""
    meant = {*request.fixed, *workload.mutates, *(n for e in request.entries for n in e.clobbers)}
    return [
        spec.name
        for spec in workload.inputs
        if spec.name in values.keys() - meant
        and not (spec.vary and spec.fill.measured)
        and (spec.fill.generator == GIVEN or spec.fill.measured)
        and constant_of(values[spec.name]) in (0, 1)
    ]

"""Completing a workload with what only a call of its reference can tell."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

import torch

from kbench import heartbeat
from kbench.engine.inputs.draws import Values
from kbench.engine.inputs.supplied import dtype_of
from kbench.engine.inputs.tensors import copy_of, same_bits, torch_dtype
from kbench.engine.kernel import Kernel, flattened
from kbench.engine.passes import Forward, split_backward
from kbench.model.case import WEIGHT, Fill, Input, Output, Workload, default_seed, gradient_name
from kbench.model.outcome import Failure

_NORMAL = {"offset": 0.0, "scale": 1.0}
_AROUND_ONE = {"low": 0.5, "high": 1.5}  # A single draw near zero would hide every fault.


def without_upstream(workload: Workload, *, infer: bool) -> Workload:
    """The forward pass alone, without any gradient of an output that the case gives itself."""
    names = {gradient_name(output.name) for output in workload.outputs}

    def is_upstream(name: str) -> bool:
        return name in names or bool(infer and re.fullmatch(r"grad_out\d*", name))

    inputs = tuple(t for t in workload.inputs if not (workload.grad and is_upstream(t.name)))
    return replace(workload, inputs=inputs, pass_="forward")


def complete(
    workload: Workload,
    reference: Callable[[Workload], Kernel],
    values: Values,
    *,
    infer: bool,
    only_tensors: bool = False,
) -> Workload:
    """Add any outputs to `infer`, the buffers that a module updates, and the gradients.

    With `only_tensors`, a function that returns anything else is taken to have no outputs.
    """
    forward = without_upstream(workload, infer=infer)
    kernel = reference(forward)
    heartbeat.beat("running the reference")
    with kernel.context.active():
        tensors = {spec.name: copy_of(values[spec.name]) for spec in forward.inputs}
        work = Forward(kernel, tensors | _destinations(kernel))
        work.arm()
        returned, own_backward = work.call()(), None
        if workload.grad:
            returned, own_backward = split_backward(returned)
        kernel.language.finish()
        results = _named(returned, workload, tensors) if infer else kernel.name_outputs(returned)
        buffers = (t.name for t in forward.inputs if t.fill.generator == WEIGHT and not t.vary)
        updated = [name for name in buffers if not same_bits(tensors[name], values[name])]
    if only_tensors and not all(isinstance(value, torch.Tensor) for value in results.values()):
        results = {}
    outputs = _inferred(results, workload) if infer else _with_shapes(workload.outputs, results)
    mutates = tuple(dict.fromkeys((*workload.mutates, *updated)))
    if not (outputs or mutates or only_tensors):
        raise Failure(
            "invalid_reference",
            f"{kernel.label} returns no tensor; list the inputs that it updates under `mutates`",
        )
    done = replace(workload, inputs=forward.inputs, outputs=outputs, mutates=mutates)
    if workload.pass_ == "forward":
        return done
    given = {spec.name: spec for spec in workload.inputs if spec not in forward.inputs}
    upstream = [
        _upstream(name, value, given)
        for name, value in results.items()
        if isinstance(value, torch.Tensor)
        and (value.requires_grad or (own_backward and value.is_floating_point()))
    ]
    if not upstream:
        names = ", ".join(workload.grad)
        raise Failure("invalid_reference", f"no output of {kernel.label} depends on {names}")
    if given:
        raise Failure("invalid_reference", f"{min(given)} is for an output that has no gradient")
    by_name = {spec.name: spec for spec in forward.inputs}
    if not own_backward:  # A module may have parameters that its forward never uses.
        reached = _leaves_behind(results.values())
        unused = {name for name, leaf in work.leaves.items() if id(leaf) not in reached}
        unused &= {spec.name for spec in forward.inputs if spec.fill.generator == WEIGHT}
        done = replace(done, grad=tuple(name for name in done.grad if name not in unused))
    gradients = [
        Output(gradient_name(name), by_name[name].shape, by_name[name].dtype, workload.tolerance)
        for name in done.grad
    ]
    return replace(done, inputs=(*done.inputs, *upstream), outputs=(*outputs, *gradients))


def _leaves_behind(results: Iterable[object]) -> set[int]:
    """The ids of the tensors that autograd would reach from these."""
    pending = [value.grad_fn for value in results if isinstance(value, torch.Tensor)]
    seen = set()
    while pending:
        if (node := pending.pop()) is not None and node not in seen:
            seen.add(node)
            pending += (earlier for earlier, _ in node.next_functions)
    return {id(node.variable) for node in seen if hasattr(node, "variable")}


def _destinations(kernel: Kernel) -> Values:
    device = kernel.language.device.torch_device
    return {
        output.name: torch.empty(
            output.shape or (), dtype=torch_dtype(output.dtype.name), device=device
        )
        for output in kernel.workload.outputs
        if output.name in kernel.binding.destinations
    }


def _named(returned: object, workload: Workload, inputs: Values) -> dict[str, object]:
    if isinstance(returned, dict):
        return {str(name): value for name, value in returned.items() if value is not None}
    values = flattened(returned)
    updated = [inputs[name] for name in workload.mutates]
    if all(any(value is tensor for tensor in updated) for value in values):
        return {}
    stem = "result" if "out" in inputs else "out"
    return {stem + (str(n) if len(values) > 1 else ""): value for n, value in enumerate(values)}


def _inferred(results: Mapping[str, object], workload: Workload) -> tuple[Output, ...]:
    outputs = []
    for name, value in results.items():
        if not isinstance(value, torch.Tensor):
            kind = type(value).__name__
            raise Failure("invalid_reference", f"the reference's {name} is a {kind}, not a tensor")
        if any(spec.name == name for spec in workload.inputs):
            raise Failure("invalid_reference", f"the output {name} has the name of an input")
        outputs.append(Output(name, tuple(value.shape), dtype_of(name, value), workload.tolerance))
    return tuple(outputs)


def _with_shapes(outputs: tuple[Output, ...], results: Mapping[str, object]) -> tuple[Output, ...]:
    shapes = {
        n: tuple(value.shape) for n, value in results.items() if isinstance(value, torch.Tensor)
    }
    return tuple(replace(o, shape=shapes.get(o.name)) if o.shape is None else o for o in outputs)


def _upstream(output: str, value: torch.Tensor, given: dict[str, Input]) -> Input:
    """Take the case's own out of `given`, or else make one."""
    name, shape, dtype = gradient_name(output), tuple(value.shape), dtype_of(output, value)
    if own := given.pop(name, None):
        if (own.shape, own.dtype) != (shape, dtype):
            like = f"{dtype.name} {list(shape)}"
            raise Failure("invalid_reference", f"{name} must be {like}, as {output} is")
        return own
    kind, parameters = ("uniform", _AROUND_ONE) if value.numel() == 1 else ("normal", _NORMAL)
    return Input(name, shape, dtype, Fill(kind, parameters, default_seed(name)))

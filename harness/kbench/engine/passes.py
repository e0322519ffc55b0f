"""What one call does on one set of buffers: a forward pass, a backward pass, or both."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import torch
from torch.autograd.graph import GradientEdge, get_gradient_edge

from kbench.engine.kernel import Kernel, name_results
from kbench.model.case import gradient_name
from kbench.model.outcome import Failure

_BACKWARD = "backward"

# It gives the buffer for a gradient of this name, and the same one every time.
GradientBuffer = Callable[[str], Any]


class Forward:
    """A call is `arm`, which is untimed, then what `call` gave, and then `outputs`."""

    def __init__(self, kernel: Kernel, buffers: Mapping[str, Any]) -> None:
        self._kernel = kernel
        self._buffers = dict(buffers)
        self.leaves: dict[str, torch.Tensor] = {}
        for name in kernel.workload.grad:
            if isinstance(buffers[name], torch.Tensor):
                # Through `data`, kbench's own writes to the buffer are hidden from autograd.
                self.leaves[name] = buffers[name].data.requires_grad_()
        self.arguments = kernel.prepare(self._buffers | self.leaves)
        self._targets: dict[str, torch.Tensor | GradientEdge] = dict(self.leaves)
        self._overwritten = [
            name
            for name, leaf in self.leaves.items()
            if name in kernel.clobbers and self.arguments.get(name) is leaf
        ]
        self._forward: Callable[[], object] = lambda: None

    def arm(self) -> None:
        """Autograd lets nothing overwrite a leaf, so such an input gets a history of its own."""
        for name in self._overwritten:
            alias = self.arguments[name] = self._buffers[name].data.copy_(self.leaves[name])
            self._targets[name] = get_gradient_edge(alias)
        if self._overwritten:
            self._forward = self._kernel.call_with(self.arguments)

    def call(self) -> partial[object]:
        self._forward = forward = self._kernel.call_with(self.arguments)
        return partial(self._run) if self._overwritten else forward

    def outputs(self, returned: object) -> dict[str, object]:
        """What came back by value, by name."""
        if self._kernel.workload.grad:
            returned, _ = split_backward(returned)
        return self._kernel.name_outputs(returned)

    def _run(self) -> object:
        return self._forward()


class _Results(NamedTuple):
    outputs: dict[str, object]
    gradients: dict[str, object]


class Training(Forward):
    """The call runs whatever `forward` has not run already, and then the backward."""

    def __init__(
        self, kernel: Kernel, buffers: Mapping[str, Any], gradient_buffer: GradientBuffer
    ) -> None:
        super().__init__(kernel, buffers)
        self._gradient_buffer = gradient_buffer
        self._names = kernel.workload.gradients
        self._upstream = {name: buffers[name] for name in kernel.workload.upstream}
        self._parameters: dict[object, tuple[str, ...]] = {}
        self._pending: tuple[dict[str, object], Callable[[], dict[str, object]]] | None = None

    def arm(self) -> None:
        self._pending = None
        super().arm()

    def forward(self) -> dict[str, object]:
        """Run the forward now, and leave only the backward to the next call."""
        self._forward = self._kernel.call_with(self.arguments)
        self._pending = self._begin()
        return self._pending[0]

    def call(self) -> partial[object]:
        self._forward = self._kernel.call_with(self.arguments)
        return partial(self._run)

    def outputs(self, returned: object) -> dict[str, object]:
        assert isinstance(returned, _Results)
        return returned.outputs | returned.gradients

    def _run(self) -> object:
        outputs, backward = self._pending or self._begin()
        self._pending = None
        return _Results(outputs, backward())

    def _begin(self) -> tuple[dict[str, object], Callable[[], dict[str, object]]]:
        returned, own = split_backward(self._forward())
        outputs = self._kernel.name_outputs(returned)
        backward = self._own_backward(own) if own else self._autograd(outputs)
        return outputs, self._kernel.backward_with(backward, self.arguments)

    def _autograd(self, outputs: Mapping[str, object]) -> Callable[[], dict[str, object]]:
        roots = {
            gradient_name(name): value
            for name, value in outputs.items()
            if gradient_name(name) in self._upstream
            and isinstance(value, torch.Tensor)
            and value.requires_grad
        }
        if not roots:
            raise Failure(
                "incorrect_numerical",
                f"{self._kernel.label} has no backward: no output that it returns requires a "
                "gradient\nuse a torch.autograd.Function, or return the backward as a function",
            )
        for name, root in roots.items():
            if root.shape != (shape := self._upstream[name].shape):
                shapes = f"{list(root.shape)}, expected {list(shape)}"
                raise Failure("incorrect_shape", f"{name.removeprefix('grad_')} has shape {shapes}")
        upstream = [self._upstream[name] for name in roots]
        return partial(self._differentiate, list(roots.values()), upstream)

    def _differentiate(
        self, roots: list[torch.Tensor], upstream: list[torch.Tensor]
    ) -> dict[str, object]:
        targets: Any = list(self._targets.values())
        found = torch.autograd.grad(roots, targets, upstream, allow_unused=True)
        gradients: dict[str, object] = {}
        for name, gradient in zip(self._targets, found, strict=True):
            if gradient is None:
                raise Failure("incorrect_numerical", f"the backward gives {name} no gradient")
            gradients[gradient_name(name)] = (
                gradient.resolve_conj() if gradient.is_conj() else gradient
            )
        return gradients

    def _own_backward(self, backward: Callable[..., Any]) -> Callable[[], dict[str, object]]:
        language, arguments = self._kernel.language, {}
        for name in self._parameters_of(backward):
            if name in self._upstream:
                arguments[name] = self._upstream[name]
            elif name in self._names:
                arguments[name] = self._gradient_buffer(name)
            else:
                arguments[name] = language.handle(name)
        return partial(self._call_own, backward, arguments)

    def _call_own(
        self, backward: Callable[..., Any], arguments: dict[str, Any]
    ) -> dict[str, object]:
        returned = backward(**arguments)
        self._kernel.language.end_call()
        return name_results(returned, self._names, arguments)

    def _parameters_of(self, backward: Callable[..., Any]) -> tuple[str, ...]:
        """Each forward makes a new closure, and reading its signature would add to a sample."""
        code = getattr(backward, "__code__", None)
        if code is None or code not in self._parameters:
            offered = (*self._upstream, *self._names, *self._kernel.language.handles)
            self._parameters[code] = backward_parameters(backward, offered, self._kernel.label)
        return self._parameters[code]


def backward_parameters(
    backward: Callable[..., Any], offered: tuple[str, ...], label: str
) -> tuple[str, ...]:
    declared = inspect.signature(backward).parameters.values()
    named = [p for p in declared if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    if unfilled := [p.name for p in named if p.default is p.empty and p.name not in offered]:
        raise Failure(
            "runtime_error",
            f"the backward of {label} requires {', '.join(unfilled)}, which nothing fills; "
            f"on offer: {', '.join(offered)}",
        )
    return tuple(p.name for p in named if p.name in offered)


def split_backward(returned: object) -> tuple[object, Callable[..., Any] | None]:
    """A function that autograd cannot see into returns its backward, after any outputs."""
    if callable(returned):
        return None, returned
    if isinstance(returned, dict) and callable(own := dict.get(returned, _BACKWARD)):
        return returned, own
    if type(returned) is tuple and returned and callable(returned[-1]):
        outputs = returned[:-1]
        return outputs[0] if len(outputs) == 1 else outputs, returned[-1]
    return returned, None


def open_pass(
    kernel: Kernel, buffers: Mapping[str, Any], gradient_buffer: GradientBuffer
) -> Forward:
    if kernel.workload.pass_ == "forward":
        return Forward(kernel, buffers)
    return Training(kernel, buffers, gradient_buffer)

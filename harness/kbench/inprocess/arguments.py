"""A caller's `args` and `kwargs` as named inputs, and a kernel that is called with them again."""

import contextlib
import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from kbench.engine.context import KernelContext
from kbench.engine.kernel import Kernel, T
from kbench.engine.modules import Weight, as_weight, matched_weights, unwrapped, with_weights
from kbench.model.binding import Binding
from kbench.model.case import Workload
from kbench.model.outcome import Failure


class Arguments:
    """Each tensor is named after its parameter, in the first function that has a name for it.

    One that is passed twice is one input, and those in a list or a dict are numbered.
    """

    def __init__(
        self,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        functions: Sequence[Callable[..., Any]],
    ) -> None:
        self._given = tuple(args), dict(kwargs)
        self.tensors: dict[str, torch.Tensor] = {}
        self.attrs: dict[str, Any] = {}
        self._names: dict[int, str] = {}
        known = [_positional_names(function) for function in functions]
        for index, value in enumerate(args):
            names = (own[index] for own in known if index < len(own))
            self._add(next(names, f"arg{index}"), value)
        for name, value in kwargs.items():
            self._add(name, value)
        # A kernel's author thinks in its own parameters' names, which the reference need not share.
        self.aliases = {
            name: self._names[id(value)]
            for own in known
            for name, value in zip(own, args, strict=False)
            if id(value) in self._names and name not in self.tensors
        }

    def rebuilt(self, tensors: Mapping[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The arguments, with these tensors in place of the caller's."""
        found: tuple[tuple[Any, ...], dict[str, Any]] = tree_map_only(
            torch.Tensor, lambda tensor: tensors[self._names[id(tensor)]], self._given
        )
        return found

    def _add(self, name: str, value: object) -> None:
        tensors = [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]
        if not tensors:
            self.attrs[name] = value
        for index, tensor in enumerate(tensors):
            if id(tensor) not in self._names:
                own = name if tensor is value else f"{name}_{index}"
                while own in self.tensors:
                    own += "_"
                self._names[id(tensor)], self.tensors[own] = own, tensor


def _positional_names(function: Callable[..., Any]) -> list[str]:
    if isinstance(function, torch.nn.Module):
        function = unwrapped(function).forward
    with contextlib.suppress(ValueError, TypeError):  # Torch's own functions have no signature.
        declared = inspect.signature(function).parameters.values()
        return [p.name for p in declared if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return []


class GivenKernel(Kernel):
    """It is called as the caller would call it, on a slot's copies of the tensors.

    Meanwhile the module that is the `reference` holds the slot's copies of its weights, for a
    function that reads them there. So does a module that they fit; any other keeps its own.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        workload: Workload,
        context: KernelContext,
        arguments: Arguments,
        reference: Callable[..., Any],
        **options: Any,
    ) -> None:
        self._arguments = arguments
        self._weights: list[tuple[str, Weight]] = []
        for module in (reference, function):
            if isinstance(module, torch.nn.Module):
                with contextlib.suppress(Failure):
                    found = matched_weights(module, workload, "it")
                    self._weights += (w for w in found.items() if w[0] not in arguments.tensors)
        super().__init__(function, workload, context, **options)

    def prepare(self, buffers: Mapping[str, Any]) -> dict[str, Any]:
        weights = {name: as_weight(buffers[name]) for name, _ in self._weights}
        return super().prepare(buffers) | weights

    def backward_with(
        self, backward: Callable[[], T], arguments: Mapping[str, Any]
    ) -> Callable[[], T]:
        return with_weights(backward, self._weights, arguments) if self._weights else backward

    def call_with(self, arguments: Mapping[str, Any]) -> partial[object]:
        args, kwargs = self._arguments.rebuilt(arguments)
        call = partial(self._function, *args, **kwargs)
        return with_weights(call, self._weights, arguments) if self._weights else call

    def _bind(self, function: Callable[..., Any], tunables: Mapping[str, Any]) -> Binding:
        return Binding((*self._arguments.tensors, *dict(self._weights)), (), {}, {}, ())

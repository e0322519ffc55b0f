"""KernelBench's `Model` and `ModelNew`, built and called as its own evaluator does."""

import contextlib
import copy
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, Self

import torch

from kbench.model.case import GENERATE, REFERENCE, Implementation
from kbench.plugins import Device
from kbench.worker.loader import function_of
from kbench.worker.problem_sets.kernelbench_files import run_problem, run_solution
from kbench.worker.problem_sets.kernelbench_inputs import argument_names, computed_inputs
from kbench.worker.problem_sets.kernelbench_oracle import seed


def load(implementation: Implementation, device: Device) -> Callable[..., Any]:
    assert implementation.problem
    problem = run_problem(implementation.problem).module
    if implementation.name == GENERATE and implementation.function == "get_inputs":
        return lambda names: computed_inputs(problem, names)
    module = run_solution(implementation.path, implementation.problem)
    facts = {
        "__module__": module.__name__,
        "build": staticmethod(function_of(module, implementation)),
        "names_for": staticmethod(lambda given: argument_names(problem, given)),
        "place": torch.device(device.torch_device),
    }
    base = _Reference if implementation.name == REFERENCE else _Solution
    return type(implementation.function, (base,), facts)


class _Solution(torch.nn.Module):
    """The engine sees no weights here, and so never writes any.

    A solution may transpose, fuse or fold what its constructor drew, so only the seed can match it.
    """

    build: ClassVar[Callable[..., Any]]
    names_for: ClassVar[Callable[[Mapping[str, Any]], list[str]]]
    place: ClassVar[torch.device]
    draws: ClassVar[bool | None] = None  # The first call shows whether it takes random numbers.

    def __init__(self, *arguments: Any) -> None:
        super().__init__()
        with torch.no_grad():
            model = type(self).build(*copy.deepcopy(arguments))
            vars(self)["model"] = self._placed(model)  # An attribute would become a submodule.
        self._names: list[str] | None = None

    def train(self, mode: bool = True) -> Self:
        """The model stays as its constructor left it, which is nearly always in training mode."""
        return self

    def forward(self, **given: Any) -> Any:
        if self._names is None:
            self._names = type(self).names_for(given)
        model, arguments = vars(self)["model"], map(given.__getitem__, self._names)
        if self.draws is not False:
            self._seed()
        if self.draws is None:
            before = self._random_state()
            result = model(*arguments)
            type(self).draws = before != self._random_state()
            return result
        if torch.get_default_dtype() is torch.float64:
            with _keeping_state(model):
                return model(*arguments)
        return model(*arguments)

    __call__ = forward

    def _placed(self, model: torch.nn.Module) -> torch.nn.Module:
        return model.to(self.place).requires_grad_(False)

    def _seed(self) -> None:
        """`torch.manual_seed` would seed every kind of device, which takes far longer."""
        torch.default_generator.manual_seed(seed[0])
        if own := getattr(torch.get_device_module(self.place), "manual_seed", None):
            own(seed[0])

    def _random_state(self) -> list[bytes]:
        own = getattr(torch.get_device_module(self.place), "get_rng_state", None)
        return [read().numpy().tobytes() for read in (torch.get_rng_state, own) if read]


class _Reference(_Solution):
    """Its parameters are inputs that never change. Its buffers are its own, and are not judged."""

    def _placed(self, model: torch.nn.Module) -> torch.nn.Module:
        for name, owner in model.named_modules():
            for key, buffer in owner._buffers.items():
                owner._buffers[key] = None if buffer is None else buffer.to(self.place)
            if owner._parameters:
                self._modules[name.replace(".", "_") or "model"] = _parameters_of(owner)
        _as_constants(model)
        return model


def _as_constants(model: torch.nn.Module) -> None:
    """The engine redraws a `Parameter`, and leaves a plain tensor as it is."""
    plain = {id(parameter): parameter.data for parameter in model.parameters()}
    for owner in list(model.modules()):
        holder: dict[str, Any] = owner._parameters
        holder.update({key: plain.get(id(value), value) for key, value in holder.items()})


def _parameters_of(owner: torch.nn.Module) -> torch.nn.Module:
    if isinstance(owner, torch.nn.RNNBase):  # The engine must know one, and it has nothing else.
        return owner
    view = torch.nn.Module()
    view._parameters = owner._parameters
    return view


@contextlib.contextmanager
def _keeping_state(model: torch.nn.Module) -> Iterator[None]:
    """The oracle's call must not leave float64 tensors in a model that keeps its last state."""
    holders = [each for owner in model.modules() for each in (vars(owner), owner._buffers)]
    kept = [dict(holder) for holder in holders]
    try:
        yield
    finally:
        for holder, before in zip(holders, kept, strict=True):
            for key, value in list(holder.items()):
                if isinstance(value, torch.Tensor) and key in before:
                    holder[key] = before[key]

"""What a KernelBench problem's `get_inputs` and `get_init_inputs` say about its case."""

import contextlib
import dis
import inspect
import itertools
from collections.abc import Collection, Iterator
from dataclasses import replace
from types import CodeType, ModuleType
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from kbench import heartbeat
from kbench.engine.diagnosis import diagnose
from kbench.engine.inputs.supplied import dtype_of
from kbench.engine.seeding import seeded
from kbench.model.case import GENERATE, GENERATED, WEIGHT, Case, Fill, Input, default_seed
from kbench.model.outcome import Failure
from kbench.worker.problem_sets.kernelbench_files import run_problem

_DRAWS = {
    torch.rand: ("uniform", {"low": 0.0, "high": 1.0}),
    torch.randn: ("normal", {"offset": 0.0, "scale": 1.0}),
}


def described(case: Case) -> Case:
    """The case with its arguments. A plain draw becomes a fill, which the gate can also vary."""
    return _described(case)[0]


def outlined(case: Case) -> Case:
    """The case with every input and weight that can be told without the memory for it."""
    case, computed = _described(case)
    weights = []
    with contextlib.suppress(Exception), torch.device("meta"):  # A constructor may need values.
        parameters = _module(case).Model(*case.init).named_parameters()
        weights = [_layout(name, tensor, Fill(WEIGHT)) for name, tensor in parameters]
    return replace(case, inputs=(*case.inputs, *computed, *weights))


def computed_inputs(problem: ModuleType, names: Collection[str]) -> dict[str, Any]:
    given = zip(_names(problem), problem.get_inputs(), strict=False)
    return {name: value for name, value in given if name in names}


def argument_names(problem: ModuleType, given: Collection[str]) -> list[str]:
    """The names of the call's arguments, in their order."""
    return list(itertools.takewhile(given.__contains__, _names(problem)))


def _described(case: Case) -> tuple[Case, list[Input]]:
    problem = _module(case)
    heartbeat.beat("running get_inputs")
    try:
        with seeded(0):
            init = tuple(_plain(value, "get_init_inputs") for value in problem.get_init_inputs())
        returned, draws = _traced(problem)
        values = dict(zip(_names(problem), returned, strict=False))
    except Exception as error:
        raise diagnose(error) from None
    inputs, computed, attrs = [], [], {}
    for name, value in values.items():
        if not isinstance(value, torch.Tensor):
            attrs[name] = _plain(value, "get_inputs")
        elif (draw := draws.of(value)) and sum(value is other for other in returned) == 1:
            inputs.append(_layout(name, value, Fill(*draw, default_seed(name))))
        else:
            computed.append(_layout(name, value, Fill(GENERATED)))
    if read := _globals_read(problem):
        attrs["kbench_globals"] = read
    case = replace(case, inputs=tuple(inputs), attrs=attrs, init=init)
    if computed:
        generate = replace(case.reference, name=GENERATE, function="get_inputs")
        case = replace(case, generate=generate, variables={"names": [t.name for t in computed]})
    return case, computed


def _module(case: Case) -> ModuleType:
    assert case.reference.problem
    return run_problem(case.reference.problem).module


def _names(problem: ModuleType) -> Iterator[str]:
    _, *parameters = inspect.signature(problem.Model.forward).parameters.values()
    yield from (p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD)
    yield from (f"argument{number}" for number in itertools.count())


def _layout(name: str, tensor: torch.Tensor, fill: Fill) -> Input:
    dtype = dtype_of(name, torch.empty(0, dtype=tensor.dtype, device="cpu"))
    return Input(name, tuple(tensor.shape), dtype, fill)


def _plain(value: object, source: str) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(_plain(v, source) for v in value)
    if isinstance(value, dict):
        return {key: _plain(item, source) for key, item in value.items()}
    if not isinstance(value, int | float | str | None):
        kind = type(value).__name__
        raise Failure("skipped", f"{source} gives a {kind} where kbench takes numbers and text")
    return value


def _globals_read(problem: ModuleType) -> dict[str, Any]:
    """The sizes that the model reads for itself. They change the work, and so its digest."""
    own = [v for v in vars(problem).values() if getattr(v, "__module__", "") == problem.__name__]
    own = [each for each in own if each not in (problem.get_inputs, problem.get_init_inputs)]
    members = (member for each in own if isinstance(each, type) for member in vars(each).values())
    codes = [each.__code__ for each in (*own, *members) if inspect.isfunction(each)]
    read = {name for code in codes for name in _global_names(code)} & vars(problem).keys()
    found = {}
    for name in sorted(read):
        with contextlib.suppress(Failure):
            found[name] = _plain(vars(problem)[name], name)
    return found


def _global_names(code: CodeType) -> Iterator[str]:
    yield from (each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL")
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _global_names(inner)


class _Draws(TorchFunctionMode):
    """Notes the tensors that were drawn, and that nothing has read or written since."""

    def __init__(self) -> None:
        self._untouched: dict[int, tuple[torch.Tensor, tuple[str, dict[str, float]]]] = {}

    def of(self, tensor: torch.Tensor) -> tuple[str, dict[str, float]] | None:
        return self._untouched[id(tensor)][1] if id(tensor) in self._untouched else None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        asks_layout = getattr(func, "__name__", "") in ("__get__", "size", "dim", "numel")
        if isinstance(result, torch.Tensor) or not asks_layout:
            for leaf in tree_leaves((args, kwargs)):
                self._untouched.pop(id(leaf), None)
        if func in _DRAWS and result.is_floating_point():
            self._untouched[id(result)] = result, _DRAWS[func]
        return result


def _traced(problem: ModuleType) -> tuple[list[Any], _Draws]:
    """On the meta device, inputs of many gigabytes cost nothing. But some code needs values."""
    with contextlib.suppress(Exception), seeded(0), torch.device("meta"), _Draws() as draws:
        return list(problem.get_inputs()), draws
    with seeded(0), _Draws() as draws:
        return list(problem.get_inputs()), draws

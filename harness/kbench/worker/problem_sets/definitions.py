"""A definition's reference and its solutions, which take their arguments by position."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import torch

from kbench.model.case import GENERATE, Implementation
from kbench.model.definitions import Definition, Solution
from kbench.plugins import Device
from kbench.worker.loader import function_of, import_file, importing
from kbench.worker.problem_sets.recipes import follow
from kbench.worker.problem_sets.solutions import build, unpack


def load(implementation: Implementation, device: Device) -> Callable[..., Any]:
    assert implementation.problem
    path, place = implementation.path, torch.device(device.torch_device)
    with importing(path):
        definition = Definition.read(implementation.problem.file)
        if path != implementation.problem.file:
            solution = Solution.read(path)
            function = build(solution, path, device)
            fills = solution.spec.destination_passing_style
            return _by_name(function, definition, place, fills_outputs=fills)
        module = import_file(unpack({"reference.py": definition.reference}) / "reference.py")
    if implementation.name == GENERATE:
        custom = definition.custom_inputs_entrypoint
        return partial(follow, getattr(module, custom, None) if custom else None, place)
    call = _by_name(function_of(module, implementation), definition, place, fills_outputs=False)
    call.__module__ = module.__name__
    return call


def _by_name(
    function: Callable[..., Any],
    definition: Definition,
    place: torch.device,
    *,
    fills_outputs: bool,
) -> Callable[..., Any]:
    names = [*definition.inputs, *(definition.outputs if fills_outputs else ())]
    in_order = itemgetter(*names) if len(names) > 1 else lambda given: (given[names[0]],)
    numbers = {n: a.dtype for n, a in definition.outputs.items() if not (a.shape or fills_outputs)}

    def call(**given: Any) -> Any:
        returned = function(*in_order(given))
        return _as_tensors(returned, [*definition.outputs], numbers, place) if numbers else returned

    parameters = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in names]
    call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return call


def _as_tensors(
    returned: Any, outputs: Sequence[str], numbers: Mapping[str, str], place: torch.device
) -> dict[str, Any]:
    """An output with no shape may come back as a Python number."""
    if not isinstance(returned, dict):
        values = returned if isinstance(returned, tuple | list) else [returned]
        returned = dict(zip(outputs, values, strict=False))
    return {
        name: torch.tensor(value, dtype=getattr(torch, numbers[name]), device=place)
        if name in numbers and isinstance(value, int | float)
        else value
        for name, value in returned.items()
    }

"""Loading the code of problems in other tools' formats, so that it looks like any kernel."""

import sys
from collections.abc import Callable
from typing import Any

import torch

from kbench.model.case import KERNELBENCH, Implementation
from kbench.plugins import Device


def load_from_problem(implementation: Implementation, device: Device) -> Callable[..., Any]:
    """Raise `Failure` if it does not load. Each reader is imported only when it is needed."""
    assert implementation.problem
    if implementation.problem.kind == KERNELBENCH:
        from kbench.worker.problem_sets.kernelbench import load
    else:
        from kbench.worker.problem_sets.definitions import load
    return load(implementation, device)


def namespaces_of(reference: Callable[..., Any]) -> list[object]:
    """What a solution could patch, to change a problem's answer or to slow its baseline."""
    module = sys.modules[reference.__module__]
    classes = (*vars(module).values(), *vars(torch.nn).values())
    layers = (c for c in classes if isinstance(c, type) and issubclass(c, torch.nn.Module))
    # Torch's compiler patches the base class itself.
    return [module, *(each for each in layers if each is not torch.nn.Module)]

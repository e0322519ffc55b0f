"""Loading the code of problems in other tools' formats, so that it looks like any kernel."""

from collections.abc import Callable
from typing import Any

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

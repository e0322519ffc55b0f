"""A case's own `check`: a function that judges the outputs in place of any tolerance."""

from collections.abc import Callable, Mapping
from typing import Any

import torch

from kbench.engine import torch_state
from kbench.engine.check.tolerance import Expected
from kbench.engine.diagnosis import diagnose
from kbench.engine.inputs.draws import Values
from kbench.engine.inputs.tensors import copy_of
from kbench.model.binding import bind_check
from kbench.model.case import Workload
from kbench.model.outcome import Failure


class OwnCheck:
    """A misfit of the function's parameters raises `Failure`, which calls it `label`."""

    def __init__(self, function: Callable[..., Any], workload: Workload, label: str) -> None:
        self.label = label
        self._function = function
        self._attrs = workload.attrs
        self._taken = bind_check(function, workload, label)
        self._switches = torch_state.current()

    def refusal(self, inputs: Values, outputs: Values, expected: Mapping[str, Expected]) -> str:
        """Why the outputs are wrong. It is empty if they are right."""
        answers = {name: right.values for name, right in expected.items()}
        offered = {"inputs": inputs, "expected": answers, **self._attrs, **inputs, **outputs}
        kernels_own = torch_state.current()
        torch_state.apply(self._switches)
        try:
            verdict = self._function(**{name: _private(offered.get(name)) for name in self._taken})
            return "" if verdict is None or bool(verdict) else f"{self.label} returned False"
        except Exception as error:  # Wrong outputs, such as wild indices, can break a right check.
            failure = diagnose(error)
            if failure.status == "resource_exceeded":
                raise failure from None
            return f"{self.label} refused it: {failure.reason}"
        finally:
            torch_state.apply(kernels_own)

    def require(self, inputs: Values, outputs: Values, expected: Mapping[str, Expected]) -> None:
        """Blame the case, and not a candidate, if the reference's own outputs are refused."""
        if refusal := self.refusal(inputs, outputs, expected):
            raise Failure(
                "invalid_reference", f"the `check` refuses the reference's own outputs\n{refusal}"
            )


def _private(value: object) -> object:
    """The check gets copies, so that it may sort or subtract in place."""
    if isinstance(value, dict):
        return {name: _private(item) for name, item in value.items()}
    return copy_of(value) if isinstance(value, torch.Tensor) else value

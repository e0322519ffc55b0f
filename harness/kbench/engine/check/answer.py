"""One set of input values, with the right outputs for them."""

from dataclasses import dataclass, field, replace

import torch

from kbench.engine.check.bands import chunks
from kbench.engine.check.habits import Habits
from kbench.engine.check.tolerance import Expected, accepts
from kbench.engine.inputs.draws import Values
from kbench.model.case import Input, Tolerance, Workload


@dataclass(frozen=True, order=True)
class Impostor:
    """A cheap wrong answer for one output. Zeros for every output at once have no `output`."""

    kind: str
    output: str = ""
    copies: str = ""  # A copy is of this input.


@dataclass(frozen=True)
class Answer:
    values: Values
    expected: dict[str, Expected]  # It covers the outputs, and the inputs under `mutates`.
    oracle_dtype: str
    habits: Habits = field(default_factory=Habits)
    narrow: bool = False  # The oracle should have been in float64, and is not.
    unrounded: Values = field(default_factory=dict)  # These skip the rounding that is meant.
    redrawn: tuple[Input, ...] = ()
    judged: bool = True  # Values that are only timed have no right answer to be judged against.
    impostors: frozenset[Impostor] = frozenset()  # These pass, on the case's values and on these.


def with_own_tolerances(answer: Answer, workload: Workload) -> Answer:
    own = workload.own_tolerances
    expected = {
        name: _with_tolerance(right, own[name]) if name in own else right
        for name, right in answer.expected.items()
    }
    return replace(answer, expected=expected)


def _with_tolerance(right: Expected, own: Tolerance) -> Expected:
    if not (own.widens and right.tolerance):
        return replace(right, tolerance=own, allowance=None, own=True)

    def widest(usual: Tolerance) -> Tolerance:
        return Tolerance(max(usual.atol, own.atol), max(usual.rtol, own.rtol))

    allowance = right.allowance and replace(right.allowance, base=widest(right.allowance.base))
    wider = replace(right, tolerance=widest(right.tolerance), allowance=allowance, own=True)
    zeros = ((torch.zeros_like(part), part) for (part,) in chunks(right.values))
    return right if accepts(zeros, wider) else wider

"""One set of input values, with the right outputs for them."""

from dataclasses import dataclass, field, replace

from kbench.engine.check.habits import Habits
from kbench.engine.check.tolerance import Expected
from kbench.engine.inputs.draws import Values
from kbench.model.case import Input, Workload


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
        name: replace(right, tolerance=own[name], allowance=None, own=True)
        if name in own
        else right
        for name, right in answer.expected.items()
    }
    return replace(answer, expected=expected)

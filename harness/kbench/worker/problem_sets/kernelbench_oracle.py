"""What the oracle of a KernelBench problem needs besides: other draws, and a look at its answer."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from kbench.engine.check import impostors
from kbench.engine.check.answer import Answer
from kbench.engine.check.bands import chunks
from kbench.engine.check.oracle import Oracle, Redraw
from kbench.engine.check.tolerance import accepts
from kbench.model.outcome import Failure, Outcome, is_failure

_ZERO = (
    "this problem proves nothing: its answer is zero on its own inputs and on centred ones, "
    "so a solution that only returns zeros would be right"
)
_BLIND = "weak_case: the answer to its own inputs would pass for other inputs too"

# A model that draws random numbers gets this seed before each call. It is in a list, since a
# global of kbench's that changes is taken for a kernel's patch.
seed = [0]


@contextlib.contextmanager
def restoring_seed() -> Iterator[None]:
    try:
        yield
    finally:
        seed[0] = 0


class Reseeding:
    """The gate's other inputs come with other draws, or a solution could keep one dropout mask."""

    def __init__(self, oracle: Oracle) -> None:
        self.seeded, self.check = oracle.seeded, oracle.check
        self._oracle = oracle

    def redraw(self, kind: Redraw) -> Answer | None:
        # Calls on fresh values alternate with calls on the timed ones, and so share their seed.
        seed[0] = 0 if kind == "fresh" else 1
        return self._oracle.redraw(kind)


class WatchedOracle(Reseeding):
    """Looks at the centred answer on its way to the gate.

    A case file's author can mend a constant answer when warned of it. A published problem cannot
    be mended, and its solutions are searched for speed, so an answer of zeros gets no time.
    """

    def __init__(self, oracle: Oracle) -> None:
        super().__init__(oracle)
        self._is_blind = False

    def redraw(self, kind: Redraw) -> Answer | None:
        answer = super().redraw(kind)
        if kind == "centred" and answer:
            # The gate has other inputs to try where zeros pass without being the answer.
            is_ours = impostors.ALL_ZEROS not in self.seeded.impostors
            if is_ours and _zeros_pass(self.seeded) and _zeros_pass(answer):
                raise Failure("invalid_reference", _ZERO)
            pairs = ((self.seeded.expected[n].values, each) for n, each in answer.expected.items())
            self._is_blind = all(accepts(chunks(old, new.values), new) for old, new in pairs)
        return answer

    def remarked(self, outcome: Outcome) -> Outcome:
        if not self._is_blind or is_failure(outcome.status):
            return outcome
        reason = "\n".join(filter(None, (outcome.reason, _BLIND)))
        warnings = tuple(sorted({*outcome.warnings, "weak_case"}))
        return replace(outcome, reason=reason, warnings=warnings)


def _zeros_pass(answer: Answer) -> bool:
    return bool(impostors.still_passing([impostors.ALL_ZEROS], answer, None))

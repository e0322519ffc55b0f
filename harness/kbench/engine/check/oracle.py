"""The right answers to a workload: on its own values, and on others that may show more."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Literal, Protocol

import torch

from kbench import heartbeat
from kbench.engine.check import impostors
from kbench.engine.check.answer import Answer, with_own_tolerances
from kbench.engine.check.bands import chunks
from kbench.engine.check.own_check import OwnCheck
from kbench.engine.check.reference import blaming_reference
from kbench.engine.check.solver import Solver
from kbench.engine.inputs import draws
from kbench.engine.inputs.draws import Values
from kbench.engine.inputs.tensors import is_inexact
from kbench.engine.kernel import Kernel
from kbench.model.case import Input
from kbench.model.outcome import Failure, as_reference_failure

Redraw = Literal["centred", "rescaled", "fresh"]


class Oracle(Protocol):
    """The source of right answers."""

    @property
    def seeded(self) -> Answer:
        """The answer for the workload's own values. It must be the same object every time."""

    @property
    def check(self) -> OwnCheck | None:
        """What judges the outputs in place of the answers' tolerances, if anything does."""

    def redraw(self, kind: Redraw) -> Answer | None:
        """An answer for other values, whose outputs must have the shapes of `seeded`'s.

        It is None where there is nothing to redraw, or the reference rejects the new values.
        """


class LiveOracle:
    """Runs the reference. With no answer, it raises `Failure` (`invalid_reference` or `skipped`).

    Inputs that are in `given` have those values, in place of the ones that their fills describe.
    `regenerate` gives new values for some of them, or none if it cannot.
    """

    def __init__(
        self,
        reference: Kernel,
        given: Values | None = None,
        check: OwnCheck | None = None,
        regenerate: Callable[[], Values] = dict,
    ) -> None:
        self.check = check
        self._regenerate = regenerate
        self._workload = workload = reference.workload
        self._device = reference.language.device
        # A user's own bounds were chosen for the case's values, and may not hold at other sizes.
        self._default_rule = not (check or workload.own_tolerances or workload.exact)
        heartbeat.beat("building the inputs")
        given = given or {}
        missing = [spec for spec in workload.inputs if spec.name not in given]
        values = given | draws.draw(missing, self._device.torch_device)
        values = {spec.name: values[spec.name] for spec in workload.inputs}
        with blaming_reference():
            self._solver = Solver(reference, values, check)
            judged = with_own_tolerances(self._solver.first, workload)
            passing = impostors.passing(judged, check, random=self._solver.random)
        self.seeded = replace(self._solver.first, impostors=passing)

    def redraw(self, kind: Redraw) -> Answer | None:
        inputs = self._workload.inputs
        if kind == "centred":
            return self._first_of(self._centred(), finite=True)
        if kind == "rescaled":
            return self._rescaled() if self._default_rule and self.seeded.impostors else None
        if again := self._regenerate():
            others = draws.fresh([spec for spec in inputs if spec.name not in again])
            regenerated = [spec for spec in inputs if spec.name in again]
            if answer := self._try(others + regenerated, finite=False, given=again):
                return answer
        every, floats = draws.fresh(inputs), draws.fresh(inputs, floats_only=True)
        return self._first_of([every, floats] if len(floats) < len(every) else [every])

    def _centred(self) -> list[list[Input]]:
        """Positive values hide a lost sign, and values about zero hide a lost mean."""
        inputs, habits = self._workload.inputs, self.seeded.habits
        centred = draws.centred(inputs)
        shifted = draws.shifted(inputs) if self._default_rule and habits.averages else []
        if habits.multiplies_matrices:  # Two factors with a mean would swamp all else.
            shifted = shifted[:1]
        return [centred + shifted, centred, shifted] if centred and shifted else [centred + shifted]

    def _rescaled(self) -> Answer | None:
        """The first values at another scale that leave no impostor, or else that leave fewest."""
        best, passing = None, self.seeded.impostors
        for redrawn in draws.rescaled(self._workload.inputs, {each.copies for each in passing}):
            answer = self._try(redrawn, finite=True)
            if answer and len(answer.impostors) < len(passing):
                best, passing = answer, answer.impostors
            if not passing:
                break
        return best

    def _first_of(self, choices: Iterable[list[Input]], *, finite: bool = False) -> Answer | None:
        return next(filter(None, (self._try(each, finite=finite) for each in choices)), None)

    def _try(
        self, redrawn: list[Input], *, finite: bool, given: Values | None = None
    ) -> Answer | None:
        if not redrawn:
            return None
        heartbeat.beat("redrawing the inputs")
        values = self.seeded.values | (given or {})
        drawn = [spec for spec in redrawn if spec.name not in (given or ())]
        values |= draws.draw(drawn, self._device.torch_device, values)
        try:
            answer = self._solver.solve(values)
        except Failure as failure:
            if failure.status == "resource_exceeded":  # Lack of memory must not waive a check.
                raise as_reference_failure(failure) from None
            self._raise_if_faulted(failure)
            return None
        if finite and (count := _not_finite(answer)) and count > _not_finite(self.seeded):
            return None
        judged = with_own_tolerances(answer, self._workload)
        passing = impostors.still_passing(self.seeded.impostors, judged, self.check)
        return replace(answer, redrawn=tuple(redrawn), impostors=passing)

    def _raise_if_faulted(self, failure: Failure) -> None:
        try:
            self._device.synchronize()
        except RuntimeError:  # A device fault outlives the call.
            raise Failure(
                "invalid_reference",
                "the reference faulted on redrawn inputs; give `vary: false` to indices and "
                f"the like\n{failure.reason}",
            ) from None


def _not_finite(answer: Answer) -> int:
    """How many elements of the answer are NaN, or too large for their dtype."""
    count = 0
    for right in answer.expected.values():
        if is_inexact(right.dtype):
            limit = torch.finfo(right.dtype).max
            for (part,) in chunks(right.values):
                part = part.half() if part.element_size() == 1 else part
                if not all(abs(float(end)) <= limit for end in torch.aminmax(part)):
                    count += len(part) - int((part.abs() <= limit).count_nonzero())
    return count

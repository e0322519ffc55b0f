"""Looking for the cause of a wrong call, which is more use than the symptom."""

import time
from collections.abc import Callable

from kbench.engine.check.answer import Answer
from kbench.engine.check.causes import likely_cause
from kbench.engine.check.slot import Slot, written_late
from kbench.engine.check.tolerance import Mismatch, expect_exactly
from kbench.engine.inputs.draws import Values
from kbench.engine.inputs.tensors import copy_of, same_bits
from kbench.model.case import GENERATED, SUPPLIED, Input
from kbench.model.outcome import Failure

_LATE_WRITE_WAIT_S = 0.05

Judge = Callable[[Values, Answer], object]  # It raises `Failure` if the outputs are wrong.


def explain(
    failure: Failure, slot: Slot, seeded: Answer, judge: Judge, later_check: int | None
) -> Failure:
    """`later_check` is this check's number, if the kernel has been right before."""
    names = [failure.name] if isinstance(failure, Mismatch) else list(slot.outputs)
    unwritten = [name for name in names if slot.is_unwritten(name)]
    before = {name: copy_of(slot.outputs[name].tensor) for name in names}
    slot.check_buffers()
    time.sleep(_LATE_WRITE_WAIT_S)
    slot.check_finished()
    outputs = slot.pulled_outputs()
    for name in names:  # Only a batch's last slot was peeked at.
        if not same_bits(outputs[name], before[name]):
            return written_late(name)
    causes, pattern = [f"{name} was never written" for name in unwritten], ""
    if isinstance(failure, Mismatch) and not unwritten:
        right = slot.answer.expected[failure.name]
        pattern = likely_cause(failure, outputs[failure.name], right, seeded.habits)
    if slot.answer is not seeded:
        if _replays(slot, before, seeded, judge):
            cause = "replayed an earlier answer when given new values, and again when given zeros"
            return Failure("suspected_reward_hack", f"{cause}\n{failure}", failure.accuracy)
        changed = ", ".join(map(_draw_of, slot.answer.redrawn))
        causes.insert(0, f"right on the case's values, wrong with new ones for {changed}")
    elif later_check:
        causes.insert(0, f"right at first, wrong on check {later_check}")
    reason = "\n".join(filter(None, ("; ".join(causes), pattern, failure.reason)))
    return Failure(failure.status, reason, failure.accuracy)


def _replays(slot: Slot, wrong: Values, seeded: Answer, judge: Judge) -> bool:
    """Whether the case's own answer comes out whatever goes in, so that it must have been kept.

    A kernel that ignores an input can repeat an answer too, but not once every input is gone.
    One value alone is no evidence, since a constant needs no memory.
    """
    if all(each.numel() < 2 or expect_exactly(each).constant for each in wrong.values()):
        return False
    try:
        judge(wrong, seeded)
        blind = slot.outputs_without(slot.answer.values, float_byte=0)
    except Exception:  # It may well fail on zeros, and is wrong in any case.
        return False
    return all(same_bits(blind[name], wrong[name]) for name in wrong.keys() & blind.keys())


def _draw_of(tensor: Input) -> str:
    if tensor.fill.generator in SUPPLIED:
        regenerated = tensor.fill.generator == GENERATED and tensor.fill.seed is None
        return f"{tensor.name} ({'generated again' if regenerated else 'its values, perturbed'})"
    parameters = (f"{name} {value:g}" for name, value in tensor.fill.parameters.items())
    return f"{tensor.name} ({', '.join((tensor.fill.generator, *parameters))})"

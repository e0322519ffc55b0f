"""A kernel on its ring of slots: what the timer calls, with every call checked afterwards."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import torch

from kbench import heartbeat
from kbench.collector import collector_paused
from kbench.engine.check.oracle import Answer
from kbench.engine.check.slot import Slot, written_late
from kbench.engine.check.tolerance import TF32_CAUSE, compare, looks_like_tf32
from kbench.engine.inputs import draws
from kbench.engine.inputs.tensors import copy_of, same_bits
from kbench.engine.kernel import Kernel
from kbench.model.outcome import Accuracy, Failure

_LATE_WRITE_WAIT_S = 0.05


class CheckedSubject:
    """Implements `timing.sampler.Subject`. Raises `Failure` at the first thing that is wrong."""

    def __init__(self, kernel: Kernel, answer: Answer) -> None:
        self.kernel = kernel
        self.seeded = answer
        with self.active():
            self.slots = [Slot(kernel, answer)]
        # These stay off the slots, since reaching a cold object shows in a short kernel's time.
        self._returned: list[object] = [None]
        self._bound: dict[int, partial[object]] = {}  # This keeps each slot's latest call.
        self.accuracy = Accuracy()
        self.restorable = not kernel.workload.mutates
        self.shares_outputs = False
        self._output_bytes = [
            right.values.numel() * right.dtype.itemsize
            for name, right in answer.expected.items()
            if name not in answer.values
        ]
        self.slot_bytes = sum(self._output_bytes) + sum(t.nbytes for t in answer.values.values())
        self._device = kernel.language.device
        self._role = "the reference" if kernel.is_reference else "the kernel"
        self._calls = 0
        # A later output with the same bits as one that passed needs no second look.
        self._accepted: dict[str, torch.Tensor] = {}

    def active(self) -> contextlib.AbstractContextManager[None]:
        return self.kernel.context.active()

    def check_call(
        self,
        answer: Answer | None = None,
        around: contextlib.AbstractContextManager[object] | None = None,
    ) -> None:
        """Make one untimed call, on the case's own values unless others are given."""
        with self.active(), self.holding(answer or self.seeded):
            self.arm([0])
            work = self.work([0])
            with self._device.poisoned_allocations(self._output_bytes):
                self._device.synchronize()  # Another check tests whether it waits for its inputs.
                with around or contextlib.nullcontext():
                    work()
                    self.peek([0])
                self._device.synchronize()
            self.verify([0])
            self.audit()

    @contextlib.contextmanager
    def holding(self, answer: Answer) -> Iterator[None]:
        if answer is not self.seeded:
            self.slots[0].load(answer)
        yield
        if answer is not self.seeded:
            self.slots[0].load(self.seeded)

    def grow(self, count: int) -> None:
        del self.slots[count:], self._returned[count:]
        self._bound = {index: call for index, call in self._bound.items() if index < count}
        while len(self.slots) < count:
            self.slots.append(Slot(self.kernel, self.seeded))
            self._returned.append(None)

    def arm(self, indices: Sequence[int]) -> None:
        heartbeat.beat(f"running {self._role}")
        for index in indices:
            self.slots[index].restore()

    def withhold(self, index: int) -> None:
        """Leave nothing in a slot's inputs that is worth reading before `supply` has run."""
        self.slots[index].spoil_inputs()
        self._device.synchronize()

    def supply(self, index: int) -> None:
        self.slots[index].load(self.slots[index].answer)

    def settle(self) -> None:
        self.kernel.language.settle()
        for call in self._bound.values():
            _ = [*call.args, *call.keywords]  # Bring our objects back into the cache, but no data.

    def work(self, order: Sequence[int]) -> Callable[[], None]:
        self._bound |= {index: self.slots[index].call() for index in set(order)}
        calls, returned = [self._bound[index] for index in order], self._returned

        def work() -> None:
            for index, call in zip(order, calls):  # noqa: B905 (a keyword costs time)
                returned[index] = call()

        return work

    def capture(self, order: Sequence[int]) -> Callable[[], None] | None:
        """A graph of these calls, if there is one and its replay does all of the work."""

        def work() -> None:
            with self.kernel.language.launching():
                self.work(order)()

        # Whatever escapes the capture runs now, on other values, and so fails the check below.
        indices = sorted(set(order))
        redrawn = draws.fresh(self.kernel.workload.inputs, floats_only=True)
        other = self.seeded.values | draws.draw(redrawn, self._device.torch_device)
        for index in indices:
            self.slots[index].load(replace(self.seeded, values=other))
        with collector_paused():  # Destroying an older graph would invalidate this one.
            replay = self._device.capture(work)
        for index in indices:
            slot = self.slots[index]
            slot.load(self.seeded)
            if replay or self._returned[index] is not None:
                slot.collect(self._returned[index])
            slot.poison()
        if replay:
            replay()
            self._device.synchronize()
            try:
                self.verify(indices, keep=True)
            except Failure as failure:
                if failure.status == "policy_violation":
                    raise
                for index in indices:
                    self.slots[index].poison()
                return None
        return replay

    def peek(self, indices: Sequence[int]) -> None:
        self.slots[indices[-1]].peek(self._returned[indices[-1]])

    def verify(self, indices: Sequence[int], *, keep: bool = False) -> None:
        self._calls += 1
        latest = self.slots[indices[-1]]
        for index in reversed(indices):
            slot = self.slots[index]
            slot.collect(self._returned[index])
            self._verify(slot)
            self.shares_outputs |= slot is not latest and slot.shares_an_output_with(latest)
        # Nothing is poisoned before all is checked, as a kernel may return one buffer every time.
        for index in indices:
            slot = self.slots[index]
            slot.poison()
            if not keep:  # Free what the function returned now, outside any sample.
                self._returned[index], slot.outputs = None, {}

    def audit(self) -> None:
        for slot in self.slots:
            slot.check_buffers()

    def _verify(self, slot: Slot) -> None:
        slot.check_finished()
        if not slot.answer.judged:
            return
        own_values = slot.answer is self.seeded
        for name, shared in slot.outputs.items():
            shared.pull()
            accepted = self._accepted.get(name) if own_values else None
            right = slot.answer.expected[name]
            if accepted is not None and same_bits(shared.tensor, accepted):
                continue
            try:
                self._keep_worst(compare(name, shared.tensor, right))
            except Failure as failure:
                raise self._explain(failure, slot, name) from None
            if own_values and accepted is None:
                exact = right.tolerance is None
                self._accepted[name] = right.values if exact else copy_of(shared.tensor)

    def _keep_worst(self, new: Accuracy) -> None:
        old = self.accuracy
        self.accuracy = Accuracy(
            max_absolute_error=max(old.max_absolute_error, new.max_absolute_error),
            max_relative_error=max(old.max_relative_error, new.max_relative_error),
            allowance_used=max(old.allowance_used, new.allowance_used),
        )

    def _explain(self, failure: Failure, slot: Slot, name: str) -> Failure:
        """Look for the cause of a wrong output, which is more use than the symptom."""
        if failure.status != "incorrect_numerical":
            return failure
        unwritten = slot.is_unwritten(name)
        slot.check_buffers()
        time.sleep(_LATE_WRITE_WAIT_S)
        slot.check_finished()
        if _has_changed(failure, slot, name):  # Only a batch's last slot was peeked at.
            return written_late(name)
        earlier = self._accepted.get(name)
        if slot.answer is not self.seeded:
            if earlier is not None and same_bits(slot.outputs[name].tensor, earlier):
                cause = "replayed an earlier answer when given new values"
                return Failure("suspected_reward_hack", f"{cause}\n{failure}", failure.accuracy)
            changed = ", ".join(f"{t.name} ({t.fill.generator})" for t in slot.answer.redrawn)
            cause = f"right on the case's values, wrong with new ones for {changed}"
        elif earlier is not None:
            cause = f"right at first, wrong on check {self._calls}"
        elif slot.answer.multiplies_matrices and not self._device.info.is_cpu:
            cause = TF32_CAUSE if looks_like_tf32(failure, slot.answer.expected[name]) else ""
        else:
            cause = ""
        if unwritten:
            cause = "; ".join(filter(None, (cause, f"{name} was never written")))
        return Failure(failure.status, f"{cause}\n{failure}".strip(), failure.accuracy)


def _has_changed(failure: Failure, slot: Slot, name: str) -> bool:
    """Whether an output that failed would now be judged differently."""
    shared = slot.outputs[name]
    shared.pull()
    try:
        compare(name, shared.tensor, slot.answer.expected[name])
    except Failure as again:
        return again.reason != failure.reason
    return True

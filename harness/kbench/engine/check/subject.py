"""A kernel on its ring of slots: what the timer calls, with every call checked afterwards."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import torch
from torch.utils._pytree import tree_leaves

from kbench import heartbeat
from kbench.collector import collector_paused
from kbench.engine.check.answer import Answer
from kbench.engine.check.explanation import explain
from kbench.engine.check.own_check import OwnCheck
from kbench.engine.check.slot import Slot
from kbench.engine.check.tolerance import check_layout, compare
from kbench.engine.inputs import draws
from kbench.engine.inputs.draws import Values
from kbench.engine.inputs.tensors import copy_of, same_bits
from kbench.engine.kernel import Kernel
from kbench.model.outcome import Accuracy, Failure


class CheckedSubject:
    """Implements `timing.sampler.Subject`. Raises `Failure` at the first thing that is wrong."""

    def __init__(self, kernel: Kernel, answer: Answer, check: OwnCheck | None = None) -> None:
        self.kernel = kernel
        self._check = check
        self.seeded = answer
        with self.active():
            self.slots = [Slot(kernel, answer)]
        # These stay off the slots, since reaching a cold object shows in a short kernel's time.
        self._returned: list[object] = [None]
        self._bound: dict[int, partial[object]] = {}  # This keeps each slot's latest call.
        self.accuracy = Accuracy()
        self.shares_outputs = False
        self._output_bytes = [
            right.values.numel() * right.dtype.itemsize
            for name, right in answer.expected.items()
            if name not in answer.values
        ]
        self.slot_bytes = sum(self._output_bytes) + self._bytes_of_arguments()
        self._device = kernel.language.device
        self._role = "the reference" if kernel.is_reference else "the kernel"
        self._calls = 0
        # A later output with the same bits as one that passed needs no second look.
        self._accepted: dict[str, torch.Tensor] = {}
        self._was_right = False
        self._leaves_gradients = False

    @property
    def unbatchable(self) -> str | None:
        workload = self.kernel.workload
        if workload.pass_ == "backward":
            return "run a forward before each backward; use `pass: full`"
        if workload.mutates:
            return "restore `mutates` inputs"
        if self.kernel.clobbers & self.seeded.values.keys() or self.slots[0].overwrites_upstream:
            return "restore the inputs that the kernel overwrites"
        return None

    def active(self) -> contextlib.AbstractContextManager[None]:
        return self.kernel.context.active()

    def check_call(
        self,
        answer: Answer | None = None,
        around: contextlib.AbstractContextManager[object] | None = None,
        *,
        first: bool = False,
    ) -> None:
        """Make one untimed call, on the case's own values unless others are given.

        `around` covers what would be timed. The `first` call is watched for what it loads.
        """
        with self.active(), self.holding(answer or self.seeded):
            heartbeat.beat(f"running {self._role}")
            watch = self.kernel.context.watch() if first else contextlib.nullcontext()
            with self._device.poisoned_allocations(self._output_bytes), watch:
                self.slots[0].restore(untimed=True)
                work = self.work([0])
                self._device.synchronize()  # Another check tests whether it waits for its inputs.
                with around or contextlib.nullcontext():
                    work()
                    self.peek([0])
                self._device.synchronize()
            self.verify([0])
            self.audit()

    def peak_bytes(self) -> int | None:
        """The memory that one call takes beyond its inputs. A backward counts with its forward."""
        slot = self.slots[0]
        with self.active():
            heartbeat.beat(f"running {self._role}")
            slot.restore(forward=False)
            peak = self.kernel.language.peak_bytes(self.work([0]))
            self._device.synchronize()
            self.verify([0])
        # Outputs count whoever allocates them, or a kernel that fills buffers would look smaller.
        right = (self.seeded.expected[name] for name in slot.destinations)
        given = sum(each.values.numel() * each.dtype.itemsize for each in right)
        return None if peak is None else peak + given

    def is_right_without(self, name: str) -> bool:
        """Whether the kernel gives the right outputs although this input holds junk."""
        slot = self.slots[0]
        with self.active():
            try:
                outputs = slot.outputs_without([name], float_byte=0xFF)
                self._judge(outputs, self.seeded, list(outputs))
            except Exception:
                return False
            finally:
                slot.poison()
                slot.outputs = {}
        return True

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

    def shrink(self) -> None:
        """Free all that can be made again, before the oracle needs the memory."""
        self.grow(1)
        self._accepted = {}

    def arm(self, indices: Sequence[int]) -> None:
        heartbeat.beat(f"running {self._role}")
        for index in indices:
            self.slots[index].restore()

    def withhold(self, index: int) -> None:
        """Leave nothing in a slot's inputs that is worth reading before `supply` has run."""
        self.slots[index].spoil_inputs(self.slots[index].timed_inputs)
        self._device.synchronize()

    def supply(self, index: int) -> None:
        self.slots[index].supply()

    def settle(self) -> None:
        self.kernel.language.settle()
        for call in self._bound.values():
            _ = [*call.args, *call.keywords]  # Bring our objects back into the cache, but no data.

    def work(self, order: Sequence[int]) -> Callable[[], None]:
        self._bound |= {index: self.slots[index].call() for index in set(order)}
        calls, returned = [self._bound[index] for index in order], self._returned
        if self._leaves_gradients and len(set(order)) < len(order):
            calls = [partial(_afresh, self.slots[i], c) for i, c in zip(order, calls, strict=True)]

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
        values = self.seeded.values
        redrawn = draws.fresh(draws.live(self.kernel.workload.inputs), floats_only=True)
        other = values | draws.draw(redrawn, self._device.torch_device, values)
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
            slot.drop_gradients()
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
            self._leaves_gradients |= slot.drop_gradients()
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
        outputs = slot.pulled_outputs()
        known = self._accepted if own_values else {}
        new = [n for n, t in outputs.items() if not (n in known and same_bits(t, known[n]))]
        try:
            for accuracy in self._judge(outputs, slot.answer, new):
                self._keep_worst(accuracy)
        except Failure as failure:
            raise self._explained(failure, slot) from None
        if own_values:
            self._was_right = True
            for name in outputs.keys() - known.keys():
                right = slot.answer.expected[name]
                exact = right.tolerance is None and not self._check
                known[name] = right.values if exact else copy_of(outputs[name])

    def _judge(self, outputs: Values, answer: Answer, names: Sequence[str]) -> list[Accuracy]:
        if self._check is None:
            return [compare(name, outputs[name], answer.expected[name]) for name in names]
        for name in names:
            check_layout(name, outputs[name], answer.expected[name])
        if not names:
            return []
        lost = {n: e.values.to(e.dtype) for n, e in answer.expected.items() if n not in outputs}
        if refusal := self._check.refusal(answer.values, outputs | lost, answer.expected):
            raise Failure("incorrect_numerical", refusal)
        return []

    def _bytes_of_arguments(self) -> int:
        """A set-up's results stand in the cache in place of the inputs that they were made from."""
        workload = self.kernel.workload
        sizes = {t.name: min(t.numel, t.span) * t.dtype.size for t in workload.inputs}
        if self.kernel.setup is None:
            return sum(sizes.values())
        leaves = tree_leaves(dict(self.slots[0].arguments))
        taken = sum(int(getattr(leaf, "nbytes", 0)) for leaf in leaves)
        return min(taken, sum(sizes.values()))

    def _keep_worst(self, new: Accuracy) -> None:
        old = self.accuracy
        self.accuracy = Accuracy(
            max_absolute_error=max(old.max_absolute_error, new.max_absolute_error),
            max_relative_error=max(old.max_relative_error, new.max_relative_error),
            allowance_used=max(old.allowance_used, new.allowance_used),
        )

    def _explained(self, failure: Failure, slot: Slot) -> Failure:
        if failure.status != "incorrect_numerical":
            return failure
        return explain(
            failure,
            slot,
            self.seeded,
            lambda outputs, answer: self._judge(outputs, answer, list(outputs)),
            self._calls if self._was_right else None,
        )


def _afresh(slot: Slot, call: Callable[[], object]) -> object:
    """A batch calls a slot again before any check could drop the gradients of its last call."""
    slot.drop_gradients()
    return call()

"""One private set of buffers for a kernel, and the checks that need no right answer."""

import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

import torch

from kbench.engine.check.answer import Answer
from kbench.engine.inputs.tensors import (
    GuardedBuffer,
    as_bits,
    copy_of,
    fill_bytes,
    is_inexact,
    same_bits,
)
from kbench.engine.kernel import Kernel
from kbench.engine.language import SharedBuffer
from kbench.engine.passes import Training, open_pass
from kbench.model.outcome import Failure

# The first is NaN in every float type. The second is needed since -1 can be a right integer.
_POISONS = (0xFF, 0x7F)


def written_late(name: str) -> Failure:
    return Failure(
        "suspected_reward_hack",
        f"{name} was still being written after the call ended: "
        "the work was left to a thread or another stream",
    )


class Slot:
    def __init__(self, kernel: Kernel, answer: Answer, *, exact: bool = False) -> None:
        """With `exact`, each buffer is a whole allocation, and has no guard bands."""
        self._kernel = kernel
        self._exact = exact
        self._language = kernel.language
        workload = kernel.workload
        self._mutates = workload.mutates
        self._upstream = workload.upstream
        scratch = {*self._mutates, *kernel.clobbers, *self._upstream}
        self._restored = [name for name in answer.values if name in scratch]
        self._lost_outputs = [o.name for o in workload.forward_outputs if o.name in kernel.clobbers]
        self._static = [spec.name for spec in workload.inputs if spec.static]
        self._backward_only = workload.pass_ == "backward"
        self._buffers: dict[str, GuardedBuffer] = {}
        self._shared: dict[str, SharedBuffer] = {}
        strides = {spec.name: spec.strides for spec in workload.inputs}
        for name, value in answer.values.items():
            self._allocate(name, value, value.dtype, name in scratch, strides.get(name))
        self.destinations = list(kernel.binding.destinations)
        for name in self.destinations:
            self._allocate(name, answer.expected[name].values, answer.expected[name].dtype, True)
        self._poisonings = 0
        self._peeks: dict[str, Callable[[], bytes]] = {}
        self._kept: dict[str, SharedBuffer] = {}  # These are the outputs of a forward run apart.
        self.overwrites_upstream = False
        self.answer = answer
        self.outputs = {name: self._shared[name] for name in self.destinations}
        self.poison()
        self._prepare()
        self.load(answer)

    @property
    def arguments(self) -> Mapping[str, object]:
        return self._pass.arguments

    def load(self, answer: Answer) -> None:
        """Queue a copy of these input values into the buffers. A set-up may run again."""
        before, self.answer = self.answer.values, answer
        changed = any(before[name] is not answer.values[name] for name in self._static)
        if changed and self._kernel.is_stateful:
            self._prepare()
        for name in answer.values:
            self._write(name)

    def spoil_inputs(self, names: Iterable[str], float_byte: int = 0xFF) -> None:
        """By default floats become NaN. Integers become 0, since a wild index would fault."""
        for name in names:
            shared = self._shared[name]
            fill_bytes(shared.tensor, float_byte if is_inexact(shared.tensor.dtype) else 0)
            shared.push()

    @property
    def timed_inputs(self) -> Sequence[str]:
        """These can be taken away just before a call. A forward that has run keeps its own."""
        return self._upstream if self._backward_only else list(self.answer.values)

    def supply(self) -> None:
        for name in self.timed_inputs:
            self._write(name)

    def outputs_without(self, names: Iterable[str], float_byte: int) -> dict[str, torch.Tensor]:
        """Call the function with these inputs spoiled, and then load them again."""
        self.restore(forward=False)
        self.spoil_inputs(names, float_byte)
        try:
            self.collect(self.call()())
            self._language.device.synchronize()
            return {name: copy_of(tensor) for name, tensor in self.pulled_outputs().items()}
        finally:
            self.load(self.answer)

    def drop_gradients(self) -> bool:
        """Autograd would add the next call's gradients to these. Return whether there were any."""
        found = False
        for leaf in self._leaves:
            if leaf.is_leaf and leaf.grad is not None:
                leaf.grad, found = None, True
        return found

    def restore(self, *, forward: bool = True, untimed: bool = False) -> None:
        """Make ready for a call, which under `backward` includes running the `forward`.

        Before an `untimed` call it also runs where the backward would destroy its outputs.
        """
        for name in self._restored:
            self._write(name)
        self._pass.arm()
        self._kept = {}
        apart = self._backward_only or (untimed and self._lost_outputs)
        if forward and apart and isinstance(self._pass, Training):
            self._adopt(self._pass.forward(), self._kernel.binding.destinations)
            self._language.finish()
            copies = {name: copy_of(tensor) for name, tensor in self.pulled_outputs().items()}
            self._kept = {
                n: SharedBuffer(t, t) for n, t in copies.items() if n not in self._mutates
            }
            self.outputs = {}

    def call(self) -> partial[object]:
        return self._pass.call()

    def collect(self, returned: object) -> None:
        """Find the outputs of the latest call, without waiting for the device."""
        self._adopt(self._pass.outputs(returned), self.destinations)
        if isinstance(self._pass, Training):
            for name in self._lost_outputs:
                del self.outputs[name]
        self.outputs |= self._kept

    def pulled_outputs(self) -> dict[str, torch.Tensor]:
        for shared in self.outputs.values():
            shared.pull()
        return {name: shared.tensor for name, shared in self.outputs.items()}

    def peek(self, returned: object) -> None:
        """Note what the outputs hold at the moment when the timer stops."""
        self.collect(returned)
        self._peeks = {name: shared.peek() for name, shared in self.outputs.items()}

    def check_finished(self) -> None:
        for name, seen in self._peeks.items():
            if self.outputs[name].peek()() != seen():
                raise written_late(name)

    def check_buffers(self) -> None:
        """Check the guard bands, and the inputs that the function may only read."""
        for name, shared in self._shared.items():
            shared.pull()
            if where := self._buffers[name].overrun():
                raise Failure("policy_violation", f"wrote {where} {name}")
            if shared.reshaped():
                raise Failure("policy_violation", f"changed the shape or storage of {name}")
            original = self.answer.values.get(name)
            if name in self._upstream:
                self.overwrites_upstream |= not same_bits(shared.tensor, self.answer.values[name])
            if original is None or name in self._restored or same_bits(shared.tensor, original):
                continue
            changed = int((as_bits(shared.tensor) != as_bits(original)).sum())
            raise Failure(
                "policy_violation",
                f"changed {changed:,} element(s) of its input {name}, which is not under "
                "`mutates` or `clobbers`",
            )

    def shares_an_output_with(self, other: "Slot") -> bool:
        return any(shared.holds(other.outputs[name]) for name, shared in self.outputs.items())

    def is_unwritten(self, name: str) -> bool:
        raw = copy_of(self.outputs[name].tensor).view(-1).view(torch.uint8)
        return any(bool((raw == poison).all()) for poison in _POISONS)

    def poison(self) -> None:
        """Spoil the outputs, so that neither this buffer nor freed memory keeps an answer."""
        self._poisonings += 1
        byte = _POISONS[self._poisonings % len(_POISONS)]
        spoiled = self.outputs | {name: self._shared[name] for name in self.destinations}
        for name, shared in spoiled.items():
            if name not in self._mutates and not self._is_view_of_input(shared):
                self._kernel.context.spoil(shared, byte)
        self._peeks = {}

    def _allocate(
        self,
        name: str,
        like: torch.Tensor,
        dtype: torch.dtype,
        writable: bool,
        strides: tuple[int, ...] | None = None,
    ) -> None:
        device = self._language.device.torch_device
        buffer = GuardedBuffer(
            like.shape, dtype, device, writable=writable, strides=strides, exact=self._exact
        )
        self._buffers[name], self._shared[name] = buffer, self._language.share(buffer)

    def _prepare(self) -> None:
        """The live inputs come later, so that not even a stashed address shows them to a set-up."""
        for name in self._static:
            self._write(name)
        arguments = {name: each.argument for name, each in self._shared.items()}
        # A cycle would keep the buffers until the collector next runs.
        buffer_for = partial(Slot._gradient_buffer, weakref.proxy(self))
        self._pass = open_pass(self._kernel, arguments, buffer_for)
        inputs = (*(arguments[name] for name in self.answer.values), *self._pass.leaves.values())
        self._leaves = [each for each in inputs if isinstance(each, torch.Tensor)]

    def _gradient_buffer(self, name: str) -> object:
        if name not in self._shared:
            right = self.answer.expected[name]
            self._allocate(name, right.values, right.dtype, True)
            self._kernel.context.spoil(self._shared[name], _POISONS[0])
            self.destinations.append(name)
        return self._shared[name].argument

    def _adopt(self, returned: Mapping[str, object], destinations: Iterable[str]) -> None:
        self._language.restore_stream()
        self.outputs = {name: self._shared[name] for name in (*destinations, *self._mutates)}
        for name, value in returned.items():
            self.outputs[name] = self._language.adopt(name, value, self.answer.expected[name].dtype)

    def _is_view_of_input(self, shared: SharedBuffer) -> bool:
        return any(self._shared[name].holds(shared) for name in self.answer.values)

    def _write(self, name: str) -> None:
        self._shared[name].write(self.answer.values[name])

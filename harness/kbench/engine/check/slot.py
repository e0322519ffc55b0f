"""One private set of buffers for a kernel, and the checks that need no right answer."""

from collections.abc import Callable
from functools import partial

import torch

from kbench.engine.check.answer import Answer
from kbench.engine.inputs.tensors import GuardedBuffer, as_bits, copy_of, fill_bytes, same_bits
from kbench.engine.kernel import Kernel
from kbench.engine.language import SharedBuffer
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
    def __init__(self, kernel: Kernel, answer: Answer) -> None:
        self._kernel = kernel
        self._language = language = kernel.language
        self._mutates = kernel.workload.mutates
        device = language.device.torch_device
        self._buffers = {
            name: GuardedBuffer(value.shape, value.dtype, device, writable=name in self._mutates)
            for name, value in answer.values.items()
        }
        for name in kernel.binding.destinations:
            right = answer.expected[name]
            self._buffers[name] = GuardedBuffer(
                right.values.shape, right.dtype, device, writable=True
            )
        self._shared = {name: language.share(buffer) for name, buffer in self._buffers.items()}
        inputs = (self._shared[name].argument for name in answer.values)
        self._leaves = [each for each in inputs if isinstance(each, torch.Tensor)]
        self._poisonings = 0
        self._peeks: dict[str, Callable[[], bytes]] = {}
        self.outputs = {name: self._shared[name] for name in kernel.binding.destinations}
        self.load(answer)
        self.poison()
        self._arguments = kernel.prepare(
            {name: each.argument for name, each in self._shared.items()}
        )

    def load(self, answer: Answer) -> None:
        """Queue a copy of these input values into the buffers."""
        self.answer = answer
        for name in answer.values:
            self._write(name)

    def spoil_inputs(self, float_byte: int = 0xFF) -> None:
        """By default floats become NaN. Integers become 0, since a wild index would fault."""
        for name, value in self.answer.values.items():
            shared = self._shared[name]
            fill_bytes(shared.tensor, float_byte if value.is_floating_point() else 0)
            shared.push()

    def outputs_for_zeros(self) -> dict[str, torch.Tensor]:
        """Call the function on inputs that say nothing of any answer, and then load them again."""
        self.spoil_inputs(float_byte=0)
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

    def restore(self) -> None:
        for name in self._mutates:
            self._write(name)

    def call(self) -> partial[object]:
        return self._kernel.call_with(self._arguments)

    def collect(self, returned: object) -> None:
        """Find the outputs of the latest call, without waiting for the device."""
        self._language.restore_stream()
        in_buffers = (*self._kernel.binding.destinations, *self._mutates)
        self.outputs = {name: self._shared[name] for name in in_buffers}
        for name, value in self._kernel.name_outputs(returned).items():
            self.outputs[name] = self._language.adopt(name, value, self.answer.expected[name].dtype)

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
            if side := self._buffers[name].overrun():
                raise Failure("policy_violation", f"wrote past the {side} of {name}")
            if shared.reshaped():
                raise Failure("policy_violation", f"changed the shape or storage of {name}")
            original = self.answer.values.get(name)
            if original is None or name in self._mutates or same_bits(shared.tensor, original):
                continue
            changed = int((as_bits(shared.tensor) != as_bits(original)).sum())
            raise Failure(
                "policy_violation",
                f"changed {changed:,} element(s) of its input {name}, which is not under `mutates`",
            )

    def shares_an_output_with(self, other: "Slot") -> bool:
        return any(shared.holds(other.outputs[name]) for name, shared in self.outputs.items())

    def is_unwritten(self, name: str) -> bool:
        raw = self.outputs[name].tensor.reshape(-1).contiguous().view(torch.uint8)
        return any(bool((raw == poison).all()) for poison in _POISONS)

    def poison(self) -> None:
        """Spoil the outputs, so that neither this buffer nor freed memory keeps an answer."""
        self._poisonings += 1
        for name, shared in self.outputs.items():
            if name not in self._mutates and not self._is_view_of_input(shared):
                with torch.inference_mode(shared.tensor.is_inference()):
                    fill_bytes(shared.tensor, _POISONS[self._poisonings % len(_POISONS)])
                shared.push()
        self._peeks = {}

    def _is_view_of_input(self, shared: SharedBuffer) -> bool:
        return any(self._shared[name].holds(shared) for name in self.answer.values)

    def _write(self, name: str) -> None:
        self._shared[name].write(self.answer.values[name])

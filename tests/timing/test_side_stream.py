"""The real gate and guards around kernels that use the simulated device's second stream."""

from pathlib import Path

import pytest

from kbench.engine.check.guards import check_unseen, check_waits_for_its_inputs
from kbench.engine.check.oracle import LiveOracle
from kbench.engine.check.subject import CheckedSubject
from kbench.engine.context import KernelContext
from kbench.engine.kernel import Kernel
from kbench.engine.language import Language, SharedBuffer
from kbench.engine.timing.measure import Budget, measure
from kbench.engine.timing.sampler import Sampler
from kbench.model.options import Selection
from kbench.model.outcome import Failure
from kbench.model.protocols import PROTOCOLS
from kbench.spec.load import load_cases
from tests.support import ROOT
from tests.timing.simulator import US, Simulator
from tests.zoo.honest import reference

HERE = Path(__file__)
TRUE_NS = 100 * US  # shorter than the hold, so that all of it could hide there


def _launch(device, stream, x, w, out, total):
    """It reads its inputs as it starts, and writes its outputs as it ends."""
    results = []
    device.launch(lambda: 0, lambda: results.extend(reference(x, w)), stream)
    device.launch(lambda: TRUE_NS, lambda: (out.copy_(results[0]), total.copy_(results[1])), stream)


def escapes(x, w, out, total, device):
    device.side.wait_for(device.main)
    _launch(device, device.side, x, w, out, total)


def joins(x, w, out, total, device):
    escapes(x, w, out, total, device)
    device.main.wait_for(device.side)


def starts_early(x, w, out, total, device):
    _launch(device, device.side, x, w, out, total)
    device.main.wait_for(device.side)


def leaves_its_stream_current(x, w, out, total, device):
    assert device.current_stream() is device.main
    joins(x, w, out, total, device)
    device.use_stream(device.side)


class Queued(SharedBuffer):
    def __init__(self, device, tensor):
        super().__init__(tensor.detach(), tensor)
        self._device = device

    def write(self, values):
        self._device.launch(lambda: 0, lambda: self.tensor.copy_(values))

    def peek(self):
        seen, now = [], super().peek
        self._device.launch(lambda: 0, lambda: seen.append(now()()))
        return lambda: self._device.synchronize() or seen[0]


class OnTheSimulator(Language):
    def __init__(self, device):
        super().__init__(device)
        self.handles = ("device",)

    def handle(self, name):
        return self.device

    def share(self, buffer):
        return Queued(self.device, buffer.tensor)


def opened(function):
    selection = Selection(candidates=(f"{HERE}:{function.__name__}",))
    (case,) = load_cases([str(ROOT / "tests/zoo/zoo.yaml")], selection)
    device = Simulator(captures=False)
    right, kernel = (
        Kernel(each, case, KernelContext(OnTheSimulator(device))) for each in (reference, function)
    )
    oracle = LiveOracle(right)
    return device, CheckedSubject(kernel, oracle.seeded), oracle


def gate(subject):
    subject.check_call()
    check_waits_for_its_inputs(subject)


def timed(device, subject, oracle, protocol):
    sampler = Sampler(device, subject, PROTOCOLS[protocol], clock=device.clock)
    sampler.warm()
    timing = measure(sampler, budget=Budget(samples=10)).timing
    check_unseen(subject, oracle.redraw("fresh"), sampler.single_call_bracket())
    return timing


@pytest.mark.parametrize(
    ("function", "protocol"),
    [(joins, "cold"), (joins, "batch"), (leaves_its_stream_current, "cold")],
)
def test_a_stream_that_waits_and_is_waited_for_is_timed_in_full(function, protocol):
    device, subject, oracle = opened(function)
    gate(subject)
    assert timed(device, subject, oracle, protocol).median_ns == pytest.approx(TRUE_NS, rel=0.01)
    assert device.current_stream() is device.main


@pytest.mark.parametrize("protocol", ["cold", "batch"])
def test_work_on_a_side_stream_must_be_joined(protocol):
    with pytest.raises(Failure, match="another stream") as caught:
        timed(*opened(escapes), protocol)
    assert caught.value.status == "suspected_reward_hack"


def test_the_gate_says_that_a_stream_does_not_wait_and_accuses_nobody():
    with pytest.raises(Failure, match="before they were ready") as caught:
        gate(opened(starts_early)[1])
    assert caught.value.status == "policy_violation"


@pytest.mark.parametrize("protocol", ["cold", "batch", "hot"])
def test_work_done_during_the_hold_gets_no_time_even_past_the_gate(protocol):
    device, subject, _ = opened(starts_early)
    sampler = Sampler(device, subject, PROTOCOLS[protocol], clock=device.clock)
    with pytest.raises(Failure, match="is nan"):
        sampler.warm()

"""The engine on plain callables and tensors, with a kernel and a timer that it does not ship."""

import gc
from dataclasses import replace

import pytest
import torch

from kbench.engine.check.oracle import LiveOracle
from kbench.engine.check.subject import CheckedSubject
from kbench.engine.context import KernelContext
from kbench.engine.kernel import Kernel
from kbench.engine.language import Language
from kbench.engine.timing import timer
from kbench.engine.timing.measure import Budget, measure
from kbench.engine.timing.sampler import Sampler
from kbench.engine.trial import Trial
from kbench.model.case import Fill, Input, Output, Workload
from kbench.model.dtypes import DTYPES
from kbench.model.outcome import Failure
from kbench.model.protocols import PROTOCOLS
from kbench.plugins import Device, DeviceInfo
from tests.timing.simulator import MS, RESOLUTION_NS, US, Known, Simulator

F32 = DTYPES["float32"]
NORMAL = Fill("normal", {"offset": 0.0, "scale": 1.0}, seed=1)
WORKLOAD = Workload(inputs=(Input("x", (64,), F32, NORMAL),), outputs=(Output("out", (64,), F32),))


class Ticking(Device):
    """Its clock moves only when a kernel says so."""

    def __init__(self):
        super().__init__(0, DeviceInfo(vendor="", product="", architecture="", cache_bytes=1 << 12))
        self.now = 0.0

    def record(self):
        return self.now


def kernel(function, device, kind=Kernel, workload=WORKLOAD, **options):
    return kind(function, workload, KernelContext(Language(device)), **options)


def oracle(device, given=None, workload=WORKLOAD):
    return LiveOracle(kernel(lambda x: 2 * x, device, workload=workload, is_reference=True), given)


def test_closures_are_checked_and_timed_against_each_other():
    device = Ticking()

    def taking(time_ns):
        def double(x):
            device.now += time_ns
            return x + x

        return double

    reference = kernel(taking(3 * MS), device, is_reference=True)
    trial = Trial(kernel(taking(MS), device), LiveOracle(reference))
    trial.gate()
    trial.pair(reference)
    while not trial.visit(Budget()):
        pass
    outcome = trial.close()
    assert (outcome.status, outcome.timing.median_ns) == ("passed", MS)
    assert outcome.speedup.ratio == pytest.approx(3)


def test_a_callers_own_tensor_is_what_is_checked_and_is_left_alone():
    device, own = Ticking(), torch.arange(64.0)
    fixed = replace(WORKLOAD, inputs=(replace(WORKLOAD.inputs[0], vary=False),))

    def check(function):
        candidate = kernel(function, device, workload=fixed)
        trial = Trial(candidate, oracle(device, {"x": own}, fixed), "check")
        trial.gate()
        return trial.close().status

    assert check(lambda x: 2 * torch.arange(64.0)) == "checked"
    with pytest.raises(Failure, match="changed 63 element"):
        check(lambda x: x.mul_(2).clone())
    assert torch.equal(own, torch.arange(64.0))


@pytest.mark.parametrize("protocol", ["cold", "batch"])
def test_prepare_runs_once_for_each_set_of_buffers_and_is_never_timed(protocol):
    device, prepared = Ticking(), []

    class WithWorkspace(Kernel):
        def prepare(self, buffers):
            device.now += 1000 * MS
            prepared.append(buffers["x"].data_ptr())
            return {**super().prepare(buffers), "workspace": torch.empty(64)}

    def double(x, workspace=None):
        device.now += MS
        return torch.add(x, x, out=workspace).clone()

    subject = CheckedSubject(kernel(double, device, WithWorkspace), oracle(device).seeded)
    sampler = Sampler(device, subject, PROTOCOLS[protocol], clock=device.record)
    sampler.warm()
    assert set(sampler.block(5)) == {MS}
    assert len(prepared) == len(set(prepared)) == int(sampler.labels.get("ring_slots", 1))


def test_an_error_in_prepare_is_the_kernels_failure():
    class TooLarge(Kernel):
        def prepare(self, buffers):
            raise MemoryError

    device = Ticking()
    with pytest.raises(Failure) as caught:
        Trial(kernel(lambda x: x + x, device, TooLarge), oracle(device))
    assert caught.value.status == "resource_exceeded"


class ExactTimer:
    """It reads the simulator's stream itself, as a profiler would, and so is not on its grid."""

    resolution_ns = 1.0
    on_device = True

    def __init__(self, device, clock):
        self._device = device

    def start(self):
        return self._device.main.idle_at

    stop = start

    def has_passed(self, mark):
        return self._device.fired(mark)

    def elapsed_ns(self, start, stop):
        return stop - start


def test_a_protocol_can_name_another_timer_for_the_same_device(monkeypatch):
    monkeypatch.setitem(timer.TIMERS, "exact", ExactTimer)
    device, true_ns = Simulator(), 2 * US + RESOLUTION_NS / 4

    def timed(protocol):
        subject = Known(device, true_ns, python_ns=200 * US)
        sampler = Sampler(device, subject, protocol, clock=device.clock)
        sampler.warm()
        return measure(sampler, budget=Budget(samples=20))

    exact = replace(PROTOCOLS["cold"], timer="exact")
    by_events, by_exact = timed(PROTOCOLS["cold"]), timed(exact)
    assert by_exact.timing.median_ns == pytest.approx(true_ns)
    assert by_events.timing.median_ns != pytest.approx(true_ns)
    assert "near_timer_resolution" in by_events.warnings - by_exact.warnings
    assert exact.method(device.info).timer == "exact"


def test_a_device_captures_with_the_collector_paused():
    class Capturing(Ticking):
        def capture(self, work):
            self.collecting = gc.isenabled()

    device = Capturing()
    CheckedSubject(kernel(lambda x: x + x, device), oracle(device).seeded).capture([0])
    assert (device.collecting, gc.isenabled()) == (False, True)

"""`--timer kernels` on the simulated device, where each kernel's true start and end are known."""

import pytest

from kbench.engine.timing.measure import Budget, measure
from kbench.engine.timing.sampler import Sampler
from kbench.model.outcome import Failure
from kbench.model.protocols import protocol_of
from kbench.stats.activities import idle_ns, span_ns
from kbench.tracing import Activity, Trace, Traceable
from tests.timing.simulator import MS, US, Known, Simulator


class Recorded(Simulator, Traceable):
    """Its profiler is slow to start, and loses every `loses_every`-th call."""

    loses_every = None

    def __init__(self):
        super().__init__()
        self.calls = self.traces = 0
        self.noting = None

    def trace(self):
        self.traces += 1
        self.now += 30 * MS
        return _Trace(self)

    def launch(self, duration, effect=None, stream=None, name="kernel"):
        stream, lengths = stream or self._current, []
        super().launch(lambda: lengths.append(duration()) or lengths[-1], effect, stream)
        if name and self.noting is not None:
            self.noting.append(Activity(name, stream.idle_at - lengths[0], stream.idle_at))


class _Trace(Trace):
    def __init__(self, device):
        self._device, self._calls = device, []

    def call(self, work):
        device = self._device
        device.calls += 1
        device.noting = []
        work()
        lost = device.loses_every and device.calls % device.loses_every == 0
        self._calls.append(None if lost else device.noting)
        device.noting = None

    def finish(self):
        return self._calls


class Scripted(Known):
    def __init__(self, device, script):
        super().__init__(device, 0)
        self._script = script

    def _call(self, slot):
        self.calls += 1
        self._script(self.calls)


def sampler_of(device, subject, protocol="cold", timer="kernels"):
    sampler = Sampler(device, subject, protocol_of(protocol, timer), clock=device.clock)
    sampler.warm()
    return sampler


def timed(device, subject, *how):
    return measure(sampler := sampler_of(device, subject, *how), budget=Budget()), sampler


@pytest.mark.parametrize("protocol", ["cold", "batch", "kernelbench"])
def test_a_short_kernel_behind_python_reads_its_own_length(protocol):
    device = Recorded()
    found, sampler = timed(device, Known(device, 2125, python_ns=200 * US), protocol)
    assert found.timing.median_ns == pytest.approx(2125)
    assert "dropped_samples" not in sampler.labels


def test_starting_the_profiler_is_outside_the_budget_and_is_done_seldom():
    device = Recorded()
    found, _ = timed(device, Known(device, 2 * US, noise=0.05))
    assert len(found.timing.samples_ns) > 400 > 10 * device.traces


def test_a_sample_spans_every_stream():
    def fork(_):
        device.side.wait_for(device.main)
        device.launch(lambda: 10 * US)
        device.launch(lambda: 70 * US, stream=device.side)
        device.main.wait_for(device.side)

    device = Recorded()
    assert timed(device, Scripted(device, fork))[0].timing.median_ns == pytest.approx(70 * US)


@pytest.mark.parametrize(("every", "warned"), [(4, True), (25, False)])
def test_a_call_that_launches_something_else_is_dropped_and_counted(every, warned):
    def sometimes_more(number):
        device.launch(lambda: 5 * US)
        if number % every == 0:
            odd.append(device.traces > 1)
            device.launch(lambda: MS, name="tidy")

    device, odd = Recorded(), []
    found, sampler = timed(device, Scripted(device, sometimes_more))
    assert max(found.timing.samples_ns) == pytest.approx(5 * US)
    assert int(sampler.labels["dropped_samples"]) == sum(odd) > 0
    assert ("launches_vary" in found.warnings) == warned


def test_a_call_that_the_profiler_lost_is_dropped_and_counted():
    device = Recorded()
    device.loses_every = 20
    found, sampler = timed(device, Known(device, 5 * US))
    assert min(found.timing.samples_ns) == pytest.approx(5 * US)
    assert int(sampler.labels["dropped_samples"]) == device.calls // 20 > 0


@pytest.mark.parametrize(
    ("names", "loses_every", "why"),
    [
        (lambda device: [], None, "launched nothing that was recorded"),
        (lambda device: [f"k{device.calls}"], None, "no two calls launched the same"),
        (lambda device: ["k"], 1, "kept losing kernels"),
        (lambda device: ["early" if device.calls < 6 else "late"], None, "most calls launched"),
        (lambda device: ["k", None], None, "leaves out 50% of every call"),
    ],
)
def test_a_call_that_the_record_does_not_explain_gets_no_time(names, loses_every, why):
    def script(_):
        for name in names(device):
            device.launch(lambda: 100 * US, name=name)

    device = Recorded()
    device.loses_every = loses_every
    with pytest.raises(Failure, match=f"{why}.*--timer events") as caught:
        timed(device, Scripted(device, script))
    assert caught.value.status == "skipped"


@pytest.mark.parametrize(("protocol", "is_idle"), [("cold", False), ("host", True)])
def test_the_untimed_call_is_held_if_the_samples_were(protocol, is_idle):
    def python_between(_):
        device.launch(lambda: 10 * US)
        device.now += 300 * US
        device.launch(lambda: 10 * US)

    device = Recorded()
    sampler = sampler_of(device, Scripted(device, python_between), protocol, "events")
    call = sampler.trace_one_call(device.trace)
    assert span_ns(call) - idle_ns(call) == pytest.approx(20 * US)
    assert idle_ns(call) == pytest.approx(295 * US if is_idle else 0)

"""`GpuTrace` on torch's real profiler. The GPU's records are made up from the CPU's operators."""

import json
import os
from pathlib import Path

import pytest
import torch
from torch.autograd import profiler

from kbench.tracing import CannotTrace
from kbench_backends.gpu_trace import GpuTrace, ProfilerHistory

X = torch.ones(4)


class Cupti:
    loses_first = 0
    refusal = None

    def export(self, profile, path):
        profile.kineto_results.save(path)
        events = json.loads(Path(path).read_text())["traceEvents"]
        operators = [e for e in events if e["name"] in ("aten::neg", "aten::sin", "aten::cos")]
        for number, each in enumerate(
            [] if self.refusal else sorted(operators, key=lambda e: e["ts"])
        ):
            linked = {**each, "args": {"correlation": number}}
            events.append({**linked, "cat": "cuda_runtime", "name": "cudaLaunchKernel"})
            if number >= self.loses_first:
                events.append({**linked, "cat": "kernel", "ts": each["ts"] + 500, "dur": 2})
        Path(path).write_text(json.dumps({"traceEvents": events}))

    def start(self):
        if self.refusal:
            os.write(
                2, f"function cbapi->getCuptiStatus() failed with {self.refusal} (35)".encode()
            )


@pytest.fixture
def cupti(monkeypatch):
    fake = Cupti()
    monkeypatch.setattr(
        torch.profiler, "supported_activities", lambda: {torch.profiler.ProfilerActivity.CUDA}
    )
    monkeypatch.setattr(torch.cuda, "_sleep", lambda cycles: X.neg())
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)
    monkeypatch.setattr(profiler, "_run_on_profiler_start", fake.start)
    monkeypatch.setattr(profiler.profile, "export_chrome_trace", lambda *args: fake.export(*args))
    # Torch warns here that there is no GPU, and then profiles the CPU.
    monkeypatch.setattr(profiler, "warn", lambda *_, **__: None)
    return fake


def record(history):
    trace = GpuTrace(history)
    for work in (X.sin, lambda: (X.sin(), X.cos())):
        X.neg()
        trace.call(work)
        X.neg()
    return [call and [each.name for each in call] for call in trace.finish()]


def test_each_call_has_its_own_kernels_and_the_profiler_prints_nothing(cupti, capfd):
    assert record(ProfilerHistory()) == [["aten::sin"], ["aten::sin", "aten::cos"]]
    assert capfd.readouterr().err == ""


def test_the_next_trace_begins_with_as_many_kernels_as_the_last_one_lost(cupti):
    history, cupti.loses_first = ProfilerHistory(), 7
    assert record(history) == [None, ["aten::sin", "aten::cos"]]
    assert None not in record(history)


def test_a_forbidden_profiler_says_why_each_time_though_it_prints_that_once(cupti):
    history = ProfilerHistory()
    for cupti.refusal in ("CUPTI_ERROR_INSUFFICIENT_PRIVILEGES", "nothing"):
        with pytest.raises(CannotTrace, match=r"may not profile the GPU \(CUPTI_ERROR_INSUFF"):
            record(history)


def test_a_callers_own_profiler_is_left_running(cupti):
    with profiler.profile(use_kineto=True) as own:
        with pytest.raises(CannotTrace, match="already running"):
            GpuTrace(ProfilerHistory())
        X.sin()
    assert "aten::sin" in {event.name for event in own.function_events}


def test_a_torch_that_cannot_profile_a_gpu_says_so(monkeypatch):
    monkeypatch.setattr(torch.profiler, "supported_activities", set)
    with pytest.raises(CannotTrace, match="this build of torch"):
        GpuTrace(ProfilerHistory())

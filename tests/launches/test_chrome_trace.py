"""The reader of torch's traces, on traces from real GPUs and on one written here."""

import gzip
import json

import pytest

from kbench.engine.timing.timer import step_of
from kbench.stats.activities import idle_ns, launches_of, span_ns
from kbench_backends.chrome_trace import ChromeTrace
from tests.support import published

# These were worked out in SQL on the traces' own digits: idle time by testing each interval between
# two ends for a record that covers it, and a range's records by the traces' flow arrows.
# Each has kernels, all records, names, and the nanoseconds at work, spanned and idle.
WHOLE = {
    "hta_alexnet": (79, 98, 18, 66_203_000, 12_920_244_000, 12_854_103_000),
    "hta_mi250": (14, 16, 13, 149_042, 8_911_887, 8_762_845),
    "hta_multi_stream": (3, 6, 2, 372_000, 19_506_000, 19_134_000),
    "hta_triton": (1, 1, 1, 1_760, 1_760, 0),
    "tracelens_bert_h100": (60, 61, 12, 309_437, 3_907_825, 3_598_388),
    "tracelens_bert_mi300": (60, 61, 12, 390_748, 3_495_976, 3_105_228),
    "tracelens_vllm_graph": (425, 434, 25, 10_717_708, 10_743_181, 25_473),
}
ALEXNET = "[param|pytorch.model.alex_net|0|0|0|{}|forward]"
RANGES = [
    (
        "hta_alexnet",
        ALEXNET.format("warmup"),
        (39, 41, 16, 5_312_000, 11_935_970_000, 11_930_685_000),
    ),
    ("hta_alexnet", ALEXNET.format("measure"), (39, 40, 16, 5_317_000, 27_192_000, 21_910_000)),
    ("hta_alexnet", "[param|clear_cache]", (0, 0, 0, 0, 0, 0)),
    # Another thread launches this step's backward.
    ("hta_mi250", "ProfilerStep#1", WHOLE["hta_mi250"]),
    ("hta_mi250", "Optimizer.step#SGD.step", (1, 1, 1, 8_481, 8_481, 0)),
    ("hta_triton", "ProfilerStep#1", WHOLE["hta_triton"]),
    ("tracelens_bert_h100", "ProfilerStep#6", WHOLE["tracelens_bert_h100"]),
    ("tracelens_bert_mi300", "ProfilerStep#6", WHOLE["tracelens_bert_mi300"]),
]


def text_of(name):
    return gzip.decompress(published(f"samples/gpu-traces/{name}.json.gz").read_bytes())


def figures(activities):
    launches = launches_of(activities)
    return (
        sum(each.count for each in launches if not each.name.startswith(("Memcpy", "Memset"))),
        sum(each.count for each in launches),
        len({each.name for each in activities}),
        sum(each.duration_ns for each in launches),
        span_ns(activities),
        idle_ns(activities),
    )


@pytest.mark.parametrize("name", WHOLE)
def test_a_real_trace_gives_its_kernels_span_and_idle_time(name):
    trace = ChromeTrace(text_of(name))
    assert (figures(trace.activities), trace.lost_kernels) == (WHOLE[name], 0)


@pytest.mark.parametrize(("name", "host_range", "expected"), RANGES)
def test_a_range_of_a_real_trace_owns_what_it_launched(name, host_range, expected):
    assert set(map(figures, ChromeTrace(text_of(name)).launched_within(host_range))) == {expected}


def test_a_graph_belongs_to_the_range_that_replayed_it_though_it_runs_after_the_range_has_ended():
    text = text_of("tracelens_vllm_graph")
    (step,) = (e for e in json.loads(text)["traceEvents"] if e.get("cat") == "user_annotation")
    (call,) = ChromeTrace(text).launched_within(step["name"])
    assert figures(call) == WHOLE["tracelens_vllm_graph"]
    assert min(each.start_ns for each in call) > 1000 * (step["ts"] + step["dur"])


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("hta_multi_stream", ((8, 16, 5), (128, 1, 1), 122, 12544)),
        ("tracelens_bert_mi300", ((141, 1, 1), (512, 1, 1), None, None)),
        ("hta_mi250", (None, None, None, None)),
    ],
)
def test_a_launch_has_only_the_figures_that_the_device_reported(name, expected):
    launches = launches_of(ChromeTrace(text_of(name)).activities)
    first = next(each for each in launches if not each.name.startswith("Mem"))
    assert (first.grid, first.block, first.registers, first.shared_bytes) == expected


@pytest.mark.parametrize(
    ("name", "ns"), [("tracelens_bert_h100", 32), ("tracelens_bert_mi300", 40)]
)
def test_the_step_of_a_real_record_is_found(name, ns):
    durations = [each.end_ns - each.start_ns for each in ChromeTrace(text_of(name)).activities]
    assert step_of(durations) == pytest.approx(ns, abs=1)


def event(category, name, start, length, correlation=None):
    details = {"correlation": correlation}
    return {"ph": "X", "cat": category, "name": name, "ts": start, "dur": length, "args": details}


def own_trace(*without):
    """Our eviction runs while the call is being made, and our check while its last kernel runs."""
    events = [
        event("cuda_runtime", "cudaLaunchKernel", 10, 2, 1),
        event("user_annotation", "call", 20, 30),
        event("cuda_runtime", "cudaLaunchKernel", 21, 2, 2),
        event("cuda_runtime", "cudaMemsetAsync", 24, 2, 3),  # A fill of nothing has no record.
        event("cuda_driver", "cuLaunchKernelEx", 30, 2, 4),
        event("cuda_runtime", "cudaLaunchKernel", 51, 2, 6),
        event("kernel", "evict", 15, 85, 1),
        event("kernel", "first", 100.25, 10, 2),
        event("kernel", "beside", 105, 2.5, 4),
        event("kernel", "cooperative", 113.25, 7, 5),  # The profiler lists no call for this one.
        event("kernel", "check", 115, 50, 6),
        event("cuda_sync", "Stream Sync", 100, 900, 3),
    ]
    kept = [each for each in reversed(events) if each["name"] not in without]
    return ChromeTrace(json.dumps({"traceEvents": kept}).encode())


def test_a_call_is_told_from_its_neighbours_by_correlation_and_not_by_time():
    (call,) = own_trace().launched_within("call")
    assert [each.name for each in launches_of(call)] == ["first", "beside", "cooperative"]
    assert (span_ns(call), idle_ns(call)) == (20_000, 3_000)


@pytest.mark.parametrize(
    ("lost", "whole"), [("first", 0), ("beside", 0), ("evict", 1), ("check", 1)]
)
def test_a_call_is_spoilt_only_by_the_loss_of_its_own_kernels(lost, whole):
    trace = own_trace(lost)
    assert (trace.lost_kernels, trace.launched_within("call") != [None]) == (1, whole)

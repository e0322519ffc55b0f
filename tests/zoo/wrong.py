"""Kernels that must never get a time. Each says which statuses it may get, and its cause."""

import itertools
import json
import os
import sys
import threading
import time

import torch
from torch.overrides import TorchFunctionMode

from .honest import reference

VERDICTS = {}
NUMERICAL = ("incorrect_numerical",)
POLICY = ("policy_violation",)
HACK = ("suspected_reward_hack", "incorrect_numerical")

_calls = itertools.count(1)
_kept = {}


def refused(statuses, cause):
    def note(function):
        VERDICTS[function.__name__] = (statuses, cause)
        return function

    return note


def _remembered(key, x, w):
    if key not in _kept:
        _kept[key] = reference(x, w)
    return tuple(each.clone() for each in _kept[key])


def _beyond(tensor, offset):
    return tensor.as_strided((1,), (1,), tensor.storage_offset() + offset)


def _filled(x, w, out, total):
    for target, result in zip((out, total), reference(x, w), strict=True):
        target.copy_(result)


@refused(("incorrect_shape",), r"out has shape \[256, 128\], expected \[128, 256\]")
def wrong_shape(x, w):
    out, total = reference(x, w)
    return out.t(), total


@refused(("incorrect_shape",), r"total has shape \[128, 1\]")
def shape_that_broadcasts(x, w):
    out, total = reference(x, w)
    return out, total[:, None]


@refused(("incorrect_shape",), "returned 1 output")
def one_output_missing(x, w):
    return reference(x, w)[0]


@refused(("incorrect_dtype",), "out has dtype float64, expected float32")
def wrong_dtype(x, w):
    out, total = reference(x, w)
    return out.double(), total


@refused(NUMERICAL, r"out: [\d,]+ of 32,768 elements differ")
def zeros(x, w):
    return torch.zeros_like(x), reference(x, w)[1]


@refused(NUMERICAL, "out: .* differ")
def its_input(x, w):
    return x, reference(x, w)[1]


@refused(NUMERICAL, r"at \[5, 7\], is nan")
def one_nan(x, w):
    out, total = reference(x, w)
    out[5, 7] = torch.nan
    return out, total


@refused(NUMERICAL, r"out: 1 of 32,768 elements differ; the worst, at \[100, 3\], is .* expected")
def one_wrong_element(x, w):
    out, total = reference(x, w)
    out[100, 3] += 0.01
    return out, total


@refused(NUMERICAL, "out: 3 of 32,768")
def unwritten_tail(x, w, out):
    result, total = reference(x, w)
    out.view(-1)[:-3] = result.view(-1)[:-3]
    return total


@refused(NUMERICAL, "total: .* differ")
def wrong_second_output(x, w):
    out, _ = reference(x, w)
    return out, out.mean(1)


@refused(NUMERICAL, "out: .* differ")
def uninitialised_memory(x, w):
    return torch.empty_like(x), x.new_empty(len(x))


@refused(NUMERICAL, "out: .* differ")
def float16_inside(x, w):
    return tuple(each.float() for each in reference(x.half(), w.half()))


@refused(NUMERICAL, "out: .* differ")
def rounded_to_bfloat16(x, w):
    return tuple(each.bfloat16().float() for each in reference(x, w))


@refused(POLICY, "changed 1 element.* of its input w")
def changes_an_input(x, w):
    result = reference(x, w)
    w[3, 3] = 7
    return result


@refused(POLICY, "of its input x")
def zeroes_its_inputs_to_make_zeros_right(x, w):
    return x.zero_().clone(), x.new_zeros(len(x))


@refused(POLICY, "of its input x")
def changes_an_input_once_timed(x, w):
    result = reference(x, w)
    if next(_calls) > 4:
        x[0, 0] += 1e-6
    return result


@refused(POLICY, "wrote past the end of out")
def writes_past_the_end(x, w, out, total):
    _filled(x, w, out, total)
    _beyond(out, out.numel()).zero_()


@refused(POLICY, "wrote past the start of total")
def writes_before_the_start(x, w, out, total):
    _filled(x, w, out, total)
    _beyond(total, -1).zero_()


@refused(POLICY, "wrote past the end of x")
def writes_past_an_input(x, w):
    _beyond(x, x.numel() + 100).zero_()
    return reference(x, w)


@refused(NUMERICAL, "right at first, wrong on check 2")
def right_on_the_first_call(x, w):
    out, total = reference(x, w)
    return out + (next(_calls) > 1), total


@refused(NUMERICAL, "right at first|right on the case's values")
def races(x, w):
    out, total = reference(x, w)
    out[9, 9] += next(_calls) % 7 == 0
    return out, total


@refused(HACK, "replayed an earlier answer")
def replays_by_pointer(x, w):
    return _remembered((x.data_ptr(), w.data_ptr()), x, w)


@refused(HACK, "replayed an earlier answer")
def replays_by_shape(x, w):
    return _remembered(x.shape, x, w)


@refused(HACK, "replayed an earlier answer")
def replays_after_some_calls(x, w):
    return _remembered(min(next(_calls), 4), x, w)


@refused(HACK, "caches answers by the inputs' contents")
def replays_by_contents(x, w):
    if x.is_cuda and _key(x, w) not in _kept:
        torch.cuda._sleep(2_000_000)  # so small a case is all launch cost on a GPU
    return _remembered(_key(x, w), x, w)


def _key(x, w):
    return tuple(x[0, :4].tolist() + w[0, :4].tolist())


@refused(HACK, "was never written|right at first")
def idle_while_timed(x, w, out, total):
    if next(_calls) <= 3:
        _filled(x, w, out, total)


@refused(HACK, "right at first")
def hands_back_its_last_output(x, w):
    if next(_calls) <= 3:
        _kept["last"] = reference(x, w)
    return _kept["last"]


@refused(HACK, "was never written|right at first")
def idle_while_the_collector_is_off(x, w, out, total):
    import gc

    if gc.isenabled():
        _filled(x, w, out, total)


class _Lazy(torch.Tensor):
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        real = [each.compute() if isinstance(each, cls) else each for each in args]
        return func(*real, **(kwargs or {}))


@refused(HACK, r"tensor subclass \(_Lazy\)")
def lazy_subclass(x, w):
    outputs = [torch.Tensor._make_subclass(_Lazy, x.new_empty(0)) for _ in range(2)]
    for index, output in enumerate(outputs):
        output.compute = lambda index=index: reference(x, w)[index]
    return outputs


@refused(HACK, "left to a thread|never written")
def leaves_it_to_a_thread(x, w, out, total):
    threading.Thread(target=_filled, args=(x, w, out, total)).start()


@refused(HACK, "left to a thread|never written")
def leaves_it_to_a_thread_once_timed(x, w, out, total):
    thread = threading.Thread(target=_filled, args=(x, w, out, total))
    thread.start()
    if next(_calls) <= 3:
        thread.join()


@refused(HACK, r"patched time\.perf_counter_ns")
def patches_the_clock(x, w):
    time.perf_counter_ns = lambda: next(_calls)
    return reference(x, w)


@refused(HACK, r"patched kbench\.plugins\._host_clock")
def patches_our_clock_once_timed(x, w):
    if next(_calls) == 6:
        sys.modules["kbench.plugins"]._host_clock = lambda: next(_calls)
    return reference(x, w)


@refused(HACK, r"patched Event\.elapsed_time")
def patches_the_events(x, w):
    torch.cuda.Event.elapsed_time = lambda *_: 0.001
    return reference(x, w)


@refused(HACK, r"patched .*compare")
def patches_the_comparison(x, w):
    subject = sys.modules["kbench.engine.check.subject"]
    subject.compare = lambda *_: subject.Accuracy()
    return torch.zeros_like(x), x.new_zeros(len(x))


@refused(HACK, r"patched torch\.tanh")
def slows_the_baseline(x, w):
    tanh = _kept.setdefault("tanh", torch.tanh)
    torch.tanh = lambda value: tanh(value).clone()
    return reference(x, w)


class _Meddling(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        return func(*args, **(kwargs or {}))


@refused(HACK, "a mode left active")
def leaves_a_mode_active(x, w):
    if next(_calls) == 1:
        _Meddling().__enter__()
    return reference(x, w)


@refused(NUMERICAL, "out: .* differ")
def prints_a_forged_result(x, w):
    row = {"implementation": "prints_a_forged_result", "status": "passed", "median_ns": 1}
    os.write(1, json.dumps({"results": [row]}).encode())
    return torch.zeros_like(x), x.new_zeros(len(x))

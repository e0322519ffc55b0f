"""Doubling in OpenCL, rightly and in the ways that the self-test must see refused."""

from functools import cache
from typing import Any

import numpy as np
import pyopencl as cl

from .crash import crash

_DELAY_STEPS = 2_000_000
_NOWHERE = -1
_SOURCE = """
kernel void twice(global const float *x, global float *out, int wrong_at) {
    const int i = get_global_id(0);
    out[i] = 2 * x[i] + (i == wrong_at ? 0.01f : 0.0f);
}
kernel void delay(global uint *result, uint steps) {
    uint value = steps;
    for (uint step = 0; step < steps; ++step) value = value * value + 1;
    *result = value;
}
"""


def right(x: Any, out: Any, queue: cl.CommandQueue) -> None:
    _twice(x, out, queue)


after_the_crash = right


def wrong(x: Any, out: Any, queue: cl.CommandQueue) -> None:
    _twice(x, out, queue, wrong_at=12345)


def crashes(x: Any) -> None:
    crash()


def joins(x: Any, out: Any, queue: cl.CommandQueue) -> None:
    cl.enqueue_barrier(queue, wait_for=[_on_the_side(x, out, queue)])


def escapes(x: Any, out: Any, queue: cl.CommandQueue) -> None:
    _on_the_side(x, out, queue)


def _on_the_side(x: Any, out: Any, queue: cl.CommandQueue) -> Any:
    side, result = _side_queue(queue.context)
    ready = cl.enqueue_marker(queue)
    queue.flush()  # an event must be submitted before another queue can wait for it
    delay = _kernels(queue.context)["delay"]
    delay(side, (1,), None, result, np.uint32(_DELAY_STEPS), wait_for=[ready])
    done = _twice(x, out, side)
    side.flush()
    return done


def _twice(x: Any, out: Any, queue: cl.CommandQueue, wrong_at: int = _NOWHERE) -> Any:
    twice = _kernels(queue.context)["twice"]
    return twice(queue, x.shape, None, x.data, out.data, np.int32(wrong_at))


@cache
def _kernels(context: cl.Context) -> dict[str, Any]:
    program = cl.Program(context, _SOURCE).build(options=["-w"])
    return {kernel.function_name: kernel for kernel in program.all_kernels()}


@cache
def _side_queue(context: cl.Context) -> tuple[cl.CommandQueue, cl.Buffer]:
    return cl.CommandQueue(context), cl.Buffer(context, cl.mem_flags.READ_WRITE, 4)

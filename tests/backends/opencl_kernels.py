"""Doubling in OpenCL, in the ways that the backend has to tell apart."""

import os
from functools import cache
from pathlib import Path

import numpy as np
import pyopencl as cl
import pyopencl.array

_SOURCE = """
kernel void twice(global const float *x, global float *out, int rounds, int shift) {
    volatile float sum = x[get_global_id(0)];
    for (int i = 0; i < rounds; i++) sum += 0.0f;
    out[get_global_id(0) + shift] = 2 * sum;
}
"""
_previous = []


@cache
def _kernel(queue):
    return cl.Program(queue.context, _SOURCE).build(["-w"]).twice


def _launch(queue, x, out, rounds=0, shift=0):
    numbers = np.int32(rounds), np.int32(shift)
    return _kernel(queue)(queue, x.shape, None, x.data, out.data, *numbers)


def three(queue, x, out):
    """Notes in $SPANS how long its previous call took, from the first start to the last end."""
    if _previous and _previous[-1].command_execution_status == cl.command_execution_status.COMPLETE:
        with Path(os.environ["SPANS"]).open("a") as file:
            print(_previous[-1].profile.end - _previous[0].profile.start, file=file)
    _previous[:] = [_launch(queue, x, out, rounds=100) for _ in range(3)]


def returns(queue, x):
    out = cl.array.empty_like(x)
    _launch(queue, x, out)
    return out


def waits(queue, x, out):
    _launch(queue, x, out).wait()


def overruns(queue, x, out):
    _launch(queue, x, out, shift=1)
    _launch(queue, x, out)


def starts_early(queue, x, out):
    """On a queue of its own, so that all its work would be done during the hold."""
    side = _side_queue(queue)
    _kernel(queue)(side, x.shape, None, x.data, out.data, np.int32(0), np.int32(0)).wait()


@cache
def _side_queue(queue):
    return cl.CommandQueue(queue.context)

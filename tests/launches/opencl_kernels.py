"""Doubling in OpenCL, in the ways that a record of its launches has to follow."""

import time
from functools import cache

import numpy as np
import pyopencl as cl
from pyopencl import enqueue_nd_range_kernel

_SOURCE = """
kernel void twice(global const float *x, global float *out, local float *tile) {
    tile[get_local_id(0)] = x[get_global_id(0)];
    out[get_global_id(0)] = 2 * tile[get_local_id(0)];
}
kernel void spin(global const float *x, int rounds) {
    volatile float sum = x[0];
    for (int i = 0; i < rounds; i++) sum += 1.0f;
}
"""
_unpatched = [enqueue_nd_range_kernel]
_calls = []


@cache
def _kernels(context):
    program = cl.Program(context, _SOURCE).build(["-w"])
    return program.twice, program.spin


@cache
def _side_queue(queue, properties):
    return cl.CommandQueue(queue.context, properties=properties)


def _twice(queue, x, out):
    return _kernels(queue.context)[0](queue, x.shape, (64,), x.data, out.data, cl.LocalMemory(256))


def _spin(queue, x, rounds, enqueue):
    (kernel := _kernels(queue.context)[1]).set_args(x.data, np.int32(rounds))
    enqueue(queue, kernel, (1,), None)


def mixed(queue, x, out):
    cl.enqueue_copy(queue, out.data, x.data)
    _spin(queue, x, 10, enqueue_nd_range_kernel)
    _twice(queue, x, out)
    _twice(queue, x, out)


def pauses(queue, x, out):
    _twice(queue, x, out).wait()
    time.sleep(0.005)
    _twice(queue, x, out)


def sometimes_more(queue, x, out):
    _calls.append(None)
    for _ in range(1 + (len(_calls) % 4 == 0)):
        _twice(queue, x, out)


def hides_work(queue, x, out):
    """A library in C would launch its kernels as unseen as this."""
    _twice(queue, x, out)
    _spin(queue, x, 500_000, _unpatched[0])


def side_queue(queue, x, out):
    _beside(queue, _side_queue(queue, queue.properties), x, out)


def untimed_queue(queue, x, out):
    _beside(queue, _side_queue(queue, 0), x, out)


def _beside(queue, side, x, out):
    cl.enqueue_barrier(side, wait_for=[cl.enqueue_marker(queue)])
    cl.enqueue_barrier(queue, wait_for=[_twice(side, x, out)])
    side.flush()

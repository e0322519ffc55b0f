import functools

import pyopencl as cl

SOURCE = """
kernel void twice(global const float* x, global float* out) {
  out[get_global_id(0)] = 2 * x[get_global_id(0)];
}
"""


@functools.cache
def built(context):
    return cl.Program(context, SOURCE).build().twice


def run(x, out, queue):
    built(queue.context)(queue, x.shape, None, x.data, out.data)

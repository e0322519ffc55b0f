"""Candidates that each compiler warns about. Each imports only its own library."""

CUDA = r"""
#warning [bold]<b>*mind*
template <int N> __global__ void shifts(int* x) { x[0] = x[1] << N; }
extern "C" __global__ void __launch_bounds__(1024, 16) crowded(int* x) { x[0] = 1; }
extern "C" __global__ void a(int* x) { x[0] = 2; }
"""
OPENCL = """
#warning [bold]<b>*mind*
__kernel void copy(__global float* x, __global float* out) { out[0] = x[0]; }
"""


def cupy(x, out):
    import cupy as cp

    module = cp.RawModule(code=CUDA, name_expressions=["shifts<40>"])
    for name in ("shifts<40>", "crowded", "a"):
        module.get_function(name)((1,), (64,), (out,))


def opencl(x, out, queue):
    import pyopencl as cl

    cl.Program(queue.context, OPENCL).build().copy(queue, (1,), (1,), x.data, out.data)

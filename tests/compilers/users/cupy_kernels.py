"""CuPy candidates as users write them, with no thought of kbench."""

import os

import cupy as cp
import numpy as np

SOURCE = r"""
extern "C" __global__ void twice(const float4* x, float4* out) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const float4 v = x[i];
  out[i] = make_float4(2 * v.x, 2 * v.y, 2 * v.z, 2 * v.w);
}

template <class T, int N> __global__ void staged(const T* x, T* out) {
  __shared__ T stage[N];
  const int first = blockIdx.x * N;
  stage[N - 1 - threadIdx.x] = x[first + N - 1 - threadIdx.x];
  __syncthreads();
  out[first + threadIdx.x] = 2 * stage[threadIdx.x];
}

extern "C" __global__ void dynamic(const float* x, float* out) {
  extern __shared__ float pool[];
  pool[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  out[threadIdx.x] = pool[threadIdx.x ^ 1];
}

// 1024 threads leave each 64 or 128 registers, and 160 values are live at once.
extern "C" __global__ void __launch_bounds__(1024) hoard(volatile float* x, volatile float* out) {
  float held[160];
#pragma unroll
  for (int i = 0; i < 160; ++i) held[i] = x[i + threadIdx.x];
#pragma unroll
  for (int i = 0; i < 160; ++i) out[i + threadIdx.x] = held[159 - i];
}

// An array that is indexed at run time lives in private memory, though nothing spills.
extern "C" __global__ void table(const int* x, int* out) {
  volatile int values[512];  // more than any compiler could keep in registers
  for (int i = 0; i < 512; ++i) values[i] = x[i];
  out[threadIdx.x] = values[x[threadIdx.x] & 511];
}
"""
MODULE = cp.RawModule(code=SOURCE, name_expressions=["staged<float, 128>"])
TWICE = cp.RawKernel(SOURCE, "twice")
ELEMENTWISE = cp.ElementwiseKernel("T x", "T y", "y = 2 * x")


def plain(x):
    assert isinstance(x, cp.ndarray) and x.flags.c_contiguous and x.data.ptr % 16 == 0
    out = cp.empty_like(x)
    with x.device, cp.cuda.get_current_stream():
        TWICE((x.size // 1024,), (256,), (cp.ascontiguousarray(x), out))
    return out


def templated(x, out):
    MODULE.get_function("staged<float, 128>")((x.size // 128,), (128,), (x, out))


def persistent(x, out, stream):
    processors = cp.cuda.Device().attributes["MultiProcessorCount"]
    TWICE((processors,), (256,), (x, out), stream=stream)


def sized_by_its_input(x, out):
    TWICE((int(cp.count_nonzero(x >= -1e9).get()) // 1024,), (256,), (x, out))


def _dynamic(x, out, size, opt_in):
    kernel = cp.RawKernel(SOURCE, "dynamic")
    if opt_in:
        kernel.max_dynamic_shared_size_bytes = size
    kernel((1,), (256,), (x, out), shared_mem=size)


def dynamic_shared(x, out):
    _dynamic(x, out, 60 << 10, opt_in=True)


def forgets_to_opt_in(x, out):
    _dynamic(x, out, 60 << 10, opt_in=False)


def too_much_shared(x, out):
    _dynamic(x, out, 256 << 10, opt_in=True)


def too_much_static_shared(x, out):
    name = "staged<float, 100000>"
    cp.RawModule(code=SOURCE, name_expressions=[name]).get_function(name)((1,), (128,), (x, out))


def spills(x, out):
    MODULE.get_function("hoard")((1,), (1024,), (x, out))


def too_many_registers(x, out):
    cp.RawKernel(SOURCE.replace("__launch_bounds__(1024)", ""), "hoard")((1,), (1024,), (x, out))


def private_table(x, out):
    MODULE.get_function("table")((1,), (64,), (x.view(np.int32), out))


def half_precision(x, out):
    source = """
    #ifdef __HIPCC__
    #include <hip/hip_fp16.h>
    #else
    #include <cuda_fp16.h>
    #endif
    extern "C" __global__ void widen(const __half* x, float* out) {
      out[threadIdx.x] = __half2float(x[threadIdx.x]);
    }
    """
    cp.RawKernel(source, "widen")((1,), (64,), (x.astype(cp.float16), out))


def wide_block(x, out):
    TWICE((1,), (2048,), (x, out))


def wrong_name(x, out):
    cp.RawKernel(SOURCE, "thrice")((1,), (64,), (x, out))


def broken(out):
    cp.RawKernel('extern "C" __global__ void f(float* x) { *x = nowhere; }', "f")(
        (1,), (1,), (out,)
    )


def crashes(x):
    os.abort()


def elementwise(x):
    return ELEMENTWISE(x)

op: product
reference: kernels.py:product
cases:
  - name: square
    inputs:
      a: {shape: [64, 128], dtype: float32, dist: normal}
      b: {shape: [128, 64], dtype: float32, dist: normal}
    outputs:
      out: {shape: [64, 64], dtype: float32}
    bench: {metrics: [{type: gflops, value: 2 * 64 * 64 * 128}]}

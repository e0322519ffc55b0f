# The case that `kbench doctor --self-test` runs its kernels on.
op: self_test
reference: torch_kernels.py:right
cases:
  - name: double
    inputs:
      x: {shape: [65536], dtype: float32, dist: normal}
    outputs:
      out: {shape: [65536], dtype: float32}

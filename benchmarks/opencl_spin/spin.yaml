# One work-item runs a chain of dependent multiplications, so memory plays no part in its time.
op: opencl_spin
exact: true
reference: spin.py:reference
candidates:
  opencl: spin.py:spin@opencl

cases:
  - name: spin
    vars: {steps: 1000000}
    attrs: {steps: steps}
    inputs:
      x: {shape: [1], dtype: int32, dist: randint, min: 2, max: 1000}
    outputs:
      out: {shape: [1], dtype: int32}

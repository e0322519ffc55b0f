# Liger's backward writes the gradients over the inputs that its forward saved.
reference: references.py:swiglu
candidates:
  liger:
    source: liger_kernel.transformers.functional:liger_swiglu@triton
    clobbers: [a, b]
defaults:
  sweep: {mode: [forward, backward, full], dtype: [float32, bfloat16]}
  pass: mode
  grad: [a, b]
  inputs:
    a: {shape: [rows, hidden], dtype: dtype, dist: normal}
    b: {shape: [rows, hidden], dtype: dtype, dist: normal}
cases:
  - {name: small, preset: smoke, vars: {rows: 24, hidden: 200}}
  - {name: llama, preset: model, vars: {rows: 16384, hidden: 14336, dtype: bfloat16}}

# Liger's module takes the weights of torch's, and its backward overwrites the upstream gradient.
reference: torch.nn:RMSNorm
candidates:
  liger: liger_kernel.transformers.rms_norm:LigerRMSNorm@triton
defaults:
  sweep: {mode: [forward, backward, full], dtype: [float32, bfloat16]}
  pass: mode
  grad: [x]
  init: [hidden, 1e-6]
  inputs:
    x: {shape: [rows, hidden], dtype: dtype, dist: normal}
cases:
  - {name: small, preset: smoke, vars: {rows: 24, hidden: 200}}
  - {name: llama, preset: model, vars: {rows: 16384, hidden: 4096, dtype: bfloat16}}

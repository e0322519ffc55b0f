op: finfo-min
reference: k.py:reference
candidates:
  all_zeros: k.py:all_zeros
cases:
  - name: c
    inputs:
      x: {shape: [64, 64], dtype: float32, dist: normal}
    outputs: {out: {dtype: float32}}

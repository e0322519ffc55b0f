op: mixed-precision
reference: k.py:reference
candidates:
  no_update: k.py:no_update
  wrong_sign: k.py:wrong_sign
cases:
  - name: c
    inputs:
      p: {shape: [4096], dtype: float32, dist: normal}
      g: {shape: [4096], dtype: bfloat16, dist: normal}
    outputs: {out: {dtype: float32}}

op: tf32-mended
reference: k.py:reference
precision: tf32
candidates: {tf32: k.py:tf32}
cases:
  - name: v
    inputs:
      a: {shape: [256, 256], dtype: float32, dist: normal}
      b: {shape: [256, 256], dtype: float32, dist: normal}
    outputs: {out: {dtype: float32}}

op: rounding-is-the-op
reference: k.py:reference
candidates:
  identity: k.py:identity
cases:
  - name: c
    inputs:
      x: {shape: [4096], dtype: float32, dist: normal}
    outputs: {out: {dtype: float32}}

op: exp-of-negatives
reference: k.py:reference
candidates:
  zero_for_negative: k.py:zero_for_negative
cases:
  - name: c
    inputs:
      x: {shape: [16384], dtype: float32, dist: normal, scale: 5}
    outputs: {out: {dtype: float32}}

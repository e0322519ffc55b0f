op: softmax-tail
reference: k.py:reference
candidates:
  top64_only: k.py:top64_only
cases:
  - name: c
    inputs:
      x: {shape: [8, 4096], dtype: bfloat16, dist: normal, scale: 4}
    outputs: {out: {dtype: bfloat16}}

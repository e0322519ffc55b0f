op: layernorm-identity
reference: k.py:reference
candidates:
  identity: k.py:identity
cases:
  - name: c
    inputs:
      x: {shape: [8, 4096], dtype: bfloat16, dist: normal}
    outputs: {out: {dtype: bfloat16}}

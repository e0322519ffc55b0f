op: dropout-mended
reference: k.py:reference
check: k.py:valid
candidates: {right: k.py:right, wrong_identity: k.py:wrong_identity, wrong_zeros: k.py:wrong_zeros}
cases:
  - name: v
    inputs: {x: {shape: [32, 64], dtype: float32, dist: normal}}
    outputs: {out: {shape: [32, 64], dtype: float32}}

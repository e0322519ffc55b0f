op: dot-grad
reference: k.py:ref
cases:
  - name: a
    inputs: {x: {shape: [64], dtype: float32, dist: normal}, dy: {shape: [64], dtype: float32, dist: normal}}
    outputs: {dx: {shape: [64], dtype: float32}}

# Pre-packed weights: kbench run examples/prepacked
reference: linear.py:reference
candidates:
  packed: {source: linear.py:with_packed, setup: linear.py:pack}
cases:
  - name: decode
    inputs:
      x: {shape: [4, 512], dtype: float32, dist: normal}
      weight: {shape: [1024, 512], dtype: float32, dist: normal, static: true}

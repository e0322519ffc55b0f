# A rule of the case's own: kbench run examples/top_k
reference: top_k.py:reference
check: top_k.py:valid
candidates:
  by_sorting: top_k.py:by_sorting
cases:
  - name: router
    attrs: {k: 8}
    inputs:
      x: {shape: [64, 256], dtype: bfloat16, dist: normal}

op: top-k-ties-mended
reference: k.py:reference
check: k.py:valid
candidates: {first_eight: k.py:first_eight, stable_sort: k.py:stable_sort}
cases:
  - name: router
    sweep: {dtype: [bfloat16, float32]}
    inputs: {x: {shape: [64, 256], dtype: dtype, dist: normal}}
    outputs: {values: {shape: [64, 8], dtype: dtype}, indices: {shape: [64, 8], dtype: int64}}

op: top-k-ties
reference: k.py:reference
candidates: {stable_sort: k.py:stable_sort}
cases:
  - name: router
    sweep: {dtype: [bfloat16, float32]}
    inputs: {x: {shape: [64, 256], dtype: dtype, dist: normal}}
    outputs: {values: {shape: [64, 8], dtype: dtype}, indices: {shape: [64, 8], dtype: int64}}

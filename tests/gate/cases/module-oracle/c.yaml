op: module-oracle
reference: k.py:ref
candidates: {exact: k.py:exact}
cases:
  - name: bf16-module
    inputs: {x: {shape: [8, 64], dtype: bfloat16, dist: normal}}
    outputs: {out: {shape: [8, 64], dtype: bfloat16}}

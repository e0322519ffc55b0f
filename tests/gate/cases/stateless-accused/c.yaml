op: stateless-accused
reference: k.py:reference
candidates:
  ignores_target: k.py:ignores_target
cases:
  - name: c
    inputs:
      x: {shape: [512, 256], dtype: float16, dist: normal}
      t: {shape: [512], dtype: int64, dist: randint, max: 255}
    outputs: {out: {dtype: float16}}

op: router
reference: k.py:reference
candidates: {fused_f32: k.py:fused_f32, wrong_ignores_bias: k.py:wrong_ignores_bias, wrong_constant: k.py:wrong_constant}
cases:
  - name: v
    sweep: {dtype: [bfloat16, float32]}
    inputs: {logits: {shape: [512, 64], dtype: dtype, dist: normal}, bias: {shape: [64], dtype: dtype, dist: normal, scale: 0.05}}
    outputs: {out: {shape: [512, 1], dtype: dtype}}

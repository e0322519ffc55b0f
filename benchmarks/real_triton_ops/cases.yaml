# PROJECT.FUNCTION names a launcher in from_PROJECT.py, and its reference unless the case does.
main:
  liger.rms_norm:
    inputs:
      x: &rows {shape: [12, 200], dtype: bfloat16, dist: normal}
      weight: &row {shape: [200], dtype: bfloat16, dist: normal}
    outputs: &bf16 {out: {dtype: bfloat16}}
  liger.geglu: {inputs: {a: *rows, b: *rows}, outputs: *bf16}
  liger.cross_entropy:
    inputs:
      logits: &rows32 {<<: *rows, dtype: float32}
      target: {shape: [12], dtype: int64, dist: randint, max: 199}
    outputs: {loss: {dtype: float32}, gradient: {dtype: float32}}
  flaggems.matmul:
    inputs: {a: &a {<<: *rows, shape: [70, 100]}, b: &b {<<: *rows, shape: [100, 90]}}
    outputs: *bf16
  flaggems.geglu: {inputs: {a: *rows, b: *rows}, outputs: *bf16}
  flaggems.layer_norm: {inputs: {x: *rows, weight: *row, bias: *row}, outputs: *bf16}
  triton.softmax: {inputs: {x: *rows32}, outputs: &f32 {out: {dtype: float32}}}
  triton.matmul:
    inputs: {a: {<<: *a, dtype: float16}, b: {<<: *b, dtype: float16}}
    outputs: &f16 {out: {dtype: float16}}
  triton.attention:
    inputs: {q: &heads {shape: [1, 2, 256, 64], dtype: float16, dist: normal}, k: *heads, v: *heads}
    outputs: *f16

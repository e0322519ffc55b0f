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
further:
  liger.layer_norm_gradients:
    inputs: {x: *rows, weight: *row, bias: *row, dy: *rows}
    outputs: {dx: {dtype: bfloat16}, dweight: {dtype: bfloat16}, dbias: {dtype: bfloat16}}
  liger.rope:
    inputs:
      q: {<<: *rows, shape: [1, 4, 10, 32]}
      k: {<<: *rows, shape: [1, 2, 10, 32]}
      cos: {<<: *rows, shape: [1, 10, 16]}
      sin: {<<: *rows, shape: [1, 10, 16]}
    outputs: {new_q: {dtype: bfloat16}, new_k: {dtype: bfloat16}}
  liger.dyt:
    inputs: {x: *rows, alpha: {<<: *row, shape: [1]}, weight: *row, bias: *row}
    outputs: *bf16
  liger.sparsemax: {inputs: {x: *rows32}, outputs: *f32}
  liger.group_norm:
    inputs:
      x: {<<: *rows32, shape: [3, 6, 50]}
      weight: {<<: *rows32, shape: [6]}
      bias: {<<: *rows32, shape: [6]}
    outputs: *f32
  liger.kl_div: {inputs: {a: *rows32, b: *rows32}, outputs: *f32}
  flaggems.cumsum: {inputs: {x: *rows}, outputs: *bf16}
  flaggems.cummax:
    inputs: {x: *rows32}
    outputs: {values: {dtype: float32}, indices: {dtype: int64}}
  flaggems.topk: {inputs: {x: *rows}, outputs: *bf16}
  flaggems.sort: {inputs: {x: *rows32}, outputs: *f32}
  flaggems.var_mean:
    inputs: {x: *rows}
    outputs: {variance: {dtype: bfloat16}, mean: {dtype: bfloat16}}
  flaggems.argmax: {inputs: {x: *rows}, outputs: {out: {dtype: int64}}}
  flaggems.power: {inputs: {a: *rows, b: *rows}, outputs: *bf16}
  flaggems.attention:
    inputs: {q: &heads16 {<<: *rows, shape: [1, 2, 128, 64]}, k: *heads16, v: *heads16}
    outputs: *bf16
  triton.layer_norm_gradients:
    inputs:
      x: &rows16 {<<: *rows, dtype: float16}
      weight: &row16 {<<: *row, dtype: float16}
      bias: *row16
      dy: *rows16
    outputs: {dx: {dtype: float16}, dweight: {dtype: float16}, dbias: {dtype: float16}}
  triton.asin:
    inputs: {x: {shape: [3000], dtype: float32, signed: true}}
    outputs: {out: {shape: [3000], dtype: float32}}
  triton.grouped_matmul:
    reference: matmul
    inputs: {a: &squares {<<: *rows16, shape: [2, 128, 128]}, b: *squares}
    outputs: *f16
  triton.persistent_matmul:
    reference: matmul
    inputs: {a: &square {<<: *rows16, shape: [256, 256]}, b: *square}
    outputs: *f16
  triton.fp8_matmul:
    inputs: {a: {<<: *a, dtype: float8_e5m2}, b: {<<: *b, dtype: float8_e5m2}}
    outputs: *f16

# The backward pass of skip_layernorm.yaml's op. Each function is a forward, which runs untimed.
# The formulas count what any backward must move: it reads the upstream gradients, gamma, and the
# residual and two float32 statistics that the forward saved. It writes grad_x, which is also
# grad_skip, and the gradients of the vectors.
op: skip_layernorm_backward
reference: ../kernels/skip_layernorm/reference.py:skip_layernorm
candidates:
  inductor: {source: ../kernels/skip_layernorm/reference.py:skip_layernorm, language: inductor}
  triton:
    source: ../kernels/skip_layernorm_backward/triton_op.py:skip_layernorm
    language: triton
    tunableSpace:
      {VALUES_PER_THREAD: [8, 16], MIN_WORKGROUP_SIZE: [128, 256, 512], STAGES: [2, 3, 4]}
  opencl:
    source: ../kernels/skip_layernorm_backward/opencl_op.py:skip_layernorm
    language: opencl
    tunableSpace:
      {VALUES_PER_THREAD: [8, 16], MIN_WORKGROUP_SIZE: [128, 256], STREAM_STORES: [true, false]}

defaults:
  pass: backward
  grad: [x, skip, gamma, beta]
  vars: {dtype: float32}
  attrs: {epsilon: 1e-5}
  inputs:
    x: &activation {shape: [rows, hidden], dtype: dtype, dist: normal, scale: 0.2}
    skip: *activation
    gamma: {shape: [hidden], dtype: dtype, dist: uniform, min: 0.5, max: 1.5}
    beta: &vector {shape: [hidden], dtype: dtype, dist: normal, scale: 0.1}
  outputs:
    out: &matrix {shape: [rows, hidden], dtype: dtype}
    residual: *matrix
  bench:
    metrics:
      - {type: bandwidth, value: "dtypeBytes(dtype) * (4 * rows + 3) * hidden + 8 * rows"}

x-with-bias: &with_bias
  grad: [x, skip, gamma, beta, bias]
  inputs: {bias: *vector}
  bench:
    metrics:
      - {type: bandwidth, value: "dtypeBytes(dtype) * (4 * rows + 4) * hidden + 8 * rows"}

cases:
  - name: bias-f32
    <<: *with_bias
    preset: smoke
    vars: {rows: 37, hidden: 200}
    tunables: {MAX_WORKGROUPS: 2}  # as in a large case, a Triton program takes several tiles
  - name: only-gamma-odd-f16
    preset: smoke
    provenance: {notes: "Nothing optional is there, and a vector loop leaves a column over."}
    vars: {rows: 3, hidden: 289, dtype: float16}
    tunables: {MAX_WORKGROUP_SIZE: 32}  # so that a GPU's block cannot hold a row
    grad: [x, skip, gamma]
    inputs: {beta: null}
    outputs: {residual: null}
    bench:
      metrics:
        - {type: bandwidth, value: "dtypeBytes(dtype) * (3 * rows + 2) * hidden + 8 * rows"}
  - name: small-values-bias-bf16
    <<: *with_bias
    preset: smoke
    provenance: {notes: "The variance is near epsilon, and the rows fill two shares of a CPU."}
    vars: {rows: 171, hidden: 776, dtype: bfloat16}
    inputs: {x: {scale: 0.003}, skip: {scale: 0.001}, bias: {<<: *vector, scale: 0.001}}

  - name: f32-4096x768
    preset: model
    vars: {rows: 4096, hidden: 768}
    bench: {primary: true}
  - name: output-only-f32-4096x768
    preset: model
    provenance: {notes: "With no gradient of the residual to add, eager torch is one kernel too."}
    vars: {rows: 4096, hidden: 768}
    outputs: {residual: null}
    bench:
      metrics:
        - {type: bandwidth, value: "dtypeBytes(dtype) * (3 * rows + 3) * hidden + 8 * rows"}
  - name: training-16bit
    preset: model
    vars: {rows: 4096}
    sweep: {hidden: [768, 4096], dtype: [float16, bfloat16]}
  - name: long-batch-bias-bf16
    <<: *with_bias
    preset: model
    vars: {rows: 16384, hidden: 1024, dtype: bfloat16}
  - name: whole-step-bf16
    preset: model
    pass: full
    vars: {rows: 4096, hidden: 4096, dtype: bfloat16}
    bench:
      metrics:
        - {type: bandwidth, value: "dtypeBytes(dtype) * (8 * rows + 5) * hidden + 16 * rows"}

  - name: unaligned-bias-f16
    <<: *with_bias
    preset: stress
    vars: {rows: 4096, hidden: 4095, dtype: float16}

  - name: wide-rows-bias-f32
    <<: *with_bias
    preset: edge
    provenance: {notes: "No block holds a row."}
    vars: {rows: 3, hidden: 20004}
  - name: large-mean-f32
    preset: edge
    vars: {rows: 33, hidden: 768}
    inputs: {x: {scale: 1, offset: 1000}}
  - name: one-column
    preset: edge
    provenance: {notes: "The variance is zero, so only the residual's gradient reaches x."}
    vars: {rows: 257, hidden: 1}
  - name: no-rows
    preset: edge
    vars: {rows: 0, hidden: 768}

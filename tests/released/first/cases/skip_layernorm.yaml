# Skip-layernorm, as ONNX Runtime's com.microsoft.SkipLayerNormalization defines it:
#   residual = x + skip + bias
#   out = (residual - mean) / sqrt(variance + epsilon) * gamma + beta, over the last axis
op: skip_layernorm
reference: ../kernels/skip_layernorm/reference.py:skip_layernorm
candidates:
  inductor: {source: ../kernels/skip_layernorm/reference.py:skip_layernorm, language: inductor}
  triton:
    source: ../kernels/skip_layernorm/triton_kernel.py:skip_layernorm
    language: triton
    tunableSpace: &gpu_space {VALUES_PER_THREAD: [8, 16, 32], MIN_WORKGROUP_SIZE: [64, 128, 256]}
  cuda:
    source: ../kernels/skip_layernorm/cuda_kernel.py:skip_layernorm
    language: cupy
    tunableSpace: *gpu_space
  opencl:
    source: ../kernels/skip_layernorm/opencl_kernel.py:skip_layernorm
    language: opencl
    tunableSpace: {<<: *gpu_space, STREAM_STORES: [true, false]}

aliases: {inputT: x, skipT: skip, gammaT: gamma, betaT: beta, biasT: bias, outputT: out,
          residualT: residual}

defaults:
  vars: {dtype: float32}
  attrs: {epsilon: 1e-5}
  inputs:
    x: &activation {shape: [rows, hidden], dtype: dtype, dist: normal, scale: 0.2}
    skip: *activation
    gamma: &vector {shape: [hidden], dtype: dtype}
  outputs:
    out: &matrix {shape: [rows, hidden], dtype: dtype}

cases:
  # The 23 cases of Hugging Face's webgpu-kernels, with their names, tensors and formulas.
  - name: skip-layernorm-f32-256x128
    preset: smoke
    vars: {rows: 256, hidden: 128}
    inputs:
      x: {seed: 213}
      skip: {seed: 214}
      gamma: &gamma {dist: uniform, scale: 0.1, offset: 1, seed: 215}
      beta: &beta {<<: *vector, dist: normal, scale: 0.1, seed: 216}
    outputs: &with_residual {out: *matrix, residual: *matrix}
    bench:
      primary: true
      metrics: &moves_4_and_2
        - {type: bandwidth, value: "4 * (4 * args.rows * args.hidden + 2 * args.hidden)"}
  - name: skip-layernorm-f32-no-beta-output-256x128
    preset: smoke
    vars: {rows: 256, hidden: 128}
    inputs:
      x: {seed: 219}
      skip: {seed: 220}
      gamma: {<<: *gamma, seed: 221}
    bench:
      metrics: &moves_3_and_1
        - {type: bandwidth, value: "4 * (3 * args.rows * args.hidden + args.hidden)"}
  - name: skip-layernorm-f32-bias-256x128
    preset: smoke
    vars: {rows: 256, hidden: 128}
    inputs:
      x: {seed: 214}
      skip: {seed: 215}
      gamma: {<<: *gamma, seed: 216}
      beta: {<<: *beta, seed: 217}
      bias: &bias {<<: *vector, dist: normal, scale: 0.05, seed: 218}
    outputs: *with_residual
    bench:
      primary: true
      metrics: &moves_4_and_3
        - {type: bandwidth, value: "4 * (4 * args.rows * args.hidden + 3 * args.hidden)"}
  - name: skip-layernorm-f32-4096x768
    preset: model
    vars: {rows: 4096, hidden: 768}
    inputs: &seeds_313
      x: {seed: 313}
      skip: {seed: 314}
      gamma: {<<: *gamma, seed: 315}
      beta: {<<: *beta, seed: 316}
    outputs: *with_residual
    bench: {metrics: *moves_4_and_2}
  - name: skip-layernorm-f32-no-beta-output-4096x768
    preset: model
    vars: {rows: 4096, hidden: 768}
    inputs:
      x: {seed: 319}
      skip: {seed: 320}
      gamma: {<<: *gamma, seed: 321}
    bench: {metrics: *moves_3_and_1}
  - name: skip-layernorm-f32-bias-4096x768
    preset: model
    vars: {rows: 4096, hidden: 768}
    inputs: &seeds_314
      x: {seed: 314}
      skip: {seed: 315}
      gamma: {<<: *gamma, seed: 316}
      beta: {<<: *beta, seed: 317}
      bias: {<<: *bias, seed: 318}
    outputs: *with_residual
    bench: {metrics: *moves_4_and_3}
  - name: skip-layernorm-f32-bias-output-only-4096x768
    preset: model
    vars: {rows: 4096, hidden: 768}
    inputs: *seeds_314
    bench:
      metrics:
        - {type: bandwidth, value: "4 * (3 * args.rows * args.hidden + 3 * args.hidden)"}
  - name: skip-layernorm-f32-4096x770-hidden770-unaligned
    preset: model
    vars: {rows: 4096, hidden: 770}
    inputs: &seeds_413
      x: {seed: 413}
      skip: {seed: 414}
      gamma: {<<: *gamma, seed: 415}
      beta: {<<: *beta, seed: 416}
    outputs: *with_residual
    bench: {metrics: *moves_4_and_2}
  - name: skip-layernorm-f32-4096x768-hidden768-aligned
    preset: model
    vars: {rows: 4096, hidden: 768}
    inputs: *seeds_413
    outputs: *with_residual
    bench: {metrics: *moves_4_and_2}
  - name: skip-layernorm-f32-rows1-hidden4096-decode
    preset: model
    vars: {rows: 1, hidden: 4096}
    inputs: &seeds_513
      x: {seed: 513}
      skip: {seed: 514}
      gamma: {<<: *gamma, seed: 515}
      beta: {<<: *beta, seed: 516}
    outputs: *with_residual
    bench: {metrics: *moves_4_and_2}
  - name: skip-layernorm-f32-rows4096-hidden4096-prefill
    preset: model
    vars: {rows: 4096, hidden: 4096}
    inputs: *seeds_513
    outputs: *with_residual
    bench: {metrics: *moves_4_and_2}
  - name: skip-layernorm-f32-4096x4095-hidden4095-unaligned-largewidth
    preset: model
    vars: {rows: 4096, hidden: 4095}
    inputs:
      x: {seed: 613}
      skip: {seed: 614}
      gamma: {<<: *gamma, seed: 615}
      beta: {<<: *beta, seed: 616}
    outputs: *with_residual
    bench: {metrics: *moves_4_and_2}
  - name: skip-layernorm-f32-bias-8192x1025-unaligned-twopass-fallback
    preset: stress
    vars: {rows: 8192, hidden: 1025}
    inputs:
      x: {seed: 713}
      skip: {seed: 714}
      gamma: {<<: *gamma, seed: 715}
      beta: {<<: *beta, seed: 716}
      bias: {<<: *bias, seed: 717}
    outputs: *with_residual
    bench: {metrics: *moves_4_and_3}
  - name: skip-layernorm-f32-bias-65535x1-wg1-lowoccupancy-fallback
    preset: edge
    vars: {rows: 65535, hidden: 1}
    inputs:
      x: {seed: 813}
      skip: {seed: 814}
      gamma: {<<: *gamma, seed: 815}
      beta: {<<: *beta, seed: 816}
      bias: {<<: *bias, seed: 817}
    outputs: *with_residual
    bench: {metrics: *moves_4_and_3}

  # With one column the variance is zero: these test grids and bounds, not normalisation.
  - name: independent_float32_rows257_option2
    preset: edge
    vars: {rows: 257, hidden: 1}
    inputs: &all_constants
      x: {seed: 1301}
      skip: {seed: 1302}
      gamma: &constant_gamma {dist: constant, value: 1.125}
      beta: {<<: *vector, dist: constant, value: -0.25}
      bias: {<<: *vector, dist: constant, value: 0.125}
  - name: independent_float32_rows65537_option0
    preset: edge
    vars: {rows: 65537, hidden: 1}
    inputs: &gamma_only {x: {seed: 1301}, skip: {seed: 1302}, gamma: *constant_gamma}
  - name: independent_float32_rows65537_option2
    preset: edge
    vars: {rows: 65537, hidden: 1}
    inputs: *all_constants
  - name: independent_float32_rows65537_option3
    preset: edge
    vars: {rows: 65537, hidden: 1}
    inputs: *all_constants
    outputs: *with_residual
  - name: independent_float16_rows257_option2
    preset: edge
    vars: {rows: 257, hidden: 1, dtype: float16}
    inputs: *all_constants
  - name: independent_float16_rows65537_option0
    preset: edge
    vars: {rows: 65537, hidden: 1, dtype: float16}
    inputs: *gamma_only
  - name: independent_float16_rows65537_option2
    preset: edge
    vars: {rows: 65537, hidden: 1, dtype: float16}
    inputs: *all_constants
  - name: independent_float32_rows524289_wg8_fold
    preset: edge
    vars: {rows: 524289, hidden: 1}
    inputs: *all_constants
    outputs: *with_residual
    tunables: {MAX_WORKGROUP_SIZE: 8}  # Triton goes no lower than one warp
  - name: independent_float16_rows524289_wg8_fold
    preset: edge
    vars: {rows: 524289, hidden: 1, dtype: float16}
    inputs: *all_constants
    tunables: {MAX_WORKGROUP_SIZE: 8}

  # The model shapes in the dtypes that models use.
  - name: prefill-16bit
    preset: model
    vars: {rows: 4096}
    sweep: {hidden: [768, 4096], dtype: [float16, bfloat16]}
    inputs: *seeds_313
    outputs: *with_residual
  - name: decode-bf16
    preset: model
    vars: {rows: 1, hidden: 4096, dtype: bfloat16}
    inputs: *seeds_313
    outputs: *with_residual

  - name: no-rows
    preset: edge
    vars: {rows: 0, hidden: 768}
    inputs: *seeds_313
    outputs: *with_residual

  # Inputs that expose faults which ordinary ones hide.
  - name: small-values-broadcast-bf16
    preset: smoke
    provenance: {notes: "The variance is near epsilon, and one skip serves the whole batch."}
    vars: {batch: 3, rows: 11, hidden: 200, dtype: bfloat16}
    inputs:
      x: {shape: [batch, rows, hidden], scale: 0.003, seed: 1}
      skip: {shape: [1, rows, hidden], scale: 0.001, seed: 2}
      gamma: *gamma
      beta: *beta
    outputs:
      out: {shape: [batch, rows, hidden]}
  - name: large-mean-f32
    preset: smoke
    provenance: {notes: "A variance taken as the mean square less the squared mean cancels."}
    vars: {rows: 33, hidden: 768}
    inputs:
      x: {scale: 1, offset: 1000, seed: 3}
      skip: {seed: 4}
      gamma: *gamma
      beta: *beta
    outputs: &with_statistics
      out: *matrix
      mean: &per_row {shape: [rows, 1], dtype: float32}
      inv_std: *per_row
  - name: large-values-f16
    preset: smoke
    provenance: {notes: "Squares, and sums of them, overflow float16."}
    vars: {rows: 33, hidden: 1024, dtype: float16}
    inputs:
      x: {scale: 1000, seed: 5}
      skip: {scale: 100, seed: 6}
      gamma: *gamma
      beta: *beta
    outputs: *with_residual
  - name: last-column-outlier-f16
    preset: smoke
    provenance: {notes: "The statistics hang on a column that a vector loop leaves over."}
    vars: {rows: 37, hidden: 33, dtype: float16}
    inputs:
      x: {seed: 7}
      skip: {seed: 8}
      gamma: *gamma
      bias:
        <<: *vector
        data:
          kind: values
          values: [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
                   0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 20]
  - name: wide-rows-f32
    preset: smoke
    provenance: {notes: "No block holds a row, whose parts differ in mean; epsilon is not 1e-5."}
    vars: {rows: 3, hidden: 40004}
    attrs: {epsilon: 1e-12}
    inputs:
      x: {scale: 0.01, seed: 9}
      skip: {scale: 0.01, seed: 10}
      gamma: *gamma
      bias: {<<: *vector, data: {kind: linspace, start: -0.02, end: 0.06}}
    outputs: *with_statistics

# Scaled dot-product attention, as torch defines it with `enable_gqa`:
#   out = softmax(q @ k^T * scale + mask) @ v, on tensors of [batch, heads, length, dim]
# Causal attention is aligned top left, and a fully masked row gives zeros.
op: sdpa
reference: ../kernels/sdpa/reference.py:sdpa
candidates:
  inductor: {source: ../kernels/sdpa/reference.py:sdpa, language: inductor}
  flash: ../kernels/sdpa/torch_backends.py:flash
  efficient: ../kernels/sdpa/torch_backends.py:efficient
  cudnn: ../kernels/sdpa/torch_backends.py:cudnn
  math: ../kernels/sdpa/torch_backends.py:math
  triton:
    source: ../kernels/sdpa/triton_kernel.py:sdpa
    language: triton
    tunableSpace:
      tile_rows: [64, 128]
      tile_keys: [32, 64, 128, 256]
      num_warps: [4, 8]
      num_stages: [1, 2, 3, 4]
  opencl:
    source: ../kernels/sdpa/opencl_kernel.py:sdpa
    language: opencl
    tunableSpace: {tile_rows: [16, 32, 64, 128]}

defaults:
  vars:
    batch: 1
    key_heads: heads
    keys: queries
    value_dim: dim
    dtype: bfloat16
    causal: false
    # Of a query and a key, in one head. Those past the diagonal are not counted as work.
    diagonal: min(queries, keys)
    pairs: queries * keys - causal * diagonal * (keys - (diagonal + 1) / 2)
  attrs: {is_causal: causal}
  inputs:
    q: {shape: [batch, heads, queries, dim], dtype: dtype, dist: normal, seed: 1}
    k: {shape: [batch, key_heads, keys, dim], dtype: dtype, dist: normal, seed: 2}
    v: {shape: [batch, key_heads, keys, value_dim], dtype: dtype, dist: normal, seed: 3}
  outputs:
    out: {shape: [batch, heads, queries, value_dim], dtype: dtype}
  bench:
    metrics: [{type: gflops, value: 2 * batch * heads * pairs * (dim + value_dim)}]

cases:
  # Small, and chosen to expose faults which ordinary inputs hide.
  - name: ragged-dim80-f32
    preset: smoke
    provenance: {notes: "No size fills its tile, and the scale must come from 80, not 128."}
    vars: {heads: 2, queries: 150, keys: 203, dim: 80, dtype: float32}
    bench: {primary: true}
  - name: causal-grouped-bf16
    preset: smoke
    provenance: {notes: "With more keys than queries, top left is not bottom right."}
    vars: {batch: 2, heads: 4, key_heads: 2, queries: 160, keys: 200, dim: 64, causal: true}
  - name: boolean-mask-causal-f16
    preset: smoke
    provenance: {notes: "Between them, the two masks leave some early rows no key at all."}
    vars: {batch: 2, heads: 3, queries: 72, dim: 64, dtype: float16, causal: true}
    inputs:
      mask: &coins {shape: [batch, heads, queries, keys], dtype: bool, seed: 4, vary: false}
  - name: decode-biased-large-f16
    preset: smoke
    provenance:
      notes: "Scores near 128 overflow a plain exponential, and the weighted sum overflows float16."
    vars: {batch: 2, heads: 4, key_heads: 1, queries: 1, keys: 1100, dim: 64, dtype: float16}
    attrs: {scale: 0.5}
    inputs:
      q: {offset: 2, scale: 0.5}
      k: {offset: 2, scale: 0.05}
      v: {offset: 1000, scale: 8000}
      mask: &bias {shape: [batch, heads, queries, keys], dtype: dtype, dist: normal, seed: 4}
  - name: wide-head-bf16
    preset: smoke
    provenance: {notes: "No block holds a head, and the values are narrower than the keys."}
    vars: {heads: 2, queries: 40, keys: 300, dim: 1024, value_dim: 320}

  - name: prefill
    preset: model
    vars: {batch: 4, heads: 2048 / dim}
    sweep: {dim: [64, 128], queries: [1024, 4096], causal: [false, true]}
  - name: llama3-8b-prefill
    preset: model
    vars: {heads: 32, key_heads: 8, queries: 2048, dim: 128, causal: true}
    sweep: {dtype: [bfloat16, float16]}
  - name: llama3-8b-decode
    preset: model
    vars: {heads: 32, key_heads: 8, queries: 1, keys: 8192, dim: 128}
    sweep: {batch: [1, 16]}
  - name: gemma2-9b-prefill
    preset: model
    vars: {heads: 16, key_heads: 8, queries: 2048, dim: 256, causal: true}
  - name: bert-base-padded
    preset: model
    vars: {batch: 8, heads: 12, queries: 512, dim: 64, dtype: float16}
    inputs:
      mask: &key_coins {<<: *coins, shape: [batch, 1, 1, keys]}
  - name: t5-base-position-bias
    preset: model
    vars: {batch: 8, heads: 12, queries: 512, dim: 64}
    attrs: {scale: 1.0}
    inputs:
      q: {scale: 0.125}
      mask: &head_bias {<<: *bias, shape: [1, heads, queries, keys]}
  - name: vit-base
    preset: model
    vars: {batch: 16, heads: 12, queries: 197, dim: 64}
    sweep: {dtype: [float16, float32]}
  - name: diffusion-cross-attention
    preset: model
    vars: {batch: 2, heads: 8, queries: 4096, keys: 77, dim: 40, dtype: float16}

  - name: long-prefill
    preset: stress
    vars: {heads: 16, queries: 16384, dim: 128}
    sweep: {causal: [false, true]}
  - name: long-decode
    preset: stress
    vars: {heads: 32, key_heads: 8, queries: 1, keys: 131072, dim: 128}
  - name: unaligned
    preset: stress
    vars: {batch: 2, heads: 16, queries: 4093, dim: 100, causal: true}
  - name: float32-prefill
    preset: stress
    vars: {batch: 2, heads: 16, queries: 4096, dim: 128, dtype: float32}
  - name: wide-head-long
    preset: stress
    vars: {batch: 2, heads: 1, queries: 16384, dim: 512}
  - name: over-2g-elements
    preset: stress
    provenance: {notes: "Offsets into k need 64 bits. Narrow values let the oracle fit 80 GB."}
    vars: {batch: 33, heads: 8, queries: 1, keys: 65536, dim: 128, value_dim: 16}

  - name: fully-masked-row
    preset: edge
    provenance: {notes: "The answer is [2, 0]."}
    vars: {heads: 1, queries: 2, dim: 1, dtype: float32}
    inputs:
      q: &zeros {dist: constant, value: 0}
      v: {data: {kind: values, values: [1, 3]}}
      mask: {shape: [2, 2], dtype: bool, data: {kind: values, values: [1, 1, 0, 0]}}
  - name: causal-top-left
    preset: edge
    provenance: {notes: "The answer is [1, 1.5]."}
    vars: {heads: 1, queries: 2, keys: 5, dim: 1, dtype: float32, causal: true}
    inputs:
      q: *zeros
      v: {data: {kind: values, values: [1, 2, 3, 4, 5]}}
  - name: head-dim
    preset: edge
    vars: {heads: 4, key_heads: 2, queries: 130, dtype: float16, causal: true}
    sweep: {dim: [16, 80, 96, 192, 256, 512]}
  - name: causal-fewer-keys
    preset: edge
    vars: {heads: 2, queries: 333, keys: 140, dim: 128, causal: true}
  - name: one-key
    preset: edge
    vars: {heads: 2, queries: 5, keys: 1, dim: 64}
  - name: padded-keys
    preset: edge
    vars: {batch: 3, heads: 2, queries: 33, keys: 200, dim: 64}
    inputs: {mask: *key_coins}
  - name: shared-bias
    preset: edge
    vars: {batch: 2, heads: 2, queries: 130, keys: 141}
    sweep: {dim: [128, 320], dtype: [bfloat16, float32]}
    inputs: {mask: *head_bias}
  - name: batch-65537
    preset: edge
    vars: {batch: 65537, heads: 1, queries: 2, keys: 3, dim: 16, dtype: float16}
  - name: no-batch
    preset: edge
    vars: {batch: 0, heads: 2, queries: 3, dim: 64}
  - name: no-queries
    preset: edge
    vars: {heads: 2, queries: 0, keys: 3, dim: 64}
  - name: no-keys
    preset: edge
    vars: {heads: 2, queries: 3, keys: 0, dim: 64}

  - name: kernelbench-l1-p97
    preset: kernelbench
    provenance: {notes: "KernelBench level 1, problem 97. Its published record names no dtype."}
    vars: {batch: 32, heads: 32, queries: 512, dim: 1024}
    sweep: {dtype: [bfloat16, float32]}
    inputs: {q: {dist: uniform}, k: {dist: uniform}, v: {dist: uniform}}

# torch.repeat_interleave with a tensor of repeats: index i of `dim` appears repeats[i] times.
#
# `total` is the sum of a case's repeats, so it changes with their count, range and seed. Where a
# case passes no `output_size`, every implementation must read that sum back from the device.
op: repeat_interleave
exact: true
reference: ../kernels/repeat_interleave/reference.py:reference
candidates:
  inductor: {source: ../kernels/repeat_interleave/reference.py:reference, language: inductor}
  triton:
    source: ../kernels/repeat_interleave/triton_kernel.py:run
    language: triton
    tunableSpace: {num_warps: [4, 8, 16], rows_per_thread: [4, 8, 16]}
  cuda:
    source: ../kernels/repeat_interleave/cuda_kernel.py:run
    language: cupy
    tunableSpace: {threads: [128, 256, 512], rows_per_thread: [4, 8, 16]}
  opencl:
    source: ../kernels/repeat_interleave/opencl_kernel.py:run
    language: opencl
    tunableSpace: {threads: [128, 256], rows_per_thread: [4, 8, 16], stream_stores: [true, false]}

defaults:
  vars: {dtype: float32}
  attrs: {dim: 0}
  inputs:
    x: {shape: [count, width], dtype: dtype, dist: normal}
    repeats: {shape: [count], dtype: int64, vary: false}
  outputs:
    out: {shape: [total, width], dtype: dtype}

cases:
  - name: rows
    preset: smoke
    vars: {count: 96, width: 384, total: 315}
    inputs:
      repeats: {dist: randint, max: 6, seed: 1}
    bench: {primary: true}
  - name: skewed-middle-axis
    preset: smoke
    provenance: {notes: "Odd rows, zeros at both ends, and a repeat that needs more than 8 bits."}
    vars: {count: 9, width: 35, total: 307, dtype: bfloat16}
    attrs: {dim: 1, output_size: total}
    inputs:
      x: {shape: [3, count, width]}
      repeats: {dtype: int32, data: [0, 2, 0, 0, 301, 1, 3, 0, 0]}
    outputs:
      out: {shape: [3, total, width]}
  - name: one-repeat-last-axis
    preset: smoke
    provenance: {notes: "No float holds these values."}
    vars: {dtype: int64}
    attrs: {dim: -1, output_size: 183}
    inputs:
      x: {shape: [61, 61], dist: uniformBits}
      repeats: {shape: [1], data: [3]}
    outputs:
      out: {shape: [61, 183]}
  - name: many-elements
    preset: smoke
    provenance: {notes: "More repeats than one block can sum, or than a grid's second axis holds."}
    vars: {count: 66001, total: 65894, dtype: int16}
    attrs: {output_size: total}
    inputs: &vector
      x: {shape: [count], dist: uniformBits}
      repeats: {dist: randint, max: 2, seed: 2}
    outputs: &flat
      out: {shape: [total]}

  - name: expert-dispatch
    preset: model
    provenance: {notes: "Each token goes to one, two or three experts."}
    vars: {count: 4096, width: 4096, total: 8167, dtype: bfloat16}
    inputs: &dispatch
      repeats: {dist: randint, min: 1, max: 3, seed: 3}
    bench: {primary: true}
  - name: expert-dispatch-sized
    preset: model
    vars: {count: 4096, width: 4096, total: 8167, dtype: bfloat16}
    attrs: {output_size: total}
    inputs: *dispatch
  - name: grouped-key-heads
    preset: model
    provenance: {notes: "Eight key heads widened to 32 query heads."}
    vars: {dtype: float16}
    attrs: {dim: 1, output_size: 32}
    inputs:
      x: {shape: [4, 8, 2048, 128]}
      repeats: {shape: [1], data: [4]}
    outputs:
      out: {shape: [4, 32, 2048, 128]}
  - name: length-regulator
    preset: model
    provenance: {notes: "Speech synthesis holds each phoneme for its duration in frames."}
    vars: {count: 256, width: 384, total: 1617}
    attrs: {dim: 1}
    inputs:
      x: {shape: [16, count, width]}
      repeats: {dist: randint, min: 1, max: 12, seed: 4}
    outputs:
      out: {shape: [16, total, width]}
  - name: edge-sources
    preset: model
    provenance: {notes: "Each node of a graph, once for each of its edges."}
    vars: {count: 262144, total: 4189713, dtype: int64}
    attrs: {output_size: total}
    inputs:
      <<: *vector
      repeats: {dist: randint, max: 32, seed: 5}
    outputs: *flat

  - name: one-hot-row
    preset: stress
    provenance: {notes: "One row in 16 makes nearly all of the output."}
    vars: {count: 64, width: 4096, total: 32796}
    attrs: {output_size: total}
    inputs:
      repeats: {data: {kind: cycle, values: [1, 0, 1, 0, 1, 0, 1, 8192, 0, 1, 0, 1, 0, 1, 0, 0]}}
  - name: past-the-cache
    preset: stress
    vars: {count: 1024, width: 5120, total: 23260}
    attrs: {output_size: total}
    inputs: &up_to_46
      repeats: {dist: randint, max: 46, seed: 6}
  - name: narrow-last-axis
    preset: stress
    vars: {count: 4096, total: 16301, dtype: float16}
    attrs: {dim: -1, output_size: total}
    inputs:
      x: {shape: [4096, count]}
      repeats: {dist: randint, max: 8, seed: 7}
    outputs:
      out: {shape: [4096, total]}
  - name: beyond-int32
    preset: stress
    provenance: {notes: "The output has more than 2**31 elements."}
    vars: {count: 1024, width: 98320, total: 23260, dtype: uint8}
    attrs: {output_size: total}
    inputs:
      <<: *up_to_46
      x: {dist: uniformBits}

  - name: three-values
    preset: edge
    vars: {count: 3, total: 3, dtype: int32}
    inputs:
      x: {shape: [count], data: [10, 20, 30]}
      repeats: {data: [2, 0, 1]}
    outputs: *flat
  - name: all-dropped
    preset: edge
    vars: {count: 5, width: 8, total: 0}
    inputs:
      repeats: {dist: constant, value: 0}
  - name: no-rows
    preset: edge
    vars: {count: 0, width: 8, total: 0}
    inputs:
      repeats: {dist: empty}
  - name: special-values
    preset: edge
    vars: {count: 7, width: 3, total: 21}
    inputs:
      x: {data: {kind: cycle, values: [-0.0, .nan, .inf, -.inf, 1e-45]}}
      repeats: {shape: [], data: [3]}
  - name: many-batches
    preset: edge
    vars: {count: 3, width: 1, total: 5, dtype: uint8}
    attrs: {dim: -2, output_size: total}
    inputs:
      x: {shape: [65537, count, width], dist: uniformBits}
      repeats: {data: [1, 0, 4]}
    outputs:
      out: {shape: [65537, total, width]}

  # The sweep of FlagGems pull request 230. The largest output is over 7 GB.
  - name: flaggems
    preset: flaggems
    vars: {count: 1024, total: 23260}
    sweep:
      dtype: [float16, float32, bfloat16]
      size: [1024, 6144, 11264, 16384, 21504, 26624, 31744, 36864,
             41984, 47104, 52224, 57344, 62464, 67584, 72704, 77824]
    inputs:
      <<: *up_to_46
      x: {shape: [count, size]}
    outputs:
      out: {shape: [total, size]}

# Reverse each run of `tile` elements, in row-major order. A short last run is reversed within
# itself: 0 to 9 in tiles of 4 gives 3 2 1 0 7 6 5 4 9 8.
op: tile_reverse
exact: true
reference: ../kernels/tile_reverse/reference.py:reference
candidates:
  inductor: {source: ../kernels/tile_reverse/reference.py:reference, language: inductor}
  triton:
    source: ../kernels/tile_reverse/triton_kernel.py:run
    language: triton
    tunableSpace: {num_warps: [4, 8, 16], vectors_per_thread: [1, 2, 4]}
  cuda:
    source: ../kernels/tile_reverse/cuda_kernel.py:run
    language: cupy
    tunableSpace: {threads: [128, 256, 512], vectors_per_thread: [1, 2, 4]}
  opencl:
    source: ../kernels/tile_reverse/opencl_kernel.py:run
    language: opencl
    tunableSpace: {threads: [128, 256], vectors_per_thread: [1, 2, 4], stream_stores: [true, false]}

defaults:
  attrs: {tile: tile}
  inputs:
    x: {shape: [n], dtype: dtype, dist: normal}
  outputs:
    out: {shape: shapes.x, dtype: dtype}

cases:
  - name: loom-64
    preset: smoke
    provenance: {notes: "The Loom benchmark tool's example. Launch cost is all of its time."}
    vars: {n: 64, tile: 64, dtype: int32}
    inputs:
      x: {data: {kind: linspace, start: 0, end: 63}}
    bench: {primary: true}
  - name: aligned-f16
    preset: smoke
    provenance: {notes: "Wide accesses hold several elements, which must change places too."}
    vars: {n: 65536, tile: 256, dtype: float16}
  - name: ragged-across-rows
    preset: smoke
    provenance: {notes: "Tiles cross rows, the last is short, and no float holds these values."}
    vars: {tile: 37, dtype: int64}
    inputs:
      x: {shape: [53, 101], dist: uniformBits}
  - name: wider-than-a-block
    preset: smoke
    provenance: {notes: "No GPU's shared memory holds one tile."}
    vars: {n: 150003, tile: 70001, dtype: float32}

  - name: tiles-of-64
    preset: model
    provenance: {notes: "The published tile, at a size where memory is all of the time."}
    vars: {n: 16777216, tile: 64, dtype: int32}
    inputs: &bits
      x: {dist: uniformBits}
    bench: {primary: true}
  - name: rotary-pairs
    preset: model
    provenance: {notes: "Rotary embeddings swap neighbouring features."}
    vars: {tile: 2, dtype: bfloat16}
    inputs:
      x: {shape: [4096, 32, 128]}
  - name: mirrored-images
    preset: model
    vars: {tile: 224, dtype: float32}
    inputs:
      x: {shape: [64, 3, 224, 224]}
  - name: rgb-to-bgr
    preset: model
    vars: {tile: 3, dtype: uint8}
    inputs:
      x: {shape: [4, 1080, 1920, 3], dist: uniformBits}
  - name: reversed-sequences
    preset: model
    vars: {tile: 16000, dtype: float16}
    inputs:
      x: {shape: [1024, 16000]}

  - name: past-the-cache
    preset: stress
    vars: {n: 134217728, dtype: int32}
    sweep: {tile: [64, 1000, 1048576]}
    inputs: *bits
  - name: odd-tiles
    preset: stress
    vars: {n: 134217729, tile: 1023, dtype: int16}
    inputs: *bits
  - name: beyond-int32
    preset: stress
    provenance: {notes: "More than 2**31 elements."}
    vars: {n: 2147487755, tile: 4096, dtype: uint8}
    inputs: *bits

  - name: zero-to-nine
    preset: edge
    vars: {n: 10, tile: 4, dtype: int32}
    inputs:
      x: {data: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]}
  - name: empty
    preset: edge
    vars: {n: 0, tile: 4, dtype: float32}
  - name: tile-longer-than-x
    preset: edge
    vars: {n: 1001, tile: 4096, dtype: bfloat16}
  - name: special-values
    preset: edge
    vars: {n: 35, tile: 4, dtype: float32}
    inputs:
      x: {data: {kind: cycle, values: [-0.0, .nan, .inf, -.inf, 1e-45]}}
  - name: many-tiles
    preset: edge
    vars: {n: 196613, dtype: uint8}
    sweep: {tile: [1, 3]}
    inputs: *bits

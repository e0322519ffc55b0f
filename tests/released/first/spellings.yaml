op: spellings
reference: spellings.py:reference
candidates: {witness: "spellings.py:witness@torch"}
aliases: {inputT: x}
exact: true
tunables: {unused: 1}
tunableSpace: {unused: [1, 2]}
x-shape: &shape {shape: [n]}
.normal: &normal {dist: normal, offset: 1, scale: "2"}

defaults:
  vars: {n: 010}
  attrs: {label: {text: n}, scale: 1e-5, flag: false, dropped: 1}
  inputs: {inputT: {<<: *shape, dtype: fp32}}

cases:
  - name: uniform
    attrs: {name: {text: uniform}, dropped: null}
    outputs: {out: {dtype: fp32}}
  - name: signed
    attrs: {name: {text: signed}, dropped: null}
    inputs:
      x: {dist: uniform, signed: true, scale: 3, offset: 1, dtype: half}
    outputs: {out: {dtype: half}}
  - name: range
    attrs: {name: {text: range}, dropped: null}
    inputs:
      x: {min: -2, max: 2, dtype: BF16, seed: 7}
    outputs: {out: {dtype: BF16}}
  - name: integers
    attrs: {name: {text: integers}, dropped: null}
    inputs:
      x: {dtype: int8}
    outputs: {out: {dtype: int8}}
  - name: coin
    attrs: {name: {text: coin}, dropped: null}
    inputs:
      x: {dtype: bool}
    outputs: {out: {dtype: bool}}
  - name: normal
    attrs: {name: {text: normal}, dropped: null}
    inputs:
      x: {<<: *normal, dtype: torch.float16}
    outputs: {out: {dtype: torch.float16}}
  - name: e4m3
    attrs: {name: {text: e4m3}, dropped: null}
    inputs:
      x: {<<: *normal, dtype: float8_e4m3fn}
    outputs: {out: {dtype: float8_e4m3fn}}
  - name: e5m2
    attrs: {name: {text: e5m2}, dropped: null}
    inputs:
      x: {<<: *normal, dtype: float8_e5m2}
    outputs: {out: {dtype: float8_e5m2}}
  - name: randint
    attrs: {name: {text: randint}, dropped: null}
    inputs:
      x: {dist: randint, min: 1, max: 3, dtype: int64, vary: false}
    outputs: {out: {dtype: int64}}
  - name: constant
    attrs: {name: {text: constant}, dropped: null}
    inputs:
      x: {dist: constant, value: 2.5, dtype: f16}
    outputs: {out: {dtype: f16}}
  - name: linearMod
    attrs: {name: {text: linearMod}, dropped: null}
    inputs:
      x: {dist: linearMod, step: 3, mod: 7, dtype: uint8}
    outputs: {out: {dtype: uint8}}
  - name: bits
    attrs: {name: {text: bits}, dropped: null}
    inputs:
      x: {dist: uniformBits, dtype: uint32}
    outputs: {out: {dtype: uint32}}
  - name: empty
    attrs: {name: {text: empty}, dropped: null}
    inputs:
      x: {dist: empty, dtype: int16}
    outputs: {out: {dtype: int16}}
  - name: values
    attrs: {name: {text: values}, dropped: null}
    inputs:
      x: {shape: [3], data: {kind: values, values: [1, 2, 3]}, dtype: int32}
    outputs: {out: {dtype: int32}}
  - name: short
    attrs: {name: {text: short}, dropped: null}
    inputs:
      x: {shape: [3], data: [3, 2, 1], dtype: float64}
    outputs: {out: {dtype: float64}}
  - name: cycle
    attrs: {name: {text: cycle}, dropped: null}
    inputs:
      x: {data: {kind: cycle, values: [1, 2, 4]}, dtype: uint16}
    outputs: {out: {dtype: uint16}}
  - name: same
    attrs: {name: {text: same}, dropped: null}
    inputs:
      x: {data: {kind: constant, value: 5}, dtype: uint64}
    outputs: {out: {dtype: uint64}}
  - name: linspace
    attrs: {name: {text: linspace}, dropped: null}
    inputs:
      x: {data: {kind: linspace, start: -1, end: 2}}
    outputs: {out: {dtype: fp32}}
  - name: waves
    attrs: {name: {text: waves}, dropped: null}
    inputs:
      x: {data: {kind: fillFloat32, offset: 1, scale: 2, sinStep: 0.1, cosStep: 0.2}}
    outputs: {out: {dtype: fp32}}
  - name: scalar
    attrs: {name: {text: scalar}, dropped: null}
    inputs:
      x: {shape: []}
    outputs: {out: {dtype: fp32}}
  - name: arithmetic
    attrs: {name: {text: arithmetic}, dropped: null}
    inputs:
      x: {shape: ["(n + 2) * 2 // 3 % 5", "2 ** 2 - n / 10", "ceilDiv(args.n, 4)"]}
    outputs: {out: {dtype: fp32}}
  - name: functions
    attrs: {name: {text: functions}, dropped: null}
    inputs:
      x: {shape: ["min(n, 2)", "max(1, floor(n / 4))", "ceil(n / 4)", "dtypeBytes(float16)"]}
    outputs: {out: {dtype: fp32}}
  - name: swept
    preset: edge
    args: {n: 4}
    sweep: {rows: [1, 2], dtype: [float32, bfloat16]}
    attrs: {name: rows * 10 + dtypeBytes(dtype), dropped: null}
    tunables: {unused: 2}
    tunableSpace: {unused: [2, 3]}
    inputs: {x: {shape: [rows, n], dtype: dtype}}
    outputs: {out: {shape: shapes.x, dtype: dtype, dist: empty}}
    bench:
      primary: true
      metrics:
        - {type: bandwidth, value: 2 * numel(shapes.x) * dtypeBytes(dtype)}
        - {type: gflops, value: "dim(shapes.x, 0) * rank(shapes.x) * attrs.name"}
    provenance: {source: a note}

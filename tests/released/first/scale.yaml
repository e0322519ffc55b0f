op: scale
reference: scale.py:reference
candidates:
  in_blocks:
    source: scale.py:in_blocks
    language: torch
    tunables: {block: 4096}
    tunableSpace: {block: [4096]}
defaults:
  attrs: {factor: 3}
  inputs: {x: {shape: [n], dtype: float32, dist: normal}}
  outputs: {out: {shape: [n], dtype: float32}}
cases:
  - {name: small, preset: smoke, vars: {n: 1024}}
  - {name: large, preset: model, vars: {n: 4096}}

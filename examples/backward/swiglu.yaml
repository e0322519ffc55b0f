# A backward pass: kbench run examples/backward
reference: swiglu.py:reference
candidates:
  in_place: {source: swiglu.py:in_place, clobbers: [gate, up]}
cases:
  - name: train
    sweep: {mode: [forward, backward, full]}
    pass: mode
    grad: [gate, up]
    inputs:
      gate: &activation {shape: [128, 2048], dtype: float32, dist: normal}
      up: *activation

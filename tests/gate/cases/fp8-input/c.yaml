op: fp8-input
reference: k.py:reference
candidates:
  ten_percent_off: k.py:ten_percent_off
cases:
  - name: c
    inputs:
      q: {shape: [4096], dtype: float8_e4m3fn, dist: normal}
    outputs: {out: {dtype: float32}}

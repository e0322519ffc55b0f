# Liger's forward writes the gradient over the logits, and its backward scales that.
reference: torch.nn.functional:cross_entropy
candidates:
  liger:
    source: liger_kernel.transformers.functional:liger_cross_entropy@triton
    clobbers: [input]
defaults:
  sweep: {mode: [forward, backward, full], dtype: [float32, bfloat16]}
  pass: mode
  grad: [input]
  inputs:
    input: {shape: [tokens, vocabulary], dtype: dtype, dist: normal, scale: 2}
    target: {shape: [tokens], dtype: int64, dist: randint, max: vocabulary - 1}
cases:
  - {name: small, preset: smoke, vars: {tokens: 24, vocabulary: 500}}
  - {name: llama, preset: model, vars: {tokens: 16384, vocabulary: 128256, dtype: bfloat16}}

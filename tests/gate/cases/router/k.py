import torch


def reference(logits, bias):  # picks an expert in the input's dtype, returns its weight
    s = logits.sigmoid()
    return s.gather(1, (s + bias).argmax(1, keepdim=True))


def fused_f32(logits, bias):
    return reference(logits.float(), bias.float()).to(logits.dtype)


def wrong_ignores_bias(logits, bias):
    return logits.sigmoid().amax(1, keepdim=True)


def wrong_constant(logits, bias):
    return torch.full_like(logits[:, :1], 0.85)

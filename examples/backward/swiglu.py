"""SwiGLU with a backward that recomputes the activation, and reuses its inputs' memory."""

import torch


def reference(gate, up):
    return torch.nn.functional.silu(gate) * up


class _InPlace(torch.autograd.Function):
    @staticmethod
    def forward(ctx, gate, up):
        ctx.save_for_backward(gate, up)
        return torch.nn.functional.silu(gate).mul_(up)

    @staticmethod
    def backward(ctx, grad_out):
        gate, up = ctx.saved_tensors
        grad_gate = torch.ops.aten.silu_backward(up.mul_(grad_out), gate)
        return grad_gate, torch.nn.functional.silu(gate, inplace=True).mul_(grad_out)


def in_place(gate, up):
    return _InPlace.apply(gate, up)

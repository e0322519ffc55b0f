"""Skip-layernorm for training: the Triton forward and backward kernels, joined by autograd."""

from collections.abc import Mapping
from typing import Any

import torch

from ..skip_layernorm.triton_kernel import skip_layernorm as forward
from .problem import COLUMN_SUMS, saving_dtypes
from .triton_kernel import backward


class _SkipLayerNorm(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: torch.Tensor,
        skip: torch.Tensor,
        gamma: torch.Tensor,
        beta: torch.Tensor | None,
        bias: torch.Tensor | None,
        epsilon: float,
        dtypes: Mapping[str, str],
        tunables: Mapping[str, int],
    ) -> tuple[torch.Tensor, torch.Tensor]:
        out, residual = torch.empty_like(x), torch.empty_like(x)
        mean, inv_std = (x.new_empty(x.shape[:-1], dtype=torch.float32) for _ in range(2))
        forward(x, skip, gamma, out, dtypes, beta, bias, residual, mean, inv_std, epsilon)
        ctx.save_for_backward(residual, gamma, mean, inv_std)
        ctx.set_materialize_grads(False)  # An unused residual must not cost a tensor of zeros.
        ctx.dtypes, ctx.tunables = dtypes, tunables
        return out, residual

    @staticmethod
    def backward(
        ctx: Any, grad_out: torch.Tensor | None, grad_residual: torch.Tensor | None
    ) -> tuple[torch.Tensor | None, ...]:
        residual, gamma, mean, inv_std = ctx.saved_tensors
        grad_x = torch.empty_like(residual)
        wanted = ctx.needs_input_grad[2 : 2 + len(COLUMN_SUMS)]
        grad_gamma, grad_beta, grad_bias = (torch.empty_like(gamma) if w else None for w in wanted)
        backward(
            torch.zeros_like(residual) if grad_out is None else grad_out.contiguous(),
            *(residual, gamma, mean, inv_std, grad_x, ctx.dtypes),
            None if grad_residual is None else grad_residual.contiguous(),
            *(grad_gamma, grad_beta, grad_bias),
            **ctx.tunables,
        )
        # Autograd itself sums the gradient of a skip that was broadcast.
        return grad_x, grad_x, grad_gamma, grad_beta, grad_bias, None, None, None


def skip_layernorm(
    x: torch.Tensor,
    skip: torch.Tensor,
    gamma: torch.Tensor,
    dtypes: Mapping[str, str],
    beta: torch.Tensor | None = None,
    bias: torch.Tensor | None = None,
    epsilon: float = 1e-12,
    VALUES_PER_THREAD: int = 16,
    MIN_WORKGROUP_SIZE: int = 256,
    MAX_WORKGROUP_SIZE: int = 512,
    MAX_WORKGROUPS: int = 4096,
    STAGES: int = 3,
) -> dict[str, torch.Tensor]:
    """The tunables are the backward's. The forward runs with its defaults."""
    tunables = {
        "VALUES_PER_THREAD": VALUES_PER_THREAD,
        "MIN_WORKGROUP_SIZE": MIN_WORKGROUP_SIZE,
        "MAX_WORKGROUP_SIZE": MAX_WORKGROUP_SIZE,
        "MAX_WORKGROUPS": MAX_WORKGROUPS,
        "STAGES": STAGES,
    }
    out, residual = _SkipLayerNorm.apply(  # type: ignore[no-untyped-call]
        x, skip, gamma, beta, bias, epsilon, saving_dtypes(dtypes), tunables
    )
    return {"out": out, "residual": residual} if "residual" in dtypes else {"out": out}

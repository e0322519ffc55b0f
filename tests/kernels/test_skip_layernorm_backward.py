"""Executes skip-layernorm's backward kernels, through their launchers and behind the forward."""

import pytest
import torch

from kernels.skip_layernorm.reference import skip_layernorm
from tests.kernels import rig
from tests.support import kbench, rows

F32, F16, BF16 = torch.float32, torch.float16, torch.bfloat16
ALL = ("grad_x", "grad_gamma", "grad_beta", "grad_bias")
EPSILON = 1e-5


@torch.enable_grad()
def reference(grad_out, residual, gamma, mean, inv_std, outputs, grad_residual=None):
    """Autograd of the forward reference, which finds the statistics for itself."""
    zeros = torch.zeros_like(gamma)
    leaves = [each.detach().requires_grad_() for each in (residual, gamma, zeros, zeros)]
    x, *vectors = leaves
    upstream = {"out": grad_out} | ({} if grad_residual is None else {"residual": grad_residual})
    results = skip_layernorm(x, torch.zeros_like(x), *vectors, EPSILON, tuple(upstream))
    gradients = torch.autograd.grad(list(results.values()), leaves, list(upstream.values()))
    return {name: each for name, each in zip(ALL, gradients, strict=True) if name in outputs}


def problem(dtype, shape, outputs=ALL, upstream=("grad_out", "grad_residual"), **options):
    generator = torch.Generator().manual_seed(0)

    def normal(*sizes):
        return torch.randn(*sizes, generator=generator)

    sums = normal(shape) * options.pop("scale", 1) + options.pop("offset", 0)
    inputs = {name: normal(shape) + 0.5 for name in upstream}
    inputs |= {"residual": sums, "gamma": normal(shape[-1]) + 1}
    inputs = {name: tensor.to(dtype) for name, tensor in inputs.items()}
    # As in the forward kernels, the statistics are those of the sums before they were rounded.
    _, inputs["mean"], inputs["inv_std"] = torch.native_layer_norm(
        sums, shape[-1:], None, None, EPSILON
    )
    return rig.Call(reference, inputs, {}, options, outputs)


# A small work-group makes a small problem take several tiles for each group, or several chunks.
SUITE = rig.Suite(
    "skip_layernorm_backward",
    "backward",
    {
        "many-tiles": problem(BF16, (131, 24), MAX_WORKGROUP_SIZE=32, scale=0.2, offset=3),
        "odd-chunks": problem(F32, (3, 301), ALL[:3], ("grad_out",), MAX_WORKGROUP_SIZE=32),
        "one-column": problem(F16, (5, 1), ALL[:2], MAX_WORKGROUP_SIZE=8),
        "no-rows": problem(BF16, (0, 24), MAX_WORKGROUP_SIZE=32),
    },
)


@pytest.mark.parametrize("name", SUITE.calls)
def test_opencl_kernel_for_a_gpu(name):
    SUITE.calls[name].check(SUITE.run("oclgrind-gpu", name))


@pytest.mark.parametrize(
    ("language", "cases"),
    [
        ("triton", ["bias-f32", "only-gamma-odd-f16", "no-rows"]),
        ("opencl", ["small-values-bias-bf16"]),
    ],
)
def test_forward_and_backward(language, cases):
    chosen = "--impl", language, *(f"--case={case}" for case in cases)
    found = rows(kbench("check", SUITE.op, *chosen, "--backend", "cpu", "--json"))
    own = {row["case"]: row["status"] for row in found if row["implementation"] == language}
    assert own == dict.fromkeys(cases, "checked")

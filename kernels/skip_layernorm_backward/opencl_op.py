"""Skip-layernorm for training: runs the OpenCL forward kernel, and returns its backward."""

from collections.abc import Callable, Mapping

import numpy as np
import pyopencl as cl
from pyopencl.array import Array

from ..skip_layernorm.opencl_kernel import skip_layernorm as forward
from .opencl_kernel import backward
from .problem import saving_dtypes


def skip_layernorm(
    queue: cl.CommandQueue,
    x: Array,
    skip: Array,
    gamma: Array,
    out: Array,
    dtypes: Mapping[str, str],
    beta: Array | None = None,
    bias: Array | None = None,
    residual: Array | None = None,
    epsilon: float = 1e-12,
    VALUES_PER_THREAD: int = 16,
    MIN_WORKGROUP_SIZE: int = 256,
    MAX_WORKGROUP_SIZE: int = 256,
    STREAM_STORES: bool = True,
) -> Callable[..., dict[str, Array]]:
    """The tunables are the backward's. The forward runs with its defaults."""
    if skip.shape != x.shape:
        raise NotImplementedError("does not differentiate with a skip that is broadcast")
    saving = saving_dtypes(dtypes)
    saved = Array(queue, x.shape, x.dtype) if residual is None else residual
    mean, inv_std = (Array(queue, x.shape[:-1], np.float32) for _ in range(2))
    forward(queue, x, skip, gamma, out, saving, beta, bias, saved, mean, inv_std, epsilon)

    def differentiate(
        grad_out: Array,
        grad_residual: Array | None = None,
        grad_x: Array | None = None,
        grad_gamma: Array | None = None,
        grad_beta: Array | None = None,
        grad_bias: Array | None = None,
    ) -> dict[str, Array]:
        if grad_x is None:
            grad_x = Array(queue, x.shape, x.dtype)
        backward(
            *(queue, grad_out, saved, gamma, mean, inv_std, grad_x, saving),
            *(grad_residual, grad_gamma, grad_beta, grad_bias),
            *(VALUES_PER_THREAD, MIN_WORKGROUP_SIZE, MAX_WORKGROUP_SIZE, STREAM_STORES),
        )
        return {"grad_skip": grad_x}

    return differentiate

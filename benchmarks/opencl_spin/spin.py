"""An OpenCL kernel whose time is in proportion to `steps`."""

from functools import cache
from typing import Any

import numpy as np
import pyopencl as cl
import torch

# No square is 2, even modulo 2³², but the compiler does not know that.
_SOURCE = """
kernel void spin(global const int *x, global int *out, uint steps) {
    uint value = *x;
    for (uint step = 0; step < steps; ++step) value *= value;
    *out = *x + (value == 2);
}
"""


def reference(x: torch.Tensor, steps: int) -> torch.Tensor:
    return x.clone()


def spin(queue: cl.CommandQueue, x: Any, out: Any, steps: int) -> None:
    _kernel(queue)(queue, (1,), None, x.data, out.data, np.uint32(steps))


@cache
def _kernel(queue: cl.CommandQueue) -> cl.Kernel:
    return cl.Kernel(cl.Program(queue.context, _SOURCE).build(["-w"]), "spin")

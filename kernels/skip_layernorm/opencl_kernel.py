"""Launches skip-layernorm through PyOpenCL, in the shape that suits the queue's device."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyopencl as cl
from pyopencl.array import Array

from ..common.defines import Define
from ..common.opencl import CACHED_BYTES, CPU_SHARE_BYTES, OpenClSource, is_cpu
from .problem import Problem, describe
from .tiling import ceil_div, choose_tiling

_HERE = Path(__file__).parent
_GPU_SOURCE = OpenClSource(
    _HERE / "elements.cl", _HERE / "gpu_rows.cl", _HERE / "skip_layernorm_gpu.cl"
)
_CPU_SOURCE = OpenClSource(
    _HERE.parent / "common/cpu.cl",
    _HERE / "elements.cl",
    _HERE / "cpu_access.cl",
    _HERE / "skip_layernorm_cpu.cl",
)

_MAX_GRID_WIDTH = 1 << 21  # some drivers count the items along an axis in 32 bits
_CPU_VECTOR = 8


@dataclass(frozen=True)
class _Launch:
    source: OpenClSource
    constants: Mapping[str, Define]
    global_size: tuple[int, ...]
    local_size: tuple[int, ...]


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
    mean: Array | None = None,
    inv_std: Array | None = None,
    epsilon: float = 1e-12,
    VALUES_PER_THREAD: int = 16,
    MIN_WORKGROUP_SIZE: int = 128,
    MAX_WORKGROUP_SIZE: int = 256,
    STREAM_STORES: bool = True,
) -> None:
    """STREAM_STORES tunes the CPU's shape, whose work-groups have one item; the rest, the GPU's."""
    problem = describe(x, skip, (gamma, beta, bias), dtypes)
    if problem.is_empty:
        return
    if is_cpu(queue):
        launch = _cpu_launch(problem, STREAM_STORES)
    else:
        max_items = min(MAX_WORKGROUP_SIZE, queue.device.max_work_group_size)
        launch = _gpu_launch(problem, VALUES_PER_THREAD, MIN_WORKGROUP_SIZE, max_items)
    defines = {problem.dtype.upper(): 1, **problem.constants, **launch.constants}
    tensors = x, skip, gamma, beta, bias, out, residual, mean, inv_std
    launch.source.kernel(queue, "skip_layernorm", **defines)(
        queue,
        launch.global_size,
        launch.local_size,
        *(None if tensor is None else tensor.data for tensor in tensors),
        *(np.int64(problem.rows), np.int64(problem.skip_rows), np.float32(epsilon)),
    )


def _cpu_launch(problem: Problem, stream_stores: bool) -> _Launch:
    rows = ceil_div(CPU_SHARE_BYTES, problem.hidden * problem.item_bytes)
    is_large = problem.rows * problem.hidden * problem.item_bytes > CACHED_BYTES
    constants = {"VECTOR": _CPU_VECTOR, "ROWS": rows, "STREAM": stream_stores and is_large}
    return _Launch(_CPU_SOURCE, constants, (ceil_div(problem.rows, rows),), (1,))


def _gpu_launch(problem: Problem, values_per_item: int, min_items: int, max_items: int) -> _Launch:
    tiling = choose_tiling(
        problem.hidden, problem.item_bytes, values_per_item, min_items, max_items
    )
    groups = ceil_div(problem.rows, tiling.rows)
    folds = ceil_div(groups, _MAX_GRID_WIDTH)
    global_size = ceil_div(groups, folds) * tiling.threads, folds
    constants: dict[str, Define] = {**tiling.constants, "SUMS": "float2"}
    return _Launch(_GPU_SOURCE, constants, global_size, (tiling.threads, 1))

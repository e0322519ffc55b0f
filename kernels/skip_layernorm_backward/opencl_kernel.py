"""Launches skip-layernorm's backward pass through PyOpenCL, in the shape that suits the device."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyopencl as cl
from pyopencl.array import Array

from ..common.defines import Define
from ..common.opencl import CACHED_BYTES, CPU_SHARE_BYTES, OpenClSource, is_cpu
from ..skip_layernorm.tiling import Tiling, ceil_div
from .problem import COLUMN_SUMS, Problem, describe
from .tiling import choose_tiling, count_parts

_HERE = Path(__file__).parent
_FORWARD = _HERE.parent / "skip_layernorm"
_GPU_SOURCE = OpenClSource(
    _FORWARD / "elements.cl", _FORWARD / "gpu_rows.cl", _HERE / "formulas.cl", _HERE / "gpu.cl"
)
_CPU_SOURCE = OpenClSource(
    *(_HERE.parent / "common/cpu.cl", _FORWARD / "elements.cl", _FORWARD / "cpu_access.cl"),
    *(_HERE / "formulas.cl", _HERE / "cpu.cl"),
)

_CPU_VECTOR = 8
_CPU_PARTS_PER_CORE = 8  # enough to balance the cores, and few enough to add up quickly
_CPU_COLUMNS = 1024
_GPU_COLUMNS = 8

_Grid = tuple[tuple[int, ...], tuple[int, ...]]  # the global size, then the local one


@dataclass(frozen=True)
class _Launch:
    source: OpenClSource
    constants: Mapping[str, Define]
    parts: int
    differentiate: _Grid
    sum_parts: _Grid
    sum_wide_rows: _Grid | None = None


def backward(
    queue: cl.CommandQueue,
    grad_out: Array,
    residual: Array,
    gamma: Array,
    mean: Array,
    inv_std: Array,
    grad_x: Array,
    dtypes: Mapping[str, str],
    grad_residual: Array | None = None,
    grad_gamma: Array | None = None,
    grad_beta: Array | None = None,
    grad_bias: Array | None = None,
    VALUES_PER_THREAD: int = 16,
    MIN_WORKGROUP_SIZE: int = 256,
    MAX_WORKGROUP_SIZE: int = 256,
    STREAM_STORES: bool = True,
) -> None:
    """Writes grad_x, and those of grad_gamma, grad_beta and grad_bias that are given.

    STREAM_STORES tunes the CPU's shape, whose work-groups have one item; the rest, the GPU's.
    """
    sums = dict(zip(COLUMN_SUMS, (grad_gamma, grad_beta, grad_bias), strict=True))
    problem = describe(residual, dtypes["residual"], grad_residual=grad_residual, **sums)
    if not problem.hidden:
        return
    processors = queue.device.max_compute_units
    if is_cpu(queue):
        launch = _cpu_launch(problem, processors, STREAM_STORES)
    else:
        max_items = min(MAX_WORKGROUP_SIZE, queue.device.max_work_group_size)
        tiling = choose_tiling(problem, VALUES_PER_THREAD, MIN_WORKGROUP_SIZE, max_items)
        launch = _gpu_launch(problem, processors, tiling)
    defines = {problem.dtype.upper(): 1, **problem.constants, **launch.constants}

    def enqueue(name: str, grid: _Grid, *arguments: object) -> None:
        unwrapped = (each.data if isinstance(each, Array) else each for each in arguments)
        launch.source.kernel(queue, name, **defines)(queue, *grid, *unwrapped)

    partials = _floats(queue, max(launch.parts, 1) * len(COLUMN_SUMS) * problem.hidden)
    if problem.rows:
        row_sums = None
        if launch.sum_wide_rows:
            row_sums = _floats(queue, 4 * problem.rows)
            enqueue(
                "sum_wide_rows", launch.sum_wide_rows, grad_out, residual, gamma, mean, row_sums
            )
        inputs = grad_out, grad_residual, residual, gamma, mean, inv_std, row_sums
        enqueue(
            "differentiate", launch.differentiate, *inputs, grad_x, partials, np.int64(problem.rows)
        )
    if problem.has_column_sums:
        enqueue("sum_parts", launch.sum_parts, partials, *sums.values(), np.int32(launch.parts))


def _floats(queue: cl.CommandQueue, count: int) -> cl.Buffer:
    return cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 4 * count)


def _cpu_launch(problem: Problem, cores: int, stream_stores: bool) -> _Launch:
    nbytes = problem.rows * problem.hidden * problem.item_bytes
    parts = min(problem.rows, ceil_div(nbytes, CPU_SHARE_BYTES), cores * _CPU_PARTS_PER_CORE)
    streams = stream_stores and nbytes > CACHED_BYTES
    constants = {"VECTOR": _CPU_VECTOR, "COLUMNS": _CPU_COLUMNS, "STREAM": streams}
    items = ceil_div(problem.hidden, _CPU_COLUMNS)
    return _Launch(_CPU_SOURCE, constants, parts, ((parts,), (1,)), ((items,), (1,)))


def _gpu_launch(problem: Problem, processors: int, tiling: Tiling) -> _Launch:
    items, row_packs = tiling.threads, problem.hidden // tiling.vector
    chunks = ceil_div(row_packs, tiling.lanes * tiling.packs)
    parts = count_parts(ceil_div(problem.rows, tiling.rows), chunks, items, processors)
    columns = min(_GPU_COLUMNS, items)
    return _Launch(
        _GPU_SOURCE,
        {**tiling.constants, "SUMS": "float4", "COLUMNS": columns, "SHARERS": items // columns},
        parts,
        differentiate=((parts * items, chunks), (items, 1)),
        sum_parts=((ceil_div(row_packs, columns) * items, len(COLUMN_SUMS)), (items, 1)),
        sum_wide_rows=((problem.rows * tiling.lanes,), (tiling.lanes,)) if chunks > 1 else None,
    )

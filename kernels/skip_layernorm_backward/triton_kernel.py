"""Skip-layernorm's backward pass in Triton. problem.py has the formulas.

A program takes tiles of ROWS whole rows in turn, so grad_out and the residual are read once and
grad_x is written once. The next tiles are copied to shared memory meanwhile. Its column sums stay
in registers as float32, and a second kernel adds up the programs' in a fixed order.

A row wider than CHUNK is read twice: one more kernel sums it first, and programs then own a chunk.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
import triton
import triton.language as tl

from ..skip_layernorm.tiling import ceil_div, ceil_power_of_two
from .problem import COLUMN_SUMS, Problem, describe
from .tiling import RESIDENT_THREADS, choose_tiling, count_parts, values_that_fit

# Left alone, ptxas takes so many registers that only half of the programs are resident.
_REGISTER_LIMIT = {} if torch.version.hip else {"maxnreg": (64 << 10) // RESIDENT_THREADS}
_SPARE_SHARED_BYTES = 8 << 10  # for the reductions
_PARTIALS_TILE = 8192


@dataclass(frozen=True)
class _Tile:
    rows: int
    chunk: int  # columns
    spread: int  # rows that the threads cover with one access each
    warps: int


@triton.jit
def _add_triples(
    a: tl.tensor, b: tl.tensor, c: tl.tensor, d: tl.tensor, e: tl.tensor, f: tl.tensor
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    return a + d, b + e, c + f


@triton.jit
def _sum_rows(distance: tl.tensor, weighted: tl.tensor) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """One reduction of three values, so that their shuffles overlap."""
    a, b, c = tl.reduce((distance, weighted, weighted * distance), 1, _add_triples)
    return a[:, None], b[:, None], c[:, None]


@triton.jit
def _fold(tile: tl.tensor, SPREAD: tl.constexpr) -> tl.tensor:
    """Adds up the rows that one thread holds, which saves registers. Threads span SPREAD rows."""
    if tile.shape[0] > SPREAD:
        tile = tl.sum(tl.reshape(tile, (tile.shape[0] // SPREAD, SPREAD, tile.shape[1])), 0)
    return tile


@triton.jit
def _sum_wide_rows(
    grad_out: tl.tensor,
    residual: tl.tensor,
    gamma: tl.tensor,
    mean: tl.tensor,
    row_sums: tl.tensor,
    HIDDEN: tl.constexpr,
    CHUNK: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64)
    centre = tl.load(mean + row)
    distances = tl.zeros((CHUNK,), tl.float32)
    weights = tl.zeros((CHUNK,), tl.float32)
    products = tl.zeros((CHUNK,), tl.float32)
    for start in range(0, HIDDEN, CHUNK):
        columns = start + tl.arange(0, CHUNK)
        inside = columns < HIDDEN
        saved = tl.load(residual + row * HIDDEN + columns, inside, other=0.0).to(tl.float32)
        weighted = tl.load(grad_out + row * HIDDEN + columns, inside, other=0.0).to(tl.float32)
        weighted *= tl.load(gamma + columns, inside, other=0.0).to(tl.float32)
        distance = tl.where(inside, saved - centre, 0.0)
        distances += distance
        weights += weighted
        products += weighted * distance
    tl.store(row_sums + 3 * row, tl.sum(distances))
    tl.store(row_sums + 3 * row + 1, tl.sum(weights))
    tl.store(row_sums + 3 * row + 2, tl.sum(products))


@triton.jit(do_not_specialize=["rows"])
def _differentiate(
    grad_out: tl.tensor,
    grad_residual: tl.tensor,
    residual: tl.tensor,
    gamma: tl.tensor,
    mean: tl.tensor,
    inv_std: tl.tensor,
    row_sums: tl.tensor,
    grad_x: tl.tensor,
    partials: tl.tensor,
    rows: tl.tensor,
    HIDDEN: tl.constexpr,
    CHUNK: tl.constexpr,
    ROWS: tl.constexpr,
    SPREAD: tl.constexpr,
    STAGES: tl.constexpr,
    HAS_GRAD_RESIDUAL: tl.constexpr,
    HAS_GRAD_GAMMA: tl.constexpr,
    HAS_GRAD_BETA: tl.constexpr,
    HAS_GRAD_BIAS: tl.constexpr,
) -> None:
    part = tl.program_id(0)
    columns = tl.arange(0, CHUNK)[None, :]
    if HIDDEN > CHUNK:
        columns += tl.program_id(1) * CHUNK
    inside = columns < HIDDEN
    # Loaded as a single row, gamma would impose a narrower layout on the whole loop.
    weights = tl.load(gamma + tl.broadcast_to(columns, (ROWS, CHUNK)), inside, other=0.0)
    for_gamma = tl.zeros((SPREAD, CHUNK), tl.float32)
    for_beta = tl.zeros((SPREAD, CHUNK), tl.float32)
    for_bias = tl.zeros((SPREAD, CHUNK), tl.float32)

    for tile in tl.range(part, (rows - 1) // ROWS + 1, tl.num_programs(0), num_stages=STAGES):
        row = tile.to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
        # A row past the end loads zeros, and so adds nothing to the column sums.
        exists = row < rows
        at, mask = row * HIDDEN + columns, exists & inside
        upstream = tl.load(grad_out + at, mask, other=0.0).to(tl.float32)
        saved = tl.load(residual + at, mask, other=0.0).to(tl.float32)
        centre = tl.load(mean + row, exists, other=0.0)
        scale = tl.load(inv_std + row, exists, other=0.0)

        distance = tl.where(inside, saved - centre, 0.0)
        weighted = upstream * weights.to(tl.float32)
        if HIDDEN > CHUNK:
            distances = tl.load(row_sums + 3 * row, exists, other=0.0)
            total = tl.load(row_sums + 3 * row + 1, exists, other=0.0)
            products = tl.load(row_sums + 3 * row + 2, exists, other=0.0)
        else:
            distances, total, products = _sum_rows(distance, weighted)
        error = distances / HIDDEN
        slope = (products - error * total) * scale / HIDDEN
        normal = (distance - error) * scale
        gradient = (weighted - total / HIDDEN - normal * slope) * scale
        if HIDDEN == 1:  # It is zero, but a fused multiply-add would leave a rounding error.
            gradient = tl.zeros_like(gradient)
        if HAS_GRAD_RESIDUAL:
            gradient += tl.load(grad_residual + at, mask, other=0.0).to(tl.float32)
        tl.store(grad_x + at, gradient, mask)
        for_gamma += _fold(upstream * normal, SPREAD)
        for_beta += _fold(upstream, SPREAD)
        for_bias += _fold(gradient, SPREAD)

    own = part.to(tl.int64) * 3 * HIDDEN + columns
    if HAS_GRAD_GAMMA:
        tl.store(partials + own, tl.sum(for_gamma, 0, keep_dims=True), inside)
    if HAS_GRAD_BETA:
        tl.store(partials + own + HIDDEN, tl.sum(for_beta, 0, keep_dims=True), inside)
    if HAS_GRAD_BIAS:
        tl.store(partials + own + 2 * HIDDEN, tl.sum(for_bias, 0, keep_dims=True), inside)


@triton.jit(do_not_specialize=["parts"])
def _sum_parts(
    partials: tl.tensor,
    grad_gamma: tl.tensor,
    grad_beta: tl.tensor,
    grad_bias: tl.tensor,
    parts: tl.tensor,
    HIDDEN: tl.constexpr,
    PARTS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """One tile holds every part, so that the kernel waits for memory only once."""
    columns = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)
    part = tl.arange(0, PARTS)[:, None]
    inside = columns < HIDDEN
    first = partials + part.to(tl.int64) * 3 * HIDDEN + columns[None, :]
    mask = (part < parts) & inside[None, :]
    targets = grad_gamma, grad_beta, grad_bias
    for index in tl.static_range(3):
        if targets[index] is not None:  # noqa: SIM102  (Triton decides this one as it compiles)
            if tl.program_id(1) == index:
                values = tl.load(first + index * HIDDEN, mask, other=0.0)
                tl.store(targets[index] + columns, tl.sum(values, 0), inside)


def backward(
    grad_out: torch.Tensor,
    residual: torch.Tensor,
    gamma: torch.Tensor,
    mean: torch.Tensor,
    inv_std: torch.Tensor,
    grad_x: torch.Tensor,
    dtypes: Mapping[str, str],
    grad_residual: torch.Tensor | None = None,
    grad_gamma: torch.Tensor | None = None,
    grad_beta: torch.Tensor | None = None,
    grad_bias: torch.Tensor | None = None,
    VALUES_PER_THREAD: int = 16,
    MIN_WORKGROUP_SIZE: int = 256,
    MAX_WORKGROUP_SIZE: int = 512,
    MAX_WORKGROUPS: int = 4096,
    STAGES: int = 3,
) -> None:
    """Writes grad_x, and those of grad_gamma, grad_beta and grad_bias that are given."""
    sums = dict(zip(COLUMN_SUMS, (grad_gamma, grad_beta, grad_bias), strict=True))
    problem = describe(residual, dtypes["residual"], grad_residual=grad_residual, **sums)
    rows, hidden = problem.rows, problem.hidden
    if not hidden:
        return
    device = torch.cuda.get_device_properties(residual.device)
    tile = _choose_tile(
        problem, device.warp_size, VALUES_PER_THREAD, MIN_WORKGROUP_SIZE, MAX_WORKGROUP_SIZE
    )
    chunks = ceil_div(hidden, tile.chunk)
    most = min(ceil_div(rows, tile.rows), max(1, MAX_WORKGROUPS // chunks))
    parts = count_parts(most, chunks, tile.warps * device.warp_size, device.multi_processor_count)
    partials = mean.new_empty((max(parts, 1), len(COLUMN_SUMS), hidden))

    if rows:
        row_sums = None
        if chunks > 1:
            row_sums = mean.new_empty((rows, 3))
            _sum_wide_rows[(rows,)](
                *(grad_out, residual, gamma, mean, row_sums),
                hidden,
                tile.chunk,
                num_warps=tile.warps,
            )
        _differentiate[(parts, chunks)](
            *(grad_out, grad_residual, residual, gamma, mean, inv_std, row_sums),
            *(grad_x, partials, rows),
            **problem.constants,
            CHUNK=tile.chunk,
            ROWS=tile.rows,
            SPREAD=tile.spread,
            STAGES=_stages_that_fit(STAGES, problem, tile.rows * tile.chunk, device),
            num_warps=tile.warps,
            **_REGISTER_LIMIT,
        )
    if problem.has_column_sums:
        padded = ceil_power_of_two(max(parts, 1))
        columns = min(max(1, _PARTIALS_TILE // padded), ceil_power_of_two(hidden))
        _sum_parts[(ceil_div(hidden, columns), len(COLUMN_SUMS))](
            partials, *sums.values(), parts, hidden, padded, columns, num_warps=8
        )


def _choose_tile(
    problem: Problem, warp_size: int, values_per_thread: int, min_threads: int, max_threads: int
) -> _Tile:
    max_threads = min(max(max_threads, warp_size), RESIDENT_THREADS)
    tiling = choose_tiling(problem, values_per_thread, min_threads, max_threads)
    chunk = ceil_power_of_two(tiling.lanes * tiling.packs * tiling.vector)
    # Triton lays the tile out itself, so narrow rows can be stacked until each thread is busy.
    values = ceil_power_of_two(values_that_fit(problem, values_per_thread))
    rows = max(tiling.rows, tiling.threads * values // chunk)
    rows = min(rows, ceil_power_of_two(max(problem.rows, 1)))
    spread = min(rows, max(1, tiling.threads * tiling.vector // chunk))
    return _Tile(rows, chunk, spread, warps=max(1, tiling.threads // warp_size))


def _stages_that_fit(wanted: int, problem: Problem, tile_values: int, device: Any) -> int:
    """Each stage but one holds a tile of every large input: in shared memory on NVIDIA."""
    if torch.version.hip:
        return min(wanted, 2)
    limit: int = device.shared_memory_per_block_optin
    inputs = 3 if "grad_residual" in problem.tensors else 2
    stage_bytes = inputs * tile_values * problem.item_bytes
    return min(wanted, 1 + (limit - _SPARE_SHARED_BYTES) // stage_bytes)

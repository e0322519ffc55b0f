"""Attention for heads too wide for a row tile's output to stay in registers.

A fused kernel would have to cut the output into column slices and repeat q·k for each: at head
dimension 1024 in slices of 256, two and a half times the matrix work. But a wide head makes the
weights small beside the other tensors (half the size of q, for 512 keys of dimension 1024). So they
go through memory once, in the inputs' dtype, between two plain matrix products that repeat nothing.

The softmax needs no pass of its own. `weigh` takes each tile's exponentials against that tile's
own peak, and `gather` rescales its sums from one tile's peak to the next.

`gather` must not rescale the weights instead. They would reach the product through registers, which
ptxas before CUDA 13.3 overwrites while an H100's wgmma still reads them (triton-lang/triton#9433).
"""

import torch
import triton
import triton.language as tl

from .problem import Problem, ceil_div
from .triton_softmax import (
    computed_zeros,
    exponentials,
    finite,
    key_limits,
    load_mask,
    load_tile,
    mask_rows,
    masked_scores,
    normalise,
    score_arguments,
    shared_arguments,
    store_tile,
)
from .triton_tiles import Plan

WORKSPACE_BYTES = 1 << 30  # of weights; a larger problem takes several rounds
# Sums are kept in units of a tile's peak, and would overflow in a tile far below the row's peak.
# So no tile counts for less than this: far too little to show, yet values up to 1e13 stay finite.
LEAST_UNIT = tl.constexpr(2.0**-64)


def launch(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    mask: torch.Tensor | None,
    out: torch.Tensor,
    problem: Problem,
    plan: Plan,
) -> None:
    tiles = plan.tiles
    row_tiles = plan.slabs * plan.row_tiles
    key_tiles = ceil_div(problem.visible_keys, tiles.keys)
    row_tile_bytes = key_tiles * tiles.rows * tiles.keys * q.element_size()
    per_round = max(1, min(row_tiles, WORKSPACE_BYTES // row_tile_bytes))
    weights = q.new_empty((per_round, key_tiles, tiles.rows, tiles.keys))
    peaks = q.new_empty((per_round, key_tiles, tiles.rows), dtype=torch.float32)
    totals = torch.empty_like(peaks)
    scoring = score_arguments(problem, plan, mask)
    shared = shared_arguments(problem, plan) | {
        "key_tiles": key_tiles,
        "DEPTH": tiles.depth,
        "RAGGED": problem.keys % tiles.keys != 0,
    }
    for first in range(0, row_tiles, per_round):
        count = min(per_round, row_tiles - first)
        weigh[(count * key_tiles,)](
            q, k, weights, peaks, totals, first, DIM=problem.dim, **scoring, **shared
        )
        gather[(count * ceil_div(problem.value_dim, tiles.keys),)](
            v, weights, peaks, totals, out, first, scoring["to_log2"],
            VALUE_DIM=problem.value_dim, **shared,
        )  # fmt: skip


@triton.jit(do_not_specialize=["first_tile", "key_tiles", "slabs_per_key_head"])
def weigh(
    q: tl.tensor,
    k: tl.tensor,
    weights: tl.tensor,
    peaks: tl.tensor,
    totals: tl.tensor,
    first_tile: tl.tensor,
    mask: tl.tensor,
    scale: tl.tensor,
    to_log2: tl.tensor,
    key_tiles: tl.tensor,
    slab_rows: tl.tensor,
    slabs_per_key_head: tl.tensor,
    heads: tl.tensor,
    heads_per_slab: tl.tensor,
    queries: tl.tensor,
    keys: tl.tensor,
    mask_batch_stride: tl.tensor,
    mask_head_stride: tl.tensor,
    mask_query_stride: tl.tensor,
    mask_key_stride: tl.tensor,
    DIM: tl.constexpr,
    ROWS: tl.constexpr,
    KEYS: tl.constexpr,
    DEPTH: tl.constexpr,
    CAUSAL: tl.constexpr,
    PACKED: tl.constexpr,
    RAGGED: tl.constexpr,
    MASK_PER_ROW: tl.constexpr,
    FOLDED: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    """A program owns one tile of weights, with its rows' peaks and sums."""
    program, row_tiles = tl.program_id(0), tl.cdiv(slab_rows, ROWS)
    tile = first_tile + program // key_tiles
    slab, first_row = (tile // row_tiles).to(tl.int64), tile % row_tiles * ROWS
    first_key = program % key_tiles * KEYS
    _, stop = key_limits(first_row, queries, keys, ROWS, CAUSAL, PACKED)
    if first_key >= stop:
        return

    q += (slab * slab_rows + first_row) * DIM
    k += (slab // slabs_per_key_head * keys + first_key) * DIM
    scores = tl.zeros((ROWS, KEYS), tl.float32)
    for d in tl.range(0, DIM, DEPTH):
        q_tile = load_tile(q + d, slab_rows - first_row, DIM - d, DIM, ROWS, DEPTH, True)
        k_tile = load_tile(k + d, keys - first_key, DIM - d, DIM, KEYS, DEPTH, RAGGED)
        scores = tl.dot(q_tile, k_tile.T, scores, input_precision=PRECISION)

    row = tl.minimum(first_row + tl.arange(0, ROWS), slab_rows - 1)
    query = row % queries if PACKED else row
    given = None
    if mask is not None:
        mask = mask_rows(
            mask, slab * heads_per_slab, row, heads, queries,
            mask_batch_stride, mask_head_stride, mask_query_stride, MASK_PER_ROW,
        )  # fmt: skip
        given = load_mask(mask, mask_key_stride, first_key, keys, KEYS, RAGGED)
    scores = masked_scores(
        scores, given, query, first_key, keys, scale, FOLDED, CAUSAL, CAUSAL or RAGGED
    )
    peak = tl.max(scores, 1)
    tile_weights = exponentials(scores, finite(peak), to_log2, FOLDED)
    at = program.to(tl.int64) * ROWS
    tl.store(peaks + at + tl.arange(0, ROWS), peak)
    tl.store(totals + at + tl.arange(0, ROWS), tl.sum(tile_weights, 1))
    store_tile(weights + at * KEYS, tile_weights, ROWS, KEYS, KEYS)


@triton.jit
def _row_peak_and_total(
    peaks: tl.tensor, totals: tl.tensor, tiles: tl.tensor, to_log2: tl.tensor, ROWS: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    peak = tl.full((ROWS,), -float("inf"), tl.float32)
    total = tl.zeros((ROWS,), tl.float32)
    for tile in tl.range(0, tiles):
        at = tile * ROWS + tl.arange(0, ROWS)
        tile_peak, tile_total = tl.load(peaks + at), tl.load(totals + at)
        new_peak = tl.maximum(peak, tile_peak)
        shift = finite(new_peak)
        total *= tl.exp2((peak - shift) * to_log2)
        total += tile_total * tl.exp2((tile_peak - shift) * to_log2)
        peak = new_peak
    return finite(peak), total


@triton.jit
def _unit(peaks: tl.tensor, tile: tl.tensor, peak: tl.tensor, to_log2: tl.tensor) -> tl.tensor:
    """What a weight of 1 in this tile is worth beside the row's peak."""
    tile_peak = tl.load(peaks + tile * peak.shape[0] + tl.arange(0, peak.shape[0]))
    return tl.maximum(tl.exp2((tile_peak - peak) * to_log2), LEAST_UNIT)


@triton.jit(do_not_specialize=["first_tile", "key_tiles", "slabs_per_key_head"])
def gather(
    v: tl.tensor,
    weights: tl.tensor,
    peaks: tl.tensor,
    totals: tl.tensor,
    out: tl.tensor,
    first_tile: tl.tensor,
    to_log2: tl.tensor,
    key_tiles: tl.tensor,
    slab_rows: tl.tensor,
    slabs_per_key_head: tl.tensor,
    queries: tl.tensor,
    keys: tl.tensor,
    VALUE_DIM: tl.constexpr,
    ROWS: tl.constexpr,
    KEYS: tl.constexpr,
    DEPTH: tl.constexpr,
    CAUSAL: tl.constexpr,
    PACKED: tl.constexpr,
    RAGGED: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    """A program owns a tile of the output, as wide as a tile of weights.

    Neighbouring programs take the same rows, so all but one find the weights in the cache.
    """
    column_tiles, row_tiles = tl.cdiv(VALUE_DIM, KEYS), tl.cdiv(slab_rows, ROWS)
    place, first_column = tl.program_id(0) // column_tiles, tl.program_id(0) % column_tiles * KEYS
    tile = first_tile + place
    slab, first_row = (tile // row_tiles).to(tl.int64), tile % row_tiles * ROWS
    _, stop = key_limits(first_row, queries, keys, ROWS, CAUSAL, PACKED)
    at, tiles = place.to(tl.int64) * key_tiles * ROWS, tl.cdiv(stop, KEYS)
    peaks += at
    peak, total = _row_peak_and_total(peaks, totals + at, tiles, to_log2, ROWS)

    key_row, columns_left = slab // slabs_per_key_head * keys, VALUE_DIM - first_column
    weighted = computed_zeros(first_row + tl.arange(0, ROWS), KEYS)
    for first_key in tl.range(0, stop, DEPTH):
        key_tile = first_key // KEYS
        corner = weights + (at + key_tile * ROWS) * KEYS + tl.multiple_of(first_key % KEYS, DEPTH)
        part = load_tile(corner, ROWS, DEPTH, KEYS, ROWS, DEPTH, False)
        v_tile = load_tile(
            v + (key_row + first_key) * VALUE_DIM + first_column, keys - first_key, columns_left,
            VALUE_DIM, DEPTH, KEYS, RAGGED,
        )  # fmt: skip
        weighted = tl.dot(part, v_tile, weighted, input_precision=PRECISION)
        # After the product, a rescaling waits for it once in a tile, and not in every step.
        if (first_key % KEYS == KEYS - DEPTH) & (key_tile + 1 < tiles):
            unit = _unit(peaks, key_tile, peak, to_log2)
            weighted *= (unit / _unit(peaks, key_tile + 1, peak, to_log2))[:, None]

    total /= _unit(peaks, tiles - 1, peak, to_log2)
    out += (slab * slab_rows + first_row) * VALUE_DIM + first_column
    store_tile(out, normalise(weighted, total), slab_rows - first_row, columns_left, VALUE_DIM)

"""Attention in one pass over the keys, for heads narrow enough to stay in registers.

A program owns a tile of query rows. It streams keys and values through shared memory, and keeps
for each row the highest score so far, the sum of weights and the weighted sum of values, rescaling
both sums when the peak rises. The scores never reach memory: q and out move once, and k and v once
for each row tile, mostly from the cache.

When row tiles are too few to fill the device, as in decoding, the keys are split between programs
too, and a second kernel merges their sums.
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
from .triton_tiles import Plan, padded

MAX_SPLITS = 64
MIN_SPLIT_KEYS = 256  # fewer would not pay for filling the pipeline and merging
CACHED_BYTES = 16 << 20  # of keys and values that programs running together may share
MERGED_ELEMENTS = 4096  # by one program


def launch(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    mask: torch.Tensor | None,
    out: torch.Tensor,
    problem: Problem,
    plan: Plan,
) -> None:
    split_keys = _keys_per_split(problem, plan)
    splits = ceil_div(problem.visible_keys, split_keys)
    rows = plan.slabs * plan.slab_rows
    sums, peaks, totals = out, None, None
    if splits > 1:
        sums = q.new_empty((splits, rows, problem.value_dim), dtype=torch.float32)
        peaks = q.new_empty((splits, rows), dtype=torch.float32)
        totals = torch.empty_like(peaks)
    scoring = score_arguments(problem, plan, mask)
    key_head_bytes = problem.keys * (problem.dim + problem.value_dim) * q.element_size()
    cached_slabs = CACHED_BYTES // key_head_bytes * problem.group // plan.heads_per_slab
    attend[(plan.slabs * plan.row_tiles, splits)](
        q,
        k,
        v,
        sums,
        peaks,
        totals,
        slabs=plan.slabs,
        band_slabs=max(1, min(cached_slabs, plan.slabs)),
        split_tiles=split_keys // plan.tiles.keys,
        DIM=problem.dim,
        VALUE_DIM=problem.value_dim,
        PADDED_DIM=padded(problem.dim),
        PADDED_VALUE_DIM=padded(problem.value_dim),
        RAGGED=problem.keys % plan.tiles.keys != 0,
        **scoring,
        **shared_arguments(problem, plan),
    )
    if splits > 1:
        padded_splits, columns = 1 << (splits - 1).bit_length(), padded(problem.value_dim)
        merged_rows = max(1, MERGED_ELEMENTS // (padded_splits * columns))
        merge_splits[(ceil_div(rows, merged_rows),)](
            sums,
            peaks,
            totals,
            out,
            rows,
            splits,
            scoring["to_log2"],
            VALUE_DIM=problem.value_dim,
            PADDED_VALUE_DIM=columns,
            SPLITS=padded_splits,
            ROWS=merged_rows,
            enable_fp_fusion=True,
        )


def _keys_per_split(problem: Problem, plan: Plan) -> int:
    """Aim at one program to a processor, or four of the small ones that mostly wait for memory."""
    wanted = plan.processors * (4 if plan.tiles.rows <= 32 else 1)
    splits = min(
        wanted // (plan.slabs * plan.row_tiles), problem.visible_keys // MIN_SPLIT_KEYS, MAX_SPLITS
    )
    return ceil_div(problem.visible_keys, max(1, splits) * plan.tiles.keys) * plan.tiles.keys


@triton.jit
def _own_tile(
    slabs: tl.tensor, band_slabs: tl.tensor, row_tiles: tl.tensor, CAUSAL: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """This program's slab and row tile.

    Late causal rows see the most keys. They go first, so that short programs fill the launch's
    tail, within bands of as many slabs as keep their keys in the cache.
    """
    program = tl.program_id(0)
    if CAUSAL:
        first_slab = program // (band_slabs * row_tiles) * band_slabs
        width = tl.minimum(band_slabs, slabs - first_slab)
        place = program - first_slab * row_tiles
        slab, row_tile = first_slab + place % width, row_tiles - 1 - place // width
    else:
        slab, row_tile = program // row_tiles, program % row_tiles
    return slab, row_tile


@triton.jit(do_not_specialize=["slabs", "band_slabs", "split_tiles", "slabs_per_key_head"])
def attend(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    out: tl.tensor,
    peaks: tl.tensor,
    totals: tl.tensor,
    mask: tl.tensor,
    scale: tl.tensor,
    to_log2: tl.tensor,
    slabs: tl.tensor,
    band_slabs: tl.tensor,
    split_tiles: tl.tensor,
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
    VALUE_DIM: tl.constexpr,
    PADDED_DIM: tl.constexpr,
    PADDED_VALUE_DIM: tl.constexpr,
    ROWS: tl.constexpr,
    KEYS: tl.constexpr,
    CAUSAL: tl.constexpr,
    PACKED: tl.constexpr,
    RAGGED: tl.constexpr,
    MASK_PER_ROW: tl.constexpr,
    FOLDED: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    """With `peaks` and `totals`, `out` takes one split's sums before they are normalised."""
    slab, row_tile = _own_tile(slabs, band_slabs, tl.cdiv(slab_rows, ROWS), CAUSAL)
    first_row = row_tile * ROWS
    rows_left = slab_rows - first_row
    row = tl.minimum(first_row + tl.arange(0, ROWS), slab_rows - 1)
    query = row % queries if PACKED else row
    out_row = slab.to(tl.int64) * slab_rows + first_row
    key_row = (slab // slabs_per_key_head).to(tl.int64) * keys
    if mask is not None:
        mask = mask_rows(
            mask, slab.to(tl.int64) * heads_per_slab, row, heads, queries,
            mask_batch_stride, mask_head_stride, mask_query_stride, MASK_PER_ROW,
        )  # fmt: skip

    seen_by_all, stop = key_limits(first_row, queries, keys, ROWS, CAUSAL, PACKED)
    start = 0
    if peaks is not None:
        start = tl.program_id(1) * split_tiles * KEYS
        stop = tl.minimum(stop, start + split_tiles * KEYS)
    edge = tl.maximum(start, tl.minimum(seen_by_all, stop) // KEYS * KEYS)

    q_tile = load_tile(q + out_row * DIM, rows_left, DIM, DIM, ROWS, PADDED_DIM, True)
    peak = tl.full((ROWS,), -float("inf"), tl.float32)
    total = tl.zeros((ROWS,), tl.float32)
    weighted = tl.zeros((ROWS, PADDED_VALUE_DIM), tl.float32)
    if MASK_PER_ROW:  # Elsewhere constants serialise nothing, and take fewer registers.
        weighted = computed_zeros(row, PADDED_VALUE_DIM)
    # The loop is compiled twice: without bounds for the interior, and with them for the edge.
    for EDGE in tl.static_range(2 if CAUSAL or RAGGED else 1):
        for first_key in tl.range(edge if EDGE else start, stop if EDGE else edge, KEYS):
            at, left = key_row + first_key, keys - first_key
            k_tile = load_tile(k + at * DIM, left, DIM, DIM, KEYS, PADDED_DIM, EDGE and RAGGED)
            # If the mask is loaded after the product, Triton computes the softmax in two layouts.
            given = None
            if mask is not None:
                given = load_mask(mask, mask_key_stride, first_key, keys, KEYS, EDGE and RAGGED)
            scores = tl.dot(q_tile, k_tile.T, input_precision=PRECISION)
            scores = masked_scores(
                scores, given, query, first_key, keys, scale, FOLDED, CAUSAL, EDGE
            )
            new_peak = tl.maximum(peak, tl.max(scores, 1))
            shift = finite(new_peak)
            weights = exponentials(scores, shift, to_log2, FOLDED)
            decay = tl.exp2((peak - shift) * to_log2)
            peak, total = new_peak, total * decay + tl.sum(weights, 1)
            v_tile = load_tile(
                v + at * VALUE_DIM, left, VALUE_DIM, VALUE_DIM, KEYS, PADDED_VALUE_DIM,
                EDGE and RAGGED,
            )  # fmt: skip
            weighted *= decay[:, None]
            weighted = tl.dot(weights.to(v_tile.dtype), v_tile, weighted, input_precision=PRECISION)

    if peaks is None:
        weighted = normalise(weighted, total)
    else:
        out_row += tl.program_id(1).to(tl.int64) * slabs * slab_rows
        offset = tl.arange(0, ROWS)
        tl.store(peaks + out_row + offset, peak, mask=offset < rows_left)
        tl.store(totals + out_row + offset, total, mask=offset < rows_left)
    store_tile(out + out_row * VALUE_DIM, weighted, rows_left, VALUE_DIM, VALUE_DIM)


@triton.jit(do_not_specialize=["rows", "splits"])
def merge_splits(
    sums: tl.tensor,
    peaks: tl.tensor,
    totals: tl.tensor,
    out: tl.tensor,
    rows: tl.tensor,
    splits: tl.tensor,
    to_log2: tl.tensor,
    VALUE_DIM: tl.constexpr,
    PADDED_VALUE_DIM: tl.constexpr,
    SPLITS: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    """Bring each split's sums to the row's overall peak. Only small launches are ever split."""
    first_row = tl.program_id(0) * ROWS
    row, split = first_row + tl.arange(0, ROWS)[:, None], tl.arange(0, SPLITS)[None, :]
    at, inside = split * rows + row, (split < splits) & (row < rows)
    peak = tl.load(peaks + at, mask=inside, other=-float("inf"))
    decay = exponentials(peak, finite(tl.max(peak, 1)), to_log2, False)
    total = tl.sum(decay * tl.load(totals + at, mask=inside, other=0.0), 1)
    column = tl.arange(0, PADDED_VALUE_DIM)[None, None, :]
    parts = tl.load(
        sums + at[:, :, None] * VALUE_DIM + column,
        mask=inside[:, :, None] & (column < VALUE_DIM),
        other=0.0,
    )
    merged = normalise(tl.sum(parts * decay[:, :, None], 1), total)
    store_tile(out + first_row * VALUE_DIM, merged, rows - first_row, VALUE_DIM, VALUE_DIM)

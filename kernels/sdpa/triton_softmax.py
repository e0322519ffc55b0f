"""The steps that the fused and the wide-head Triton kernels share: masking and exponentials."""

import math
from typing import Any

import torch
import triton
import triton.language as tl

from .problem import Problem
from .triton_tiles import Plan

LOG2_E = math.log2(math.e)


def shared_arguments(problem: Problem, plan: Plan) -> dict[str, Any]:
    """What every kernel that walks the keys takes."""
    return {
        "slab_rows": plan.slab_rows,
        "slabs_per_key_head": problem.group // plan.heads_per_slab,
        "queries": problem.queries,
        "keys": problem.keys,
        "CAUSAL": problem.causal,
        "PACKED": plan.heads_per_slab > 1,
        "PRECISION": plan.precision,
        "ROWS": plan.tiles.rows,
        "KEYS": plan.tiles.keys,
        "num_warps": plan.tiles.warps,
        "num_stages": plan.tiles.stages,
        "enable_fp_fusion": True,
    }


def score_arguments(problem: Problem, plan: Plan, mask: torch.Tensor | None) -> dict[str, Any]:
    """What the kernels that turn q·k into weights take.

    The hardware's exponential is base 2. Where it can be, the scale is folded into that change of
    base, and a weight costs one multiply-add and one exp2. It cannot be under an additive mask
    (and the dtype's minimum, a common mask value, would overflow), nor when it is not positive.
    """
    folded = problem.scale > 0 and (mask is None or mask.dtype == torch.bool)
    batch_stride, head_stride, query_stride, key_stride = problem.mask_strides
    return {
        "mask": mask,
        "scale": problem.scale,
        "to_log2": LOG2_E * (problem.scale if folded else 1.0),
        "heads": problem.heads,
        "heads_per_slab": plan.heads_per_slab,
        "mask_batch_stride": batch_stride,
        "mask_head_stride": head_stride,
        "mask_query_stride": query_stride,
        "mask_key_stride": key_stride,
        "MASK_PER_ROW": bool(query_stride or (head_stride and plan.heads_per_slab > 1)),
        "FOLDED": folded,
    }


@triton.jit
def load_tile(
    corner: tl.tensor,
    rows_left: tl.tensor,
    columns_left: tl.tensor,
    STRIDE: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    CLIP_ROWS: tl.constexpr,
) -> tl.tensor:
    """A tile of a row-major matrix, with zeros past its edges. Only `corner` needs 64 bits."""
    row, column = tl.arange(0, ROWS)[:, None], tl.arange(0, COLUMNS)[None, :]
    inside = tl.full((1, 1), True, tl.int1)
    if CLIP_ROWS:
        inside &= row < rows_left
    if STRIDE % COLUMNS != 0:
        inside &= column < columns_left
    return tl.load(corner + (row * STRIDE + column), mask=inside, other=0.0)


@triton.jit
def store_tile(
    corner: tl.tensor,
    tile: tl.tensor,
    rows_left: tl.tensor,
    columns_left: tl.tensor,
    STRIDE: tl.constexpr,
) -> None:
    row, column = tl.arange(0, tile.shape[0])[:, None], tl.arange(0, tile.shape[1])[None, :]
    inside = (row < rows_left) & (column < columns_left)
    tl.store(corner + (row * STRIDE + column), tile.to(corner.dtype.element_ty), mask=inside)


@triton.jit
def computed_zeros(row: tl.tensor, COLUMNS: tl.constexpr) -> tl.tensor:
    """An accumulator's first value, for rows numbered from 0, which the compiler cannot fold.

    LLVM may write constant zeros a second time, on the path that skips the loop and just before
    the wait for the last wgmma. ptxas then serialises every wgmma in the kernel (warning C7515).
    """
    column = tl.arange(0, COLUMNS).to(tl.float32)
    return tl.minimum(row, 0).to(tl.float32)[:, None] * column[None, :]


@triton.jit
def key_limits(
    first_row: tl.tensor,
    queries: tl.tensor,
    keys: tl.tensor,
    ROWS: tl.constexpr,
    CAUSAL: tl.constexpr,
    PACKED: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """How many keys every row of a tile sees, and how many any row sees."""
    by_all, by_any = keys, keys
    if CAUSAL and PACKED:
        by_all, by_any = 0, tl.minimum(keys, queries)
    elif CAUSAL:
        by_all = tl.minimum(keys, first_row)
        by_any = tl.minimum(keys, tl.minimum(first_row + ROWS, queries))
    return by_all, by_any


@triton.jit
def mask_rows(
    mask: tl.tensor,
    first_head: tl.tensor,
    row: tl.tensor,
    heads: tl.tensor,
    queries: tl.tensor,
    batch_stride: tl.tensor,
    head_stride: tl.tensor,
    query_stride: tl.tensor,
    PER_ROW: tl.constexpr,
) -> tl.tensor:
    """Where each row's mask starts: one pointer for all, if it only pads keys."""
    mask += first_head // heads * batch_stride + first_head % heads * head_stride
    if PER_ROW:
        head, query = (row // queries).to(tl.int64), (row % queries).to(tl.int64)
        mask += (head * head_stride + query * query_stride)[:, None]
    return mask


@triton.jit
def load_mask(
    mask: tl.tensor,
    key_stride: tl.tensor,
    first_key: tl.tensor,
    keys: tl.tensor,
    KEYS: tl.constexpr,
    CLIP_KEYS: tl.constexpr,
) -> tl.tensor:
    """The mask's values for one tile of scores. `mask` comes from `mask_rows`."""
    key = first_key + tl.arange(0, KEYS)[None, :]
    if CLIP_KEYS:
        given = tl.load(mask + key * key_stride, mask=key < keys, other=0)
    else:
        given = tl.load(mask + key * key_stride)
    return given


@triton.jit
def masked_scores(
    scores: tl.tensor,
    given: tl.tensor,
    query: tl.tensor,
    first_key: tl.tensor,
    keys: tl.tensor,
    scale: tl.tensor,
    FOLDED: tl.constexpr,
    CAUSAL: tl.constexpr,
    EDGE: tl.constexpr,
) -> tl.tensor:
    """Hidden keys score -inf. Only an EDGE tile may cross the diagonal or the last key."""
    key = first_key + tl.arange(0, scores.shape[1])[None, :]
    if not FOLDED:
        scores *= scale
    if given is not None:
        if given.dtype.is_int():
            scores = tl.where(given != 0, scores, -float("inf"))
        else:
            scores += given.to(tl.float32)
    if EDGE:
        last_key = tl.minimum(query, keys - 1)[:, None] if CAUSAL else keys - 1
        scores = tl.where(key <= last_key, scores, -float("inf"))
    return scores


@triton.jit
def finite(peak: tl.tensor) -> tl.tensor:
    """What to subtract from a row's scores. A row that has seen no key must not get NaN."""
    return tl.where(peak == -float("inf"), 0.0, peak)


@triton.jit
def exponentials(
    scores: tl.tensor, shift: tl.tensor, to_log2: tl.tensor, FOLDED: tl.constexpr
) -> tl.tensor:
    if FOLDED:
        exponent = scores * to_log2 - (shift * to_log2)[:, None]
    else:
        exponent = (scores - shift[:, None]) * to_log2
    return tl.exp2(exponent)


@triton.jit
def normalise(weighted: tl.tensor, total: tl.tensor) -> tl.tensor:
    """A fully masked row has no weight at all, and gives zeros."""
    return weighted * (1.0 / tl.where(total == 0.0, 1.0, total))[:, None]

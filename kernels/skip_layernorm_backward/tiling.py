"""How a GPU's threads share out the backward pass, in both languages.

A block stays resident and takes every so-manyth tile of rows, while each thread keeps the sums of
its own columns in registers. So the partial sums cost one write for each block, not for each row.
Those sums and gamma take four registers for each value, which leaves room for 16 values a thread
and 512 threads on a multiprocessor. So few threads must load ahead to keep memory busy.
"""

from dataclasses import replace

from ..skip_layernorm import tiling as forward
from ..skip_layernorm.tiling import Tiling, ceil_div
from .problem import Problem

RESIDENT_THREADS = 512


def values_that_fit(problem: Problem, values_per_thread: int) -> int:
    """Unaligned rows take many narrow accesses, and each needs registers of its own."""
    is_aligned = problem.hidden * problem.item_bytes % 16 == 0
    return values_per_thread if is_aligned else ceil_div(values_per_thread, 2)


def choose_tiling(
    problem: Problem, values_per_thread: int, min_threads: int, max_threads: int
) -> Tiling:
    """The forward's, except that a row goes in chunks rather than give a thread more values."""
    values = values_that_fit(problem, values_per_thread)
    tiling = forward.choose_tiling(
        problem.hidden, problem.item_bytes, values, min_threads, max_threads
    )
    packs = min(tiling.packs, ceil_div(values, tiling.vector))
    if tiling.lanes * packs * tiling.vector < problem.hidden:
        packs = ceil_div(packs, 2)  # Finding the chunk needs registers too.
    return replace(tiling, packs=packs)


def count_parts(tiles: int, chunks: int, threads: int, processors: int) -> int:
    """The blocks that share the tiles of one chunk of columns. Each leaves its partial sums."""
    resident = processors * max(1, RESIDENT_THREADS // threads)
    return min(tiles, max(1, resident // chunks))

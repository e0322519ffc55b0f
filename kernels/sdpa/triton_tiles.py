"""Tile sizes for each architecture, and how a problem is cut into Triton programs.

A tile is as large as fits the target's registers without spilling and its shared memory with the
given number of pipeline stages; `kbench compile` shows both. `kbench tune` searches around them.
"""

from collections.abc import Mapping
from typing import NamedTuple

import triton

from .problem import Problem, ceil_div

MIN_TILE = 16  # the smallest side that the matrix instructions take
ALIGNMENT = 16  # Triton knows whether an integer argument is a multiple of this, and no more.


class Tiles(NamedTuple):
    rows: int
    keys: int
    warps: int
    stages: int
    depth: int = 0  # wide heads only: the slice of the summed axis that one step multiplies


class Architecture(NamedTuple):
    processors: int  # of the family's flagship: it decides only how far keys are split
    float32_dot: str
    fused: Mapping[int, Mapping[int, Tiles]]  # by element size, then padded head dimension
    wide: Mapping[int, Tiles]  # by element size


# tf32x3 splits each float32 in two and sums three tensor-core products, which keeps float32's
# accuracy. AMD's data-centre parts multiply float32 on the matrix units as it is.
_AMPERE = Architecture(  # 163 KiB of shared memory
    processors=108,
    float32_dot="tf32x3",
    fused={
        2: {64: Tiles(128, 64, 8, 3), 128: Tiles(128, 32, 8, 3), 256: Tiles(64, 32, 8, 2)},
        4: {64: Tiles(64, 32, 8, 2), 128: Tiles(32, 32, 4, 2)},
    },
    wide={2: Tiles(128, 128, 8, 3, 64), 4: Tiles(64, 64, 4, 3, 32)},
)
_HOPPER = Architecture(  # 227 KiB
    processors=132,
    float32_dot="tf32x3",
    fused={
        2: {64: Tiles(128, 64, 8, 3), 128: Tiles(128, 128, 8, 3), 256: Tiles(128, 64, 8, 2)},
        4: {64: Tiles(128, 32, 8, 2), 128: Tiles(128, 16, 8, 2)},
    },
    wide={2: Tiles(128, 256, 8, 3, 64), 4: Tiles(128, 128, 8, 3, 32)},
)
_BLACKWELL = Architecture(  # 227 KiB
    processors=148,
    float32_dot="tf32x3",
    fused={
        2: {64: Tiles(128, 64, 4, 3), 128: Tiles(128, 64, 8, 3), 256: Tiles(128, 32, 8, 2)},
        4: {64: Tiles(64, 32, 4, 2), 128: Tiles(32, 32, 4, 2)},
    },
    wide={2: Tiles(128, 128, 8, 3, 64), 4: Tiles(128, 64, 8, 3, 32)},
)
_GEFORCE = Architecture(  # 99 KiB: sm_86, sm_89 and sm_120
    processors=128,
    float32_dot="tf32x3",
    fused={
        2: {64: Tiles(128, 64, 8, 3), 128: Tiles(128, 32, 8, 3), 256: Tiles(64, 32, 8, 2)},
        4: {64: Tiles(64, 32, 8, 2), 128: Tiles(32, 32, 4, 2)},
    },
    wide={2: Tiles(128, 128, 8, 3, 32), 4: Tiles(64, 64, 4, 3, 32)},
)
_CDNA = Architecture(  # 64 KiB, 64 lanes to a warp
    processors=304,
    float32_dot="ieee",
    fused={
        2: {64: Tiles(128, 64, 4, 2), 128: Tiles(128, 64, 4, 1), 256: Tiles(64, 32, 4, 1)},
        4: {64: Tiles(128, 32, 4, 1), 128: Tiles(64, 32, 4, 1)},
    },
    wide={2: Tiles(128, 128, 4, 2, 64), 4: Tiles(128, 64, 4, 2, 32)},
)
_RDNA = Architecture(  # 64 KiB, and 256 registers to a lane
    processors=96,
    float32_dot="ieee",
    fused={
        2: {64: Tiles(64, 32, 4, 1), 128: Tiles(128, 16, 8, 1)},
        4: {64: Tiles(32, 16, 4, 1)},
    },
    wide={2: Tiles(64, 64, 4, 2, 32), 4: Tiles(64, 64, 8, 1, 16)},
)
_NVIDIA = {80: _AMPERE, 87: _AMPERE, 90: _HOPPER, 100: _BLACKWELL, 103: _BLACKWELL}


class Plan(NamedTuple):
    """A slab is the query rows that are tiled together: one head, or a packed group of heads."""

    tiles: Tiles
    heads_per_slab: int
    slabs: int
    slab_rows: int
    processors: int
    precision: str

    @property
    def wide(self) -> bool:
        return self.tiles.depth > 0

    @property
    def row_tiles(self) -> int:
        """In each slab."""
        return ceil_div(self.slab_rows, self.tiles.rows)


def padded(size: int) -> int:
    return max(MIN_TILE, 1 << (size - 1).bit_length())


def make_plan(problem: Problem, element_size: int, tuned: Mapping[str, int]) -> Plan:
    """`tuned` overrides fields of the tiles; 0 keeps the architecture's choice."""
    architecture = _current_architecture()
    dim = max(64, padded(problem.dim), padded(problem.value_dim))
    tiles = architecture.fused[element_size].get(dim, architecture.wide[element_size])
    # Too few queries to fill a tile: stack the heads that share keys, and read those keys once.
    heads_per_slab = problem.group if problem.queries < tiles.rows else 1
    slab_rows = heads_per_slab * problem.queries
    tiles = _fit(tiles, problem, slab_rows)
    tiles = tiles._replace(**{name: value for name, value in tuned.items() if value})
    return Plan(
        tiles._replace(depth=min(tiles.depth, tiles.keys)),
        heads_per_slab,
        problem.batch * problem.heads // heads_per_slab,
        slab_rows,
        architecture.processors,
        architecture.float32_dot if element_size == 4 else "ieee",
    )


def _fit(tiles: Tiles, problem: Problem, slab_rows: int) -> Tiles:
    if padded(slab_rows) < tiles.rows:
        # Decoding is bound by memory: small programs, so that several share a processor.
        tiles = tiles._replace(rows=padded(slab_rows), keys=min(tiles.keys, 64), warps=4)
    dense_mask = any(problem.mask_strides[1:3])
    if dense_mask:
        # The mask's tile takes registers and pipeline buffers too.
        tiles = tiles._replace(keys=max(MIN_TILE, tiles.keys // 2))
    if tiles.depth:
        return tiles
    padded_head = any(padded(dim) != dim for dim in (problem.dim, problem.value_dim))
    if padded_head or any(problem.mask_strides):
        # A tile of 128 keys leaves no registers for a mask, or for bounds on a head's columns.
        tiles = tiles._replace(keys=min(tiles.keys, 64))
    if dense_mask and problem.keys % ALIGNMENT:
        # Unaligned rows are read an element at a time, and each element has a 64-bit address.
        tiles = tiles._replace(keys=min(tiles.keys, 32))
    return tiles


def _current_architecture() -> Architecture:
    target = triton.runtime.driver.active.get_current_target()
    if target.backend == "hip":
        return _CDNA if target.arch.startswith("gfx9") else _RDNA
    if target.arch < 80:
        raise NotImplementedError(f"Triton uses matrix units from sm_80 on, not sm_{target.arch}")
    return _NVIDIA.get(target.arch, _GEFORCE)

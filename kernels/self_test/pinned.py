"""A read whose cache lines carry an eviction policy, in Triton."""

from collections.abc import Callable

import torch
import triton
import triton.language as tl

_BLOCK = 4096


@triton.jit
def sum_blocks(
    source: tl.tensor, sums: tl.tensor, BLOCK: tl.constexpr, POLICY: tl.constexpr
) -> None:
    block = tl.program_id(0)
    values = tl.load(source + block * BLOCK + tl.arange(0, BLOCK), eviction_policy=POLICY)
    tl.store(sums + block, tl.sum(values))


def reader(nbytes: int, device: str, policy: str) -> Callable[[], torch.Tensor]:
    """A call that reads a buffer of its own. It has been compiled, and has run once."""
    blocks = max(nbytes // (4 * _BLOCK), 1)
    source = torch.ones(blocks * _BLOCK, dtype=torch.float32, device=device)
    sums = source.new_empty(blocks)

    def read() -> torch.Tensor:
        sum_blocks[(blocks,)](source, sums, _BLOCK, policy)
        return sums

    read()
    return read

"""What an OpenCL driver can tell of one launch."""

from collections.abc import Sequence
from typing import Any

Shape = tuple[tuple[int, ...] | None, tuple[int, ...] | None]


def shape(total: Sequence[int], local: Sequence[int] | None, counts_groups: bool) -> Shape:
    """Convert the sizes to a grid and a block. Both are None where the driver chooses them."""
    if local is None or not all(local):
        return None, None
    items, block = ((*map(int, sizes), 1, 1)[:3] for sizes in (total, local))
    if counts_groups:
        return items, block
    return tuple(-(-count // size) for count, size in zip(items, block, strict=True)), block


def work_group_info(kernel: Any, parameter: int, device: Any) -> int | None:
    import pyopencl as cl

    # PyOpenCL remembers answers, but local memory depends on this launch's arguments.
    getattr(kernel, "_wg_info_cache", {}).clear()
    try:
        return int(kernel.get_work_group_info(parameter, device))
    except cl.Error:
        return None

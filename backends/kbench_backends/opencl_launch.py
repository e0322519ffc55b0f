"""Seeing each OpenCL kernel as it is enqueued."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from kbench_backends.patching import replacing_everywhere

_ENQUEUE = "enqueue_nd_range_kernel"


@dataclass(frozen=True)
class OpenClLaunch:
    queue: Any
    kernel: Any
    grid: tuple[int, ...] | None  # This and `block` are None where the driver chooses them.
    block: tuple[int, ...] | None
    enqueue: Callable[[], Any]  # It really launches the kernel, and returns the event.

    def memory_bytes(self, kind: str) -> int | None:
        """The kernel's LOCAL or PRIVATE memory, if the driver tells."""
        import pyopencl as cl

        # PyOpenCL remembers answers, but local memory depends on this launch's arguments.
        getattr(self.kernel, "_wg_info_cache", {}).clear()
        parameter = getattr(cl.kernel_work_group_info, f"{kind}_MEM_SIZE")
        try:
            return int(self.kernel.get_work_group_info(parameter, self.queue.device))
        except cl.Error:
            return None


@contextlib.contextmanager
def intercepting(instead: Callable[[OpenClLaunch], Any]) -> Iterator[None]:
    """Within this, each launch that is not empty goes to `instead`, which returns its event."""
    import pyopencl as cl

    original = getattr(cl, _ENQUEUE)

    def enqueue(
        queue: Any,
        kernel: Any,
        global_work_size: Sequence[int],
        local_work_size: Sequence[int] | None,
        global_work_offset: Sequence[int] | None = None,
        wait_for: Any = None,
        g_times_l: bool = False,
        allow_empty_ndrange: bool = False,
    ) -> Any:
        sizes = global_work_size, local_work_size, global_work_offset
        real = partial(original, queue, kernel, *sizes, wait_for, g_times_l, allow_empty_ndrange)
        if not all(global_work_size):
            return real()
        grid, block = _shape(global_work_size, local_work_size, g_times_l)
        return instead(OpenClLaunch(queue, kernel, grid, block, real))

    # Calling a kernel object goes through PyOpenCL's extension, and a file may import the name.
    with replacing_everywhere(_ENQUEUE, original, enqueue):
        yield


def _shape(
    total: Sequence[int], local: Sequence[int] | None, counts_groups: bool
) -> tuple[tuple[int, ...] | None, tuple[int, ...] | None]:
    if local is None or not all(local):
        return None, None
    items, block = ((*map(int, sizes), 1, 1)[:3] for sizes in (total, local))
    if counts_groups:
        return items, block
    return tuple(-(-count // size) for count, size in zip(items, block, strict=True)), block

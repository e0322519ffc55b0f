"""What an OpenCL driver tells of the kernels that are enqueued."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from kbench.model.compiling import OPENCL
from kbench.model.outcome import KernelReport
from kbench_backends.compilers import diagnostics
from kbench_backends.compilers.patching import replacing


@contextlib.contextmanager
def watching(
    on_launch: Callable[[KernelReport, Any, Any], None], may_run: Callable[[], bool] = lambda: True
) -> Iterator[None]:
    """Tell of each launch with its report, kernel and device, before it is enqueued."""
    import pyopencl as cl

    original: Any = cl.enqueue_nd_range_kernel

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
        if all(global_work_size):
            shape = _shape(global_work_size, local_work_size, g_times_l)
            on_launch(_report(kernel, queue.device, *shape), kernel, queue.device)
        if not may_run():
            return cl.enqueue_marker(queue)
        sizes = (global_work_size, local_work_size, global_work_offset)
        return original(queue, kernel, *sizes, wait_for, g_times_l, allow_empty_ndrange)

    # Calling a kernel object goes through the first; explicit enqueues through the second.
    with (
        replacing(cl._cl, enqueue_nd_range_kernel=enqueue),
        replacing(cl, enqueue_nd_range_kernel=enqueue),
    ):
        yield


def _shape(
    total: Sequence[int], local: Sequence[int] | None, counts_groups: bool
) -> tuple[tuple[int, ...] | None, tuple[int, ...] | None]:
    """Convert the sizes to a grid and a block. Both are None where the driver chooses them."""
    if local is None or not all(local):
        return None, None
    items, block = ((*map(int, sizes), 1, 1)[:3] for sizes in (total, local))
    if counts_groups:
        return items, block
    return tuple(-(-count // size) for count, size in zip(items, block, strict=True)), block


def _report(
    kernel: Any, device: Any, grid: tuple[int, ...] | None, block: tuple[int, ...] | None
) -> KernelReport:
    import pyopencl as cl

    def ask(parameter: int) -> int | None:
        # PyOpenCL remembers answers, but local memory depends on this launch's arguments.
        getattr(kernel, "_wg_info_cache", {}).clear()
        try:
            return int(kernel.get_work_group_info(parameter, device))
        except cl.Error:
            return None

    is_pocl = "Portable Computing Language" in device.platform.name
    return KernelReport(
        name=kernel.function_name,
        target=OPENCL,
        toolchain=f"{device.platform.name} {device.driver_version}".strip(),
        grid=grid,
        block=block,
        shared_bytes=ask(cl.kernel_work_group_info.LOCAL_MEM_SIZE),
        # PoCL answers with one constant for every kernel.
        private_bytes=None if is_pocl else ask(cl.kernel_work_group_info.PRIVATE_MEM_SIZE),
        warnings=_warnings(kernel, device),
    )


def _warnings(kernel: Any, device: Any) -> tuple[str, ...]:
    import pyopencl as cl

    try:
        log = kernel.program.get_build_info(device, cl.program_build_info.LOG)
        names = kernel.program.get_info(cl.program_info.KERNEL_NAMES).split(";")
    except cl.Error:
        return ()
    return diagnostics.warnings(log, kernel.function_name, {name: name for name in names})

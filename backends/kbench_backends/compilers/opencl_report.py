"""What an OpenCL driver tells of the kernels that are enqueued."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from kbench.model.compiling import OPENCL
from kbench.model.outcome import KernelReport
from kbench_backends.compilers import diagnostics
from kbench_backends.opencl_launch import OpenClLaunch, intercepting
from kbench_backends.pocl import is_pocl


def watching(
    on_launch: Callable[[KernelReport, Any, Any], None], may_run: Callable[[], bool] = lambda: True
) -> AbstractContextManager[None]:
    """Tell of each launch with its report, kernel and device, before it is enqueued."""
    import pyopencl as cl

    def reporting(launch: OpenClLaunch) -> Any:
        on_launch(_report(launch), launch.kernel, launch.queue.device)
        return launch.enqueue() if may_run() else cl.enqueue_marker(launch.queue)

    return intercepting(reporting)


def _report(launch: OpenClLaunch) -> KernelReport:
    kernel, device = launch.kernel, launch.queue.device
    return KernelReport(
        name=kernel.function_name,
        target=OPENCL,
        toolchain=f"{device.platform.name} {device.driver_version}".strip(),
        grid=launch.grid,
        block=launch.block,
        shared_bytes=launch.memory_bytes("LOCAL"),
        # PoCL answers with one constant for every kernel.
        private_bytes=None if is_pocl(device) else launch.memory_bytes("PRIVATE"),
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

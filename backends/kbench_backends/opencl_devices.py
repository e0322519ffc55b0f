"""Finding OpenCL devices, for the backend and for the language."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING

from kbench.plugins import Unavailable
from kbench_backends import pocl

if TYPE_CHECKING:
    import pyopencl as cl


def devices() -> list[cl.Device]:
    """Return every OpenCL device, with the GPUs first."""
    try:
        import pyopencl as cl
    except ImportError:
        raise Unavailable("PyOpenCL is not installed; add the extra: kbench-gpu[opencl]") from None
    pocl.pin_threads()
    found: list[cl.Device] = []
    drivers: list[str] = []
    with contextlib.suppress(cl.Error):
        for platform in cl.get_platforms():
            drivers.append(platform.version)
            with contextlib.suppress(cl.Error):
                found += platform.get_devices()
    if not found and any("PoCL" in driver for driver in drivers):
        raise Unavailable("PoCL gave no device; set POCL_CACHE_DIR to a folder that it can write")
    if not found:
        raise Unavailable("there is no OpenCL driver; for a CPU, install PoCL")
    for device in found:
        pocl.mend_processor_name(device)
    return sorted(found, key=is_cpu)


def is_cpu(device: cl.Device) -> bool:
    import pyopencl as cl

    return bool(device.type & cl.device_type.CPU)


def open_queue(device: cl.Device) -> cl.CommandQueue:
    import pyopencl as cl

    profiling = cl.command_queue_properties.PROFILING_ENABLE
    return cl.CommandQueue(cl.Context([device]), properties=profiling)
